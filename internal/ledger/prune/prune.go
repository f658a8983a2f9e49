// Package prune replaces archived tasks by tombstones, and finds the system's entries that say so.
package prune

import (
	"context"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Task replaces a task by its tombstone as part of tx, if it has ended and has
// no entry after the last that was archived. Otherwise it refuses with Conflict.
func Task(tx *ledger.Tx, id task.ID, archived task.Ref, by string) error {
	w, err := tx.Task(id)
	if err != nil {
		return err
	} else if w.State.Task == nil {
		return ledger.NoTask(id)
	}
	sealed, err := w.SealedThrough()
	summary := w.State.Summary()
	switch {
	case err != nil:
		return err
	case summary.Status(w.Now) == task.StatusLive:
		return refusal.New(refusal.Conflict, "task %s is still open: close it first", id)
	case w.State.Head.Seq != archived || sealed != archived:
		return refusal.New(refusal.Conflict,
			"task %s has entries that its bundle lacks, as when a dead token is still in use: prune again", id)
	}
	system, err := tx.Task(task.SystemID)
	if err != nil {
		return err
	}
	hosts := hostsOf(w.State)
	pruned := &task.TaskPruned{
		Task: string(id), Entries: archived, Head: w.State.Head.Hash,
		Summary: summary.Digest(), Hosts: hosts.Digest(), By: by,
	}
	if err := system.Add(pruned); err != nil {
		return err
	}
	for key, record := range hosts {
		w.Put(key, record)
	}
	w.ReplaceByTombstone()
	return nil
}

// An Entry is the system's entry about a pruned task, and its position.
type Entry struct {
	*task.TaskPruned
	At task.Ref
}

// An Index reads such entries as they are needed, each once.
type Index struct {
	reader  *ledger.Reader
	through task.Ref
	found   map[task.ID]*Entry
}

// IndexAfter returns an index of those that come after a position.
func IndexAfter(r *ledger.Reader, after task.Ref) *Index {
	return &Index{r, after, map[task.ID]*Entry{}}
}

// Of returns the entry about a task, or nil if there is none by now.
func (x *Index) Of(ctx context.Context, id task.ID) (*Entry, error) {
	if found := x.found[id]; found != nil {
		return found, nil
	}
	for raw, err := range x.reader.Entries(ctx, task.SystemID, x.through) {
		if err != nil {
			return nil, err
		}
		e, err := raw.Decode()
		if err != nil {
			return nil, err
		}
		if pruned, ok := e.Body.(*task.TaskPruned); ok {
			x.found[task.ID(pruned.Task)] = &Entry{pruned, e.Seq}
		}
		x.through = e.Seq
	}
	return x.found[id], nil
}
