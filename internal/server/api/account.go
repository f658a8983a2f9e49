package api

import (
	"context"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// endings are the routes that draw on the node's reserve.
var endings = []string{"revoke", "closeTask", "closeGrant", "block"}

// copyCost stands for the memory of a route that reads a copy of its caller's task.
const copyCost = 16 << 20

// account puts a call on the account of its task or its principal, before the body is read.
func (a *API) account(route string) func(huma.Context, func(huma.Context)) {
	ending := slices.Contains(endings, route)
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		c := ctx.Context().Value(callerKey{}).(identity.Caller)
		owner := c.Principal
		if c.Holder != nil {
			owner = string(c.Holder.Task)
		}
		admit := a.Gateway.Quota.Admit
		if ending {
			admit = a.Gateway.Quota.AdmitEnding
		}
		claim, crowded := admit(r.Context(), owner)
		defer claim.Release()
		err := crowded.OrNil()
		if size := memoryOf(route, c, r.ContentLength); err == nil && size > quota.SmallBody {
			err = a.reserve(r.Context(), c, claim, size, ending)
		}
		if err != nil {
			problem.Write(w, problem.From(err, a.Log))
			return
		}
		next(ctx)
	}
}

func memoryOf(route string, c identity.Caller, bodyLength int64) int64 {
	switch {
	case c.Holder != nil && route == "listApprovals":
		return copyCost
	case bodyLength < 0:
		return maxBody
	default:
		return min(bodyLength, maxBody)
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
