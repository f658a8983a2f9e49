package authority

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// This file bounds what one request costs the tasks that share its commit, and what it leaves behind.

// maxMatchCost is a few milliseconds of matching, in the units of permission.Set.MatchCost.
const maxMatchCost = 4 << 20

// weigh refuses a request that would take too long to match, or whose step would lie too deep.
func (r *Request) weigh(s *task.State, h identity.Holder) {
	g := s.Grant(h.Grant)
	if g == nil {
		return
	}
	a := &r.Action
	if r.Refusal == nil && g.Allow().MatchCost(a.Scope, a.Fields)+g.Ask().MatchCost(a.Scope, a.Fields) > maxMatchCost {
		r.Refusal = refusal.New(refusal.TooLarge, "matching this request's %d combinations of values against the "+
			"grant's %d permissions passes the limit on the work of one decision: split the request, or hold fewer",
			a.Fields.Combinations(), len(g.Allow())+len(g.Ask()))
	}
	if r.StepName == "" || r.StepID == "" {
		return
	}
	_, parent, _ := task.Parse(task.StepPrefix, r.StepID)
	if why := task.AdmitDepth(s, parent); why != nil {
		r.Refusal = cmp.Or(r.Refusal, why)
		r.StepName = ""
	}
}

// CheckLive refuses a token that is dead. It permits nothing, and only saves
// the work that would come before a decision.
func (a *Authority) CheckLive(ctx context.Context, h identity.Holder) error {
	var why *refusal.Error
	err := a.ledger.ReadCurrent(ctx, h.Task, func(s *task.State) { _, why = s.Holder(h.Token, s.Now(a.ledger.Now())) })
	return cmp.Or(err, why.OrNil())
}

// Sweep runs ForgetLapsed now and then, until ctx ends.
func (a *Authority) Sweep(ctx context.Context) {
	for {
		_ = a.ForgetLapsed(ctx) // It is only tidying, and is tried again.
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Minute):
		}
	}
}

// ForgetLapsed deletes the rows that list approvals which nobody answered. It leaves
// those of the last day, in case the clock is ahead.
func (a *Authority) ForgetLapsed(ctx context.Context) error {
	lapsed, err := a.ledger.RecordsBetween(ctx, view.PendingFrom(0), view.PendingFrom(a.ledger.Now().Add(-timespan.Day)))
	if err != nil {
		return err
	}
	for keys := range slices.Chunk(slices.Collect(maps.Keys(lapsed)), 256) {
		err := a.ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
			for _, key := range keys {
				tx.Put(key, nil)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
