package query

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const visitsPage, visitPaths = 10, 8

// Visits is a page of what tasks did at a place, latest first.
type Visits struct {
	Tasks  []Visit
	Pruned []zanjir.PrunedHost
	Notes  []string
	Next   string
}

// A Visit is what one task did at a place.
type Visit struct {
	Task zanjir.Task
	collapse.Counts
	First, Last time.Time
	// Paths are the first few, with those that wrote before all others.
	Paths []Path
	// Rest counts what OtherSteps did, which there was no room for.
	OtherSteps int
	Rest       collapse.Counts
}

// A Path leads from a principal to a step, and stands for Others like it too.
type Path struct {
	Grants []zanjir.Grant
	Steps  []zanjir.Step
	Others int
	// Deeds and Counts are of all those steps.
	Deeds []collapse.Deeds
	collapse.Counts

	last task.Ref
}

// Visits answers Why by task and latest first, which is how an incident is read.
func (r *Reader) Visits(ctx context.Context, c identity.Caller, q zanjir.WhyQuery) (*Visits, error) {
	q.Limit = visitsPage
	s, err := r.readWhyQuery(ctx, c, q)
	if err != nil {
		return nil, err
	}
	found, next, err := s.latest(ctx)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	answer := &Visits{Next: next}
	if q.Cursor == "" {
		if answer.Pruned, answer.Notes, err = s.remarks(ctx, len(found) == 0); err != nil {
			return nil, err
		}
	}
	for _, l := range found {
		answer.Tasks = append(answer.Tasks, l.view.visit(l.tallies))
	}
	return answer, nil
}

// latest returns a page of the tasks that have matching actions, by the time of their last.
func (s *search) latest(ctx context.Context) (found []lead, next string, err error) {
	limit := s.page.limit
	// settled reports whether the page is known, if no unread task acted later than a time.
	settled := func(latest task.Time) bool { return len(found) > limit && found[limit].time > latest }
	for span := range s.page.backward(s.ledger.Now()) {
		if settled(span.until) {
			break
		}
		ends := map[task.ID]task.Time{}
		within := ledger.RunFilter{Principal: s.principal, Since: span.since, Until: span.until}
		for run, err := range s.runs(ctx, within, s.filter) {
			if err != nil {
				return nil, "", err
			}
			if !s.seen[run.Task] {
				ends[run.Task] = max(ends[run.Task], run.To)
			}
		}
		latestFirst := func(a, b task.ID) int { return cmp.Compare(ends[b], ends[a]) }
		for _, id := range slices.SortedFunc(maps.Keys(ends), latestFirst) {
			if settled(ends[id]) {
				break
			}
			s.seen[id] = true
			v, tallies, err := s.matchesIn(ctx, id)
			if err != nil && refusal.CodeOf(err) != refusal.NotFound {
				return nil, "", err
			}
			l := lead{position{task: id}, v, tallies}
			for _, t := range tallies {
				l.time = max(l.time, t.Last)
			}
			if len(tallies) > 0 && (s.page.cursor.time == 0 || l.compare(s.page.cursor) < 0) {
				place, _ := slices.BinarySearchFunc(found, l, func(a, b lead) int { return b.compare(a.position) })
				found = slices.Insert(found, place, l)
				found = found[:min(len(found), limit+1)]
			}
		}
	}
	if len(found) > limit {
		return found[:limit], found[limit-1].String(), nil
	}
	return found, "", nil
}

// visit is given a task's matching tallies, earliest first.
func (v *View) visit(tallies []task.Tally) Visit {
	visit := Visit{Task: v.ShowTask(), First: tallies[0].First.Shown()}
	trace := v.traceOf(tallies)
	for _, t := range trace.Targets {
		visit.Add(t)
		if t.Last.After(visit.Last) {
			visit.Last = t.Last
		}
	}
	var paths []Path
	groups := collapse.Groups(collapse.New(trace, collapse.Focus{}).Roots[string(v.ID)])
	for i := 0; i < len(groups); i++ {
		group := groups[i]
		groups = append(groups, group.Children()...)
		path := Path{Others: group.Count() - 1, Deeds: group.Deeds()}
		_, path.last, _ = task.Parse(task.StepPrefix, group[0].Step.ID)
		for _, d := range path.Deeds {
			path.Add(d.Target)
		}
		if len(path.Deeds) > 0 {
			paths = append(paths, path)
		}
	}
	slices.SortStableFunc(paths, func(a, b Path) int {
		return cmp.Or(
			cmp.Compare(min(b.Writes, 1), min(a.Writes, 1)),
			cmp.Compare(min(b.Denied, 1), min(a.Denied, 1)),
			cmp.Compare(b.last, a.last),
		)
	})
	for _, path := range paths {
		if len(visit.Paths) < visitPaths {
			path.Grants, path.Steps = v.Path(path.last)
			visit.Paths = append(visit.Paths, path)
			continue
		}
		visit.OtherSteps += 1 + path.Others
		for _, d := range path.Deeds {
			visit.Rest.Add(d.Target)
		}
	}
	return visit
}
