package query

import (
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// Approvals lists those that are pending or, given a task, all of that task's.
// A token sees those of its descendants.
func (r *Reader) Approvals(ctx context.Context, c identity.Caller, q zanjir.ApprovalQuery) (*zanjir.Approvals, error) {
	p, err := readPage(q.Page)
	if err != nil {
		return nil, err
	}
	states, err := r.asking(ctx, c, q.Task)
	if err != nil {
		return nil, err
	}
	type found struct {
		position
		view *View
	}
	var all []found
	for _, s := range states {
		v := NewView(s, r.ledger.Now())
		for _, a := range s.Approvals {
			at := position{a.Time, s.ID, a.Ref}
			mine := c.Holder == nil || a.Asked.Grant != c.Holder.Grant && s.Grant(a.Asked.Grant).Under(c.Holder.Grant)
			if mine && p.holds(a.Time) && at.compare(p.cursor) > 0 && (q.Task != "" || v.ApprovalState(a) == "pending") {
				all = append(all, found{at, v})
			}
		}
	}
	slices.SortFunc(all, func(a, b found) int { return a.compare(b.position) })
	answer := &zanjir.Approvals{Approvals: []zanjir.Approval{}}
	if len(all) > p.limit {
		all = all[:p.limit]
		answer.Next = all[p.limit-1].String()
	}
	for _, f := range all {
		answer.Approvals = append(answer.Approvals, f.view.ShowApproval(f.view.Approval(f.seq)))
	}
	return answer, nil
}

// asking loads the tasks in which the caller may find approvals.
func (r *Reader) asking(ctx context.Context, c identity.Caller, only string) ([]*task.State, error) {
	if h := c.Holder; h != nil {
		if only != "" && only != string(h.Task) {
			return nil, refusal.New(refusal.Forbidden, "a token reaches nothing outside its own task")
		}
		s, err := r.ledger.LoadCopy(ctx, h.Task)
		if err != nil {
			return nil, err
		} else if _, dead := s.Holder(h.Token, r.ledger.Now()); dead != nil {
			return nil, dead
		}
		return []*task.State{s}, nil
	}
	if only != "" {
		id, _, ok := task.Parse(task.TaskPrefix, only)
		if !ok {
			return nil, refusal.New(refusal.InvalidRequest, "%.60q is not a task's id, which begins tsk_", only)
		}
		s, err := r.Load(ctx, c, id)
		return []*task.State{s}, err
	}
	marks, err := r.ledger.RecordsBetween(ctx, view.PendingFrom(r.ledger.Now()), view.PendingFrom(task.Forever))
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	var states []*task.State
	seen := map[task.ID]bool{}
	for key := range marks {
		id, _, ok := task.Parse(task.ApprovalPrefix, key[strings.LastIndexByte(key, '/')+1:])
		if !ok || seen[id] {
			continue
		}
		seen[id] = true
		if s, err := r.Load(ctx, c, id); err == nil {
			states = append(states, s)
		} else if refusal.FaultOf(err) == refusal.LedgerUnavailable {
			return nil, err
		}
	}
	return states, nil
}
