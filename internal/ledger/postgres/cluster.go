package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Cluster implements ledger.Store.
func (s *Store) Cluster() ledger.Cluster { return s }

// Recent implements ledger.Cluster.
func (s *Store) Recent(ctx context.Context, after map[task.ID]task.Ref) ([]ledger.Run, error) {
	var wanted columns
	for id, seq := range after {
		wanted.add(string(id), []int64{int64(seq)})
	}
	return query(ctx, s, scanRun, `SELECT r.* FROM unnest($1::text[], $2::bigint[]) w (id, seq),
		LATERAL (SELECT `+asOneRun+` FROM journal WHERE task = w.id AND last_seq > w.seq GROUP BY task) r`, wanted.args()...)
}

// SystemSeq implements ledger.Cluster.
func (s *Store) SystemSeq() task.Ref { return s.systemSeq.Load() }

func (s *Store) noteSystemSeq(seq task.Ref) {
	for known := s.systemSeq.Load(); seq > known && !s.systemSeq.CompareAndSwap(known, seq); {
		known = s.systemSeq.Load()
	}
}

// A reading is the database's time at one moment of this process's monotonic clock.
type reading struct{ database, taken time.Time }

// Now implements ledger.Cluster.
func (s *Store) Now() time.Time {
	last := s.clock.Load()
	return last.database.Add(time.Since(last.taken))
}

// Revocations implements ledger.Cluster.
func (s *Store) Revocations() <-chan struct{} { return s.revocations }

// Report implements ledger.Cluster. It also forgets the nodes that have long been silent.
func (s *Store) Report(ctx context.Context, node string, about []byte) (err error) {
	if about == nil {
		_, err = query(ctx, s, pgx.RowTo[bool], `DELETE FROM nodes WHERE id = $1`, node)
		return err
	}
	_, err = query(ctx, s, pgx.RowTo[bool], `WITH forgotten AS (
			DELETE FROM nodes WHERE id IN (SELECT id FROM nodes WHERE id <> $1 AND received < now() - interval '5 min' FOR UPDATE SKIP LOCKED)
		) INSERT INTO nodes VALUES ($1, $2, now()) ON CONFLICT (id) DO UPDATE SET about = excluded.about, received = excluded.received`, node, about)
	return err
}

// Reports implements ledger.Cluster.
func (s *Store) Reports(ctx context.Context) ([]ledger.Report, error) {
	return query(ctx, s, pgx.RowToStructByPos[ledger.Report], `SELECT about, received, now() - received FROM nodes ORDER BY id`)
}
