package ledger

import (
	"context"
	"fmt"
	"maps"

	"github.com/zanjir/zanjir/internal/task"
)

const snapshotFolder = "snapshot"

// SnapshotKey names the record that holds a sequence's snapshot.
func SnapshotKey(id task.ID) string { return snapshotFolder + "/" + string(id) }

// Snapshot stores a sequence's state, and returns the position that it reaches.
func (l *Ledger) Snapshot(ctx context.Context, id task.ID) (task.Ref, error) {
	s, err := l.LoadCopy(ctx, id)
	if err != nil {
		return 0, err
	}
	data, err := s.Snapshot()
	if err != nil {
		return 0, err
	}
	data = pack(data)
	// A crash before this commit leaves the older snapshot, which is still true.
	return s.Head.Seq, l.write(ctx, func(tx *Tx) error {
		// The lock fails if the task was pruned meanwhile, which a snapshot would undo.
		w, err := tx.Task(id)
		if err == nil {
			w.putSnapshot(s.Head.Seq, data)
		}
		return err
	})
}

// snapshotSmall takes each state from memory, where the lock holds it at the stored head.
func (l *Ledger) snapshotSmall(ctx context.Context, ids []task.ID) error {
	return l.write(ctx, func(tx *Tx) error {
		if err := tx.Lock(ids...); err != nil {
			return err
		}
		for _, id := range ids {
			if w, err := tx.Task(id); err == nil {
				data, err := w.State.Snapshot()
				tx.Fail(err)
				w.putSnapshot(w.State.Head.Seq, pack(data))
			}
		}
		return nil
	})
}

// putSnapshot counts on the commit. If that fails, the next snapshot only comes later.
func (w *Writer) putSnapshot(seq task.Ref, data []byte) {
	w.Put(SnapshotKey(w.State.ID), data)
	w.cachedState.snapshot = seq
}

// snapshot returns the stored state of a sequence, or the empty one.
func (r *Reader) snapshot(ctx context.Context, id task.ID) (*task.State, error) {
	data, err := r.Record(ctx, SnapshotKey(id))
	if err != nil {
		return nil, err
	}
	if data, err = unpack(data); err != nil {
		return task.NewState(id), nil
	}
	return task.FromSnapshot(id, data), nil
}

// StoredSnapshot returns a sequence's snapshot, or the empty state if it has none
// that this version reads. Unlike loading, it does not pass over damage.
func (r *Reader) StoredSnapshot(ctx context.Context, id task.ID) (*task.State, error) {
	key := SnapshotKey(id)
	records, err := r.store.Records(ctx, key, key+" ")
	if err != nil {
		return nil, err
	}
	data, err := unpack(records[key])
	if err != nil {
		return nil, fmt.Errorf("%w: its snapshot cannot be read: %w", task.ErrDamaged, err)
	}
	return task.FromSnapshot(id, data), nil
}

// RecordsButSnapshots returns all the records that cannot be made again from entries.
func (r *Reader) RecordsButSnapshots(ctx context.Context) (map[string][]byte, error) {
	all := map[string][]byte{}
	for _, span := range [][2]string{{"", snapshotFolder + "/"}, {snapshotFolder + "0", "\x7f"}} {
		records, err := r.store.Records(ctx, span[0], span[1])
		if err != nil {
			return nil, err
		}
		maps.Copy(all, records)
	}
	return all, nil
}
