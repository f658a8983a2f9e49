package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Each of these lists what is wrong, in words. One statement sees one state of
// the database, so traffic cannot mislead it.
var checks = []string{
	`SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check <> 'ok' LIMIT 5`,
	`SELECT 'the index row for "' || key || '" does not match its segments' FROM postings WHERE NOT json_valid(offsets)
		OR (json_array_length(offsets), from_time, to_time)
		IS NOT (SELECT count(DISTINCT s.id), min(s.from_time), max(s.to_time) ` + listed + `) LIMIT 5`,
	`SELECT 'segment ' || id || ' is of ' || task || ', which has no head that reaches it' FROM segments s
		WHERE last_seq > coalesce((SELECT seq FROM heads h WHERE h.task = s.task), 0) LIMIT 5`,
	`SELECT 'the head of ' || task || ' is not where its segments end' FROM heads h
		WHERE length(hash) <> iif(seq > 0, 32, 0)
		OR seq <> coalesce((SELECT max(last_seq) FROM segments s WHERE s.task = h.task), 0)
		AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = h.task AND pruned) LIMIT 5`,
	`SELECT 'the counter of segments is behind them'
		WHERE (SELECT max(id) FROM segments) > coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'segments'), 0)`,
	`SELECT 'the list of formats has a gap'
		FROM (SELECT count(DISTINCT version_id) n, min(version_id) low, max(version_id) high FROM goose_db_version)
		WHERE (low, n) <> (0, high + 1)`,
}

// Check implements ledger.Store.
func (s *Store) Check(ctx context.Context) error {
	found, err := s.checkJournal(ctx)
	for i := 0; err == nil && i < len(checks); i++ {
		var more []string
		more, err = query(ctx, s, func(rows *sql.Rows, text *string) error { return rows.Scan(text) }, checks[i])
		found = append(found, more...)
	}
	if err == nil && len(found) > 0 {
		err = fmt.Errorf("%w: %s", task.ErrDamaged, strings.Join(found, "; "))
	}
	return err
}

// chainAfterSegments returns a sequence's chain as it stands where its segments end.
func (s *Store) chainAfterSegments(ctx context.Context, id task.ID) (*task.Chain, error) {
	heads, err := s.compactedHeads(ctx, []task.ID{id}, map[task.ID]task.Head{})
	if err != nil || heads[id].Seq == 0 {
		return task.NewChain(id), err
	}
	var first task.Raw
	for raw, err := range ledger.NewReader(s).Entries(ctx, id, 0) {
		if err != nil {
			return nil, err
		}
		first = raw
		break
	}
	return task.ResumeChain(first, heads[id]), nil
}

// extend moves a sequence's chain past a run of its journal, and returns the head.
func (s *Store) extend(ctx context.Context, chains map[task.ID]*task.Chain, id task.ID, run []byte) (task.Head, error) {
	if chains[id] == nil {
		chain, err := s.chainAfterSegments(ctx, id)
		if err != nil {
			return task.Head{}, err
		}
		chains[id] = chain
	}
	for raw, err := range task.Split(string(run)) {
		if err != nil {
			return task.Head{}, err
		}
		chains[id].Add(raw)
	}
	return chains[id].Head, nil
}

// checkJournal compares the journal with its own heads, and with its copy in memory, which is all that reads see.
func (s *Store) checkJournal(ctx context.Context) (found []string, err error) {
	w, err := s.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer w.Rollback()
	disk := newGeneration()
	chains := map[task.ID]*task.Chain{}
	differs := map[task.ID]bool{}
	if err := s.eachRow(ctx, func(id int64, row []byte) error {
		if err := disk.absorb(id, row); err != nil {
			return err
		}
		for len(row) > 0 {
			parts, rest, _ := cutAppend(id, row)
			owner := task.ID(parts[0])
			head, err := s.extend(ctx, chains, owner, parts[3])
			if err != nil {
				return err
			} else if !bytes.Equal(head.Hash[:], parts[2]) || string(parts[1]) != disk.tails[owner].principal {
				differs[owner] = true
			}
			row = rest
		}
		return nil
	}); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, g := range s.memory.generations() {
		for id, t := range g.tails {
			d := disk.tails[id]
			if d == nil || d.principal != t.principal || !bytes.HasPrefix(d.data, t.data) {
				differs[id] = true
			} else {
				d.data = d.data[len(t.data):]
			}
		}
	}
	for id, d := range disk.tails {
		if head, _ := s.memory.head(id); len(d.data) > 0 || d.head != head {
			differs[id] = true
		}
	}
	for id := range differs {
		found = append(found, fmt.Sprintf("the journal on disk is not what was written for %s", id))
	}
	return found, nil
}
