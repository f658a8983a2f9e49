package ledger

import (
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// clockSkew is how far a node's clock may be from that of a shared store.
const clockSkew = time.Minute

// Now reads the node's clock or, while that is far from a shared store's, the store's.
func (l *Ledger) Now() task.Time {
	now, _ := l.readClock()
	return task.At(now)
}

// CheckClock fails while the node's clock is far from a shared store's. Nobody can tell
// which is right, so the node must then give no authority, though it may take some away.
func (l *Ledger) CheckClock() error {
	if _, off := l.readClock(); off > clockSkew {
		return refusal.Fail(refusal.LedgerUnavailable,
			"this node's clock is %s from the database's, and the limit is %s: set the clocks",
			off.Round(time.Second), clockSkew)
	}
	return nil
}

func (l *Ledger) readClock() (now time.Time, off time.Duration) {
	now = l.now()
	cluster := l.store.Cluster()
	if cluster == nil {
		return now, 0
	}
	shared := cluster.Now()
	off = now.Sub(shared).Abs()
	if off > clockSkew {
		return shared, off
	}
	return now, off
}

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
			return s.Now(now)
		}
	}
}
