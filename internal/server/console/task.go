package console

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/task"
)

// mostUses is how many of a grant's permissions show before the rest are unfolded.
const mostUses = 6

type taskPage struct {
	*visit
	Task     zanjir.Task
	Controls bool
	// Partial says that the task did too many different things for all to be counted.
	Partial bool
	// Waiting is the first few approvals, before MoreWaiting others.
	Waiting     []zanjir.Approval
	MoreWaiting int

	// Step is the one chosen, or the root's, and Grant is its grant.
	Step  zanjir.Step
	Grant zanjir.Grant
	// Later counts what was denied under Grant because it had been revoked. There may be more, unless AllLater.
	Later    uint64
	AllLater bool

	Drawing        *drawing
	Uses, MoreUses []query.Use
	Usage          *query.Usage
	Timeline       *query.Timeline
	Scopes         []string
}

func (c *Console) task(v *visit) error {
	ctx := v.r.Context()
	view, _, err := c.Query.Inspect(ctx, v.Caller, v.r.PathValue("id"))
	if err != nil {
		return err
	} else if id := v.r.PathValue("id"); id != string(view.ID) {
		return v.redirect(pageOf(id))
	}
	chosen, noStep := view.StepOf(v.Param("at"))
	open, noFold := view.StepOf(v.Param("open"))
	host, noHost := query.Host(v.Param("target"))
	if err := cmp.Or(noStep, noFold, noHost); err != nil {
		return err
	}
	if view, err = c.Query.CountTarget(ctx, view, host); err != nil {
		return err
	}
	p := &taskPage{visit: v, Task: view.ShowTask(), Controls: v.Caller.Controls(view.Task.Principal), Partial: view.Tallies.Partial, Scopes: scopesOf(view)}
	v.Title = p.Task.Purpose
	v.Section = "tasks"
	v.Live = true
	p.Step = view.ShowStep(chosen)
	p.Grant = view.ShowGrant(view.Grant(chosen.Grant))
	if end := view.Grant(chosen.Grant).End; end != nil {
		p.Later, p.AllLater = view.DeniedSince(end)
	}
	waiting := view.Waiting()
	for _, a := range first(waiting, 3) {
		p.Waiting = append(p.Waiting, view.ShowApproval(a))
	}
	p.MoreWaiting = len(waiting) - len(p.Waiting)

	q := query.GraphQuery{Target: host, Like: v.Param("like") != "", Page: v.number("page"), TargetPage: v.number("hosts")}
	if v.Param("at") != "" {
		q.Chosen = chosen.Ref
	}
	if v.Param("open") != "" {
		q.Open = open.Ref
	}
	p.Drawing = draw(v, view.Graph(q), q, view.ID.Name(task.StepPrefix, q.Chosen))

	if p.Usage, err = c.Query.Usage(ctx, view, view.Grant(chosen.Grant)); err != nil {
		return err
	}
	slices.SortStableFunc(p.Usage.Held, func(a, b query.Use) int { return cmp.Compare(b.Count, a.Count) })
	p.Uses = first(p.Usage.Held, mostUses)
	p.MoreUses = p.Usage.Held[len(p.Uses):]
	if p.Timeline, err = c.Query.Timeline(ctx, view, query.TimelineQuery{
		Under: chosen.Ref, Target: v.Param("target"), Scope: v.Param("scope"), Decision: v.Param("decision"), Before: task.Ref(v.number("before")),
	}); err != nil {
		return err
	}
	return v.show("task", p)
}

// number reads a parameter that counts from 0, which is also what anything else means.
func (v *visit) number(name string) int {
	n, _ := strconv.ParseInt(v.Param(name), 10, 32)
	return max(int(n), 0)
}

func scopesOf(view *query.View) []string {
	scopes := map[string]bool{}
	for _, t := range view.Tallies.Rows {
		scopes[t.Like.Scope] = true
	}
	delete(scopes, "")
	return slices.Sorted(maps.Keys(scopes))
}

// Unused counts the chosen grant's permissions that nothing drew on, if that is known.
func (p *taskPage) Unused() int {
	if p.Partial {
		return 0
	}
	return len(slices.DeleteFunc(slices.Clone(p.Usage.Held), func(u query.Use) bool { return u.Count > 0 }))
}
