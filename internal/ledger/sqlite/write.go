package sqlite

import (
	"context"
	"encoding/json"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A write holds the store's one turn, which locks every sequence at once.
type write struct{ store *Store }

// Begin implements ledger.Store.
func (s *Store) Begin(ctx context.Context) (ledger.StoreTx, error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w := &write{s}
	if s.stale {
		if err := s.reloadJournal(ctx); err != nil {
			w.Rollback()
			return nil, err
		}
	}
	return w, nil
}

// Cluster implements ledger.Store.
func (*Store) Cluster() ledger.Cluster { return nil }

func (w *write) Lock(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error) {
	return w.store.Heads(ctx, ids)
}

func (w *write) Rollback() {
	if w.store != nil {
		<-w.store.turn
		w.store = nil
	}
}

func (w *write) Commit(ctx context.Context, b *ledger.Batch) error {
	defer w.Rollback()
	s := w.store
	if len(b.Tasks)+len(b.Tombstones) > 0 {
		s.listing.Lock()
		defer s.listing.Unlock()
	}
	row := encodeRow(b.Appends)
	id, err := s.insert(context.WithoutCancel(ctx), row, b)
	if err == nil && len(b.Tombstones) > 0 && s.journalHoldsAny(b.Tombstones) {
		err = s.reloadJournal(context.WithoutCancel(ctx))
	} else if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.memory.noteSealed(b.Marks)
		if len(row) > 0 {
			err = s.memory.active.absorb(id, row)
		}
	}
	s.stale = err != nil
	return err
}

const insertJournal = `INSERT INTO journal (data) VALUES (?)`

// insert returns the id of the journal row.
func (s *Store) insert(ctx context.Context, row []byte, b *ledger.Batch) (id int64, err error) {
	if b.Plain() && len(row) > 0 {
		stmt, err := s.prepared(ctx, s.writer, insertJournal)
		if err != nil {
			return 0, err
		}
		result, err := stmt.ExecContext(ctx, row)
		if err != nil {
			return 0, err
		}
		return result.LastInsertId()
	}
	prunePlan, err := s.planPrune(ctx, b.Tombstones)
	if err != nil {
		return 0, err
	}
	err = s.transact(func(sc *script) {
		prunePlan.run(sc)
		if len(row) > 0 {
			id = sc.exec(insertJournal, row)
		}
		for _, t := range b.Tasks {
			sc.putTask(t)
		}
		for _, seal := range b.Seals {
			sc.exec(`INSERT INTO seals (next_leaf, first_leaf, data) VALUES (?, ?, ?)`, seal.First+seal.Count, seal.First, seal.Data)
		}
		for id, mark := range b.Marks {
			sc.exec(`INSERT INTO heads (task, seq, hash, sealed, leaf) VALUES (?, 0, x'', ?, ?)
				ON CONFLICT DO UPDATE SET sealed = excluded.sealed, leaf = excluded.leaf`, id, mark.Seq, mark.Index)
		}
		for key, value := range b.Records {
			if value == nil {
				sc.exec(`DELETE FROM records WHERE key = ?`, key)
			} else {
				sc.exec(`REPLACE INTO records (key, value) VALUES (?, coalesce(?, x''))`, key, value)
			}
		}
	})
	return id, err
}

func (sc *script) putTask(t task.Summary) {
	labels, _ := json.Marshal(t.Labels)
	sc.exec(`INSERT INTO tasks (id, principal, resume, labels, opened, expires, ended, how, pruned) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, how = excluded.how, pruned = excluded.pruned`,
		t.ID, t.Principal, t.Resume, string(labels), t.Opened, t.Expires, t.Ended, t.How, t.Pruned)
}

func (sc *script) putHead(id task.ID, head task.Head) {
	sc.exec(`INSERT INTO heads (task, seq, hash) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET seq = excluded.seq, hash = excluded.hash`,
		id, head.Seq, head.Hash[:])
}
