package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/task"
)

// mostUses is how many of a grant's permissions show before the rest are opened.
const mostUses = 6

type taskPage struct {
	*visit
	Task     zanjir.Task
	Controls bool
	// Host is the one that the page is filtered by, if any.
	Host string
	// Partial says that the task did too many different things for all to be counted.
	Partial bool
	// Waiting is the first few approvals, before MoreWaiting others.
	Waiting     []zanjir.Approval
	MoreWaiting int

	// Step is the one chosen, or the root's, and Grant is its grant.
	Step  zanjir.Step
	Grant zanjir.Grant
	// Later counts what was denied after Grant was revoked.
	Later uint64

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
	open, noGroup := view.StepOf(v.Param("open"))
	if err := cmp.Or(noStep, noGroup); err != nil {
		return err
	}
	filter := query.Filter{
		Target: v.Param("target"), Scope: v.Param("scope"), Decision: v.Param("decision"),
		Credential: v.Param("credential"), Effect: v.Param("effect"),
	}
	if err := c.inPlace(v, filter.Check()); err != nil {
		return err
	}
	if v.Mistake != nil {
		filter = query.Filter{}
	}
	p := newTaskPage(v, view, chosen)
	if v.Blocks, err = c.Query.BlocksIn(ctx, v.Caller, view); err != nil {
		return err
	}
	grant := view.Grant(chosen.Grant)
	if grant.End != nil && grant.End.Status == task.StatusRevoked {
		if p.Later, err = c.Query.DeniedSince(ctx, view, grant.End); err != nil {
			return err
		}
	}

	q := query.GraphQuery{
		Filter: filter, Like: v.Param("like") != "", Page: v.number("page"),
		TargetPage: v.number("hosts"),
	}
	if v.Param("at") != "" {
		q.Chosen = p.Step.ID
	}
	if v.Param("open") != "" {
		q.Open = view.ID.Name(task.StepPrefix, open.Ref)
	}
	graph, err := c.Query.Graph(ctx, view, q)
	if err != nil {
		return err
	}
	p.Drawing = draw(v, graph, q)
	matched := slices.DeleteFunc(slices.Clone(graph.Targets), func(e query.Edge) bool { return !e.Matched })
	if filter.Target != "" && len(matched) == 1 {
		p.Host = matched[0].Target
	}

	if p.Usage, err = c.Query.Usage(ctx, view, grant); err != nil {
		return err
	}
	slices.SortStableFunc(p.Usage.Held, func(a, b query.Use) int { return cmp.Compare(b.Count, a.Count) })
	p.Uses = first(p.Usage.Held, mostUses)
	p.MoreUses = p.Usage.Held[len(p.Uses):]
	recent := query.TimelineQuery{Under: chosen.Ref, Filter: filter, Before: task.Ref(v.number("before"))}
	if p.Timeline, err = c.Query.Timeline(ctx, view, recent); err != nil {
		return err
	}
	return v.show("task", p)
}

// newTaskPage fills in what the task's state alone can say.
func newTaskPage(v *visit, view *query.View, chosen *task.Step) *taskPage {
	p := &taskPage{
		visit: v, Task: view.ShowTask(), Controls: v.Caller.Controls(view.Task.Principal), Partial: view.Tallies.Partial,
		Scopes: scopesOf(view), Step: view.ShowStep(chosen), Grant: view.ShowGrant(view.Grant(chosen.Grant)),
	}
	v.Title = p.Task.Purpose
	v.Section = "tasks"
	v.Live = true
	waiting := view.Waiting()
	for _, a := range first(waiting, 3) {
		p.Waiting = append(p.Waiting, view.ShowApproval(a))
	}
	p.MoreWaiting = len(waiting) - len(p.Waiting)
	return p
}

func (c *Console) action(v *visit) (err error) {
	p := struct {
		*visit
		Action *zanjir.Action
		Chain  *zanjir.Chain
	}{visit: v}
	if p.Action, p.Chain, err = c.Query.Record(v.r.Context(), v.Caller, v.r.PathValue("id")); err != nil {
		return err
	}
	a := p.Action
	if v.Blocks, err = c.Query.BlocksOn(v.r.Context(), v.Caller, a.Target, a.Credential, a.Principal); err != nil {
		return err
	}
	v.Blocks = slices.DeleteFunc(v.Blocks, func(b zanjir.Block) bool {
		_, id, _, inTask := task.ParseAny(b.Subject, task.TaskPrefix, task.GrantPrefix)
		return inTask && string(id) != a.TaskID
	})
	v.Title = p.Action.Method + " " + p.Action.Target
	v.Section = "tasks"
	return v.show("action", p)
}

func (c *Console) evidence(v *visit) error {
	id := v.r.PathValue("id")
	q := zanjir.EvidenceQuery{Task: id, Target: v.Param("target")}
	bundle, err := c.Query.Evidence(v.r.Context(), v.Caller, c.Notary, q)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/jsonl")
	v.w.Header().Set("Content-Disposition", "attachment; filename="+id+".jsonl")
	if bundle.Write(v.r.Context(), v.w) != nil {
		// The browser then reports a failed download, and keeps no half of one.
		panic(http.ErrAbortHandler)
	}
	return nil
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
