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
)

// Why returns one chain for each step that reached a target, in the order in
// which they first did.
func (r *Reader) Why(ctx context.Context, c identity.Caller, q zanjir.WhyQuery) (*zanjir.Chains, error) {
	p, err := readPage(q.Page)
	if err != nil {
		return nil, err
	}
	if id, ref, ok := readAction(q.Target); ok {
		return r.whyAction(ctx, c, id, ref)
	}
	target := strings.TrimSpace(q.Target)
	if _, _, _, ok := task.ParseAny(target, task.TaskPrefix, task.GrantPrefix, task.StepPrefix); ok || target == "" {
		return nil, refusal.New(refusal.InvalidRequest, "why takes a host, a URL or an action's id: for a task, grant or step, use `zanjir trace`")
	} else if strings.HasPrefix(target, string(task.ActionPrefix)) && !strings.Contains(target, ".") {
		return nil, refusal.New(refusal.NotFound, "there is no action %.60q: check that the id is whole", target)
	}
	at, err := readPlace(target)
	if err != nil {
		return nil, err
	}
	s := &search{Reader: r, caller: c, page: p, at: at, seen: map[task.ID]bool{}, answer: &zanjir.Chains{Chains: []zanjir.Chain{}}}
	return s.answer, r.ledger.Unavailable(s.run(ctx))
}

func (r *Reader) whyAction(ctx context.Context, c identity.Caller, id task.ID, ref task.Ref) (*zanjir.Chains, error) {
	s, err := r.Load(ctx, c, id)
	if err != nil {
		return nil, err
	}
	e, err := r.ledger.Entry(ctx, id, ref)
	if err != nil {
		return nil, err
	} else if e == nil || e.Body.Kind() != task.KindAction || ref > s.Head.Seq {
		return nil, refusal.New(refusal.NotFound, "task %s has no action %s", id, id.Name(task.ActionPrefix, ref))
	}
	var one task.Tallies
	one.Add(e)
	return &zanjir.Chains{Chains: []zanjir.Chain{NewView(s, r.ledger.Now()).chain(one.Rows)}}, nil
}

// chain is given the tallies of one step, earliest first.
func (v *View) chain(tallies []task.Tally) zanjir.Chain {
	c := zanjir.Chain{Principal: v.Task.Principal, Login: v.ShowLogin(), TaskID: string(v.ID), Purpose: v.Task.Purpose, First: tallies[0].First.Shown()}
	c.Grants, c.Steps = v.Path(tallies[0].Like.Step)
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
	caller identity.Caller
	page   page
	at     place

	seen   map[task.ID]bool
	leads  []lead
	answer *zanjir.Chains
	last   position
}

// A lead is a chain or, without a view, a task whose chains come no earlier.
type lead struct {
	position
	view    *View
	tallies []task.Tally
}

func (s *search) run(ctx context.Context) error {
	principal, err := s.whose(ctx, s.caller, "")
	if err != nil {
		return err
	}
	rest := s.page
	rest.since = max(rest.since, s.page.cursor.time)
	for run, err := range s.ledger.Find(ctx, ledger.RunFilter{Principal: principal, Target: s.at.target, Since: rest.since, Until: rest.until}) {
		if err == nil {
			err = s.follow(ctx, run.From)
		}
		if err != nil || s.answer.Next != "" {
			return err
		}
		if s.seen[run.Task] {
			continue
		}
		if err := scan(run, rest, s.at, func(e *task.Entry) bool {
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
		switch s.leads = s.leads[1:]; {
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

// open adds a task's chains that come after the cursor.
func (s *search) open(ctx context.Context, id task.ID) error {
	state, err := s.Load(ctx, s.caller, id)
	if err != nil {
		return err
	}
	tallies, err := s.tallies(ctx, state, s.page, s.at)
	byStep := map[task.Ref][]task.Tally{}
	for _, t := range tallies {
		byStep[t.Like.Step] = append(byStep[t.Like.Step], t)
	}
	v := NewView(state, s.ledger.Now())
	for step, tallies := range byStep {
		if at := (position{tallies[0].First, id, step}); at.compare(s.page.cursor) > 0 {
			s.leads = append(s.leads, lead{at, v, tallies})
		}
	}
	slices.SortFunc(s.leads, func(a, b lead) int { return a.compare(b.position) })
	return err
}
