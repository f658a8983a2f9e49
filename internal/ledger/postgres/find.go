package postgres

import (
	"context"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Find implements ledger.Store.
func (s *Store) Find(ctx context.Context, f ledger.RunFilter) iter.Seq2[ledger.Run, error] {
	if f.Task != "" {
		return s.runs(ctx, f.Task, f.After, f.Since, f.Until)
	}
	return func(yield func(ledger.Run, error) bool) {
		recent, lastCompaction, err := s.findRecent(ctx, f)
		if err != nil {
			yield(ledger.Run{}, err)
			return
		}
		for run, err := range s.findCompacted(ctx, f, lastCompaction) {
			for ; len(recent) > 0 && recent[0].From < run.From; recent = recent[1:] {
				if !yield(recent[0], nil) {
					return
				}
			}
			if !yield(run, err) || err != nil {
				return
			}
		}
		for _, run := range recent {
			if !yield(run, nil) {
				return
			}
		}
	}
}

// findRecent searches the journal, and names the last compaction at that instant:
// later ones hold what the journal held then.
func (s *Store) findRecent(
	ctx context.Context, f ledger.RunFilter,
) (runs []ledger.Run, lastCompaction int64, err error) {
	// An entry holds its target as plain bytes. The first row is only for the compaction.
	runs, err = query(ctx, s, scanRun,
		`SELECT '', (SELECT coalesce(max(id), 0) FROM compactions), 0, -1, 0, '', false UNION ALL
		SELECT `+asOneRun+` FROM journal j WHERE task <> 'sys' AND to_time >= $1 AND from_time < $2 GROUP BY task
		HAVING bool_or(position($3::bytea IN data) > 0)
		AND ($4::bytea = '' OR $4 = (SELECT principal FROM tasks WHERE id = j.task))
		ORDER BY 4`, int64(f.Since), int64(f.Until), []byte(f.Target), []byte(f.Principal))
	if err != nil {
		return nil, 0, err
	}
	return runs[1:], int64(runs[0].First), nil
}

// findCompacted yields the matching segments of the compactions up to lastCompaction, in order of From.
func (s *Store) findCompacted(
	ctx context.Context, f ledger.RunFilter, lastCompaction int64,
) iter.Seq2[ledger.Run, error] {
	return func(yield func(ledger.Run, error) bool) {
		// No segment that reaches Since begins before the first compaction that does.
		start, err := query(ctx, s, pgx.RowTo[int64],
			`SELECT from_time FROM compactions WHERE to_time >= $1 ORDER BY to_time, from_time LIMIT 1`, int64(f.Since))
		if err != nil {
			yield(ledger.Run{}, err)
		}
		if len(start) == 0 {
			return
		}
		const page = 64
		last := ledger.Run{Span: ledger.Span{From: task.Time(start[0])}}
		for more := true; more; {
			runs, err := query(ctx, s, scanRun, `SELECT s.* FROM (
					SELECT from_time, task, last_seq FROM postings
					WHERE key = $1 AND (from_time, task, last_seq) > ($2, $3, $4) AND from_time < $5 AND to_time >= $6
					AND compaction <= $7
					ORDER BY from_time, task, last_seq LIMIT $8
				) p, LATERAL (SELECT `+runColumns+`, true FROM segments WHERE task = p.task AND last_seq = p.last_seq) s
				ORDER BY p.from_time, p.task, p.last_seq`,
				[]byte(f.Key()), int64(last.From), string(last.Task), last.Last,
				int64(f.Until), int64(f.Since), lastCompaction, page)
			if err != nil {
				yield(ledger.Run{}, err)
				return
			}
			for _, last = range runs {
				if !yield(last, nil) {
					return
				}
			}
			more = len(runs) == page
		}
	}
}
