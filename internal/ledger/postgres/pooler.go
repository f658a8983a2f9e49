package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errPooled = errors.New("connections share their sessions, as behind PgBouncer in transaction mode, " +
	"and zanjir keeps settings, locks and LISTEN in each: give --database PostgreSQL's own address, or use session mode")

// checkOwnSessions refuses a pooler that hands a session from client to client.
// One that reuses the last session gives two clients the same. One that takes turns gives one client two.
func checkOwnSessions(ctx context.Context, config *pgx.ConnConfig, first *pgconn.PgConn) error {
	second, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return err
	}
	defer second.Close(ctx)
	var sessions []string
	for _, conn := range []*pgconn.PgConn{first, first, second} {
		// Not prepared, since that is what fails behind such a pooler.
		results, err := conn.Exec(ctx, `SELECT pg_backend_pid()`).ReadAll()
		if err != nil {
			return err
		}
		sessions = append(sessions, string(results[0].Rows[0][0]))
	}
	if sessions[0] != sessions[1] || sessions[1] == sessions[2] {
		return errPooled
	}
	return nil
}
