package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Heads implements ledger.Store.
func (s *Store) Heads(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error) {
	heads := make(map[task.ID]task.Head, len(ids))
	var compacted []task.ID
	s.mu.RLock()
	for _, id := range ids {
		if head, ok := s.memory.head(id); ok {
			heads[id] = head
		} else {
			compacted = append(compacted, id)
		}
	}
	s.mu.RUnlock()
	if len(compacted) == 0 {
		return heads, nil
	}
	return s.compactedHeads(ctx, compacted, heads)
}

// compactedHeads adds to heads those as of the sequences' last segments.
func (s *Store) compactedHeads(
	ctx context.Context, ids []task.ID, heads map[task.ID]task.Head,
) (map[task.ID]task.Head, error) {
	list, _ := json.Marshal(ids)
	_, err := query(ctx, s, func(rows *sql.Rows, _ *struct{}) error {
		var id task.ID
		var head task.Head
		var hash sql.RawBytes
		err := rows.Scan(&id, &head.Seq, &hash)
		copy(head.Hash[:], hash)
		heads[id] = head
		return err
	}, `SELECT task, seq, hash FROM heads WHERE task IN (SELECT value FROM json_each(?))`, string(list))
	return heads, err
}

const runColumns = `task, first_seq, last_seq, from_time, to_time, data`

func scanRun(rows *sql.Rows, r *ledger.Run) error {
	r.Packed = true
	return rows.Scan(&r.Task, &r.First, &r.Last, &r.From, &r.To, &r.Data)
}

// Runs implements ledger.Store.
func (s *Store) Runs(ctx context.Context, id task.ID, after task.Ref) iter.Seq2[ledger.Run, error] {
	return s.runs(ctx, id, after, 0, task.Forever)
}

// runs is Runs for those that overlap a span of time.
func (s *Store) runs(
	ctx context.Context, id task.ID, after task.Ref, since, until task.Time,
) iter.Seq2[ledger.Run, error] {
	return func(yield func(ledger.Run, error) bool) {
		var recent []ledger.Run
		s.mu.RLock()
		lastSegment := s.memory.lastSegment
		for _, g := range s.memory.generations() {
			if t := g.tails[id]; t != nil {
				recent = append(recent, t.run(id))
			}
		}
		s.mu.RUnlock()

		// Many readers want one entry, so the first page is one segment.
		after := after
		more := len(recent) == 0 || recent[0].First > after+1
		for page := 1; more; page = min(4*page, 16) {
			runs, err := query(ctx, s, scanRun, `SELECT `+runColumns+` FROM segments INDEXED BY segments_by_task
				WHERE task = ? AND last_seq > ? AND id <= ? AND to_time >= ?
				ORDER BY last_seq LIMIT `+strconv.Itoa(page), id, after, lastSegment, since)
			if err != nil {
				yield(ledger.Run{}, err)
				return
			}
			for _, run := range runs {
				after = run.Last
				if run.From >= until || !yield(run, nil) {
					return
				}
			}
			more = len(runs) == page
		}
		for _, run := range recent {
			if run.Last > after && run.Overlaps(since, until) && !yield(run, nil) {
				return
			}
		}
	}
}

// Tasks implements ledger.Store.
func (s *Store) Tasks(ctx context.Context, f ledger.TaskFilter) ([]task.Summary, error) {
	text := `SELECT id, principal, resume, labels, opened, expires, ended, how, pruned FROM tasks WHERE until > ?`
	args := []any{f.OpenAfter}
	where := func(set bool, condition string, values ...any) {
		if set {
			text = text + " AND " + condition
			args = append(args, values...)
		}
	}
	// A row must not be shown before the entries that it sums up can be read.
	defer func() {
		s.listing.RLock()
		defer s.listing.RUnlock()
	}()
	where(f.ID != "", `id = ?`, f.ID)
	where(f.Principal != "", `principal = ?`, f.Principal)
	where(f.Resume != "", `resume <> '' AND resume = ?`, f.Resume)
	where(f.Before != 0, `(opened, id) < (?, ?)`, f.Before, f.BeforeID)
	return query(ctx, s, func(rows *sql.Rows, t *task.Summary) error {
		var labels []byte
		if err := rows.Scan(&t.ID, &t.Principal, &t.Resume, &labels, &t.Opened, &t.Expires, &t.Ended, &t.How,
			&t.Pruned); err != nil {
			return err
		}
		if json.Unmarshal(labels, &t.Labels) != nil {
			return fmt.Errorf("%w: the labels of %s cannot be read", task.ErrDamaged, t.ID)
		}
		return nil
	}, text+` ORDER BY opened DESC, id DESC LIMIT ?`, append(args, f.Limit)...)
}

// Records implements ledger.Store.
func (s *Store) Records(ctx context.Context, from, to string) (map[string][]byte, error) {
	records := map[string][]byte{}
	_, err := query(ctx, s, func(rows *sql.Rows, _ *struct{}) error {
		var key string
		var value sql.RawBytes
		err := rows.Scan(&key, &value)
		records[key] = append([]byte{}, value...)
		return err
	}, `SELECT key, value FROM records WHERE key >= ? AND key < ?`, from, to)
	return records, err
}
