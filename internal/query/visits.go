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
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const visitsPage, visitChains = 10, 3

// A Visit is what one task did at a host or a URL.
type Visit struct {
	Task zanjir.Task
	Edge
	First, Last time.Time
	Credentials []string
	// Chains are those of the latest few steps that are not alike, of Steps in all.
	Chains []zanjir.Chain
	Steps  int

	at position
}

// Visits answers Why by task and latest first, which is how an incident is read.
func (r *Reader) Visits(ctx context.Context, c identity.Caller, target, cursor string) (found []Visit, next string, err error) {
	p, badCursor := readPage(zanjir.Page{Cursor: cursor})
	at, badPlace := readPlace(target)
	principal, err := r.whose(ctx, c, "")
	if err := cmp.Or(badCursor, badPlace, err); err != nil {
		return nil, "", err
	}
	r.ledger.Flush()
	before := position{time: cmp.Or(p.cursor.time, task.Forever-1), task: p.cursor.task}
	// full reports whether the page is known, if no unread task came later than a time.
	full := func(latest task.Time) bool { return len(found) > visitsPage && found[visitsPage].at.time > latest }
	seen := map[task.ID]bool{}
	for until, width := before.time+1, task.Time(0).Add(time.Minute); until > 0 && !full(until); width *= 8 {
		since := max(min(until, r.ledger.Now())-width, 0)
		ends := map[task.ID]task.Time{}
		for run, err := range r.ledger.Find(ctx, ledger.RunFilter{Principal: principal, Target: at.target, Since: since, Until: until}) {
			if err != nil {
				return nil, "", r.ledger.Unavailable(err)
			} else if !seen[run.Task] {
				ends[run.Task] = max(ends[run.Task], run.To)
			}
		}
		for _, id := range slices.SortedFunc(maps.Keys(ends), func(a, b task.ID) int { return cmp.Compare(ends[b], ends[a]) }) {
			if full(ends[id]) {
				break
			}
			seen[id] = true
			v, err := r.visit(ctx, c, id, at)
			if err != nil && refusal.CodeOf(err) != refusal.NotFound {
				return nil, "", err
			} else if v.Steps > 0 && v.at.compare(before) < 0 {
				found = append(found, v)
				slices.SortFunc(found, func(a, b Visit) int { return b.at.compare(a.at) })
			}
		}
		until = since
	}
	if len(found) > visitsPage {
		return found[:visitsPage], found[visitsPage-1].at.String(), nil
	}
	return found, "", nil
}

func (r *Reader) visit(ctx context.Context, c identity.Caller, id task.ID, at place) (Visit, error) {
	s, err := r.Load(ctx, c, id)
	if err != nil {
		return Visit{}, err
	}
	tallies, err := r.tallies(ctx, s, page{until: task.Forever}, at)
	if len(tallies) == 0 {
		return Visit{}, err
	}
	view := NewView(s, r.ledger.Now())
	v := Visit{Task: view.ShowTask(), First: tallies[0].First.Shown(), at: position{task: id}}
	byStep := map[task.Ref][]task.Tally{}
	last := map[task.Ref]task.Time{}
	for _, t := range tallies {
		step := t.Like.Step
		byStep[step] = append(byStep[step], t)
		last[step] = max(last[step], t.Last)
		v.at.time = max(v.at.time, t.Last)
		v.add(t)
		if t.Like.Credential != "" && !slices.Contains(v.Credentials, t.Like.Credential) {
			v.Credentials = append(v.Credentials, t.Like.Credential)
		}
	}
	steps := slices.SortedFunc(maps.Keys(last), func(a, b task.Ref) int { return cmp.Or(cmp.Compare(last[b], last[a]), cmp.Compare(a, b)) })
	shown := map[task.Like]bool{}
	for _, step := range steps {
		like := byStep[step][0].Like
		like.Step = 0
		like.Actor = unnumbered(s.Grant(s.Step(step).Grant).Actor)
		like.Detail = unnumbered(s.Step(step).Name)
		if !shown[like] && len(v.Chains) < visitChains {
			shown[like] = true
			v.Chains = append(v.Chains, view.chain(byStep[step]))
		}
	}
	v.Steps = len(steps)
	v.Last = v.at.time.Shown()
	return v, nil
}
