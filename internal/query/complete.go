package query

import (
	"context"
	"maps"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// owners looks up each task's principal once.
type owners struct {
	ledger *ledger.Ledger
	known  map[task.ID]string
}

func (r *Reader) owners() owners { return owners{r.ledger, map[task.ID]string{}} }

// owns reports whether a task is a principal's, or else true if none is given.
// The store may have narrowed its search by something other than the principal.
func (o owners) owns(ctx context.Context, principal string, id task.ID) (bool, error) {
	if principal == "" {
		return true, nil
	}
	owner, err := o.of(ctx, id)
	return owner == principal, err
}

func (o owners) of(ctx context.Context, id task.ID) (string, error) {
	if o.known[id] == "" {
		for t, err := range o.ledger.Tasks(ctx, ledger.TaskFilter{ID: id}) {
			o.known[id] = t.Principal
			if err != nil {
				return "", err
			}
		}
	}
	return o.known[id], nil
}

// pending is an action's entry, and the place for its record.
type pending struct {
	entry  *task.Entry
	record *zanjir.Action
}

// complete writes the records of one task's actions, whose steps and outcomes are in other entries.
func (r *Reader) complete(ctx context.Context, id task.ID, owners owners, actions map[task.Ref]pending) error {
	principal, err := owners.of(ctx, id)
	if err != nil {
		return err
	}
	steps := map[task.Ref]task.Step{}
	for _, p := range actions {
		a := p.entry.Body.(*task.Action)
		steps[a.Grant] = task.Step{}
		steps[a.Step] = task.Step{}
	}
	if err := r.readSteps(ctx, id, steps); err != nil {
		return err
	}
	for ref, p := range actions {
		a := p.entry.Body.(*task.Action)
		*p.record = view.Action(id, principal, steps[a.Grant].Name, steps[a.Step].ToolCall, p.entry)
		if !a.Allowed() {
			delete(actions, ref)
		}
	}
	if len(actions) == 0 {
		return nil
	}
	for raw, err := range r.ledger.Entries(ctx, id, slices.Min(slices.Collect(maps.Keys(actions)))) {
		kind, _, _ := raw.Peek()
		if err != nil {
			return err
		} else if kind != task.KindOutcome {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return err
		}
		o := e.Body.(*task.Outcome)
		if p, ok := actions[o.Action]; ok {
			p.record.Outcome = view.Outcome(o)
			delete(actions, o.Action)
			if len(actions) == 0 {
				break
			}
		}
	}
	return nil
}

// readSteps fills in the name and tool call of each step. A grant's opening step has its actor's name.
// It reads the entries of a few steps or, for many, the task's state.
func (r *Reader) readSteps(ctx context.Context, id task.ID, steps map[task.Ref]task.Step) error {
	if len(steps) > 4 {
		s, err := r.loadListed(ctx, &task.Summary{ID: id})
		for ref := range steps {
			if s != nil && s.Step(ref) != nil {
				steps[ref] = *s.Step(ref)
			}
		}
		return err
	}
	for ref := range steps {
		e, err := r.ledger.Entry(ctx, id, ref)
		if e == nil {
			return err
		}
		switch b := e.Body.(type) {
		case *task.Opened:
			steps[ref] = task.Step{Name: b.Actor}
		case *task.Granted:
			steps[ref] = task.Step{Name: b.Actor}
		case *task.StepDeclared:
			steps[ref] = task.Step{Name: b.Name, ToolCall: b.ToolCall}
		}
	}
	return nil
}
