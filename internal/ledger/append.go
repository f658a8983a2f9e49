package ledger

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

var errClosed = errors.New("the server is stopping")

// timeSlice is how long one task's changes may run in one commit. Its others wait for the
// next, so that no task delays the rest by much more than one costly change.
const timeSlice = 5 * time.Millisecond

// eachAtOnce is how many of AppendEach's tasks share a commit.
const eachAtOnce = 64

// Append runs apply with the task locked and up to date, and returns its error
// once what it added is on disk. Entries stay even if apply then fails, which is
// how a refusal is recorded. If the commit fails, so does Append, whatever apply
// returned. Other tasks wait while apply runs, so it must not block.
func (l *Ledger) Append(ctx context.Context, id task.ID, apply func(*Writer) error) error {
	return l.loadAndAwait(ctx, &change{task: id, apply: apply})
}

// AppendUrgent is Append for a change that must not wait behind its own task's backlog.
func (l *Ledger) AppendUrgent(ctx context.Context, id task.ID, apply func(*Writer) error) error {
	return l.loadAndAwait(ctx, &change{task: id, apply: apply, urgent: true})
}

// AppendEach is AppendUrgent for any number of tasks, a few to a commit, so that other tasks are
// served meanwhile. It passes over those that were pruned, and goes on past any that fail.
func (l *Ledger) AppendEach(ctx context.Context, ids []task.ID, apply func(*Writer) error) (first error) {
	for some := range slices.Chunk(ids, eachAtOnce) {
		errs := make([]error, len(some))
		var appending sync.WaitGroup
		for i, id := range some {
			appending.Go(func() {
				inUse := l.cache.peek(id) != nil
				errs[i] = l.AppendUrgent(ctx, id, apply)
				if !inUse {
					l.evictSoon(id)
				}
			})
		}
		appending.Wait()
		failed := 0
		for _, err := range errs {
			if _, pruned := errors.AsType[*PrunedError](err); err != nil && !pruned {
				first = cmp.Or(first, err)
				failed++
			}
		}
		if failed == eachAtOnce {
			break // It is the store that has failed.
		}
	}
	return first
}

func (l *Ledger) loadAndAwait(ctx context.Context, c *change) error {
	// A task that is not in memory is loaded here, on its caller's time.
	if err := l.ReadCached(ctx, c.task, func(*task.State) {}); err != nil {
		return err
	}
	return l.await(c)
}

func (l *Ledger) await(c *change) error {
	c.done = make(chan struct{})
	if !l.queue.add(c) {
		return l.Unavailable(errClosed)
	}
	<-c.done
	return c.err
}

// AppendAsync adds an entry soon, without waiting. It is for entries that permit
// nothing, since a crash or a failed commit loses it.
func (l *Ledger) AppendAsync(ctx context.Context, id task.ID, body task.Body) {
	if l.ReadCached(ctx, id, func(*task.State) {}) == nil {
		l.queue.add(&change{task: id, apply: func(w *Writer) error { return w.Add(body) }})
	}
}

// Flush waits until all that AppendAsync was given has been committed or lost.
func (l *Ledger) Flush() {
	if !l.queue.settled() {
		_ = l.await(&change{})
	}
}

func (l *Ledger) commitLoop() {
	for {
		// Callers that are about to append get to join this commit.
		runtime.Gosched()
		changes := l.queue.take()
		if len(changes) == 0 {
			return
		}
		err := l.write(context.Background(), func(tx *Tx) error { return applyAll(tx, changes) })
		var postponed []*change
		done := make([]*change, 0, len(changes))
		for _, c := range changes {
			if c.postponed {
				postponed = append(postponed, c)
				continue
			}
			c.err = cmp.Or(err, c.err)
			done = append(done, c)
		}
		l.queue.putBack(postponed)
		l.queue.finish(done)
	}
}

func applyAll(tx *Tx, changes []*change) error {
	ids := make([]task.ID, 0, len(changes))
	for _, c := range changes {
		if c.apply != nil {
			ids = append(ids, c.task)
		}
	}
	if err := tx.Lock(ids...); err != nil {
		return err
	}
	behind := false
	began := time.Now()
	for _, c := range changes {
		if c.apply == nil {
			c.postponed = behind // Flush waits for all that came before it.
			continue
		}
		w := tx.writers[c.task]
		if w.spent >= timeSlice && !c.urgent {
			c.postponed = true
			behind = true
			continue
		}
		// A task that cannot be read fails its own changes only.
		c.err = w.begin()
		if c.err == nil {
			c.err = c.apply(w)
		}
		took := time.Since(began)
		w.spent += took
		began = began.Add(took)
	}
	return nil
}
