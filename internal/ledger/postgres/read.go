package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

func texts(ids []task.ID) []string {
	all := make([]string, len(ids), len(ids)+1)
	for i, id := range ids {
		all[i] = string(id)
	}
	return all
}

// scanLeaf reads a task, its head, and the position of its mark.
func scanLeaf(row pgx.CollectableRow) (l ledger.Leaf, err error) {
	var hash []byte
	err = row.Scan((*string)(&l.Task), &l.Head.Seq, &hash, &l.After)
	copy(l.Head.Hash[:], hash)
	return l, err
}

// byTask leaves out the system's row while it is only a lock.
func byTask(leaves []ledger.Leaf) map[task.ID]task.Head {
	heads := make(map[task.ID]task.Head, len(leaves))
	for _, l := range leaves {
		if l.Head.Seq > 0 {
			heads[l.Task] = l.Head
		}
	}
	return heads
}

// Heads implements ledger.Store.
func (s *Store) Heads(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error) {
	found, err := query(ctx, s, scanLeaf, `SELECT task, seq, hash, 0 FROM heads WHERE task = ANY($1)`,
		append(texts(ids), string(task.SystemID)))
	heads := byTask(found)
	s.noteSystemSeq(heads[task.SystemID].Seq)
	if !slices.Contains(ids, task.SystemID) {
		delete(heads, task.SystemID)
	}
	return heads, err
}

const (
	runColumns = `task, first_seq, last_seq, from_time, to_time, data`
	// asOneRun joins a task's rows in the journal, and says that they are not packed.
	asOneRun = `task, min(first_seq), max(last_seq), min(from_time), max(to_time),
		string_agg(data, '' ORDER BY last_seq), false`
)

func runFields(r *ledger.Run) []any {
	return []any{(*string)(&r.Task), &r.First, &r.Last, (*int64)(&r.From), (*int64)(&r.To), &r.Data, &r.Packed}
}

func scanRun(row pgx.CollectableRow) (r ledger.Run, err error) {
	err = row.Scan(runFields(&r)...)
	return r, err
}

// Runs implements ledger.Store.
func (s *Store) Runs(ctx context.Context, id task.ID, after task.Ref) iter.Seq2[ledger.Run, error] {
	return s.runs(ctx, id, after, 0, task.Forever)
}

// runs is Runs for those that overlap a span of time. The last segments and the
// journal come from one statement, so that no compaction can fall between them.
func (s *Store) runs(
	ctx context.Context, id task.ID, after task.Ref, since, until task.Time,
) iter.Seq2[ledger.Run, error] {
	const page, wanted = 8, `task = $1 AND last_seq > $2 AND to_time >= $3`
	return func(yield func(ledger.Run, error) bool) {
		after := min(after, 1<<62)
		for more := true; more; {
			runs, err := query(ctx, s, scanRun,
				`WITH page AS (SELECT `+runColumns+`, true FROM segments WHERE `+wanted+` ORDER BY last_seq LIMIT $4::bigint)
				SELECT * FROM page UNION ALL
				SELECT `+asOneRun+` FROM journal WHERE `+wanted+` AND (SELECT count(*) FROM page) < $4 GROUP BY task
				ORDER BY last_seq`, string(id), after, int64(since), page)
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
			more = len(runs) == page && runs[page-1].Packed
		}
	}
}

const taskColumns = `id, principal, resume, labels, opened, expires, ended, how, pruned`

// Tasks implements ledger.Store.
func (s *Store) Tasks(ctx context.Context, f ledger.TaskFilter) ([]task.Summary, error) {
	text := `SELECT ` + taskColumns + ` FROM tasks WHERE until > $1`
	args := []any{int64(f.OpenAfter), f.Limit}
	where := func(set bool, condition string, values ...any) {
		if set {
			text = text + fmt.Sprintf(" AND "+condition, len(args)+1, len(args)+2)
			args = append(args, values...)
		}
	}
	where(f.ID != "", `id = $%[1]d`, string(f.ID))
	where(f.Principal != "", `principal = $%[1]d`, []byte(f.Principal))
	where(f.Resume != "", `resume <> '' AND resume = $%[1]d`, []byte(f.Resume))
	where(f.Before != 0, `(opened, id) < ($%d, $%d)`, int64(f.Before), string(f.BeforeID))
	if f.ID == "" && (f.Principal == "" || f.Resume == "") {
		// Where at most one matches, an order would only tempt the planner to the wrong index.
		text += ` ORDER BY opened DESC, id DESC`
	}
	return query(ctx, s, func(row pgx.CollectableRow) (t task.Summary, err error) {
		var principal, resume, labels []byte
		if err := row.Scan((*string)(&t.ID), &principal, &resume, &labels,
			(*int64)(&t.Opened), (*int64)(&t.Expires), (*int64)(&t.Ended), (*string)(&t.How), &t.Pruned); err != nil {
			return t, err
		}
		t.Principal = string(principal)
		t.Resume = string(resume)
		err = json.Unmarshal(labels, &t.Labels)
		return t, err
	}, text+` LIMIT $2`, args...)
}

// Records implements ledger.Store.
func (s *Store) Records(ctx context.Context, from, to string) (map[string][]byte, error) {
	records := map[string][]byte{}
	_, err := query(ctx, s, func(row pgx.CollectableRow) (struct{}, error) {
		var key, value []byte
		err := row.Scan(&key, &value)
		records[string(key)] = value
		return struct{}{}, err
	}, `SELECT key, value FROM records WHERE key >= $1 AND key < $2`, []byte(from), []byte(to))
	return records, err
}

// Unsealed implements ledger.Store.
func (s *Store) Unsealed(ctx context.Context) ([]ledger.Leaf, error) {
	return query(ctx, s, scanLeaf,
		`SELECT task, h.seq, hash, coalesce(m.seq, 0) FROM heads h LEFT JOIN marks m USING (task)
		WHERE moved AND h.seq > coalesce(m.seq, 0)`)
}

// Mark implements ledger.Store.
func (s *Store) Mark(ctx context.Context, id task.ID) (ledger.Mark, error) {
	marks, err := query(ctx, s, pgx.RowToStructByPos[ledger.Mark], `SELECT leaf, seq FROM marks WHERE task = $1`,
		string(id))
	if len(marks) == 0 {
		return ledger.Mark{}, err
	}
	return marks[0], err
}

// Seals implements ledger.Store.
func (s *Store) Seals(ctx context.Context, leaf int64, limit int) ([]ledger.Seal, error) {
	return query(ctx, s, pgx.RowToStructByPos[ledger.Seal],
		`SELECT first_leaf, next_leaf - first_leaf, data FROM seals WHERE next_leaf > $1
			ORDER BY next_leaf LIMIT $2`, leaf, limit)
}
