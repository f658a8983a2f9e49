package query

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// Inspect returns a view of the task that the id of a task, grant or step leads
// to, and the step that the id stands for. Several questions can share the view.
func (r *Reader) Inspect(ctx context.Context, c identity.Caller, subject string) (*View, *task.Step, error) {
	prefix, id, ref, ok := task.ParseAny(subject, task.TaskPrefix, task.GrantPrefix, task.StepPrefix)
	if !ok {
		return nil, nil, refusal.New(refusal.NotFound,
			"%.60q is not the id of a task, grant or step: check that it is whole", subject)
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
	for step := range v.Steps() {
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
	found, err := r.whyAction(ctx, c, id, ref)
	if err != nil {
		return nil, nil, err
	}
	return found.Action, &found.Chains[0], nil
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

// Host returns the target, or the *.DOMAIN, that a host or a URL names.
func Host(text string) (string, error) {
	at, err := readPlace(text)
	if at.subdomains {
		return "*." + at.target, err
	}
	return at.target, err
}

// HasPath reports whether a URL names only a part of its host.
func HasPath(text string) bool {
	at, _ := readPlace(text)
	return at.path != ""
}

// A Crowd is like grants.
type Crowd struct {
	// Grant is the first of them.
	Grant zanjir.Grant
	Count int
	// Counts are of what they did themselves.
	collapse.Counts
}

// Split sorts the live grants into those that revoking top would stop, and the rest. Writers come first.
func (v *View) Split(top task.Ref) (stopped, left []Crowd) {
	tree := v.tree(v.Tallies.Rows, collapse.Focus{}, top)
	var under, beside []*collapse.Branch
	for g := range v.Grants() {
		b := tree.Steps[v.ID.Name(task.StepPrefix, g.Ref)]
		switch {
		case b == nil, g.Status(v.Now) != task.StatusLive:
		case g.Under(top):
			under = append(under, b)
		default:
			beside = append(beside, b)
		}
	}
	return crowds(under), crowds(beside)
}

func crowds(grants []*collapse.Branch) (all []Crowd) {
	for _, group := range collapse.Groups(grants) {
		crowd := Crowd{Grant: *group[0].Grant, Count: group.Count()}
		for own := slices.Clone(group); len(own) > 0; own = own[1:] {
			for _, t := range own[0].Targets {
				crowd.Add(t)
			}
			for _, child := range own[0].Children {
				if child.Grant == nil {
					own = append(own, child)
				}
			}
		}
		all = append(all, crowd)
	}
	slices.SortStableFunc(all, func(a, b Crowd) int { return cmp.Compare(min(b.Writes, 1), min(a.Writes, 1)) })
	return all
}

// DeniedSince counts what was refused under a grant after it ended, for whatever reason.
func (r *Reader) DeniedSince(ctx context.Context, v *View, end *task.End) (n uint64, _ error) {
	below := v.below(end.Grant)
	later := page{since: end.Time, until: task.Forever}
	tallies, err := r.tallies(ctx, v.State, later, &filter{Filter: Filter{Decision: "deny"}})
	for _, t := range tallies {
		if below(t.Step) {
			n += t.Count
		}
	}
	anyUnlisted := false
	for g := range v.Grants() {
		anyUnlisted = anyUnlisted || g.Unlisted > 0 && below(g.Ref)
	}
	if err != nil || !anyUnlisted {
		return n, err
	}
	for raw, err := range r.ledger.Entries(ctx, v.ID, end.Entry) {
		if kind, seq, _ := raw.Peek(); err != nil || seq > v.Head.Seq {
			return n, r.ledger.Unavailable(err)
		} else if kind != task.KindUnlisted {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return n, r.ledger.Unavailable(err)
		}
		if unlisted := e.Body.(*task.Unlisted); below(unlisted.Grant) {
			n += unlisted.Count
		}
	}
	return n, nil
}

// Bounds on a search by name, which no index serves.
const namedTasks, mostNamed = 200, 50

// A Named is a grant's opening step, or a tool call, in its task.
type Named struct {
	Task zanjir.Task
	Step zanjir.Step
}

// Named finds, in the latest tasks, the grants whose actor or sub-agent has a name, and the tool
// calls with it as their id.
func (r *Reader) Named(ctx context.Context, c identity.Caller, name string) (found []Named, _ error) {
	latest := page{until: task.Forever, limit: namedTasks}
	summaries, _, err := r.summaries(ctx, c, "", latest, func(t task.Summary) bool { return !t.Pruned })
	if err != nil || name == "" {
		return nil, err
	}
	for _, summary := range summaries {
		s, err := r.loadListed(ctx, &summary)
		if err != nil {
			return nil, err
		}
		if s == nil {
			continue
		}
		v := NewView(s, r.ledger.Now())
		for step := range s.Steps() {
			g := s.Grant(step.Ref)
			if step.CallID == name || g != nil && (strings.EqualFold(g.Actor, name) || g.AgentID == name) {
				found = append(found, Named{v.ShowTask(), v.ShowStep(step)})
			}
			if len(found) == mostNamed {
				return found, nil
			}
		}
	}
	return found, nil
}
