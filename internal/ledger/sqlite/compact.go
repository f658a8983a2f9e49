package sqlite

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// compactAfter is how much journal is compacted at once. More would compress better
// when many tasks are busy, and lengthen the start and each page of the log.
const compactAfter = 6 << 20

// Compact implements ledger.Store.
func (s *Store) Compact(ctx context.Context, force bool) error {
	s.compacting.Lock()
	defer s.compacting.Unlock()
	for {
		g, leftOver := s.freeze(force)
		if g == nil {
			return nil
		}
		if err := s.compact(ctx, g); err != nil || !leftOver {
			return err
		}
	}
}

// freeze returns the generation to compact, and whether an earlier try left it.
func (s *Store) freeze(force bool) (g *generation, leftOver bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.memory
	if m.frozen != nil {
		return m.frozen, true
	}
	if m.active.size >= compactAfter || force && m.active.size > 0 {
		m.frozen = m.active
		m.active = newGeneration()
	}
	return m.frozen, false
}

func (s *Store) compact(ctx context.Context, g *generation) error {
	var segments []ledger.Segment
	for id, t := range g.tails {
		more, err := ledger.Segments(id, t.data)
		if err != nil {
			return err
		}
		segments = append(segments, more...)
	}
	slices.SortFunc(segments, func(a, b ledger.Segment) int { return a.Compare(b.Span) })
	postings := index(segments, g)

	w, err := s.Begin(ctx)
	if err != nil {
		return err
	}
	defer w.Rollback()
	if s.memory.frozen != g {
		return nil // Memory was read again from the disk meanwhile.
	}
	var last int64
	// A crash here leaves either the journal's rows or the segments, never both.
	err = s.transact(func(sc *script) {
		for _, seg := range segments {
			last = sc.exec(`INSERT INTO segments (task, first_seq, last_seq, from_time, to_time, data)
				VALUES (?, ?, ?, ?, ?, ?)`,
				seg.Task, seg.First, seg.Last, seg.From, seg.To, seg.Data)
		}
		for key, p := range postings {
			offsets, _ := json.Marshal(p.offsets)
			sc.exec(`INSERT INTO postings (key, to_time, first_segment, from_time, offsets) VALUES (?, ?, ?, ?, ?)`,
				key, p.to, last+1-int64(len(segments)), p.from, string(offsets))
		}
		for id, t := range g.tails {
			sc.putHead(id, t.head)
		}
		sc.exec(`DELETE FROM journal WHERE id <= ?`, g.lastRow)
	})
	s.stale = err != nil
	if s.stale {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.memory.frozen = nil
	s.memory.lastSegment = last
	return nil
}

type posting struct {
	from, to task.Time
	offsets  []int
}

// index lists under each key the segments, which are in order of From, that hold it.
func index(segments []ledger.Segment, g *generation) map[string]*posting {
	postings := map[string]*posting{}
	for i, seg := range segments {
		for _, key := range seg.Keys(g.tails[seg.Task].principal) {
			p := postings[key]
			if p == nil {
				p = &posting{from: seg.From}
				postings[key] = p
			}
			p.to = max(p.to, seg.To)
			p.offsets = append(p.offsets, i)
		}
	}
	return postings
}
