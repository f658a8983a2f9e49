package ledger

import (
	"context"
	"iter"

	"github.com/zanjir/zanjir/internal/task"
)

// A Cursor reads the stored entries of one sequence. It keeps the run that it read
// last, so that entries which lie close together cost one read. It is for one goroutine.
type Cursor struct {
	reader *Reader
	run    Run
}

// Cursor returns one for the sequence of a run that its caller has read already. The run may be empty but for its Task.
func (r *Reader) Cursor(run Run) *Cursor { return &Cursor{r, run} }

// Entries yields the stored entries of a sequence that come after a position.
func (r *Reader) Entries(ctx context.Context, id task.ID, after task.Ref) iter.Seq2[task.Raw, error] {
	return func(yield func(task.Raw, error) bool) { r.Cursor(Run{Task: id}).Entries(ctx, after)(yield) }
}

// Entries yields those that come after a position.
func (c *Cursor) Entries(ctx context.Context, after task.Ref) iter.Seq2[task.Raw, error] {
	return func(yield func(task.Raw, error) bool) {
		after := after
		if c.run.First <= after+1 && after < c.run.Last {
			if !c.yieldRun(after, yield) {
				return
			}
			after = c.run.Last
		}
		for run, err := range c.reader.store.Runs(ctx, c.run.Task, after) {
			if err == nil {
				run, err = run.Unpacked()
			}
			if err != nil {
				yield("", err)
				return
			}
			c.run = run
			if !c.yieldRun(after, yield) {
				return
			}
		}
	}
}

// yieldRun yields the kept run's entries after a position, and reports whether to go on.
func (c *Cursor) yieldRun(after task.Ref, yield func(task.Raw, error) bool) bool {
	for raw, err := range c.run.Entries() {
		if err != nil {
			yield("", err)
			return false
		}
		if _, seq, _ := raw.Peek(); seq > after && !yield(raw, nil) {
			return false
		}
	}
	return true
}

// Entry returns one entry, or nil if there is none at ref.
func (c *Cursor) Entry(ctx context.Context, ref task.Ref) (*task.Entry, error) {
	for raw, err := range c.Entries(ctx, ref-1) {
		if err != nil {
			return nil, c.reader.Unavailable(err)
		}
		e, err := raw.Decode()
		return e, c.reader.Unavailable(err)
	}
	return nil, nil
}
