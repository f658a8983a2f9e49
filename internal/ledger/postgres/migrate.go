package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// The advisory locks begin with "zanr".
const (
	migrationLock int64 = 0x7a616e72<<32 + iota
	compactionLock
)

// migrate lets one node at a time look at the format and, with upgrade, bring it up to date.
func (s *Store) migrate(ctx context.Context, upgrade bool) error {
	conn, err := pgx.ConnectConfig(ctx, s.config.ConnConfig)
	if err != nil {
		return fmt.Errorf("check --database, and that PostgreSQL is running: %w", err)
	}
	// The lock ends with the connection.
	defer conn.Close(ctx)
	if err := checkOwnSessions(ctx, s.config.ConnConfig, conn.PgConn()); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock($1)`, migrationLock); err != nil {
		return err
	}
	var used bool
	if err := conn.QueryRow(ctx, `SELECT to_regclass('zanjir.goose_db_version') IS NOT NULL`).Scan(&used); err != nil {
		return fmt.Errorf("this user must own the schema zanjir: %w", err)
	}
	if !used && !upgrade {
		return errors.New("the database holds no ledger: check --database")
	}
	// Even IF NOT EXISTS needs the right to create one, which a schema's owner may lack.
	if _, err := conn.Exec(ctx, `DO $$ BEGIN IF to_regnamespace('zanjir') IS NULL THEN CREATE SCHEMA zanjir; END IF; END $$`); err != nil {
		return fmt.Errorf("make this user the database's owner, or create the schema zanjir for it: %w", err)
	}
	db := stdlib.OpenDB(*s.config.ConnConfig)
	defer db.Close()
	files, _ := fs.Sub(migrations, "migrations")
	migrator, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	sources := migrator.ListSources()
	s.format = sources[len(sources)-1].Version
	version, err := migrator.GetDBVersion(ctx)
	if err != nil {
		return fmt.Errorf("this user must own the schema zanjir: %w", err)
	} else if err := s.reads(version); err != nil {
		return err
	}
	if version < s.format && !upgrade {
		return fmt.Errorf("the database has the older format %d, and was left as it is: "+
			"use the zanjir that wrote it, or upgrade it by starting a server", version)
	}
	// Each migration is one transaction, so a crash leaves a whole version.
	if _, err := migrator.Up(ctx); err != nil {
		return fmt.Errorf("cannot bring the database up to date: %w", err)
	}
	return nil
}

// reads refuses a format that is newer than this program.
func (s *Store) reads(format int64) error {
	if format > s.format {
		return fmt.Errorf("the database has format %d, from a newer zanjir, and was left as it is: this one reads up to format %d, so upgrade it", format, s.format)
	}
	return nil
}
