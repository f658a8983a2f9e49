package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// maxFound bounds what each check lists.
const maxFound = 5

// Each of these lists what is wrong, in words. One statement sees one state of
// the database, so traffic cannot mislead it.
var checks = []string{
	`SELECT 'an index row of ' || task || ' does not match its segment or its compaction' FROM postings p
		WHERE NOT EXISTS (
		SELECT FROM segments s, compactions f
		WHERE (s.task, s.last_seq, s.from_time, s.to_time) = (p.task, p.last_seq, p.from_time, p.to_time)
		AND f.id = p.compaction AND f.from_time <= p.from_time AND f.to_time >= p.to_time)`,
	`SELECT 'there are entries of ' || task || ', which has no head'
		FROM (SELECT task FROM segments UNION SELECT task FROM journal) r
		WHERE NOT EXISTS (SELECT FROM heads h WHERE h.task = r.task)`,
	`SELECT 'the head of ' || task || ' is not where its entries end' FROM heads h
		WHERE length(hash) <> CASE WHEN seq > 0 THEN 32 ELSE 0 END
		OR CASE WHEN (SELECT pruned FROM tasks WHERE id = h.task) THEN 0 ELSE seq END <> greatest(0,
			(SELECT max(last_seq) FROM segments s WHERE s.task = h.task),
			(SELECT max(last_seq) FROM journal j WHERE j.task = h.task))`,
	`SELECT 'the head of ' || task || ' would never be sealed' FROM heads h LEFT JOIN marks m USING (task)
		WHERE NOT moved AND h.seq <> coalesce(m.seq, 0)`,
	`SELECT 'the journal has a row of ' || task || ' that is out of place' FROM (
		SELECT *, lag(last_seq) OVER w AS seq_before, lag(to_time) OVER w AS time_before
		FROM journal WINDOW w AS (PARTITION BY task ORDER BY last_seq)
	) j WHERE first_seq <> seq_before + 1 OR from_time < time_before OR from_time > to_time`,
	`SELECT 'compaction ' || id || ' is out of order' FROM (
		SELECT *, lag(from_time) OVER w AS from_before, lag(to_time) OVER w AS to_before
		FROM compactions WINDOW w AS (ORDER BY id)
	) f WHERE from_time < from_before OR to_time < to_before`,
}

// Check implements ledger.Store. It reads whole tables, and so has no time limit.
func (s *Store) Check(ctx context.Context) error {
	l, err := s.linked(ctx)
	if err != nil {
		return err
	}
	found, err := checkJournal(l)
	if err != nil {
		return l.explain(err)
	}
	for _, check := range checks {
		rows, _ := l.readers.Query(l.ctx, check+` LIMIT $1`, maxFound)
		if found, err = pgx.AppendRows(found, rows, pgx.RowTo[string]); err != nil {
			return l.explain(err)
		}
	}
	if len(found) > 0 {
		return fmt.Errorf("%w: %s", task.ErrDamaged, strings.Join(found, "; "))
	}
	return nil
}

// checkJournal compares each row with its own entries. A search picks rows by
// their times, and reads join them, so that only the outer times would show.
func checkJournal(l *link) (found []string, err error) {
	var r ledger.Run
	rows, _ := l.readers.Query(l.ctx, `SELECT `+runColumns+`, false FROM journal`)
	_, err = pgx.ForEachRow(rows, runFields(&r), func() error {
		if span, err := ledger.SpanOf(r.Data); (err != nil || span != r.Span) && len(found) < maxFound {
			found = append(found, fmt.Sprintf("the journal's row for entry %d of %s is filed under other positions or times "+
				"than its own", r.Last, r.Task))
		}
		return nil
	})
	return found, err
}
