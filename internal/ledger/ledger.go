// Package ledger puts each task's entries in order and on disk.
//
// To append is to lock the task, bring its state up to date, decide, write, and
// answer once the write is durable. Appends to many tasks share one commit. So:
//
//   - two changes to one task have a definite order, on any number of nodes;
//   - no caller hears a result that a crash could undo;
//   - after a commit whose result is unknown, state is read again from the store.
package ledger

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/zanjir/zanjir/internal/task"
)

// Options adjust a Ledger. The zero value is the default.
type Options struct {
	Now func() time.Time
	Log *slog.Logger
	// Committed is told of each commit, and of each write that the store failed.
	Committed func(took time.Duration, err error)
}

// A Ledger writes to a store, and keeps the sequences that are in use in memory. It is safe for concurrent use.
type Ledger struct {
	*Reader
	store     Store
	now       func() time.Time
	committed func(time.Duration, error)

	lastStamp atomic.Int64
	cache     cache
	loading   singleflight.Group
	queue     queue

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New starts a ledger, which takes over the store.
func New(store Store, o Options) *Ledger {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Committed == nil {
		o.Committed = func(time.Duration, error) {}
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Ledger{
		Reader: &Reader{store: store, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))},
		store:  store, now: o.Now, committed: o.Committed, stop: stop,
	}
	l.cache.slots = map[task.ID]*cachedState{}
	l.queue.init()
	l.workers.Go(l.commitLoop)
	l.workers.Go(func() { l.upkeepLoop(ctx) })
	return l
}

// Close commits what is waiting, and closes the store.
func (l *Ledger) Close() error {
	l.queue.close()
	l.stop()
	l.workers.Wait()
	return l.store.Close()
}

// Shared reports whether other processes may write to the store too.
func (l *Ledger) Shared() bool { return l.store.Shared() }
