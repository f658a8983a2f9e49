package ledger

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/zanjir/zanjir/internal/task"
)

var errClosed = errors.New("the server is stopping")

// Append runs apply with the task locked and up to date, and returns its error
// once what it added is on disk. Entries stay even if apply then fails, which is
// how a refusal is recorded. If the commit fails, so does Append, whatever apply
// returned. Other tasks wait while apply runs, so it must not block.
func (l *Ledger) Append(ctx context.Context, id task.ID, apply func(*Writer) error) error {
	// A task that is not in memory is loaded here, on its caller's time.
	if err := l.ReadCached(ctx, id, func(*task.State) {}); err != nil {
		return err
	}
	return l.await(&change{task: id, apply: apply})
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
		if err := l.write(context.Background(), func(tx *Tx) error { return applyAll(tx, changes) }); err != nil {
			for _, c := range changes {
				c.err = err
			}
		}
		l.queue.finish(changes)
	}
}

func applyAll(tx *Tx, changes []*change) error {
	ids := make([]task.ID, 0, len(changes))
	for _, c := range changes {
		if c.apply != nil {
			ids = append(ids, c.task)
		}
	}
	slices.Sort(ids)
	if err := tx.Lock(slices.Compact(ids)...); err != nil {
		return err
	}
	for _, c := range changes {
		if c.apply == nil {
			continue
		}
		// A task that cannot be read fails its own changes only.
		var w *Writer
		w, c.err = tx.Task(c.task)
		if c.err == nil {
			c.err = c.apply(w)
		}
	}
	return nil
}
