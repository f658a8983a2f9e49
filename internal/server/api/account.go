package api

import (
	"context"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/server/account"
)

// endings are the routes that draw on the node's reserve.
var endings = []string{"revoke", "closeTask", "closeGrant", "block"}

// account puts a call on the account of its task or its principal, before the body is read.
func (a *API) account(route string) func(huma.Context, func(huma.Context)) {
	ending := slices.Contains(endings, route)
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		c := ctx.Context().Value(callerKey{}).(identity.Caller)
		call, err := account.Open(ctx.Context(), a.Gateway.Quota, c, ending)
		defer call.Release()
		size := min(r.ContentLength, maxBody)
		if size < 0 {
			size = maxBody
		}
		if err == nil && size > quota.SmallBody {
			err = a.reserve(r.Context(), c, call.Claim, size, ending)
		}
		if err != nil {
			problem.Write(w, problem.From(err, a.Log))
			return
		}
		if size > quota.SmallBody && (c.Holder != nil || !ending) {
			body := &quota.CostlyBody{ReadCloser: r.Body, Claim: call.Claim, Cut: r.Context().Done(), Free: quota.SmallBody}
			defer body.Done()
			r.Body = body
		}
		next(huma.WithContext(ctx, call.Context))
	}
}

// reserve finds memory for a call. A dead token gets none, and a principal's revocation waits for none.
func (a *API) reserve(ctx context.Context, c identity.Caller, claim *quota.Claim, size int64, ending bool) error {
	if c.Holder == nil && ending {
		return nil
	}
	if c.Holder != nil {
		if err := a.Authority.CheckLive(ctx, *c.Holder); err != nil {
			return err
		}
	}
	return claim.Grow(size, ctx.Done()).OrNil()
}
