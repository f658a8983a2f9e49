package query

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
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
	all, err := r.findApprovals(ctx, c, q.Task, p)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, foundApproval.byPosition)
	answer := &zanjir.Approvals{Approvals: []zanjir.Approval{}}
	if len(all) > p.limit {
		all = all[:p.limit]
		answer.Next = all[p.limit-1].String()
	}
	for _, f := range all {
		answer.Approvals = append(answer.Approvals, f.view.ShowApproval(f.approval))
	}
	return answer, nil
}

// CountPending counts the pending approvals that the caller may see, up to most.
func (r *Reader) CountPending(ctx context.Context, c identity.Caller, most int) (int, error) {
	all, err := r.findApprovals(ctx, c, "", page{until: task.Forever, limit: most})
	return min(len(all), most), err
}

func (r *Reader) findApprovals(ctx context.Context, c identity.Caller, only string, p page) ([]foundApproval, error) {
	ids, err := r.asking(ctx, c, only)
	if err != nil {
		return nil, err
	}
	var all []foundApproval
	for _, id := range ids {
		found, err := r.approvalsIn(ctx, c, id, p, only != "")
		// In a list of all that are pending, a task that is gone or another's has none.
		if err != nil && (c.Holder != nil || only != "" || refusal.In(err) == nil) {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

type foundApproval struct {
	position
	approval *task.Approval
	view     *View
}

func (f foundApproval) byPosition(other foundApproval) int { return f.compare(other.position) }

// approvalsIn returns those of a task's approvals that the page may show. It copies
// only the steps that lead to them, out of the state that the task's requests use.
func (r *Reader) approvalsIn(ctx context.Context, c identity.Caller, id task.ID, p page,
	answered bool) (found []foundApproval, refused error) {
	now := r.ledger.Now()
	var part *task.State
	err := r.ledger.ReadCurrent(ctx, id, func(s *task.State) {
		refused = mayList(c, s, now)
		if refused != nil {
			return
		}
		v := NewView(s, now)
		for _, a := range s.Approvals {
			at := position{a.Time, id, a.Ref}
			listed := p.holds(a.Time) && at.compare(p.cursor) > 0 && (answered || v.ApprovalState(a) == "pending")
			if listed && (c.Holder == nil || askedBelow(s, a, c.Holder.Grant)) {
				found = append(found, foundApproval{position: at, approval: a})
			}
		}
		slices.SortFunc(found, foundApproval.byPosition)
		found = found[:min(len(found), p.limit+1)]
		var steps []task.Ref
		for i, f := range found {
			found[i].approval = new(*f.approval)
			steps = append(steps, f.approval.Asked.Step)
		}
		part = s.Excerpt(steps...)
	})
	if part == nil {
		return nil, cmp.Or(refused, c.ExplainPruned(err))
	}
	v := NewView(part, now)
	for i := range found {
		found[i].view = v
	}
	return found, nil
}

func mayList(c identity.Caller, s *task.State, now task.Time) error {
	if c.Holder != nil {
		_, dead := s.Holder(c.Holder.Token, s.Now(now))
		return dead.OrNil()
	}
	if s.Task == nil || !c.Reads(s.Task.Principal) {
		return ledger.NoTask(s.ID)
	}
	return nil
}

func askedBelow(s *task.State, a *task.Approval, grant task.Ref) bool {
	return a.Asked.Grant != grant && s.Grant(a.Asked.Grant).Under(grant)
}

// asking returns the tasks in which the caller may find approvals.
func (r *Reader) asking(ctx context.Context, c identity.Caller, only string) ([]task.ID, error) {
	if h := c.Holder; h != nil {
		if only != "" && only != string(h.Task) {
			return nil, refusal.New(refusal.Forbidden, "a token reaches nothing outside its own task")
		}
		return []task.ID{h.Task}, nil
	}
	if only != "" {
		id, _, ok := task.Parse(task.TaskPrefix, only)
		if !ok {
			return nil, refusal.New(refusal.InvalidRequest, "%.60q is not a task's id, which begins tsk_", only)
		}
		return []task.ID{id}, c.ExplainPruned(r.ledger.Unavailable(r.ledger.CheckNotPruned(ctx, id)))
	}
	marks, err := r.ledger.RecordsBetween(ctx, view.PendingFrom(r.ledger.Now()), view.PendingFrom(task.Forever))
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	var ids []task.ID
	for key := range marks {
		if id, _, ok := task.Parse(task.ApprovalPrefix, key[strings.LastIndexByte(key, '/')+1:]); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
