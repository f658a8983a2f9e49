package ledger

import (
	"context"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A PrunedError is the answer to any use of a pruned task. As a refusal, its
// code is the way in which the task ended.
type PrunedError struct{ task.Summary }

func (e *PrunedError) Error() string { return e.Unwrap().Error() }

func (e *PrunedError) Unwrap() error {
	status := e.Status(task.Forever)
	return refusal.New(refusal.Code(status),
		"task %s is %s, and was pruned: its history is in the archive, as %[1]s.jsonl", e.ID, status)
}

// CheckNotPruned returns a *PrunedError if the task was pruned.
func (r *Reader) CheckNotPruned(ctx context.Context, id task.ID) error {
	summary, err := r.Summary(ctx, id)
	if summary.Pruned {
		return &PrunedError{summary}
	}
	return err
}

// dropIfPruned drops a locked cachedState whose task was pruned. Pruning does not move
// the head, so nothing else would show it. Only ended tasks cost a read.
func (l *Ledger) dropIfPruned(ctx context.Context, r *cachedState) error {
	if r.state.Task == nil || r.state.Grant(task.Root).Status(l.Now().Add(2*clockSkew)) == task.StatusLive {
		return nil
	}
	err := l.CheckNotPruned(ctx, r.state.ID)
	if err != nil {
		r.state = nil
	}
	return err
}

// SealedThrough returns the position of the sequence's last entry that the Merkle log covers.
func (w *Writer) SealedThrough() (task.Ref, error) {
	mark, err := w.tx.ledger.Mark(w.tx.ctx, w.State.ID)
	return mark.Seq, w.tx.ledger.Unavailable(err)
}

// ReplaceByTombstone deletes the task's entries and snapshot when the Writer's transaction commits.
// Package prune decides when that may be.
func (w *Writer) ReplaceByTombstone() {
	summary := w.State.Summary()
	summary.Pruned = true
	w.tx.batch.Tombstones = append(w.tx.batch.Tombstones, Tombstone{summary, w.State.Head})
	w.Put(SnapshotKey(summary.ID), nil)
	w.cachedState.state = nil
	w.err = &PrunedError{summary}
}
