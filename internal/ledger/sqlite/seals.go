package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Unsealed implements ledger.Store.
func (s *Store) Unsealed(ctx context.Context) ([]ledger.Leaf, error) {
	// The journal is read first: a compaction meanwhile then shows a head twice, not never.
	leaves := map[task.ID]ledger.Leaf{}
	s.mu.RLock()
	for _, g := range s.memory.generations() {
		for id, t := range g.tails {
			if t.head.Seq > t.sealed {
				leaves[id] = ledger.Leaf{Task: id, Head: t.head}
			}
		}
	}
	s.mu.RUnlock()
	moved, _ := json.Marshal(slices.Collect(maps.Keys(leaves)))
	_, err := query(ctx, s, func(rows *sql.Rows, _ *struct{}) error {
		var compacted ledger.Leaf
		var hash sql.RawBytes
		err := rows.Scan(&compacted.Task, &compacted.Head.Seq, &hash, &compacted.After)
		copy(compacted.Head.Hash[:], hash)
		if leaves[compacted.Task].Head.Seq > compacted.Head.Seq {
			compacted.Head = leaves[compacted.Task].Head
		}
		leaves[compacted.Task] = compacted
		return err
	}, `SELECT task, seq, hash, sealed FROM heads INDEXED BY heads_unsealed WHERE seq > sealed
		UNION ALL SELECT task, seq, hash, sealed FROM heads WHERE task IN (SELECT value FROM json_each(?))`, string(moved))
	return slices.DeleteFunc(slices.Collect(maps.Values(leaves)),
		func(l ledger.Leaf) bool { return l.Head.Seq <= l.After }), err
}

// noteSealed spares Unsealed the tails that have not moved since their marks.
func (m *memory) noteSealed(marks map[task.ID]ledger.Mark) {
	for _, g := range m.generations() {
		for id, mark := range marks {
			if t := g.tails[id]; t != nil {
				t.sealed = mark.Seq
			}
		}
	}
}

// Mark implements ledger.Store.
func (s *Store) Mark(ctx context.Context, id task.ID) (mark ledger.Mark, err error) {
	_, err = query(ctx, s, func(rows *sql.Rows, _ *struct{}) error { return rows.Scan(&mark.Index, &mark.Seq) },
		`SELECT leaf, sealed FROM heads WHERE task = ?`, id)
	return mark, err
}

// Seals implements ledger.Store.
func (s *Store) Seals(ctx context.Context, leaf int64, limit int) ([]ledger.Seal, error) {
	return query(ctx, s,
		func(rows *sql.Rows, seal *ledger.Seal) error { return rows.Scan(&seal.First, &seal.Count, &seal.Data) },
		`SELECT first_leaf, next_leaf - first_leaf, data FROM seals WHERE next_leaf > ?
			ORDER BY next_leaf LIMIT ?`, leaf, limit)
}
