package ledger_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/ledger/prune"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A rig is a ledger on a real store whose writes can be made to fail, with one open task.
type rig struct {
	*testing.T
	*ledger.Ledger
	path   string
	store  ledger.Store
	faults ledgertest.Faults
	skew   time.Duration
	id     task.ID
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, path: filepath.Join(t.TempDir(), "zanjir.db"), id: task.NewID()}
	r.start()
	t.Cleanup(func() { must.Do(t, r.Close()) })
	must.Do(t, r.open(r.id))
	return r
}

func (r *rig) start() {
	r.store = r.faults.Wrap(must.Get(sqlite.Open(r.Context(), r.path)))
	r.Ledger = ledger.New(r.store, ledger.Options{Now: func() time.Time { return time.Now().Add(r.skew) }})
}

func (r *rig) restart() {
	must.Do(r, r.Close())
	r.start()
}

func (r *rig) open(id task.ID) error {
	return r.Transact(r.Context(), func(tx *ledger.Tx, _ *ledger.Writer) error {
		w, err := tx.Task(id)
		if err != nil {
			return err
		}
		terms := task.Terms{Allow: []string{"web.read"}, Expires: w.Now.Add(time.Hour)}
		return w.Add(&task.Opened{Terms: terms, Principal: "svc:test", Ceiling: []string{"*"}})
	})
}

func (r *rig) add(body task.Body) error {
	return r.Append(r.Context(), r.id, func(w *ledger.Writer) error { return w.Add(body) })
}

func (r *rig) act() error { return r.add(ledgertest.Action("host")) }

func (r *rig) revoke() error { return r.add(&task.Revoked{Ending: task.Ending{Grant: task.Root}}) }

func (r *rig) seal() error {
	_, err := merkle.New(r.Reader).Seal(r.Context(), r.Ledger, ledgertest.Sign)
	return err
}

// cached is the task's head as the ledger remembers it.
func (r *rig) cached() (head task.Head) {
	must.Do(r, r.ReadCurrent(r.Context(), r.id, func(s *task.State) { head = s.Head }))
	return head
}

// A write is one way to change a ledger. After it, happened says whether the ledger acts as if it had been stored.
type write struct {
	name     string
	prepare  func(*rig) error
	do       func(*rig) error
	happened func(*rig) bool
}

func writes() []write {
	other := task.NewID()
	return []write{
		{name: "an action", do: (*rig).act, happened: func(r *rig) bool { return r.cached().Seq == 2 }},
		{name: "a revocation", do: (*rig).revoke, happened: func(r *rig) bool { return refusal.CodeOf(r.act()) == refusal.Revoked }},
		{
			name: "an opening",
			do:   func(r *rig) error { return r.open(other) },
			happened: func(r *rig) bool {
				var opened bool
				_ = r.ReadCurrent(r.Context(), other, func(s *task.State) { opened = s.Task != nil })
				if listed := must.Get(r.Summary(r.Context(), other)).ID != ""; listed != opened {
					r.Errorf("listed is %t, and opened %t", listed, opened)
				}
				return opened
			},
		},
		{
			name: "a record with its entry",
			do: func(r *rig) error {
				return r.Transact(r.Context(), func(tx *ledger.Tx, system *ledger.Writer) error {
					tx.Put("key", []byte("value"))
					return system.Add(&task.CatalogLoaded{Version: "abc"})
				})
			},
			happened: func(r *rig) bool {
				var entered bool
				must.Do(r, r.ReadCurrent(r.Context(), task.SystemID, func(s *task.State) { entered = s.Head.Seq == 1 }))
				if stored := must.Get(r.Record(r.Context(), "key")) != nil; stored != entered {
					r.Errorf("the record is there: %t, and its entry: %t", stored, entered)
				}
				return entered
			},
		},
		{
			name: "a snapshot",
			do: func(r *rig) error {
				_, err := r.Snapshot(r.Context(), r.id)
				return err
			},
			happened: func(r *rig) bool { return must.Get(r.StoredSnapshot(r.Context(), r.id)).Head == r.cached() },
		},
		{
			name: "a seal",
			do:   (*rig).seal,
			happened: func(r *rig) bool {
				signed := must.Get(merkle.New(r.Reader).Checkpoint(r.Context())).Tree.N == 1
				if marked := must.Get(r.Mark(r.Context(), r.id)).Seq == 1; marked != signed {
					r.Errorf("the leaf is there: %t, and its checkpoint: %t", marked, signed)
				}
				return signed
			},
		},
		{
			name:    "a pruning",
			prepare: func(r *rig) error { return errors.Join(r.revoke(), r.seal()) },
			do: func(r *rig) error {
				return r.Transact(r.Context(), func(tx *ledger.Tx, _ *ledger.Writer) error { return prune.Task(tx, r.id, 2, "user:ana") })
			},
			happened: func(r *rig) bool {
				_, pruned := errors.AsType[*ledger.PrunedError](r.act())
				if entered := must.Get(prune.IndexAfter(r.Reader, 0).Of(r.Context(), r.id)) != nil; entered != pruned {
					r.Errorf("the tombstone is there: %t, and its entry: %t", pruned, entered)
				}
				return pruned
			},
		},
	}
}

// Whichever way a commit fails, the caller hears a fault, and the ledger then goes by what is on disk.
func TestEachWriteFailsTwice(t *testing.T) {
	for _, w := range writes() {
		for name, fault := range map[string]ledgertest.Fault{"lost": ledgertest.Lost, "stored": ledgertest.Stored} {
			t.Run(w.name+"/"+name, func(t *testing.T) {
				r := newRig(t)
				if w.prepare != nil {
					must.Do(t, w.prepare(r))
				}
				r.faults.Set(fault)
				if err := w.do(r); refusal.FaultOf(err) != refusal.LedgerUnavailable {
					t.Fatalf("the caller hears %v", err)
				}
				r.faults.Set(ledgertest.None)
				stored := fault == ledgertest.Stored
				if got := w.happened(r); got != stored {
					t.Errorf("it happened: %t", got)
				}
				must.Do(t, r.store.Check(t.Context()))
				r.restart()
				if got := w.happened(r); got != stored {
					t.Errorf("after a restart, it happened: %t", got)
				}
			})
		}
	}
}

func TestAnEntryThatNobodyAwaitsIsLostOrStoredWhole(t *testing.T) {
	for fault, want := range map[ledgertest.Fault]task.Ref{ledgertest.None: 3, ledgertest.Lost: 2, ledgertest.Stored: 3} {
		r := newRig(t)
		must.Do(t, r.act())
		r.faults.Set(fault)
		r.AppendAsync(t.Context(), r.id, &task.Outcome{Action: 2})
		r.Flush()
		r.faults.Set(ledgertest.None)
		if head := r.cached(); head.Seq != want || head != must.Get(r.LoadCopy(t.Context(), r.id)).Head {
			t.Errorf("fault %d: memory is at entry %d, want %d and the disk's head", fault, head.Seq, want)
		}
	}
}

func TestNoActionFollowsARevocation(t *testing.T) {
	r := newRig(t)
	var agents sync.WaitGroup
	allowed := make([]uint64, 8)
	for i := range allowed {
		agents.Go(func() {
			for allowed[i] < 500 && r.act() == nil {
				allowed[i]++
			}
		})
	}
	must.Eventually(t, "some actions", func() bool { return r.cached().Seq > 20 })
	must.Do(t, r.revoke())
	agents.Wait()
	var total uint64
	for _, n := range allowed {
		total += n
	}
	r.restart()
	s := must.Get(r.LoadCopy(t.Context(), r.id))
	if s.Allowed != total || s.Grant(task.Root).End.Entry != s.Head.Seq {
		t.Errorf("%d were acknowledged and %d stored; the revocation is entry %d of %d", total, s.Allowed, s.Grant(task.Root).End.Entry, s.Head.Seq)
	}
}

func TestEntriesStayWhenTheirCallerThenFails(t *testing.T) {
	r := newRig(t)
	refused := errors.New("refused")
	err := r.Append(t.Context(), r.id, func(w *ledger.Writer) error {
		denial := ledgertest.Action("host")
		denial.Reason = refusal.ScopeNotGranted
		return errors.Join(w.Add(denial), refused)
	})
	if s := must.Get(r.LoadCopy(t.Context(), r.id)); !errors.Is(err, refused) || s.Denied != 1 {
		t.Errorf("got %v, with %d denials stored", err, s.Denied)
	}
}

func TestAClockThatIsSetBackDoesNotStopATask(t *testing.T) {
	r := newRig(t)
	must.Do(t, r.act())
	before := must.Get(r.LoadCopy(t.Context(), r.id)).Time
	r.skew = -10 * time.Minute
	must.Do(t, r.act())
	if after := must.Get(r.LoadCopy(t.Context(), r.id)).Time; after < before {
		t.Errorf("an entry of %s follows one of %s", after, before)
	}
}

// plant stores raw as the task's next entry behind the ledger's back, under the head that hashed would give.
func (r *rig) plant(raw, hashed task.Raw) {
	first := must.Get(r.Cursor(ledger.Run{Task: r.id}).Entry(r.Context(), 1)).Encode()
	chain := task.ResumeChain(first, r.cached())
	chain.Add(hashed)
	tx := must.Get(r.store.Begin(r.Context()))
	must.Get(tx.Lock(r.Context(), []task.ID{r.id}))
	appended := ledger.Append{Task: r.id, Principal: "svc:test", Head: chain.Head, Data: raw.AppendTo(nil)}
	must.Do(r, tx.Commit(r.Context(), &ledger.Batch{Appends: []ledger.Append{appended}}))
	r.restart()
}

func TestANewerEntryAsksForAnUpgradeAndDamageDoesNot(t *testing.T) {
	known := (&task.Entry{Seq: 2, Time: task.At(time.Now().Add(time.Minute)), Body: ledgertest.Action("host")}).Encode()
	for name, newer := range map[string]task.Raw{"field": known + "\xf0\x01", "kind": "\x3f" + known[1:]} {
		r := newRig(t)
		r.plant(newer, newer)
		if said := fmt.Sprint(r.act()); !strings.Contains(said, "upgrade") || strings.Contains(said, "damaged") {
			t.Errorf("a newer %s: %s", name, said)
		}
		r = newRig(t)
		r.plant(newer, known)
		if said := fmt.Sprint(r.act()); strings.Contains(said, "upgrade") || !strings.Contains(said, "damaged") {
			t.Errorf("damage that looks like a newer %s: %s", name, said)
		}
	}
}
