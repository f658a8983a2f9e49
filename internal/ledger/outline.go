package ledger

import (
	"bytes"
	"context"

	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/task"
)

// LoadOutline is LoadCopy for a caller that shows only the task itself. The
// state has its task.Outline and its root's end, however large the task is.
func (l *Ledger) LoadOutline(ctx context.Context, id task.ID) (*task.State, error) {
	head, err := l.Head(ctx, id)
	if err != nil {
		return nil, l.Unavailable(err)
	}
	if s := l.cachedOutline(id, head); s != nil {
		return s, nil
	}
	s, err := l.storedOutline(ctx, id)
	if err != nil {
		return nil, err
	}
	s, err = l.advanceCopy(ctx, s, head, task.NewOutline)
	return s, l.Unavailable(err)
}

// cachedOutline returns nil unless the task is in memory. It does not count as a use of the task.
func (l *Ledger) cachedOutline(id task.ID, head task.Head) (outline *task.State) {
	cached := l.cache.peek(id)
	if cached == nil {
		return nil
	}
	cached.inspect(func(r *cachedState) {
		// Counts may be a commit ahead of the disk, but an ending must not be.
		if r.state.Head == head || r.state.Head.Seq > head.Seq && r.state.Summary().How == "" {
			outline = r.state.Excerpt()
		}
	})
	return outline
}

func (r *Reader) storedOutline(ctx context.Context, id task.ID) (*task.State, error) {
	data, err := r.Record(ctx, SnapshotKey(id))
	if err != nil || data == nil {
		return task.NewOutline(id), err
	}
	snapshot, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	return task.OutlineFromSnapshot(id, snapshot), nil
}
