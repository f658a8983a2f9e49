package postgres

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

type write struct {
	transaction
	store   *Store
	hasTurn bool
}

// Begin implements ledger.Store. It costs no round trip.
func (s *Store) Begin(ctx context.Context) (ledger.StoreTx, error) {
	l, err := s.linked(ctx)
	if err != nil {
		return nil, err
	}
	return &write{transaction: transaction{link: l}, store: s}, nil
}

func (w *write) Lock(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error) {
	if !w.hasTurn && slices.Contains(ids, task.SystemID) {
		select {
		case w.store.systemTurn <- struct{}{}:
			w.hasTurn = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	var found []ledger.Leaf
	var system task.Ref
	err := w.send(func(b *pgx.Batch) {
		// A row that had to be waited for comes back as its holder left it.
		b.Queue(`SELECT task, seq, hash, 0 FROM heads WHERE task = ANY($1) ORDER BY task FOR UPDATE`,
			texts(ids)).Query(func(rows pgx.Rows) (err error) {
			found, err = pgx.CollectRows(rows, scanLeaf)
			return err
		})
		b.Queue(`SELECT seq FROM heads WHERE task = 'sys'`).QueryRow(func(row pgx.Row) error { return row.Scan(&system) })
	})
	w.store.noteSystemSeq(system)
	return byTask(found), err
}

func (w *write) Rollback() {
	w.end()
	if w.hasTurn {
		w.hasTurn = false
		<-w.store.systemTurn
	}
}

func (w *write) Commit(_ context.Context, b *ledger.Batch) error {
	defer w.Rollback()
	var appends columns
	for _, a := range b.Appends {
		span, err := ledger.SpanOf(a.Data)
		if err != nil {
			return err
		}
		appends.add(string(a.Task), numbers(span), a.Data, a.Head.Hash[:])
		w.store.uncompacted.Add(int64(len(a.Data)))
	}
	// A crash or a cut connection leaves all of these or none.
	return w.commit(func(q *pgx.Batch) {
		appends.queue(q, `WITH a AS (
				SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[], $7::bytea[])
				AS a (task, first_seq, last_seq, from_time, to_time, data, hash)
			), stored AS (
				INSERT INTO journal (`+runColumns+`) SELECT `+runColumns+` FROM a
			) INSERT INTO heads SELECT task, last_seq, hash, true FROM a `+replacingHead)
		queueTasks(q, b.Tasks)
		queueTombstones(q, b.Tombstones)
		queueRecords(q, b.Records)
		queueLog(q, b)
		if b.Revokes {
			q.Queue(`NOTIFY zanjir_revoked`)
		}
	})
}

const replacingHead = `ON CONFLICT (task) DO UPDATE SET seq = excluded.seq, hash = excluded.hash, moved = true`

func numbers(s ledger.Span) []int64 {
	return []int64{int64(s.First), int64(s.Last), int64(s.From), int64(s.To)}
}

func queueTasks(q *pgx.Batch, tasks []task.Summary) {
	for _, t := range tasks {
		labels, _ := json.Marshal(t.Labels)
		q.Queue(`INSERT INTO tasks (`+taskColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
			ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, how = excluded.how, pruned = excluded.pruned`,
			string(t.ID), []byte(t.Principal), []byte(t.Resume), labels,
			int64(t.Opened), int64(t.Expires), int64(t.Ended), string(t.How), t.Pruned)
	}
}

func queueTombstones(q *pgx.Batch, tombstones []ledger.Tombstone) {
	if len(tombstones) == 0 {
		return
	}
	// A compaction under way could otherwise bring the entries back as segments.
	q.Queue(`SELECT pg_advisory_xact_lock($1)`, compactionLock)
	var heads columns
	for _, t := range tombstones {
		heads.add(string(t.ID), []int64{int64(t.Head.Seq)}, t.Head.Hash[:])
		queueTasks(q, []task.Summary{t.Summary})
	}
	for _, table := range []string{"journal", "segments", "postings"} {
		q.Queue(`DELETE FROM `+table+` WHERE task = ANY($1)`, heads.texts)
	}
	heads.queue(q, `INSERT INTO heads SELECT *, true FROM unnest($1::text[], $2::bigint[], $3::bytea[]) `+replacingHead)
}

// queueRecords goes in order of key, so that two commits cannot deadlock over them.
func queueRecords(q *pgx.Batch, records map[string][]byte) {
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if value := records[key]; value == nil {
			q.Queue(`DELETE FROM records WHERE key = $1`, []byte(key))
		} else {
			q.Queue(`INSERT INTO records VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET value = excluded.value`,
				[]byte(key), value)
		}
	}
}

func queueLog(q *pgx.Batch, b *ledger.Batch) {
	for _, seal := range b.Seals {
		q.Queue(`INSERT INTO seals VALUES ($1, $2, $3)`, seal.First+seal.Count, seal.First, seal.Data)
	}
	if len(b.Marks) == 0 {
		return
	}
	var marks columns
	for id, mark := range b.Marks {
		marks.add(string(id), []int64{int64(mark.Seq), mark.Index})
	}
	marks.queue(q, `INSERT INTO marks SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
		ON CONFLICT (task) DO UPDATE SET seq = excluded.seq, leaf = excluded.leaf`)
	// A head that is locked is about to move again or, if not, is settled by the next seal.
	q.Queue(`UPDATE heads SET moved = false WHERE task = ANY(ARRAY(
		SELECT task FROM heads h WHERE moved AND seq = (SELECT seq FROM marks m WHERE m.task = h.task)
		FOR UPDATE SKIP LOCKED))`)
}
