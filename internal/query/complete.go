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

// complete writes the records of one task's actions, whose actors and outcomes are in other entries.
func (r *Reader) complete(ctx context.Context, id task.ID, owners owners, actions map[task.Ref]pending) error {
	principal, err := owners.of(ctx, id)
	if err != nil {
		return err
	}
	actors := map[task.Ref]string{}
	for _, p := range actions {
		actors[p.entry.Body.(*task.Action).Grant] = ""
	}
	if err := r.nameActors(ctx, id, actors); err != nil {
		return err
	}
	for ref, p := range actions {
		a := p.entry.Body.(*task.Action)
		*p.record = view.Action(id, principal, actors[a.Grant], p.entry)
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

// nameActors reads the entries of a few grants or, for many, the task's state.
func (r *Reader) nameActors(ctx context.Context, id task.ID, actors map[task.Ref]string) error {
	if len(actors) > 4 {
		s, err := r.loadListed(ctx, &task.Summary{ID: id})
		for ref := range actors {
			if s != nil && s.Grant(ref) != nil {
				actors[ref] = s.Grant(ref).Actor
			}
		}
		return err
	}
	for ref := range actors {
		e, err := r.ledger.Entry(ctx, id, ref)
		if e == nil {
			return err
		}
		switch b := e.Body.(type) {
		case *task.Opened:
			actors[ref] = b.Actor
		case *task.Granted:
			actors[ref] = b.Actor
		}
	}
	return nil
}
