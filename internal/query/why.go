package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Why returns one chain for each step that reached a target, in the order in
// which they first did.
func (r *Reader) Why(ctx context.Context, c identity.Caller, q zanjir.WhyQuery) (*zanjir.Chains, error) {
	if id, ref, ok := readAction(q.Target); ok {
		return r.whyAction(ctx, c, id, ref)
	}
	s, err := r.readWhyQuery(ctx, c, q)
	if err != nil {
		return nil, err
	}
	if q.Latest {
		err = s.listLatest(ctx)
	} else {
		err = s.run(ctx)
	}
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	if q.Cursor == "" {
		var notes []string
		if s.answer.Pruned, notes, err = s.remarks(ctx, len(s.answer.Chains) == 0); err != nil {
			return nil, err
		}
		s.answer.Notes = append(s.answer.Notes, notes...)
	}
	return s.answer, nil
}

// remarks returns what pruned tasks did at the place, and what the answer must say of itself.
func (s *search) remarks(ctx context.Context, empty bool) ([]zanjir.PrunedHost, []string, error) {
	pruned, notes, err := s.pruned(ctx, s.principal, s.filter, s.page)
	notes = append(s.notes(s.filter, empty && len(pruned) == 0), notes...)
	if at := s.filter.at; empty && !at.anyPort && !at.anywhere() {
		if host, _ := task.SplitTarget(at.target); !strings.HasPrefix(host, "mcp:") {
			notes = append(notes, fmt.Sprintf("only that port was searched: ask for %s to search them all", host))
		}
	}
	return pruned, notes, s.ledger.Unavailable(err)
}

func (r *Reader) readWhyQuery(ctx context.Context, c identity.Caller, q zanjir.WhyQuery) (*search, error) {
	target := strings.TrimSpace(q.Target)
	_, _, _, isID := task.ParseAny(target, task.TaskPrefix, task.GrantPrefix, task.StepPrefix)
	if isID || target == "" && strings.TrimSpace(q.Credential) == "" {
		return nil, refusal.New(refusal.InvalidRequest,
			"why takes a credential or a target, which is a host, a URL, an address or an action's id: "+
				"for a task, grant or step, use `zanjir trace`")
	}
	if strings.HasPrefix(target, string(task.ActionPrefix)) && !strings.Contains(target, ".") {
		return nil, refusal.New(refusal.NotFound, "there is no action %.60q: check that the id is whole", target)
	}
	s := &search{Reader: r, caller: c, seen: map[task.ID]bool{}, answer: &zanjir.Chains{Chains: []zanjir.Chain{}}}
	var err error
	if s.page, err = readPage(q.Page); err != nil {
		return nil, err
	}
	by := Filter{Target: target, Credential: q.Credential}
	if s.filter, err = by.read(); err != nil {
		return nil, err
	}
	s.filter.since = s.page.since
	r.ledger.Flush()
	s.principal, err = r.whose(ctx, c, "")
	return s, err
}

func (r *Reader) whyAction(ctx context.Context, c identity.Caller, id task.ID, ref task.Ref) (*zanjir.Chains, error) {
	r.ledger.Flush()
	s, err := r.Load(ctx, c, id)
	if err != nil {
		return nil, err
	}
	entries := r.ledger.Cursor(ledger.Run{Task: id})
	e, err := entries.Entry(ctx, ref)
	if err != nil {
		return nil, err
	} else if e == nil || e.Body.Kind() != task.KindAction || ref > s.Head.Seq {
		return nil, refusal.New(refusal.NotFound, "task %s has no action %s", id, id.Name(task.ActionPrefix, ref))
	}
	var one task.Tallies
	one.Add(e)
	chain := NewView(s, r.ledger.Now()).chain(one.Rows)
	answer := &zanjir.Chains{Chains: []zanjir.Chain{chain}, Action: &zanjir.Action{}}
	err = r.complete(ctx, id, entries, map[task.Ref]pending{ref: {e, answer.Action}})
	return answer, r.ledger.Unavailable(err)
}

// chain is given the tallies of one step, earliest first.
func (v *View) chain(tallies []task.Tally) zanjir.Chain {
	c := zanjir.Chain{
		Principal: v.Task.Principal, Login: v.ShowLogin(), TaskID: string(v.ID),
		Purpose: v.Task.Purpose, First: tallies[0].First.Shown(),
	}
	c.Grants, c.Steps = v.Path(tallies[0].Step)
	var last task.Time
	for _, t := range tallies {
		c.Targets = append(c.Targets, v.ShowTarget(t))
		last = max(last, t.Last)
		if t.Like.Allowed() {
			c.Allowed += t.Count
		} else {
			c.Denied += t.Count
		}
	}
	c.Last = last.Shown()
	return c
}

// A search loads only the tasks that have a chain on the page. It keeps leads in
// order of time, and follows the earliest once no unread run could hold an earlier one.
type search struct {
	*Reader
	caller    identity.Caller
	principal string
	page      page
	filter    *filter

	seen   map[task.ID]bool
	leads  []lead
	answer *zanjir.Chains
	last   position
}

// A lead is a chain that is yet to be listed. One with no view stands for a task that
// is not loaded yet, and none of that task's chains is earlier than its position.
type lead struct {
	position
	view    *View
	tallies []task.Tally
}

func (s *search) run(ctx context.Context) error {
	rest := s.page
	rest.since = max(rest.since, s.page.cursor.time)
	within := ledger.RunFilter{Principal: s.principal, Since: rest.since, Until: rest.until}
	for run, err := range s.runs(ctx, within, s.filter) {
		if err == nil {
			err = s.follow(ctx, run.From)
		}
		if err != nil || s.answer.Next != "" {
			return err
		}
		if s.seen[run.Task] {
			continue
		}
		if run.From < s.page.since {
			// Times never fall within a task, so counting its matches can begin at this run.
			s.filter.early[run.Task] = run.First - 1
		}
		// The run's own filter may be for one of several targets, and another may come first in it.
		if err := s.filter.scan(run.Run, rest, func(e *task.Entry) bool {
			s.seen[run.Task] = true
			s.add(lead{position: position{time: e.Time, task: run.Task}})
			return false
		}); err != nil {
			return err
		}
	}
	return s.follow(ctx, task.Forever)
}

func (s *search) add(l lead) {
	i, _ := slices.BinarySearchFunc(s.leads, l.position, func(l lead, p position) int { return l.compare(p) })
	s.leads = slices.Insert(s.leads, i, l)
}

func (s *search) follow(ctx context.Context, before task.Time) error {
	for len(s.leads) > 0 && s.leads[0].time < before {
		l := s.leads[0]
		s.leads = s.leads[1:]
		switch {
		case l.view == nil:
			if err := s.open(ctx, l.task); err != nil && refusal.CodeOf(err) != refusal.NotFound {
				return err
			}
		case len(s.answer.Chains) == s.page.limit:
			s.answer.Next = s.last.String()
			return nil
		default:
			s.answer.Chains = append(s.answer.Chains, l.view.chain(l.tallies))
			s.last = l.position
		}
	}
	return nil
}

// matchesIn loads a task, and counts what matches in it.
func (s *search) matchesIn(ctx context.Context, id task.ID) (*View, []task.Tally, error) {
	state, err := s.Load(ctx, s.caller, id)
	if err != nil {
		return nil, nil, err
	}
	tallies, err := s.tallies(ctx, state, s.page, s.filter)
	return NewView(state, s.ledger.Now()), tallies, err
}

// byStep makes a lead of each step's tallies, in order of time. It reorders the tallies.
func (v *View) byStep(tallies []task.Tally) []lead {
	slices.SortStableFunc(tallies, func(a, b task.Tally) int { return cmp.Compare(a.Step, b.Step) })
	leads := make([]lead, 0, len(tallies))
	for len(tallies) > 0 {
		first := tallies[0]
		n := 1
		for n < len(tallies) && tallies[n].Step == first.Step {
			n++
		}
		leads = append(leads, lead{position{first.First, v.ID, first.Step}, v, tallies[:n]})
		tallies = tallies[n:]
	}
	slices.SortFunc(leads, func(a, b lead) int { return a.compare(b.position) })
	return leads
}

// open adds a task's chains that come after the cursor, as far as the page can need them.
func (s *search) open(ctx context.Context, id task.ID) error {
	asked := walkKey{id, s.filter.Filter, s.page.since, s.page.until}
	w := s.walks.get(asked)
	// A first page counts afresh. So does a last one, which must have the chains that are new.
	if w == nil || s.page.cursor.time == 0 || len(s.unlisted(w)) <= s.page.limit ||
		!s.caller.Reads(w.state.Task.Principal) {
		v, tallies, err := s.matchesIn(ctx, id)
		if err != nil {
			return err
		}
		w = &walk{asked, v.State, v.byStep(tallies), time.Now()}
		if len(s.unlisted(w)) > 2*maxLimit {
			s.walks.keep(w)
		}
	}
	v := NewView(w.state, s.ledger.Now())
	leads := s.unlisted(w)
	for _, l := range leads[:min(len(leads), s.page.limit+1)] {
		l.view = v
		s.leads = append(s.leads, l)
	}
	slices.SortFunc(s.leads, func(a, b lead) int { return a.compare(b.position) })
	return nil
}

// unlisted returns the leads of a walk that come after the cursor.
func (s *search) unlisted(w *walk) []lead {
	return w.leads[sort.Search(len(w.leads), func(i int) bool { return w.leads[i].compare(s.page.cursor) > 0 }):]
}

// mostChains bounds the chains of one task in a page of the latest.
const mostChains = 2000

// listLatest answers with the chains of the tasks that acted last.
func (s *search) listLatest(ctx context.Context) error {
	tasks, next, err := s.latest(ctx)
	s.answer.Next = next
	for _, t := range tasks {
		steps := t.view.byStep(t.tallies)
		if len(steps) > mostChains {
			s.answer.Notes = append(s.answer.Notes, fmt.Sprintf(
				"only %d of the %d matching steps of %s are listed and counted, those that wrote first: ask for all to see the rest",
				mostChains, len(steps), t.task))
			slices.SortStableFunc(steps, func(a, b lead) int { return cmp.Compare(b.weight(), a.weight()) })
			steps = steps[:mostChains]
		}
		for _, step := range steps {
			s.answer.Chains = append(s.answer.Chains, t.view.chain(step.tallies))
		}
	}
	return err
}

// weight ranks a step that wrote above one that was denied, and that above one that only read.
func (l lead) weight() (weight int) {
	for _, t := range l.tallies {
		if !t.Like.Allowed() {
			weight = 1
		} else if t.Like.Writes {
			return 2
		}
	}
	return weight
}
