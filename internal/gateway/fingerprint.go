package gateway

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/agent/known"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

const (
	// previewSize bounds what an approver sees of a query, and of a body.
	previewSize = 4 << 10
	// previewReach is how much is masked, so that the preview's end cuts no secret in two.
	previewReach = 4 * previewSize
)

// fingerprint tells a request that needs an approval from others that are recorded alike, and
// returns what its approver is to see. The hash is zero if the body is too large to be read.
func (g *Gateway) fingerprint(in *inbound) (hash task.Hash, shown zanjir.WaitingRequest, why *refusal.Error) {
	var body []byte
	switch {
	case in.tool != nil:
		hash, body = in.tool.fingerprint()
	case in.r.Method == http.MethodConnect:
		hash = task.HashOf(in.r.Method)
	default:
		g.whileLive(in, func() { hash, body, why = fingerprintBody(in.r, in.egress.config.BodyLimit) })
		body = catalog.DecodeStart(in.r, body, previewReach)
	}
	redactor := g.Credentials.Redactor(in.r.Context())
	shown.Query, shown.QueryCut = preview(redactor, []byte(in.r.URL.RawQuery))
	shown.Body, shown.BodyCut = preview(redactor, body)
	shown.BodyCut = shown.BodyCut || hash == task.Hash{}
	return hash, shown, why
}

// waitForApproval returns how long the request may be held: not at all, if there is no room for its body.
func (in *inbound) waitForApproval() time.Duration {
	if !in.claim.Park() {
		return 0
	}
	wait := in.egress.config.ApprovalWait
	if call := in.holder.Placement.Call; call != nil {
		wait = known.Wait(call.Tool, wait)
	}
	return wait
}

// preview returns the start of a text, without any secret.
func preview(redactor credential.Redactor, text []byte) (start string, cut bool) {
	start = token.Mask(redactor.Text(string(text[:min(len(text), previewReach)])))
	cut = len(start) > previewSize || len(text) > previewReach
	return strings.Clone(strings.ToValidUTF8(start[:min(len(start), previewSize)], "\ufffd")), cut
}

// fingerprintBody reads a body of up to limit bytes, or the start of a longer one, and leaves it to be read
// again. The hash takes in the scheme, the query, and the headers that say what the body or the exchange is.
func fingerprintBody(r *http.Request, limit int64) (hash task.Hash, body []byte, _ *refusal.Error) {
	wanted := limit + 1
	if r.ContentLength > limit {
		wanted = previewReach
	}
	if r.Body != nil && r.Body != http.NoBody {
		var err error
		if body, err = io.ReadAll(io.LimitReader(r.Body, wanted)); err != nil {
			return hash, nil, refusal.New(refusal.InvalidRequest, "the body ended before it was whole: send the request again")
		}
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(body), r.Body), r.Body}
	}
	if max(r.ContentLength, int64(len(body))) <= limit {
		hash = task.HashOf(fmt.Sprintf("%s %q %q %q %q %x", r.URL.Scheme, r.URL.RawQuery,
			r.Header["Content-Type"], r.Header["Content-Encoding"], r.Header["Upgrade"], sha256.Sum256(body)))
	}
	return hash, body, nil
}
