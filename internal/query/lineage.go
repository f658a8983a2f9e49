package query

import (
	"context"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Lineage returns the grants from its task's root down to a token's own, or why
// the token is no good. Whom it shows them to is for the caller to decide.
func (r *Reader) Lineage(ctx context.Context, token string) (*zanjir.Chain, error) {
	id, ok := task.OfToken(token)
	if !ok {
		return nil, task.Unknown()
	}
	var chain zanjir.Chain
	var dead *refusal.Error
	err := r.ledger.ReadCurrent(ctx, id, func(s *task.State) {
		v := NewView(s, r.ledger.Now())
		var g *task.Grant
		g, dead = s.Holder(task.HashOf(token), v.Now)
		if dead == nil {
			chain.Principal = s.Task.Principal
			chain.TaskID = string(id)
			chain.Grants, chain.Steps = v.Path(g.Ref)
		}
	})
	if refusal.CodeOf(err) == refusal.NotFound {
		return nil, task.Unknown()
	} else if dead != nil {
		return nil, dead
	}
	return &chain, err
}
