// Package account puts the calls of the API, OAuth and the console on their callers' shares of the node.
package account

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"

	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
)

// A Call is one request of a known caller. The caller must Release it.
type Call struct {
	*quota.Claim
	// Context makes the call's questions wait for their share of memory.
	Context context.Context
}

// Open counts a call against its caller's task, or else its principal. One that
// ends authority draws on the node's reserve, and its questions wait for nothing.
func Open(ctx context.Context, node *quota.Node, c identity.Caller, ending bool) (Call, error) {
	owner := c.Principal
	admitEnding := node.AdmitEnding
	if c.Holder != nil {
		owner = string(c.Holder.Task)
		admitEnding = node.AdmitTaskEnding
	}
	if ending {
		claim, crowded := admitEnding(ctx, owner)
		return Call{claim, ctx}, crowded.OrNil()
	}
	claim, crowded := node.Admit(ctx, owner)
	reserve := func(size int64) error { return claim.Copy(size, ctx.Done()).OrNil() }
	return Call{claim, query.WithAccount(ctx, reserve)}, crowded.OrNil()
}

// ReserveForm finds memory for a body of up to limit bytes that is read before its
// sender is known. It counts against the sender's address, until the claim is released.
func ReserveForm(node *quota.Node, r *http.Request, limit int64) (*quota.Claim, error) {
	// An error is met again when the form is read.
	start, _ := io.ReadAll(io.LimitReader(r.Body, quota.SmallBody))
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	if len(start) < quota.SmallBody {
		return nil, nil
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	claim := node.AdmitStranger("the address " + address)
	return claim, claim.Grow(limit, r.Context().Done()).OrNil()
}
