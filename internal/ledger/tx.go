package ledger

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A Tx is one commit in the making.
type Tx struct {
	ledger  *Ledger
	ctx     context.Context
	store   StoreTx
	writers map[task.ID]*Writer
	batch   Batch
	failure error
	// confirm says that the store must commit, even if the batch is empty.
	confirm bool
}

// A Writer adds entries to one locked sequence.
type Writer struct {
	// State is up to date, and includes what has been added. It must not be
	// kept or read once the function that was given the Writer has returned.
	State *task.State
	// Now is the time by which added entries are judged. They get it too, unless the last entry's is later.
	Now task.Time

	tx          *Tx
	cachedState *cachedState
	data        []byte
	// listed says that the task's summary has changed.
	listed bool
	// spent is how long its changes have run.
	spent time.Duration
	err   error
}

// Add appends an entry if the laws allow it, and otherwise returns their refusal.
// The entry's position is then State.Head.Seq.
func (w *Writer) Add(body task.Body) error {
	if opened, ok := body.(*task.Opened); ok {
		opened.NewSeed()
	}
	if w.Now <= w.State.Time && w.Now != w.State.Clock() {
		if err := w.add(&task.ClockRead{Reading: w.Now}); err != nil {
			return err
		}
	}
	return w.add(body)
}

func (w *Writer) add(body task.Body) error {
	e := &task.Entry{Seq: w.State.Head.Seq + 1, Time: max(w.Now, w.State.Time), Body: body}
	if err := w.State.Check(e); err != nil {
		return err
	}
	raw := e.Encode()
	if err := w.State.Apply(e, raw); err != nil {
		return err
	}
	w.data = raw.AppendTo(w.data)
	w.listed = w.listed || task.ChangesSummary(body)
	if body.Kind() == task.KindRevoked || body.Kind() == task.KindBlocked {
		w.tx.batch.Revokes = true
	}
	return nil
}

// Put is Tx.Put, in the commit that holds the Writer's entries.
func (w *Writer) Put(key string, value []byte) { w.tx.Put(key, value) }

// Fail is Tx.Fail, for the commit that holds the Writer's entries.
func (w *Writer) Fail(err error) { w.tx.Fail(err) }

// Confirm makes the commit reach the store even if nothing was added. An answer that something
// is done already needs that: what this node read may not have reached a standby yet.
func (w *Writer) Confirm() { w.tx.confirm = true }

// Transact runs change in a commit of its own, with the system's sequence
// locked. No two such commits overlap, on any node. If change fails, nothing is
// stored. Other writers may wait meanwhile, so change must not block but to read
// the store.
func (l *Ledger) Transact(ctx context.Context, change func(tx *Tx, system *Writer) error) error {
	// A caller who hangs up must not leave a commit half known.
	return l.write(context.WithoutCancel(ctx), func(tx *Tx) error {
		system, err := tx.Task(task.SystemID)
		if err != nil {
			return err
		}
		return change(tx, system)
	})
}

// Lock locks more sequences. To avoid a deadlock, one call must name all the
// tasks that the transaction will touch.
func (tx *Tx) Lock(ids ...task.ID) error {
	ids = slices.Clone(ids)
	slices.Sort(ids)
	ids = slices.DeleteFunc(slices.Compact(ids), func(id task.ID) bool { return tx.writers[id] != nil })
	if len(ids) == 0 {
		return nil
	}
	// The store's lock comes first: it orders the writers, so the one in memory
	// is only ever awaited from readers or from a writer that is finishing.
	heads, err := tx.store.Lock(tx.ctx, ids)
	if err == nil {
		err = tx.ledger.catchUp(tx.ctx, heads)
	}
	if err != nil {
		tx.ledger.committed(0, err)
		return tx.ledger.Unavailable(err)
	}
	if tx.writers == nil {
		tx.writers = make(map[task.ID]*Writer, len(ids))
	}
	for _, id := range ids {
		r := tx.ledger.cache.touchOrAdd(id)
		r.mu.Lock()
		w := &Writer{tx: tx, cachedState: r}
		tx.writers[id] = w
		head, ok := heads[id]
		if !ok {
			head = task.Genesis(id)
		}
		err := tx.ledger.reconcile(tx.ctx, id, r, head)
		if err == nil {
			err = tx.ledger.dropIfPruned(tx.ctx, r)
		}
		w.State = r.state
		w.err = tx.ledger.Unavailable(err)
	}
	return nil
}

// Task locks a sequence if need be, and returns its Writer with a fresh Now.
func (tx *Tx) Task(id task.ID) (*Writer, error) {
	if err := tx.Lock(id); err != nil {
		return nil, err
	}
	w := tx.writers[id]
	if err := w.begin(); err != nil {
		return nil, err
	}
	return w, nil
}

// begin gives the Writer a fresh Now, or says why it cannot be used.
func (w *Writer) begin() error {
	if w.err != nil {
		return w.err
	}
	w.Now = w.tx.ledger.stamp(w.State)
	if w.Now < w.State.Clock() {
		// The clock has been set back, which the state must know before anything is decided on it.
		return w.add(&task.ClockRead{Reading: w.Now})
	}
	return nil
}

// Put sets a record or, given nil, deletes it.
func (tx *Tx) Put(key string, value []byte) {
	if tx.batch.Records == nil {
		tx.batch.Records = map[string][]byte{}
	}
	tx.batch.Records[key] = value
}

// AddSeal extends the Merkle log by a seal that holds the given leaves.
func (tx *Tx) AddSeal(seal Seal, leaves []Leaf) {
	if tx.batch.Marks == nil {
		tx.batch.Marks = map[task.ID]Mark{}
	}
	for i, leaf := range leaves {
		tx.batch.Marks[leaf.Task] = Mark{seal.First + int64(i), leaf.Head.Seq}
	}
	tx.batch.Seals = append(tx.batch.Seals, seal)
}

// Context is for the reads that tx makes.
func (tx *Tx) Context() context.Context { return tx.ctx }

// Fail makes tx store nothing and end with err, unless that is nil.
func (tx *Tx) Fail(err error) { tx.failure = cmp.Or(tx.failure, err) }

// write is the one path to the store.
func (l *Ledger) write(ctx context.Context, change func(*Tx) error) error {
	began := time.Now()
	store, err := l.store.Begin(ctx)
	if err != nil {
		l.committed(0, err)
		return l.Unavailable(err)
	}
	defer store.Rollback()
	tx := &Tx{ledger: l, ctx: ctx, store: store}
	tx.Fail(tx.run(change))
	if err := tx.failure; err != nil {
		tx.release(false)
		return err
	}
	tx.release(true)
	if len(tx.batch.Appends) == 0 && tx.batch.Plain() && !tx.confirm {
		return nil
	}
	// A crash here leaves all of the batch or none, and no caller has been answered.
	err = store.Commit(ctx, &tx.batch)
	l.committed(time.Since(began), err)
	if err != nil {
		for _, a := range tx.batch.Appends {
			l.forget(a.Task)
		}
		return l.Unavailable(fmt.Errorf("commit: %w", err))
	}
	return nil
}

// run turns a panic into a failed commit, so that the locks are released and the server goes on.
func (tx *Tx) run(change func(*Tx) error) (err error) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		tx.ledger.log.Error("a transaction panicked", "cause", cause, "stack", string(debug.Stack()))
		for _, w := range tx.writers {
			w.cachedState.state = nil // An entry may be half applied.
		}
		err = refusal.Fail(refusal.Internal, "the server failed, and recorded nothing: see its log")
	}()
	return change(tx)
}

// release moves what was added into the batch, or drops it, and lets readers
// back in. They need not wait for the disk: all that they may do with a state is
// to prepare an append, which is decided under the lock.
func (tx *Tx) release(keep bool) {
	tx.batch.Appends = make([]Append, 0, len(tx.writers))
	for id, w := range tx.writers {
		switch s := w.State; {
		case s != nil && s.Head.Seq == 0 && id != task.SystemID:
			w.cachedState.state = nil // No such task was ever opened.
		case len(w.data) == 0:
		case !keep:
			w.cachedState.state = nil
		case s.Task == nil:
			tx.batch.Appends = append(tx.batch.Appends, Append{Task: id, Head: s.Head, Data: w.data})
		default:
			tx.batch.Appends = append(tx.batch.Appends, Append{id, s.Task.Principal, s.Head, w.data})
			if w.listed {
				tx.batch.Tasks = append(tx.batch.Tasks, s.Summary())
			}
		}
		w.cachedState.mu.Unlock()
	}
}
