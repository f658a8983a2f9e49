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
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Options adjust a Ledger. The zero value is the default.
type Options struct {
	Now func() time.Time
	Log *slog.Logger
	// Committed is told of each commit, and of each write that the store failed.
	Committed func(took time.Duration, err error)
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	store     Store
	now       func() time.Time
	log       *slog.Logger
	committed func(time.Duration, error)

	lastStamp     atomic.Int64
	lastComplaint atomic.Int64
	cache         sync.Map // task.ID to *cachedState
	loading       singleflight.Group
	hashes        hashCache
	queue         queue

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New starts a ledger, which takes over the store.
func New(store Store, o Options) *Ledger {
	l := prepare(store, o)
	l.queue.init()
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.workers.Go(l.commitLoop)
	l.workers.Go(func() { l.upkeepLoop(ctx) })
	return l
}

func prepare(store Store, o Options) *Ledger {
	l := &Ledger{store: store, now: o.Now, log: o.Log, committed: o.Committed}
	if l.now == nil {
		l.now = time.Now
	}
	if l.log == nil {
		l.log = slog.New(slog.DiscardHandler)
	}
	if l.committed == nil {
		l.committed = func(time.Duration, error) {}
	}
	return l
}

// Close commits what is waiting, and closes the store.
func (l *Ledger) Close() error {
	l.queue.close()
	l.stop()
	l.workers.Wait()
	return l.store.Close()
}

// Store returns the store, for reading.
func (l *Ledger) Store() Store { return l.store }

// Now reads the ledger's clock.
func (l *Ledger) Now() task.Time { return task.At(l.now()) }

// stamp returns a time for the next entry of s. Stamps of one node are distinct
// and rising, so that a reader who pages by time misses none, unless the clock
// is set back by more than a second: a clock that was wrong must not be held to.
func (l *Ledger) stamp(s *task.State) task.Time {
	for {
		now := l.Now()
		last := task.Time(l.lastStamp.Load())
		if now <= last && last.Sub(now) < time.Second {
			now = last + 1
		}
		if l.lastStamp.CompareAndSwap(int64(last), int64(now)) {
			return max(now, s.Time)
		}
	}
}

// Unavailable turns a store's error into the refusal that callers see. The cause
// goes to the log, at most once a second, since it may name the store's address.
func (l *Ledger) Unavailable(cause error) error {
	if cause == nil || refusal.CodeOf(cause) != "" || errors.Is(cause, context.Canceled) {
		return cause
	}
	if now := time.Now().Unix(); l.lastComplaint.Swap(now) != now {
		l.log.Error("the ledger is unavailable", "cause", cause)
	}
	if errors.Is(cause, task.ErrDamaged) {
		return refusal.New(refusal.LedgerUnavailable, "%v: restore a backup", cause)
	}
	return refusal.New(refusal.LedgerUnavailable, "the ledger cannot be reached or written, and nothing passes without a record: try again, and see the server's log for the cause")
}
