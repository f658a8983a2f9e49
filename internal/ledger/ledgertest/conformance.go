package ledgertest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Conformance tests a kind of store. Each call of create makes an empty
// database, and returns a function that opens it.
func Conformance(t *testing.T, create func(*testing.T) (open func() ledger.Store)) {
	for name, test := range map[string]func(*fixture){
		"reads agree with what was written": readsAgree,
		"appends have one order":            appendsHaveOneOrder,
		"failed commits":                    failedCommits,
		"a failed transaction":              failedTransaction,
		"tasks are listed":                  tasksAreListed,
		"records":                           records,
		"snapshots":                         snapshots,
		"the log covers every head":         logCoversEveryHead,
		"pruning during compaction":         pruningDuringCompaction,
		"tombstones":                        tombstones,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, ctx: t.Context(), open: create(t)}
			f.start()
			t.Cleanup(func() { f.must(f.ledger.Close()) })
			test(f)
		})
	}
}

// readsAgree compares every kind of read with a list, whether the entries are
// recent, compacted, or read after a restart.
func readsAgree(f *fixture) {
	type action struct {
		task              task.ID
		seq               task.Ref
		principal, target string
		time              task.Time
	}
	var all []action
	random := rand.New(rand.NewPCG(1, 2))
	principals := map[task.ID]string{}
	var ids []task.ID
	for i := range 6 {
		principal := fmt.Sprint("svc:", i%2)
		ids = append(ids, f.openTask(&task.Opened{Principal: principal}))
		principals[ids[i]] = principal
	}
	for round := range 7 {
		for range 30 {
			id := ids[random.IntN(len(ids))]
			target := fmt.Sprint("host", random.IntN(3+round))
			f.must(f.ledger.Append(f.ctx, id, func(w *ledger.Writer) error {
				all = append(all, action{id, w.State.Head.Seq + 1, principals[id], target, w.Now})
				return w.Add(Action(target))
			}))
		}
		switch round % 3 {
		case 1:
			f.must(f.store.Compact(f.ctx, true))
		case 2:
			f.restart()
		}
		for range 20 {
			like := all[random.IntN(len(all))]
			filter := ledger.RunFilter{Since: all[random.IntN(len(all))].time, Until: task.Forever}
			switch random.IntN(5) {
			case 0:
				filter.Task = like.task
				filter.After = random.Uint64N(like.seq + 1)
			case 1:
				filter.Principal = like.principal
			case 2:
				filter.Target = like.target
			case 3:
				filter.Since = 0
				filter.Until = like.time
			}
			found := map[action]int{}
			from := task.Time(0)
			for run, err := range f.store.Find(f.ctx, filter) {
				f.must(err)
				if run.From < from || run.Last <= filter.After || run.Task == task.SystemID {
					f.Fatalf("%+v: a run of %s is out of place", filter, run.Task)
				}
				from = run.From
				for raw, err := range run.Entries() {
					f.must(err)
					_, seq, time := raw.Peek()
					found[action{run.Task, seq, principals[run.Task], raw.Target(), time}]++
				}
			}
			for _, a := range all {
				wanted := a.time >= filter.Since && a.time < filter.Until && a.seq > filter.After &&
					(filter.Task == "" || a.task == filter.Task) &&
					(filter.Principal == "" || a.principal == filter.Principal) && (filter.Target == "" || a.target == filter.Target)
				if found[a] > 1 || wanted && found[a] != 1 {
					f.Fatalf("round %d, %+v: found %+v %d times", round, filter, a, found[a])
				}
			}
		}
		for _, id := range ids {
			s := f.load(id)
			after := random.Uint64N(s.Head.Seq + 1)
			for raw, err := range f.ledger.Entries(f.ctx, id, after) {
				f.must(err)
				after++
				if _, seq, _ := raw.Peek(); seq != after {
					f.Fatalf("entry %d came in place of %d", seq, after)
				}
			}
			f.equal("the last entry", after, s.Head.Seq)
		}
	}
}

func appendsHaveOneOrder(f *fixture) {
	id := f.openTask(&task.Opened{Terms: task.Terms{Budget: []string{"*=150"}}})
	writers := []*ledger.Ledger{f.ledger}
	stores := []ledger.Store{f.store}
	if f.store.Shared() {
		stores = append(stores, f.open())
		other := ledger.New(stores[1], ledger.Options{})
		defer other.Close()
		writers = append(writers, other)
	}
	var mu sync.Mutex
	results := map[refusal.Code]int{}
	var clients sync.WaitGroup
	for client := range 20 {
		clients.Go(func() {
			l := writers[client%len(writers)]
			for i := range 10 {
				err := l.Append(f.ctx, id, func(w *ledger.Writer) error { return w.Add(Action("host")) })
				mu.Lock()
				results[refusal.CodeOf(err)]++
				mu.Unlock()
				if client < 2 && i%3 == 0 {
					if err := stores[client%len(stores)].Compact(f.ctx, true); err != nil {
						f.Error(err)
					}
				}
			}
		})
	}
	clients.Wait()
	f.equal("results", results, map[refusal.Code]int{"": 150, refusal.BudgetExhausted: 50})
	f.restart()
	f.equal("allowed after a restart", f.load(id).Allowed, uint64(150))
}

func failedCommits(f *fixture) {
	id := f.openTask(&task.Opened{})
	act := func() error {
		return f.ledger.Append(f.ctx, id, func(w *ledger.Writer) error { return w.Add(Action("host")) })
	}
	var want uint64
	for _, fault := range []Fault{Lost, Stored, Down} {
		f.faults.Set(fault)
		f.equal("the failure", refusal.FaultOf(act()), refusal.LedgerUnavailable)
		f.faults.Set(None)
		f.must(act())
		want++
		if fault == Stored {
			want++
		}
		f.must(f.ledger.ReadCurrent(f.ctx, id, func(s *task.State) { f.equal("allowed in memory", s.Allowed, want) }))
		f.equal("allowed on disk", f.load(id).Allowed, want)
	}
}

func failedTransaction(f *fixture) {
	id := f.openTask(&task.Opened{})
	failure := errors.New("changed my mind")
	f.equal("the error", f.ledger.Transact(f.ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		w, err := tx.Task(id)
		f.must(err)
		f.must(w.Add(&task.Revoked{Ending: task.Ending{Grant: task.Root}}))
		tx.Put("key", []byte("value"))
		return failure
	}), failure)
	f.must(f.ledger.Append(f.ctx, id, func(w *ledger.Writer) error { return w.Add(Action("host")) }))
	record, err := f.ledger.Record(f.ctx, "key")
	f.must(err)
	f.equal("the record", record, []byte(nil))
	_, err = f.ledger.LoadCopy(f.ctx, task.NewID())
	f.equal("an unknown task", refusal.CodeOf(err), refusal.NotFound)
}

func tasksAreListed(f *fixture) {
	a := f.openTask(&task.Opened{Principal: "svc:a", Resume: "nightly", Labels: []string{"k=v", "ü=\x00"}})
	b := f.openTask(&task.Opened{Principal: "svc:b", Resume: "nightly\x00"})
	c := f.openTask(&task.Opened{Principal: "svc:a"})
	f.must(f.ledger.Append(f.ctx, c,
		func(w *ledger.Writer) error { return w.Add(&task.Revoked{Ending: task.Ending{Grant: task.Root}}) }))
	f.restart()
	for _, test := range []struct {
		filter ledger.TaskFilter
		want   []task.ID
	}{
		{ledger.TaskFilter{}, []task.ID{c, b, a}},
		{ledger.TaskFilter{ID: b}, []task.ID{b}},
		{ledger.TaskFilter{Principal: "svc:a"}, []task.ID{c, a}},
		{ledger.TaskFilter{Principal: "svc:a", Resume: "nightly"}, []task.ID{a}},
		{ledger.TaskFilter{Principal: "svc:b", Resume: "nightly"}, nil},
		{ledger.TaskFilter{OpenAfter: f.ledger.Now().Add(time.Second)}, []task.ID{b, a}},
		{ledger.TaskFilter{OpenAfter: f.ledger.Now().Add(2 * time.Hour)}, nil},
		{ledger.TaskFilter{Before: f.load(b).Summary().Opened, BeforeID: b}, []task.ID{a}},
	} {
		var got []task.ID
		for summary, err := range f.ledger.Tasks(f.ctx, test.filter) {
			f.must(err)
			f.equal("a summary", summary, f.load(summary.ID).Summary())
			got = append(got, summary.ID)
		}
		f.equal(fmt.Sprintf("%+v", test.filter), got, test.want)
	}
}

func records(f *fixture) {
	put := func(records map[string][]byte) {
		f.must(f.ledger.Transact(f.ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
			for key, value := range records {
				tx.Put(key, value)
			}
			return nil
		}))
	}
	put(map[string][]byte{"a/1": {1}, "a/B": {}, "a/b-c": {3}, "a": {4}, "a-": {5}, "a0": {6}, "A/x": {7}})
	put(map[string][]byte{"a/1": {0, 255}, "a/b-c": nil})
	f.restart()
	folder, err := f.ledger.Records(f.ctx, "a")
	f.must(err)
	f.equal("the folder", folder, map[string][]byte{"a/1": {0, 255}, "a/B": {}})
	one, err := f.ledger.Record(f.ctx, "a")
	f.must(err)
	f.equal("one record", one, []byte{4})
}

func snapshots(f *fixture) {
	id := f.openTask(&task.Opened{Terms: task.Terms{Budget: []string{"*=3", "*=5/1h"}}})
	act := func() error {
		return f.ledger.Append(f.ctx, id, func(w *ledger.Writer) error { return w.Add(Action("host")) })
	}
	f.must(errors.Join(act(), act()))
	_, err := f.ledger.Snapshot(f.ctx, id)
	f.must(errors.Join(err, act()))
	f.restart()
	f.equal("the fourth action", refusal.CodeOf(act()), refusal.BudgetExhausted)
	fromSnapshot := f.load(id)

	f.must(f.ledger.Transact(f.ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		tx.Put(ledger.SnapshotKey(id), []byte("not a snapshot"))
		return nil
	}))
	f.equal("the state from entries alone", f.load(id), fromSnapshot)
}

func logCoversEveryHead(f *fixture) {
	var ids []task.ID
	var older tlog.Tree
	for round := range 6 {
		ids = append(ids, f.openTask(&task.Opened{}))
		for _, id := range ids[round/2:] {
			f.must(f.ledger.Append(f.ctx, id, func(w *ledger.Writer) error { return w.Add(Action("host")) }))
		}
		switch round {
		case 1, 4:
			f.must(f.store.Compact(f.ctx, true))
		case 2:
			f.restart()
		case 3:
			for _, fault := range []Fault{Lost, Stored} {
				f.faults.Set(fault)
				_, err := f.log.Seal(f.ctx, f.ledger, Sign)
				f.equal("a failed seal", refusal.FaultOf(err), refusal.LedgerUnavailable)
			}
			f.faults.Set(None)
		}
		c, err := f.log.Seal(f.ctx, f.ledger, Sign)
		f.must(err)
		f.equal("new leaves", c.Tree.N-older.N, int64(len(ids[round/2:])))
		for _, id := range ids {
			mark, err := f.store.Mark(f.ctx, id)
			f.must(err)
			proof, err := tlog.ProveRecord(c.Tree.N, mark.Index, f.log.Hashes(f.ctx))
			f.must(errors.Join(err,
				tlog.CheckRecord(proof, c.Tree.N, c.Tree.Hash, mark.Index, tlog.RecordHash(f.load(id).Head.Leaf(id)))))
		}
		if round > 0 {
			proof, err := tlog.ProveTree(c.Tree.N, older.N, f.log.Hashes(f.ctx))
			f.must(errors.Join(err, tlog.CheckTree(proof, c.Tree.N, c.Tree.Hash, older.N, older.Hash)))
		}
		older = c.Tree
	}
	reached := map[task.ID]task.Ref{}
	for leaf, err := range f.log.Leaves(f.ctx, 0) {
		f.must(err)
		f.equal("where a leaf begins", leaf.After, reached[leaf.Task])
		reached[leaf.Task] = leaf.Head.Seq
	}
	if slices.ContainsFunc(ids, func(id task.ID) bool { return reached[id] != f.load(id).Head.Seq }) {
		f.Errorf("the leaves reach only %v", reached)
	}
}
