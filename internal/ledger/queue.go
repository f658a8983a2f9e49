package ledger

import (
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// asyncDelay is how long a change that nobody waits for may wait for a commit to
// ride on, before it causes one.
const asyncDelay = 10 * time.Millisecond

// A change is one call of Append or AppendAsync.
type change struct {
	task  task.ID
	apply func(*Writer) error
	err   error
	// done is nil if nobody waits.
	done chan struct{}
	// A change is postponed to the next commit once its task has had its timeSlice, unless it is urgent.
	urgent, postponed bool
}

// A queue gathers the changes that arrive while the commit before is under way.
type queue struct {
	mu      sync.Mutex
	ready   sync.Cond
	changes []*change
	// unawaited counts the changes without a waiter that are queued or being committed.
	unawaited   int
	due, closed bool
	asyncDue    *time.Timer
}

func (q *queue) init() {
	q.ready.L = &q.mu
	q.asyncDue = time.AfterFunc(time.Hour, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.due = len(q.changes) > 0
		q.ready.Signal()
	})
}

func (q *queue) add(c *change) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.changes = append(q.changes, c)
	if c.done != nil {
		q.due = true
		q.ready.Signal()
		return true
	}
	q.unawaited++
	if len(q.changes) == 1 {
		q.asyncDue.Reset(asyncDelay)
	}
	return true
}

// take waits for the next batch. It is empty only once the queue is closed.
func (q *queue) take() []*change {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.due && !q.closed {
		q.ready.Wait()
	}
	q.asyncDue.Stop()
	changes := q.changes
	q.changes = make([]*change, 0, len(changes))
	q.due = false
	return changes
}

// putBack makes changes the first of the next batch.
func (q *queue) putBack(changes []*change) {
	if len(changes) == 0 {
		return
	}
	for _, c := range changes {
		c.postponed = false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changes = append(changes, q.changes...)
	q.due = true
}

// finish answers the callers of a batch.
func (q *queue) finish(changes []*change) {
	unawaited := 0
	for _, c := range changes {
		if c.done == nil {
			unawaited++
		} else {
			close(c.done)
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unawaited -= unawaited
}

func (q *queue) settled() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.unawaited == 0
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.ready.Signal()
}
