package sqlite

import (
	"context"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A prunePlan is the rows that must change so that only tombstones stay of some tasks.
type prunePlan struct {
	tombstones []ledger.Tombstone
	// journal holds what is left of each row that had their appends.
	journal map[int64][]byte
	// keys are the postings that list their segments, all of which lie in span.
	keys map[string]struct{}
	span ledger.Span
}

// journalHoldsAny takes the lock, since a compaction freezes a generation without the turn.
func (s *Store) journalHoldsAny(tombstones []ledger.Tombstone) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.ContainsFunc(tombstones, func(t ledger.Tombstone) bool {
		_, ok := s.memory.head(t.ID)
		return ok
	})
}

// planPrune needs the turn.
func (s *Store) planPrune(ctx context.Context, tombstones []ledger.Tombstone) (*prunePlan, error) {
	b := &prunePlan{tombstones: tombstones}
	if len(tombstones) == 0 {
		return b, nil
	}
	b.journal = map[int64][]byte{}
	b.keys = map[string]struct{}{"": {}}
	b.span.From = task.Forever
	gone := map[task.ID]bool{}
	for _, t := range tombstones {
		gone[t.ID] = true
		b.keys[ledger.RunFilter{Principal: t.Principal}.Key()] = struct{}{}
		for run, err := range s.Runs(ctx, t.ID, 0) {
			if err != nil {
				return nil, err
			}
			b.span.From = min(b.span.From, run.From)
			b.span.To = max(b.span.To, run.To)
			for raw, err := range run.Entries() {
				if err != nil {
					return nil, err
				}
				b.keys[ledger.RunFilter{Target: raw.Target()}.Key()] = struct{}{}
			}
		}
	}
	if !s.journalHoldsAny(tombstones) {
		return b, nil
	}
	return b, s.eachRow(ctx, func(id int64, row []byte) error {
		var kept []byte
		for rest := row; len(rest) > 0; {
			parts, next, err := cutAppend(id, rest)
			if err != nil {
				return err
			}
			if !gone[task.ID(parts[0])] {
				kept = append(kept, rest[:len(rest)-len(next)]...)
			}
			rest = next
		}
		if len(kept) < len(row) {
			b.journal[id] = kept
		}
		return nil
	})
}

// listed is the segments that the posting in hand lists and that exist.
const listed = `FROM json_each(postings.offsets) o CROSS JOIN segments s ON s.id = postings.first_segment + o.value`

func (b *prunePlan) run(sc *script) {
	for id, row := range b.journal {
		if len(row) == 0 {
			sc.exec(`DELETE FROM journal WHERE id = ?`, id)
		} else {
			sc.exec(`UPDATE journal SET data = ? WHERE id = ?`, row, id)
		}
	}
	for _, t := range b.tombstones {
		sc.exec(`DELETE FROM segments WHERE task = ?`, t.ID)
		sc.putHead(t.ID, t.Head)
		sc.putTask(t.Summary)
	}
	for key := range b.keys {
		const touched = ` WHERE key = ? AND to_time >= ? AND from_time <= ?`
		sc.exec(`DELETE FROM postings`+touched+` AND NOT EXISTS (SELECT 1 `+listed+`)`, key, b.span.From, b.span.To)
		sc.exec(`UPDATE postings SET (offsets, from_time, to_time) = (SELECT json_group_array(o.value), min(s.from_time), max(s.to_time) `+listed+`)`+
			touched, key, b.span.From, b.span.To)
	}
}
