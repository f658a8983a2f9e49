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

// A Trace is a zanjir.Trace that is yet to be written. That of a large task would not fit in memory.
type Trace struct {
	tasks []zanjir.Task
	parts []*part
	next  string
}

// Trace returns the graph below a principal, a task, a grant or a step.
func (r *Reader) Trace(ctx context.Context, c identity.Caller, q zanjir.TraceQuery) (*Trace, error) {
	p, err := readPage(q.Page)
	if err != nil {
		return nil, err
	}
	t := &Trace{}
	subject := strings.TrimSpace(q.Subject)
	if prefix, id, ref, ok := task.ParseAny(subject, task.TaskPrefix, task.GrantPrefix, task.StepPrefix); ok {
		s, err := r.Load(ctx, c, id)
		if err != nil {
			return nil, err
		}
		if s.Step(ref) == nil || prefix == task.GrantPrefix && s.Grant(ref) == nil {
			return nil, refusal.New(refusal.NotFound, "there is no %s: `zanjir trace %s` shows the whole task", subject, id)
		}
		return t, r.traceBelow(ctx, t, s, ref, p, q)
	}
	if !strings.Contains(subject, ":") {
		return nil, refusal.New(refusal.InvalidRequest,
			"%.60q is not a principal (KIND:NAME) or the id of a task, grant or step: for a host or an action, use `zanjir why`", subject)
	}
	found, next, err := r.summaries(ctx, c, subject, p, func(task.Summary) bool { return true })
	if err != nil {
		return nil, err
	}
	t.next = next
	for _, summary := range found {
		s, err := r.loadListed(ctx, &summary)
		if s != nil {
			err = r.traceBelow(ctx, t, s, task.Root, p, q)
		} else {
			t.tasks = append(t.tasks, view.Listed(summary, r.ledger.Now()))
		}
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// traceBelow adds the steps from top down, with the path that leads to top.
func (r *Reader) traceBelow(ctx context.Context, t *Trace, s *task.State, top task.Ref, p page,
	q zanjir.TraceQuery) error {
	tallies, err := r.tallies(ctx, s, p, &filter{})
	if err != nil {
		return err
	}
	v := NewView(s, r.ledger.Now())
	below := &part{View: v, above: map[task.Ref]bool{}, top: top, wanted: v.below(top), tallies: tallies}
	v.markPath(below.above, top)
	if q.Brief {
		below.poolTwins(collapse.Focus{}, top)
	}
	if q.Reach {
		below.catalog = r.catalog()
	}
	t.tasks = append(t.tasks, v.ShowTask())
	t.parts = append(t.parts, below)
	return nil
}

// markPath marks a step, and all that lead to it.
func (v *View) markPath(marked map[task.Ref]bool, last task.Ref) {
	for step := v.Step(last); step != nil && !marked[step.Ref]; step = v.Step(step.Parent) {
		marked[step.Ref] = true
	}
}

// tree returns all the task's branches, with the given tallies on them. The kept step has one of its own.
func (v *View) tree(tallies []task.Tally, focus collapse.Focus, kept task.Ref) *collapse.Tree {
	all := &part{View: v, wanted: v.below(task.Root), tallies: tallies}
	all.poolTwins(focus, kept)
	return collapse.New(all.whole(), focus)
}

// traceOf returns some tallies, with only the steps that lead to them.
func (v *View) traceOf(tallies []task.Tally) *zanjir.Trace {
	leads := map[task.Ref]bool{}
	for _, t := range tallies {
		v.markPath(leads, t.Step)
	}
	some := &part{View: v, wanted: func(step task.Ref) bool { return leads[step] }, tallies: tallies}
	some.poolTwins(collapse.Focus{}, task.Root)
	return some.whole()
}

func reachOf(c *config.Config, id task.ID, g *task.Grant) (all []zanjir.Reach) {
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
