package query

import (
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

// TaskStates are those that a list of tasks can be filtered by.
var TaskStates = []string{"open", "revoked", "closed", "expired"}

// Tasks lists tasks, newest first.
func (r *Reader) Tasks(ctx context.Context, c identity.Caller, q zanjir.TaskQuery) (*zanjir.Tasks, error) {
	p, err := readPage(q.Page)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(q.Labels, func(l string) bool { return !strings.Contains(l, "=") }); i >= 0 {
		return nil, refusal.New(refusal.InvalidRequest, "the label %.60q is not KEY=VALUE", q.Labels[i])
	}
	if q.State != "" && !slices.Contains(TaskStates, q.State) {
		return nil, refusal.New(refusal.InvalidRequest, "a task is %s, and not %.40q",
			strings.Join(TaskStates, " or "), q.State)
	}
	now := r.ledger.Now()
	if q.State == "open" {
		p.since = max(p.since, now)
	}
	found, next, err := r.summaries(ctx, c, q.Principal, p, func(t task.Summary) bool {
		return (q.State == "" || view.Listed(t, now).State == q.State) &&
			!slices.ContainsFunc(q.Labels, func(l string) bool { return !slices.Contains(t.Labels, l) })
	})
	if err != nil {
		return nil, err
	}
	answer := &zanjir.Tasks{Tasks: []zanjir.Task{}, Next: next}
	for _, t := range found {
		s, err := loader(r.ledger.LoadOutline).listed(ctx, &t)
		if err != nil {
			return nil, err
		}
		shown := view.Listed(t, now)
		if s != nil {
			shown = NewView(s, now).ShowTask()
		}
		answer.Tasks = append(answer.Tasks, shown)
	}
	return answer, nil
}

// summaries returns a page of the matching tasks that were open in its span.
func (r *Reader) summaries(ctx context.Context, c identity.Caller, principal string, p page,
	match func(task.Summary) bool) (found []task.Summary, next string, err error) {
	f := ledger.TaskFilter{OpenAfter: p.since, Before: p.until}
	if f.Principal, err = r.whose(ctx, c, principal); err != nil {
		return nil, "", err
	}
	if p.cursor.time != 0 {
		f.Before = p.cursor.time
		f.BeforeID = p.cursor.task
	}
	for t, err := range r.ledger.Tasks(ctx, f) {
		if err != nil {
			return nil, "", err
		} else if !match(t) {
			continue
		}
		if len(found) == p.limit {
			last := found[len(found)-1]
			return found, position{time: last.Opened, task: last.ID}.String(), nil
		}
		found = append(found, t)
	}
	return found, "", nil
}

// Task returns one task.
func (r *Reader) Task(ctx context.Context, c identity.Caller, text string) (*zanjir.Task, error) {
	id, _, ok := task.Parse(task.TaskPrefix, text)
	if !ok {
		return nil, refusal.New(refusal.NotFound, "%.60q is not a task's id, which begins tsk_", text)
	}
	s, err := loader(r.ledger.LoadOutline).readBy(ctx, c, id)
	if err != nil {
		return nil, err
	}
	return new(NewView(s, r.ledger.Now()).ShowTask()), nil
}

// Self describes the caller. A token whose grant has ended is refused.
func (r *Reader) Self(ctx context.Context, c identity.Caller) (*zanjir.Self, error) {
	self := &zanjir.Self{Principal: c.Principal, Role: string(c.Role)}
	if c.Holder == nil {
		return self, r.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
			if p := s.System.Principals[c.Principal]; p != nil {
				self.Ceiling = c.Ceiling(p)
			}
		})
	}
	v, g, err := r.pathOf(ctx, c.Holder.Task, c.Holder.Token)
	if err != nil {
		return nil, err
	}
	self.Task = new(v.ShowTask())
	self.Grant = new(v.ShowGrant(g))
	return self, nil
}

// Lineage returns the grants from its task's root down to a token's own, or why
// the token is no good. Whom it shows them to is for the caller to decide.
func (r *Reader) Lineage(ctx context.Context, token string) (*zanjir.Chain, error) {
	id, ok := task.OfToken(token)
	if !ok {
		return nil, task.Unknown()
	}
	v, g, err := r.pathOf(ctx, id, task.HashOf(token))
	if refusal.CodeOf(err) == refusal.NotFound {
		return nil, task.Unknown()
	} else if err != nil {
		return nil, err
	}
	chain := &zanjir.Chain{Principal: v.Task.Principal, TaskID: string(id)}
	chain.Grants, chain.Steps = v.Path(g.Ref)
	return chain, nil
}
