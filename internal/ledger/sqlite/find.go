package sqlite

import (
	"context"
	"database/sql"
	"iter"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Find implements ledger.Store.
func (s *Store) Find(ctx context.Context, f ledger.RunFilter) iter.Seq2[ledger.Run, error] {
	if f.Task != "" {
		return s.runs(ctx, f.Task, f.After, f.Since, f.Until)
	}
	return func(yield func(ledger.Run, error) bool) {
		pending, lastSegment := s.findRecent(f)
		// flush yields the pending runs that nothing still unread can precede.
		flush := func(before task.Time) bool {
			slices.SortStableFunc(pending, func(a, b ledger.Run) int { return a.Compare(b.Span) })
			for ; len(pending) > 0 && pending[0].From < before; pending = pending[1:] {
				if !yield(pending[0], nil) {
					return false
				}
			}
			return true
		}
		compactions, err := s.findCompactions(ctx, f, lastSegment)
		for i := 0; err == nil && i < len(compactions); i++ {
			if !flush(compactions[i].from) {
				return
			}
			var runs []ledger.Run
			runs, err = query(ctx, s, scanRun, `SELECT task, first_seq, last_seq, s.from_time, s.to_time, data
				FROM postings p, json_each(p.offsets) o CROSS JOIN segments s ON s.id = p.first_segment + o.value
				WHERE p.rowid = ? AND p.first_segment = ? AND s.to_time >= ? AND s.from_time < ?`,
				compactions[i].posting, compactions[i].firstSegment, f.Since, f.Until)
			pending = append(pending, runs...)
		}
		if err != nil {
			yield(ledger.Run{}, err)
			return
		}
		flush(task.Forever)
	}
}

func (s *Store) findRecent(f ledger.RunFilter) (runs []ledger.Run, lastSegment int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, g := range s.memory.generations() {
		for id, t := range g.tails {
			_, reached := t.Targets[f.Target]
			if id != task.SystemID && t.Overlaps(f.Since, f.Until) && (f.Target == "" || reached) &&
				(f.Principal == "" || f.Principal == t.principal) {
				runs = append(runs, t.run(id))
			}
		}
	}
	return runs, s.memory.lastSegment
}

type foundCompaction struct {
	// A pruned posting's rowid may be used again, but never with the same first segment.
	posting, firstSegment int64
	from                  task.Time
}

func (s *Store) findCompactions(ctx context.Context, f ledger.RunFilter, lastSegment int64) ([]foundCompaction, error) {
	return query(ctx, s, func(rows *sql.Rows, compaction *foundCompaction) error {
		return rows.Scan(&compaction.posting, &compaction.firstSegment, &compaction.from)
	},
		`SELECT rowid, first_segment, from_time FROM postings WHERE key = ? AND to_time >= ? AND from_time < ?
		AND first_segment <= ? ORDER BY from_time`,
		f.Key(), f.Since, f.Until, lastSegment)
}
