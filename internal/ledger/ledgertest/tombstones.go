package ledgertest

import (
	"context"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// tombstones prunes a task that is compacted, one that is recent and one that is
// both, from among others that share their commits, and adds one that is new.
func tombstones(f *fixture) {
	act := func(ids ...task.ID) {
		f.must(f.ledger.Transact(f.ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
			f.must(tx.Lock(ids...))
			for _, id := range ids {
				w, err := tx.Task(id)
				f.must(err)
				f.must(w.Add(Action("shared")))
				f.must(w.Add(Action(string(id))))
			}
			return nil
		}))
	}
	compacted := f.openTask(&task.Opened{Resume: "nightly"})
	both := f.openTask(&task.Opened{})
	kept := f.openTask(&task.Opened{})
	act(compacted, both, kept)
	f.must(f.store.Compact(f.ctx, true))
	recent := f.openTask(&task.Opened{})
	act(both, kept, recent)
	_, err := f.log.Seal(f.ctx, f.ledger, Sign)
	f.must(err)

	restored := task.NewID()
	summary := task.Summary{ID: restored, Principal: "svc:test", Opened: 1, Expires: 2, Pruned: true}
	batch := &ledger.Batch{
		Tombstones: []ledger.Tombstone{{Summary: summary, Head: task.Head{Seq: 9, Hash: task.Hash{1}}}},
		Marks:      map[task.ID]ledger.Mark{restored: {Index: 7, Seq: 9}},
	}
	marks := map[task.ID]ledger.Mark{restored: batch.Marks[restored]}
	locked := []task.ID{task.SystemID}
	for _, id := range []task.ID{compacted, both, recent} {
		s := f.load(id)
		tombstone := ledger.Tombstone{Summary: s.Summary(), Head: s.Head}
		tombstone.Pruned = true
		batch.Tombstones = append(batch.Tombstones, tombstone)
		locked = append(locked, id)
		marks[id], err = f.store.Mark(f.ctx, id)
		f.must(err)
	}
	tx, err := f.store.Begin(f.ctx)
	f.must(err)
	_, err = tx.Lock(f.ctx, locked)
	f.must(err)
	f.must(tx.Commit(f.ctx, batch))

	for _, next := range []func(){f.restart, func() { f.must(f.store.Compact(f.ctx, true)) }, func() {}} {
		store := f.store
		f.must(store.Check(f.ctx))
		for _, t := range batch.Tombstones {
			for run, err := range store.Runs(f.ctx, t.ID, 0) {
				f.must(err)
				f.Errorf("entries %d to %d of a pruned task are still there", run.First, run.Last)
			}
			heads, err := store.Heads(f.ctx, []task.ID{t.ID})
			f.must(err)
			f.equal("its head", heads[t.ID], t.Head)
			mark, err := store.Mark(f.ctx, t.ID)
			f.must(err)
			f.equal("its mark", mark, marks[t.ID])
			summaries, err := store.Tasks(f.ctx, ledger.TaskFilter{ID: t.ID, Limit: 1})
			f.must(err)
			f.equal("its summary", summaries, []task.Summary{t.Summary})
		}
		unsealed, err := store.Unsealed(f.ctx)
		f.must(err)
		f.equal("unsealed heads", len(unsealed), 0)
		for _, filter := range []ledger.RunFilter{{}, {Principal: "svc:test"}, {Target: "shared"}, {Target: string(kept)}} {
			var found task.Ref
			filter.Until = task.Forever
			for run, err := range store.Find(f.ctx, filter) {
				f.must(err)
				f.equal("the task of a run that was found", run.Task, kept)
				found = max(found, run.Last)
			}
			f.equal("the last entry found", found, f.load(kept).Head.Seq)
		}
		next()
	}
}

// pruningDuringCompaction prunes tasks whose entries are being compacted, beside one that is kept.
func pruningDuringCompaction(f *fixture) {
	const rounds = 40
	kept := f.openTask(&task.Opened{})
	ctx, stop := context.WithCancel(f.ctx)
	var compacting sync.WaitGroup
	defer compacting.Wait()
	defer stop()
	compacting.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
			if err := f.store.Compact(f.ctx, true); err != nil {
				f.Error(err)
				return
			}
		}
	})
	for range rounds {
		gone := f.openTask(&task.Opened{})
		for _, id := range []task.ID{kept, gone} {
			f.must(f.ledger.Append(f.ctx, id, func(w *ledger.Writer) error { return w.Add(Action("shared")) }))
		}
		f.must(f.ledger.Transact(f.ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
			w, err := tx.Task(gone)
			if err == nil {
				w.ReplaceByTombstone()
			}
			return err
		}))
	}
	stop()
	compacting.Wait()
	for _, next := range []func(){f.restart, func() {}} {
		f.must(f.store.Check(f.ctx))
		f.equal("the actions that are kept", f.load(kept).Allowed, uint64(rounds))
		for run, err := range f.store.Find(f.ctx, ledger.RunFilter{Until: task.Forever}) {
			f.must(err)
			f.equal("the task of a run that was found", run.Task, kept)
		}
		next()
	}
}
