// Package backup copies a whole ledger from one store to another, which is how a backup is made and restored.
package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// copyingKey names a record that is there from a copy's first commit to its last.
const copyingKey = "copying"

// copySize is roughly the bytes in one commit of a copy.
const copySize = 2 << 20

// CheckComplete refuses a store into which a copy was begun and not finished.
func CheckComplete(ctx context.Context, store ledger.Store) error {
	marker, err := ledger.NewReader(store).Record(ctx, copyingKey)
	if marker != nil {
		return fmt.Errorf("%s holds only part of a restore: delete that database, and restore again", store)
	}
	return err
}

// ErrNotEmpty is returned by Copy, which has then written nothing.
var ErrNotEmpty = errors.New("the database already holds data, and was left as it is")

// Copy writes one instant of the ledger into an empty store of any kind, while
// the ledger is in use. Snapshots are left out: they are made again when needed.
func Copy(ctx context.Context, from, to ledger.Store) error {
	cut, err := merkle.TakeCut(ctx, from)
	if err != nil {
		return err
	} else if cut.Uncovered {
		return merkle.ErrUnsigned
	}
	c := &copier{
		from: ledger.NewReader(from), to: to,
		heads: map[task.ID]task.Head{}, marks: map[task.ID]ledger.Mark{}, pruned: map[task.ID]bool{},
	}
	if err := c.begin(ctx); err != nil {
		return err
	}
	if err := c.log(ctx, cut); err != nil {
		return err
	}
	if err := c.sequences(ctx); err != nil {
		return err
	}
	for id, mark := range c.marks {
		if c.batch.Marks == nil {
			c.batch.Marks = map[task.ID]ledger.Mark{}
		}
		c.batch.Marks[id] = mark
		if err := c.added(ctx, 0); err != nil {
			return err
		}
	}
	c.batch.Records = maps.Clone(cut.Records)
	c.batch.Records[copyingKey] = nil
	if err := c.commit(ctx); err != nil {
		return err
	}
	return to.Compact(ctx, true)
}

type copier struct {
	from *ledger.Reader
	to   ledger.Store
	// These are as of the cut.
	heads  map[task.ID]task.Head
	marks  map[task.ID]ledger.Mark
	pruned map[task.ID]bool

	batch ledger.Batch
	size  int
}

// begin claims the store under its lock, so that no server or other copy can start on it too.
func (c *copier) begin(ctx context.Context) error {
	tx, err := c.to.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	heads, err := tx.Lock(ctx, []task.ID{task.SystemID})
	if err != nil {
		return err
	}
	records, err := c.to.Records(ctx, "", "\x7f")
	if err != nil {
		return err
	} else if len(heads)+len(records) > 0 {
		return ErrNotEmpty
	}
	// A crash from here on leaves a store that CheckComplete refuses.
	return tx.Commit(ctx, &ledger.Batch{Records: map[string][]byte{copyingKey: {1}}})
}

// added commits the batch once it is large enough.
func (c *copier) added(ctx context.Context, bytes int) error {
	const perRow = 256
	c.size += bytes + perRow
	if c.size < copySize {
		return nil
	}
	return c.commit(ctx)
}

func (c *copier) commit(ctx context.Context) error {
	ids := []task.ID{task.SystemID}
	for _, a := range c.batch.Appends {
		ids = append(ids, a.Task)
	}
	for _, t := range c.batch.Tombstones {
		ids = append(ids, t.ID)
	}
	slices.Sort(ids)
	tx, err := c.to.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := tx.Lock(ctx, slices.Compact(ids)); err != nil {
		return err
	}
	if err := tx.Commit(ctx, &c.batch); err != nil {
		return err
	}
	c.batch = ledger.Batch{}
	c.size = 0
	return c.to.Compact(ctx, false)
}

// log copies the seals, and learns where each sequence ends.
func (c *copier) log(ctx context.Context, cut *merkle.Cut) error {
	for seal, err := range merkle.New(c.from).Seals(ctx, cut.Checkpoint.Tree.N) {
		if err != nil {
			return err
		}
		leaves, err := merkle.LeavesOf(seal)
		if err != nil {
			return err
		}
		for i, leaf := range leaves {
			c.heads[leaf.Task] = leaf.Head
			c.marks[leaf.Task] = ledger.Mark{Index: seal.First + int64(i), Seq: leaf.Head.Seq}
		}
		c.batch.Seals = append(c.batch.Seals, seal)
		if err := c.added(ctx, len(seal.Data)); err != nil {
			return err
		}
	}
	for _, leaf := range cut.Unsealed {
		c.heads[leaf.Task] = leaf.Head
	}
	return nil
}

func (c *copier) sequences(ctx context.Context) error {
	summaries := []task.Summary{}
	for summary, err := range c.from.Tasks(ctx, ledger.TaskFilter{}) {
		if err != nil {
			return err
		}
		if _, beforeCut := c.heads[summary.ID]; beforeCut {
			summaries = append(summaries, summary)
		}
	}
	summaries = append(summaries, task.Summary{ID: task.SystemID})
	if len(summaries) != len(c.heads) {
		return fmt.Errorf("%w: a task is missing from the list of tasks", task.ErrDamaged)
	}
	// The system's entries come first, since they say which tasks were pruned by then.
	for _, summary := range slices.Backward(summaries) {
		var err error
		if c.pruned[summary.ID] {
			c.batch.Tombstones = append(c.batch.Tombstones, ledger.Tombstone{Summary: summary, Head: c.heads[summary.ID]})
			err = c.added(ctx, 0)
		} else if err = c.sequence(ctx, summary); errors.Is(err, task.ErrDamaged) {
			if _, pruned := errors.AsType[*ledger.PrunedError](c.from.CheckNotPruned(ctx, summary.ID)); pruned {
				return refusal.New(refusal.Conflict,
					"task %s was pruned while it was being copied: try again once the pruning is over", summary.ID)
			}
		}
		if err != nil {
			return err
		}
	}
	return c.commit(ctx)
}

// sequence copies entries up to the cut. The summary may be from after it.
func (c *copier) sequence(ctx context.Context, summary task.Summary) error {
	id := summary.ID
	end := c.heads[summary.ID]
	a := ledger.Append{Task: id, Principal: summary.Principal}
	chain := task.NewChain(id)
	var listed []task.Summary
	for raw, err := range c.from.Entries(ctx, id, 0) {
		var e *task.Entry
		kind, _, _ := raw.Peek()
		if err == nil && kind != task.KindAction && kind != task.KindOutcome {
			e, err = raw.Decode()
		}
		if err != nil {
			return err
		}
		switch {
		case kind == task.KindTaskPruned:
			c.pruned[task.ID(e.Body.(*task.TaskPruned).Task)] = true
		case kind == task.KindOpened:
			listed = []task.Summary{summary}
			listed[0].Ended = 0
			listed[0].How = ""
		case e != nil && task.ChangesSummary(e.Body):
			listed = []task.Summary{summary}
		}
		chain.Add(raw)
		a.Head = chain.Head
		a.Data = raw.AppendTo(a.Data)
		if a.Head.Seq < end.Seq && c.size+len(a.Data) < copySize {
			continue
		}
		c.batch.Appends = append(c.batch.Appends, a)
		c.batch.Tasks = append(c.batch.Tasks, listed...)
		if err := c.added(ctx, len(a.Data)); err != nil || a.Head == end {
			return err
		} else if a.Head.Seq >= end.Seq {
			break
		}
		a.Data = nil
		listed = nil
	}
	return ledger.OffHead(id, end)
}
