package ledger

import (
	"context"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A PrunedError is the answer to any use of a pruned task. As a refusal, its
// code is the way in which the task ended.
type PrunedError struct{ task.Summary }

func (e *PrunedError) Error() string { return e.Unwrap().Error() }

func (e *PrunedError) Unwrap() error {
	status := e.Status(task.Forever)
	return refusal.New(refusal.Code(status), "task %s is %s, and was pruned: its history is in the archive, as %[1]s.jsonl", e.ID, status)
}

// Summary returns a task's summary, whose ID is empty if there is none.
func (l *Ledger) Summary(ctx context.Context, id task.ID) (task.Summary, error) {
	found, err := l.store.Tasks(ctx, TaskFilter{ID: id, Limit: 1})
	if len(found) == 0 {
		return task.Summary{}, err
	}
	return found[0], err
}

// CheckNotPruned returns a *PrunedError if the task was pruned.
func (l *Ledger) CheckNotPruned(ctx context.Context, id task.ID) error {
	summary, err := l.Summary(ctx, id)
	if summary.Pruned {
		return &PrunedError{summary}
	}
	return err
}

// clockSkew is how far ahead another node's clock may be.
const clockSkew = time.Minute

// confirm drops a locked cachedState whose task was pruned. Pruning does not move
// the head, so nothing else would show it; only ended tasks pay for the look.
func (l *Ledger) confirm(ctx context.Context, r *cachedState) error {
	if r.state.Task == nil || r.state.Grant(task.Root).Status(l.Now().Add(clockSkew)) == task.StatusLive {
		return nil
	}
	err := l.CheckNotPruned(ctx, r.state.ID)
	if err != nil {
		r.state = nil
	}
	return err
}

// Prune replaces a task by its tombstone as part of tx, if it has ended and
// has no entry after the last that was archived. Otherwise it refuses with Conflict.
func (tx *Tx) Prune(id task.ID, archived task.Ref, by string) error {
	w, err := tx.Task(id)
	if err != nil {
		return err
	} else if w.State.Task == nil {
		return NoTask(id)
	}
	mark, err := tx.ledger.store.Mark(tx.ctx, id)
	summary := w.State.Summary()
	switch {
	case err != nil:
		return tx.ledger.Unavailable(err)
	case summary.Status(w.Now) == task.StatusLive:
		return refusal.New(refusal.Conflict, "task %s is still open: close it first", id)
	case w.State.Head.Seq != archived || mark.Seq != archived:
		return refusal.New(refusal.Conflict, "task %s has entries that its bundle lacks, as when a dead token is still in use: prune again", id)
	}
	system, err := tx.Task(task.SystemID)
	if err != nil {
		return err
	}
	if err := system.Add(&task.TaskPruned{Task: string(id), Entries: archived, Head: w.State.Head.Hash, Summary: summary.Digest(), By: by}); err != nil {
		return err
	}
	summary.Pruned = true
	tx.batch.Tombstones = append(tx.batch.Tombstones, Tombstone{summary, w.State.Head})
	tx.Put(SnapshotKey(id), nil)
	w.cachedState.state = nil
	w.err = &PrunedError{summary}
	return nil
}

// A Pruning is the system's entry about a pruned task, and its position.
type Pruning struct {
	*task.TaskPruned
	At task.Ref
}

// Prunings reads such entries as they are needed, each once.
type Prunings struct {
	ledger  *Ledger
	through task.Ref
	found   map[task.ID]*Pruning
}

// PruningsAfter returns a reader of those that come after a position.
func (l *Ledger) PruningsAfter(after task.Ref) *Prunings {
	return &Prunings{l, after, map[task.ID]*Pruning{}}
}

// Of returns the entry about a task, or nil if there is none by now.
func (p *Prunings) Of(ctx context.Context, id task.ID) (*Pruning, error) {
	if found := p.found[id]; found != nil {
		return found, nil
	}
	for raw, err := range p.ledger.Entries(ctx, task.SystemID, p.through) {
		var e *task.Entry
		if err == nil {
			e, err = raw.Decode()
		}
		if err != nil {
			return nil, err
		}
		if pruned, ok := e.Body.(*task.TaskPruned); ok {
			p.found[task.ID(pruned.Task)] = &Pruning{pruned, e.Seq}
		}
		p.through = e.Seq
	}
	return p.found[id], nil
}
