package query

import (
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// Trace returns the graph below a principal, a task, a grant or a step.
func (r *Reader) Trace(ctx context.Context, c identity.Caller, q zanjir.TraceQuery) (*zanjir.Trace, error) {
	p, err := readPage(q.Page)
	if err != nil {
		return nil, err
	}
	t := &zanjir.Trace{
		Tasks: []zanjir.Task{}, Grants: []zanjir.Grant{}, Steps: []zanjir.Step{},
		Targets: []zanjir.Target{},
	}
	subject := strings.TrimSpace(q.Subject)
	if prefix, id, ref, ok := task.ParseAny(subject, task.TaskPrefix, task.GrantPrefix, task.StepPrefix); ok {
		s, err := r.Load(ctx, c, id)
		if err != nil {
			return nil, err
		}
		if s.Step(ref) == nil || prefix == task.GrantPrefix && s.Grant(ref) == nil {
			return nil, refusal.New(refusal.NotFound, "there is no %s: `zanjir trace %s` shows the whole task", subject, id)
		}
		return t, r.traceBelow(ctx, t, s, ref, p, q.Reach)
	}
	if !strings.Contains(subject, ":") {
		return nil, refusal.New(refusal.InvalidRequest,
			"%.60q is not a principal (KIND:NAME) or the id of a task, grant or step: for a host or an action, use `zanjir why`", subject)
	}
	found, next, err := r.summaries(ctx, c, subject, p, func(task.Summary) bool { return true })
	if err != nil {
		return nil, err
	}
	t.Next = next
	for _, summary := range found {
		s, err := r.loadListed(ctx, &summary)
		if s != nil {
			err = r.traceBelow(ctx, t, s, task.Root, p, q.Reach)
		} else {
			t.Tasks = append(t.Tasks, view.Listed(summary, r.ledger.Now()))
		}
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// traceBelow adds the steps from top down, with the path that leads to top.
func (r *Reader) traceBelow(ctx context.Context, t *zanjir.Trace, s *task.State, top task.Ref, p page,
	reach bool) error {
	tallies, err := r.tallies(ctx, s, p, &filter{})
	if err != nil {
		return err
	}
	v := NewView(s, r.ledger.Now())
	t.Tasks = append(t.Tasks, v.ShowTask())
	grants, steps := v.Path(s.Step(top).Parent)
	t.Grants = append(t.Grants, grants...)
	t.Steps = append(t.Steps, steps...)
	below := v.below(top)
	v.addTo(t, below, tallies)
	for _, step := range s.Steps {
		if reach && below(step.Ref) && (step.Ref == step.Grant || step.Ref == top) {
			t.Reach = appendReach(t.Reach, r.catalog(), s.ID, s.Grant(step.Grant))
		}
	}
	return nil
}

// addTo adds some of the task's steps to a trace, with their grants and those of the tallies that are theirs.
func (v *View) addTo(t *zanjir.Trace, wanted func(step task.Ref) bool, tallies []task.Tally) {
	for _, step := range v.Steps {
		if !wanted(step.Ref) {
			continue
		}
		t.Steps = append(t.Steps, v.ShowStep(step))
		if step.Ref == step.Grant {
			t.Grants = append(t.Grants, v.ShowGrant(v.Grant(step.Grant)))
		}
	}
	for _, tally := range tallies {
		switch {
		case !wanted(tally.Like.Step):
		case tally.Like.Spawn():
			t.Refused = append(t.Refused, v.ShowRefused(tally))
		default:
			t.Targets = append(t.Targets, v.ShowTarget(tally))
		}
	}
}

// tree returns all the task's branches, with the given tallies on them.
func (v *View) tree(tallies []task.Tally, focus collapse.Focus) *collapse.Tree {
	t := &zanjir.Trace{}
	v.addTo(t, v.below(task.Root), tallies)
	return collapse.New(t, focus)
}

// traceOf returns some tallies, with only the steps that lead to them.
func (v *View) traceOf(tallies []task.Tally) *zanjir.Trace {
	leads := map[task.Ref]bool{}
	for _, t := range tallies {
		for step := v.Step(t.Like.Step); step != nil && !leads[step.Ref]; step = v.Step(step.Parent) {
			leads[step.Ref] = true
		}
	}
	t := &zanjir.Trace{}
	v.addTo(t, func(step task.Ref) bool { return leads[step] }, tallies)
	return t
}

func appendReach(all []zanjir.Reach, c *config.Config, id task.ID, g *task.Grant) []zanjir.Reach {
	for i, p := range slices.Concat(g.Allow(), g.Ask()) {
		reach := zanjir.Reach{GrantID: id.Name(task.GrantPrefix, g.Ref), Permission: p.String(), Ask: i >= len(g.Allow())}
		name, _, _ := strings.Cut(p.Scope, ".")
		if service, ok := c.Service(name); ok {
			reach.Host = service.Target
			reach.Credential = service.CredentialName()
		} else if name == "web" {
			reach.Host = "*"
			if i := slices.IndexFunc(p.Patterns, func(p permission.Pattern) bool { return p.Field == "host" }); i >= 0 {
				reach.Host = strings.TrimPrefix(p.Patterns[i].String(), "host=")
			}
		}
		all = append(all, reach)
	}
	return all
}
