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
	"github.com/zanjir/zanjir/internal/task/view"
)

// Inspect returns a view of the task that the id of a task, grant or step leads
// to, and the step that the id stands for. Several questions can share the view.
func (r *Reader) Inspect(ctx context.Context, c identity.Caller, subject string) (*View, *task.Step, error) {
	prefix, id, ref, ok := task.ParseAny(subject, task.TaskPrefix, task.GrantPrefix, task.StepPrefix)
	if !ok {
		return nil, nil, refusal.New(refusal.NotFound, "%.60q is not the id of a task, grant or step: check that it is whole", subject)
	}
	r.ledger.Flush()
	s, err := r.Load(ctx, c, id)
	if err != nil {
		return nil, nil, err
	}
	if s.Step(ref) == nil || prefix == task.GrantPrefix && s.Grant(ref) == nil {
		return nil, nil, refusal.New(refusal.NotFound, "task %s has no %s", id, subject)
	}
	return NewView(s, r.ledger.Now()), s.Step(ref), nil
}

// StepOf returns the step of this task that the id of a grant or step stands
// for, or the root's if the id is empty.
func (v *View) StepOf(id string) (*task.Step, error) {
	if id == "" {
		return v.Step(task.Root), nil
	}
	if _, in, ref, ok := task.ParseAny(id, task.GrantPrefix, task.StepPrefix); ok && in == v.ID && v.Step(ref) != nil {
		return v.Step(ref), nil
	}
	return nil, refusal.New(refusal.NotFound, "task %s has no grant or step %.60q", v.ID, id)
}

// below returns a test of whether a step is top or descends from it.
func (v *View) below(top task.Ref) func(task.Ref) bool {
	if top <= task.Root {
		return func(task.Ref) bool { return true }
	}
	found := map[task.Ref]bool{top: true}
	for _, step := range v.Steps {
		if found[step.Parent] {
			found[step.Ref] = true
		}
	}
	return func(ref task.Ref) bool { return found[ref] }
}

// Record returns one action with its outcome, and the chain that led to it.
func (r *Reader) Record(ctx context.Context, c identity.Caller, text string) (*zanjir.Action, *zanjir.Chain, error) {
	id, ref, ok := task.Parse(task.ActionPrefix, text)
	if !ok {
		return nil, nil, refusal.New(refusal.NotFound, "there is no action %.60q: check that the id is whole", text)
	}
	r.ledger.Flush()
	found, err := r.whyAction(ctx, c, id, ref)
	if err != nil {
		return nil, nil, err
	}
	e, err := r.ledger.Entry(ctx, id, ref)
	if err != nil {
		return nil, nil, err
	} else if e == nil {
		return nil, nil, ledger.NoTask(id)
	}
	action := &zanjir.Action{}
	chain := &found.Chains[0]
	known := owners{r.ledger, map[task.ID]string{id: chain.Principal}}
	return action, chain, r.ledger.Unavailable(r.complete(ctx, id, known, map[task.Ref]pending{ref: {e, action}}))
}

// InspectApproval returns one approval.
func (r *Reader) InspectApproval(ctx context.Context, c identity.Caller, text string) (*zanjir.Approval, error) {
	id, ref, ok := task.Parse(task.ApprovalPrefix, text)
	if !ok {
		return nil, refusal.New(refusal.NotFound, "there is no approval %.60q: check that the id is whole", text)
	}
	s, err := r.Load(ctx, c, id)
	if err != nil {
		return nil, err
	} else if s.Approval(ref) == nil {
		return nil, refusal.New(refusal.NotFound, "task %s has no approval %s", id, text)
	}
	return new(NewView(s, r.ledger.Now()).ShowApproval(s.Approval(ref))), nil
}

// Waiting returns the task's pending approvals.
func (v *View) Waiting() (pending []*task.Approval) {
	for _, a := range v.Approvals {
		if v.ApprovalState(a) == "pending" {
			pending = append(pending, a)
		}
	}
	return pending
}

// PrincipalNamed returns the principal with a name or a pseudonym.
func (r *Reader) PrincipalNamed(ctx context.Context, c identity.Caller, name string) (p zanjir.Principal, err error) {
	if strings.TrimSpace(name) == "" {
		return p, identity.NoPrincipal(name)
	}
	if name, err = r.whose(ctx, c, name); err != nil {
		return p, err
	}
	err = r.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) { p = view.Principal(s.System.Principals[name]) })
	return p, err
}

// Host returns the target that a host or a URL names.
func Host(text string) (string, error) {
	at, err := readPlace(text)
	return at.target, err
}

// HasPath reports whether a URL names only a part of its host.
func HasPath(text string) bool {
	at, _ := readPlace(text)
	return at.path != ""
}

// A Crowd counts the live grants of actors whose names differ only in their numbers.
type Crowd struct {
	// Grant is the first of them.
	Grant zanjir.Grant
	Count int
}

// Split sorts the live grants into those that revoking top would stop, and the rest.
func (v *View) Split(top task.Ref) (stopped, left []Crowd) {
	type key struct {
		stopped bool
		actor   string
	}
	places := map[key]int{}
	for _, g := range v.Grants {
		if g.Status(v.Now) != task.StatusLive {
			continue
		}
		k := key{g.Under(top), unnumbered(g.Actor)}
		list := &left
		if k.stopped {
			list = &stopped
		}
		if _, known := places[k]; !known {
			places[k] = len(*list)
			*list = append(*list, Crowd{Grant: v.ShowGrant(g)})
		}
		(*list)[places[k]].Count++
	}
	return stopped, left
}

// DeniedSince counts the requests under a revoked grant that came after its
// revocation. There may have been more, unless exact is set.
func (v *View) DeniedSince(end *task.End) (n uint64, exact bool) {
	below := v.below(end.Grant)
	exact = !v.Tallies.Partial && !slices.ContainsFunc(v.Grants, func(g *task.Grant) bool { return g.Unlisted > 0 && below(g.Ref) })
	for _, t := range v.Tallies.Rows {
		switch {
		case t.Like.Reason != refusal.Revoked || !below(t.Like.Step) || t.Last < end.Time:
		case t.First >= end.Time:
			n += t.Count
		default:
			// This branch was revoked earlier, and its tally spans both times.
			n = n + 1
			exact = false
		}
	}
	return n, exact
}

// CountTarget makes a view's tallies whole for one target, if they are partial,
// so that no flood of other requests can hide the paths to it.
func (r *Reader) CountTarget(ctx context.Context, v *View, target string) (*View, error) {
	if !v.Tallies.Partial || target == "" {
		return v, nil
	}
	rows, err := r.tallies(ctx, v.State, page{until: task.Forever}, place{target: target})
	others := slices.DeleteFunc(slices.Clone(v.Tallies.Rows), func(t task.Tally) bool { return t.Like.Target == target })
	s := *v.State
	s.Tallies = task.Tallies{Rows: append(others, rows...), Partial: true}
	return NewView(&s, v.Now), err
}
