package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Targets implements ledger.Store. It reads the journal first, so that a compaction meanwhile hides nothing.
func (s *Store) Targets(ctx context.Context, prefix string) ([]string, error) {
	recent, _, err := s.findRecent(ctx, ledger.RunFilter{Target: prefix, Until: task.Forever})
	if err != nil {
		return nil, err
	}
	var index ledger.Index
	for _, run := range recent {
		if err := index.AddRun(run.Data); err != nil {
			return nil, err
		}
	}
	var targets []string
	for target := range index.Targets {
		if strings.HasPrefix(target, prefix) {
			targets = append(targets, target)
		}
	}
	from, to := ledger.TargetKeys(prefix)
	indexed, err := query(ctx, s, pgx.RowTo[[]byte],
		`SELECT DISTINCT substring(key FROM 3) FROM postings WHERE key >= $1 AND key < $2`, []byte(from), []byte(to))
	for _, target := range indexed {
		targets = append(targets, string(target))
	}
	slices.Sort(targets)
	return slices.Compact(targets), err
}
