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
// Those are mostly in the same run, at which the cursor should stand.
func (r *Reader) complete(ctx context.Context, id task.ID, entries *ledger.Cursor, actions map[task.Ref]pending) error {
	outcomes, err := readOutcomes(ctx, entries, actions)
	if err != nil {
		return err
	}
	steps := map[task.Ref]task.Step{task.Root: {}}
	for _, p := range actions {
		a := p.entry.Body.(*task.Action)
		steps[a.Grant] = task.Step{}
		steps[a.Step] = task.Step{}
	}
	principal, err := r.readSteps(ctx, id, entries, steps)
	if principal == "" && err == nil {
		principal, err = r.owners().of(ctx, id) // The task has just been pruned.
	}
	if err != nil {
		return err
	}
	for ref, p := range actions {
		a := p.entry.Body.(*task.Action)
		*p.record = view.Action(id, principal, steps[a.Grant].Name, steps[a.Step].ToolCall, p.entry)
		p.record.Outcome = outcomes[ref]
	}
	return nil
}

// readOutcomes finds those of the allowed actions that have one.
func readOutcomes(ctx context.Context, entries *ledger.Cursor, actions map[task.Ref]pending) (map[task.Ref]*zanjir.Outcome, error) {
	var allowed []task.Ref
	for ref, p := range actions {
		if p.entry.Body.(*task.Action).Allowed() {
			allowed = append(allowed, ref)
		}
	}
	if len(allowed) == 0 {
		return nil, nil
	}
	slices.Sort(allowed)
	outcomes := map[task.Ref]*zanjir.Outcome{}
	for raw, err := range entries.Entries(ctx, allowed[0]) {
		if err != nil {
			return nil, err
		}
		if kind, _, _ := raw.Peek(); kind != task.KindOutcome {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return nil, err
		}
		o := e.Body.(*task.Outcome)
		if _, wanted := slices.BinarySearch(allowed, o.Action); wanted && outcomes[o.Action] == nil {
			outcomes[o.Action] = view.Outcome(o)
		}
		if len(outcomes) == len(allowed) {
			break
		}
	}
	return outcomes, nil
}

// fewSteps is how many cost less to read by their entries than by their task's state.
const fewSteps = 5

// readSteps fills in the name and tool call of each step. A grant's opening step has its
// actor's name. If the root is among them, it returns the task's principal too.
func (r *Reader) readSteps(ctx context.Context, id task.ID, entries *ledger.Cursor, steps map[task.Ref]task.Step) (principal string, _ error) {
	if len(steps) > fewSteps {
		s, err := r.loadListed(ctx, &task.Summary{ID: id})
		if s == nil {
			return "", err
		}
		for ref := range steps {
			if step := s.Step(ref); step != nil {
				steps[ref] = *step
			}
		}
		return s.Task.Principal, nil
	}
	// The latest come first, since they are the likeliest to be in the run at hand.
	for _, ref := range slices.Backward(slices.Sorted(maps.Keys(steps))) {
		e, err := entries.Entry(ctx, ref)
		if e == nil {
			return "", err
		}
		switch b := e.Body.(type) {
		case *task.Opened:
			steps[ref] = task.Step{Name: b.Actor}
			principal = b.Principal
		case *task.Granted:
			steps[ref] = task.Step{Name: b.Actor}
		case *task.StepDeclared:
			steps[ref] = task.Step{Name: b.Name, ToolCall: b.ToolCall}
		}
	}
	return principal, nil
}
