package sqlite

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/ledger"
)

// Targets implements ledger.Store. It reads the journal first, so that a compaction meanwhile hides nothing.
func (s *Store) Targets(ctx context.Context, prefix string) ([]string, error) {
	recent := s.recentTargets(prefix)
	from, to := ledger.TargetKeys(prefix)
	indexed, err := query(ctx, s, func(rows *sql.Rows, target *string) error { return rows.Scan(target) },
		`SELECT DISTINCT substr(key, 3) FROM postings WHERE key >= ? AND key < ?`, from, to)
	return slices.Compact(slices.Sorted(slices.Values(append(indexed, recent...)))), err
}

func (s *Store) recentTargets(prefix string) (targets []string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, g := range s.memory.generations() {
		for _, t := range g.tails {
			for target := range t.Targets {
				if strings.HasPrefix(target, prefix) {
					targets = append(targets, target)
				}
			}
		}
	}
	return targets
}
