package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A hit is an action that belongs on a page.
type hit struct {
	position
	entry *task.Entry
	// run holds the entry, and is not compressed.
	run ledger.Run
}

// An actionSearch is a zanjir.ActionQuery, read.
type actionSearch struct {
	*Reader
	filter    *filter
	page      page
	principal string
	task      task.ID
	grant     task.Ref
	owners    owners
}

func (r *Reader) readActionQuery(ctx context.Context, c identity.Caller, q zanjir.ActionQuery) (*actionSearch, error) {
	s := &actionSearch{Reader: r, owners: r.owners()}
	var err error
	if s.page, err = readPage(q.Page); err != nil {
		return nil, err
	}
	by := Filter{Target: q.Target, Scope: q.Scope, Decision: q.Decision, Credential: q.Credential, Effect: q.Effect}
	if s.filter, err = by.read(); err != nil {
		return nil, err
	}
	s.filter.since = s.page.since
	var ok bool
	s.task, _, ok = task.Parse(task.TaskPrefix, q.Task)
	if !ok && q.Task != "" {
		return nil, refusal.New(refusal.InvalidRequest, "%.60q is not a task's id, which begins tsk_", q.Task)
	}
	if q.Grant != "" {
		s.task, s.grant, ok = task.Parse(task.GrantPrefix, q.Grant)
		if !ok || q.Task != "" && q.Task != string(s.task) {
			return nil, refusal.New(refusal.InvalidRequest,
				"%.60q is not the id of a grant, or not of one in that task", q.Grant)
		}
	}
	s.principal, err = r.whose(ctx, c, q.Principal)
	return s, err
}

// Actions lists actions, oldest first.
func (r *Reader) Actions(ctx context.Context, c identity.Caller, q zanjir.ActionQuery) (*zanjir.Actions, error) {
	s, err := r.readActionQuery(ctx, c, q)
	if err != nil {
		return nil, err
	}
	r.ledger.Flush()
	span := s.page
	span.since = max(span.since, span.cursor.time)
	hits, err := s.find(ctx, span, position.compare)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	return s.answer(ctx, hits)
}

// LatestActions is Actions, newest first.
func (r *Reader) LatestActions(ctx context.Context, c identity.Caller, q zanjir.ActionQuery) (*zanjir.Actions, error) {
	s, err := r.readActionQuery(ctx, c, q)
	if err != nil {
		return nil, err
	}
	r.ledger.Flush()
	var hits []hit
	for span := range s.page.backward(r.ledger.Now()) {
		more, err := s.find(ctx, span, func(a, b position) int { return b.compare(a) })
		if err != nil {
			return nil, r.ledger.Unavailable(err)
		}
		hits = append(hits, more...)
		if len(hits) > s.page.limit {
			break
		}
	}
	return s.answer(ctx, hits)
}

// find returns the matches in a span that come first after the cursor: one more than the limit, if there are.
func (s *actionSearch) find(ctx context.Context, span page, order func(a, b position) int) ([]hit, error) {
	var hits []hit
	within := ledger.RunFilter{Task: s.task, Principal: s.principal, Since: span.since, Until: span.until}
	// late reports whether nothing from the first time to the last could still get onto the page.
	late := func(first, last task.Time) bool {
		if len(hits) <= span.limit {
			return false
		}
		worst := position{time: hits[span.limit].time}
		return order(position{time: first}, worst) > 0 && order(position{time: last}, worst) > 0
	}
	for run, err := range s.runs(ctx, within, s.filter) {
		if err != nil {
			return nil, err
		}
		if late(run.From, task.Forever) {
			break
		}
		mine, err := s.owners.owns(ctx, s.principal, run.Task)
		if err != nil {
			return nil, err
		}
		if !mine || late(run.From, run.To) {
			continue
		}
		unpacked, err := run.Unpacked()
		if err != nil {
			return nil, err
		}
		err = run.filter.scan(unpacked, span, func(e *task.Entry) bool {
			h := hit{position{e.Time, run.Task, e.Seq}, e, unpacked}
			a, isAction := e.Body.(*task.Action)
			passed := span.cursor.time != 0 && order(h.position, span.cursor) <= 0
			if isAction && !passed && (s.grant == 0 || a.Grant == s.grant) {
				place, _ := slices.BinarySearchFunc(hits, h, func(a, b hit) int { return order(a.position, b.position) })
				hits = slices.Insert(hits, place, h)
				hits = hits[:min(len(hits), span.limit+1)]
			}
			return !late(e.Time, task.Forever)
		})
		if err != nil {
			return nil, err
		}
	}
	return hits, nil
}

func (s *actionSearch) answer(ctx context.Context, hits []hit) (*zanjir.Actions, error) {
	answer := &zanjir.Actions{}
	if len(hits) > s.page.limit {
		hits = hits[:s.page.limit]
		answer.Next = hits[len(hits)-1].String()
	}
	answer.Actions = make([]zanjir.Action, len(hits))
	byTask := map[task.ID]map[task.Ref]pending{}
	earliest := map[task.ID]ledger.Run{}
	for i, h := range hits {
		if byTask[h.task] == nil {
			byTask[h.task] = map[task.Ref]pending{}
			earliest[h.task] = h.run
		} else if h.run.First < earliest[h.task].First {
			earliest[h.task] = h.run
		}
		byTask[h.task][h.seq] = pending{h.entry, &answer.Actions[i]}
	}
	for id, actions := range byTask {
		if err := s.complete(ctx, id, s.ledger.Cursor(earliest[id]), actions); err != nil {
			return nil, s.ledger.Unavailable(err)
		}
	}
	if s.page.cursor.time == 0 {
		answer.Notes = s.notes(s.filter, len(hits) == 0)
	}
	if s.page.cursor.time == 0 && s.task == "" && !s.filter.at.anywhere() {
		_, notes, err := s.pruned(ctx, s.principal, s.filter, s.page)
		if err != nil {
			return nil, s.ledger.Unavailable(err)
		}
		answer.Notes = append(answer.Notes, notes...)
	}
	return answer, nil
}

// notes says what an answer did not compare and, if it is empty, what may have been mistyped.
func (r *Reader) notes(f *filter, empty bool) (notes []string) {
	if f.at.hasQuery {
		notes = append(notes, "the URL's query was not compared: queries are not recorded")
	}
	if f.at.address {
		notes = append(notes,
			"the address was compared with targets, callers and both ends of each finished connection upstream, "+
				"as this gateway saw them: behind NAT or a proxy, ask by the host and the time instead")
	}
	if !empty {
		return notes
	}
	var scopes []string
	for _, scope := range r.catalog().Scopes() {
		scopes = append(scopes, scope.Name)
	}
	if !slices.ContainsFunc(scopes, f.coversScope) {
		notes = append(notes, fmt.Sprintf("there is no scope %.60q today: the nearest is %s",
			f.Scope, permission.Nearest(f.Scope, scopes)))
	}
	if f.Credential != "" && !r.IsCredential(f.Credential) {
		notes = append(notes, fmt.Sprintf("no service has a credential %.60q today: the nearest is %s",
			f.Credential, cmp.Or(permission.Nearest(f.Credential, r.catalog().CredentialNames()), "none")))
	}
	return notes
}
