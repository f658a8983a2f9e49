package sqlite

import (
	"context"
	"database/sql"
)

type statement struct {
	db   *sql.DB
	text string
}

// prepared returns a statement that is parsed once for each connection.
func (s *Store) prepared(ctx context.Context, db *sql.DB, text string) (*sql.Stmt, error) {
	if stmt, ok := s.statements.Load(statement{db, text}); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := db.PrepareContext(ctx, text)
	if err == nil {
		s.statements.Store(statement{db, text}, stmt)
	}
	return stmt, err
}

// query reads all the rows before it returns, so that no caller holds a
// connection while it waits for another.
func query[T any](
	ctx context.Context, s *Store, scan func(*sql.Rows, *T) error, text string, args ...any,
) ([]T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Each query is short, and watching for cancellation costs more than it does.
	ctx = context.WithoutCancel(ctx)
	stmt, err := s.prepared(ctx, s.reader, text)
	if err != nil {
		return nil, err
	}
	rows, err := stmt.QueryContext(ctx, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := scan(rows, &row); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// A script runs statements in one transaction, and stops at the first error.
type script struct {
	tx         *sql.Tx
	statements map[string]*sql.Stmt
	err        error
}

// exec returns the id of the row that was inserted last.
func (sc *script) exec(text string, args ...any) (id int64) {
	if sc.err == nil && sc.statements[text] == nil {
		sc.statements[text], sc.err = sc.tx.Prepare(text)
	}
	if sc.err != nil {
		return 0
	}
	result, err := sc.statements[text].Exec(args...)
	sc.err = err
	if err == nil {
		id, sc.err = result.LastInsertId()
	}
	return id
}

// transact needs the turn.
func (s *Store) transact(run func(*script)) error {
	tx, err := s.writer.Begin()
	if err != nil {
		return err
	}
	sc := &script{tx: tx, statements: map[string]*sql.Stmt{}}
	run(sc)
	if sc.err != nil {
		_ = tx.Rollback()
		return sc.err
	}
	return tx.Commit()
}
