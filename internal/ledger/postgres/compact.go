package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// compactAfter is how much a node adds to the journal before it compacts all of it.
// More would compress better, and slow each page of the log.
const compactAfter = 3 << 20

// Compact implements ledger.Store.
func (s *Store) Compact(ctx context.Context, force bool) error {
	size := s.uncompacted.Load()
	if size < compactAfter && !force {
		return nil
	}
	l, err := s.linked(ctx)
	if err == nil {
		err = compact(l)
	}
	if err != nil {
		return err
	}
	s.uncompacted.Add(-size)
	// Autovacuum comes once a minute at best, and each search reads what it has yet to remove.
	_, err = l.writers.Exec(l.ctx, `VACUUM (SKIP_LOCKED) journal`)
	return l.explain(err)
}

// A tail is all that the journal holds of one sequence.
type tail struct {
	Task            string
	Principal, Data []byte
}

// compact locks no sequence: appends go on, and those that it does not see stay in the journal.
func compact(l *link) error {
	t := &transaction{link: l}
	defer t.end()
	var tails []tail
	if err := t.send(func(b *pgx.Batch) {
		b.Queue(`SELECT pg_advisory_xact_lock($1)`, compactionLock)
		b.Queue(`WITH taken AS (DELETE FROM journal RETURNING task, last_seq, data)
			SELECT task, (SELECT principal FROM tasks WHERE id = taken.task), string_agg(data, '' ORDER BY last_seq)
			FROM taken GROUP BY task`).Query(func(rows pgx.Rows) (err error) {
			tails, err = pgx.CollectRows(rows, pgx.RowToStructByPos[tail])
			return err
		})
	}); err != nil || len(tails) == 0 {
		return err
	}
	var segments, postings columns
	from := task.Forever
	to := task.Time(0)
	for _, tail := range tails {
		packed, err := ledger.Segments(task.ID(tail.Task), tail.Data)
		if err != nil {
			return err
		}
		for _, seg := range packed {
			from = min(from, seg.From)
			to = max(to, seg.To)
			segments.add(tail.Task, numbers(seg.Span), seg.Data)
			for _, key := range seg.Keys(string(tail.Principal)) {
				postings.add(tail.Task, numbers(seg.Span)[1:], []byte(key))
			}
		}
	}
	// A crash here leaves either the journal's rows or the segments, never both.
	return t.commit(func(b *pgx.Batch) {
		b.Queue(`UPDATE compactions SET from_time = $1 WHERE to_time > $1 AND from_time > $1`, int64(from))
		b.Queue(`INSERT INTO compactions (from_time, to_time) SELECT $1::bigint, greatest($2::bigint, max(to_time))
			FROM compactions`, int64(from), int64(to))
		segments.queue(b, `INSERT INTO segments (`+runColumns+`)
			SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[])`)
		postings.queue(b, `INSERT INTO postings (task, last_seq, from_time, to_time, key, compaction)
			SELECT *, (SELECT max(id) FROM compactions)
			FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bytea[])`)
	})
}
