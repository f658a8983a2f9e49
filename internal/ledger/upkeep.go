package ledger

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

const (
	upkeepEvery = 500 * time.Millisecond
	// A task is at rest after restRounds of upkeep without use, and leaves
	// memory after leaveRounds.
	restRounds, leaveRounds = 4, 120
	// Reading a snapshot costs about as much as replaying snapshotAfter entries.
	snapshotAfter = 256
	// A state up to smallState is encoded so quickly that writers can wait for it.
	smallState = 512
)

func (l *Ledger) upkeepLoop(ctx context.Context) {
	tick := time.NewTicker(upkeepEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			// What fails here is only tidying, and is tried again.
			_ = l.Unavailable(l.store.Compact(ctx, false))
			_ = l.Unavailable(l.snapshotAndEvict(ctx))
		}
	}
}

// snapshotAndEvict snapshots the tasks that have moved far enough, and drops those that are idle.
func (l *Ledger) snapshotAndEvict(ctx context.Context) (err error) {
	var small, large []task.ID
	for id, r := range l.cache.all() {
		idle := r.idle.Add(1)
		if idle > leaveRounds && id != task.SystemID {
			l.cache.evict(id)
			continue
		}
		r.show(func(s *task.State) {
			// While a task is busy, a snapshot waits until it saves more than it costs.
			behind := s.Head.Seq - min(r.snapshot, s.Head.Seq)
			cost := snapshotAfter + min(s.Size(), 16*snapshotAfter)
			switch {
			case behind <= cost || idle < restRounds && behind <= 128*snapshotAfter+s.Size():
			case s.Size() <= smallState && id != task.SystemID:
				small = append(small, id)
			default:
				large = append(large, id)
			}
		})
	}
	for ids := range slices.Chunk(small, 16) {
		if ctx.Err() == nil {
			err = cmp.Or(l.snapshotSmall(ctx, ids), err)
		}
	}
	for _, id := range large {
		if ctx.Err() == nil {
			_, failed := l.Snapshot(ctx, id)
			err = cmp.Or(failed, err)
		}
	}
	return err
}
