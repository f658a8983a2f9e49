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
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// A hit is an action that belongs on a page.
type hit struct {
	position
	entry *task.Entry
}

// An actionFilter is a zanjir.ActionQuery, read.
type actionFilter struct {
	zanjir.ActionQuery
	page  page
	at    place
	runs  ledger.RunFilter
	grant task.Ref
}

func (r *Reader) readActionQuery(ctx context.Context, c identity.Caller, q zanjir.ActionQuery) (f actionFilter, err error) {
	f.ActionQuery = q
	if f.page, err = readPage(q.Page); err != nil {
		return f, err
	}
	if f.at, err = readPlace(q.Target); err != nil {
		return f, err
	}
	f.page.since = max(f.page.since, f.page.cursor.time)
	f.runs = ledger.RunFilter{Target: f.at.target, Since: f.page.since, Until: f.page.until}
	var ok bool
	f.runs.Task, _, ok = task.Parse(task.TaskPrefix, q.Task)
	if !ok && q.Task != "" {
		return f, refusal.New(refusal.InvalidRequest, "%.60q is not a task's id, which begins tsk_", q.Task)
	}
	if q.Grant != "" {
		f.runs.Task, f.grant, ok = task.Parse(task.GrantPrefix, q.Grant)
		if !ok || q.Task != "" && q.Task != string(f.runs.Task) {
			return f, refusal.New(refusal.InvalidRequest, "%.60q is not the id of a grant, or not of one in that task", q.Grant)
		}
	}
	f.runs.Principal, err = r.whose(ctx, c, q.Principal)
	return f, err
}

func (f *actionFilter) matches(a *task.Action) bool {
	return (f.grant == 0 || a.Grant == f.grant) &&
		(f.Scope == "" || permission.Permission{Scope: f.Scope}.Covers(permission.Permission{Scope: a.Scope})) &&
		(f.Decision == "" || f.Decision == view.Decision(a.Allowed())) &&
		(f.Credential == "" || strings.TrimPrefix(f.Credential, "secret:") == a.Credential)
}

// Actions lists actions, oldest first.
func (r *Reader) Actions(ctx context.Context, c identity.Caller, q zanjir.ActionQuery) (*zanjir.Actions, error) {
	f, err := r.readActionQuery(ctx, c, q)
	if err != nil {
		return nil, err
	}
	r.ledger.Flush()
	owners := owners{r.ledger, map[task.ID]string{}}
	hits, err := r.findActions(ctx, &f, owners)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	answer := &zanjir.Actions{}
	if len(hits) > f.page.limit {
		hits = hits[:f.page.limit]
		answer.Next = hits[len(hits)-1].String()
	}
	answer.Actions = make([]zanjir.Action, len(hits))
	byTask := map[task.ID]map[task.Ref]pending{}
	for i, h := range hits {
		if byTask[h.task] == nil {
			byTask[h.task] = map[task.Ref]pending{}
		}
		byTask[h.task][h.seq] = pending{h.entry, &answer.Actions[i]}
	}
	for id, actions := range byTask {
		if err := r.complete(ctx, id, owners, actions); err != nil {
			return nil, r.ledger.Unavailable(err)
		}
	}
	return answer, nil
}

// findActions returns the earliest matches after the cursor: one more than the limit, if there are.
func (r *Reader) findActions(ctx context.Context, f *actionFilter, owners owners) ([]hit, error) {
	var hits []hit
	span := f.page
	for run, err := range r.ledger.Find(ctx, f.runs) {
		if err != nil {
			return nil, err
		} else if run.From >= span.until {
			break
		}
		var failed error
		if err := scan(run, span, f.at, func(e *task.Entry) bool {
			h := hit{position{e.Time, run.Task, e.Seq}, e}
			if a, ok := e.Body.(*task.Action); !ok || h.compare(f.page.cursor) <= 0 || !f.matches(a) {
				return e.Time < span.until
			}
			if f.runs.Principal != "" {
				// The store may have narrowed its search by something else.
				var owner string
				owner, failed = owners.of(ctx, run.Task)
				if owner != f.runs.Principal {
					return false
				}
			}
			i, _ := slices.BinarySearchFunc(hits, h.position, func(h hit, p position) int { return h.compare(p) })
			hits = slices.Insert(hits, i, h)
			if len(hits) > span.limit {
				hits = hits[:span.limit+1]
				span.until = hits[span.limit].time + 1
			}
			return e.Time < span.until
		}); err != nil || failed != nil {
			return nil, cmp.Or(err, failed)
		}
	}
	return hits, nil
}
