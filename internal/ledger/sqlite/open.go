// Package sqlite keeps the ledger in one embedded database, for one server.
//
// A commit writes a single journal row, however many tasks share it. The
// journal is also held in memory, by task, until Compact moves it into
// compressed segments that are indexed by compaction rather than by entry.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/pressly/goose/v3"
	_ "modernc.org/sqlite" // The driver.

	"github.com/zanjir/zanjir/internal/ledger"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	applicationID = 0x7a616e72
	// wholeCheckSize is the largest database that is checked whole at each start.
	// In a larger one, a damaged segment fails its checksum when it is read.
	wholeCheckSize = 32 << 20
)

// A Store implements ledger.Store. Only one may have a database open.
type Store struct {
	path           string
	writer, reader *sql.DB
	statements     sync.Map // statement to *sql.Stmt

	// turn is held from Begin to the end of the write, and guards stale.
	turn chan struct{}
	// stale says that a commit failed, so that memory may differ from the disk.
	stale bool

	compacting sync.Mutex
	// listing is held by a commit that changes the list of tasks, until memory has its entries.
	listing sync.RWMutex

	mu     sync.RWMutex
	memory memory
}

var _ ledger.Store = (*Store)(nil)

// Open opens or creates the database at path, and brings its format up to date.
// One that is damaged, foreign or from a newer version is left untouched.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path)
	if err != nil {
		// A read that was interrupted says nothing about the file.
		return nil, fmt.Errorf("%s: %w", path, cmp.Or(ctx.Err(), err))
	}
	return s, nil
}

func open(ctx context.Context, path string) (_ *Store, err error) {
	s := &Store{path: path, turn: make(chan struct{}, 1)}
	// Neither handle touches the file before its first use.
	if s.reader, err = sql.Open("sqlite", address(path, "mode=ro")); err != nil {
		return nil, err
	}
	if s.writer, err = sql.Open("sqlite",
		address(path, "_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)"+
			"&_pragma=journal_size_limit(16777216)&_pragma=secure_delete(FAST)&_txlock=immediate")); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = s.Close()
		}
	}()
	s.writer.SetMaxOpenConns(1)
	s.reader.SetMaxOpenConns(16)
	s.reader.SetMaxIdleConns(4)

	files, _ := fs.Sub(migrations, "migrations")
	migrator, err := goose.NewProvider(goose.DialectSQLite3, s.writer, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return nil, err
	}
	sources := migrator.ListSources()
	if err := s.inspect(ctx, sources[len(sources)-1].Version); err != nil {
		return nil, err
	}
	// Each migration is one transaction, so a crash leaves a whole version.
	if _, err := migrator.Up(ctx); err != nil {
		return nil, fmt.Errorf("cannot bring the database up to date: %w", err)
	}
	if err := s.reloadJournal(ctx); err != nil {
		return nil, damaged(err)
	}
	return s, nil
}

func address(path, options string) string {
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: options + "&_pragma=busy_timeout(5000)"}
	return u.String()
}

func damaged(cause error) error {
	return fmt.Errorf("the database is damaged, and was left as it is: restore a backup, "+
		"or move it aside to start anew (%w)", cause)
}

// inspect reads an existing database without writing to it, or creates the file.
func (s *Store) inspect(ctx context.Context, latest int64) error {
	info, err := os.Stat(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return os.WriteFile(s.path, nil, 0o600)
	} else if err != nil || info.Size() == 0 {
		return err
	}
	var id, tables, version int64
	if err := s.reader.QueryRowContext(ctx, `SELECT application_id,
		(SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('goose_db_version', 'sqlite_sequence'))
		FROM pragma_application_id`).Scan(&id, &tables); err != nil {
		return damaged(err)
	}
	if id == 0 && tables == 0 {
		return nil // The first start was cut short.
	} else if id != applicationID {
		return errors.New("this is not a zanjir database, and it was left as it is")
	}
	if err := s.reader.QueryRowContext(ctx, `SELECT max(version_id) FROM goose_db_version`).Scan(&version); err != nil {
		return damaged(err)
	} else if version > latest {
		return fmt.Errorf("the database has format %d, from a newer zanjir, and was left as it is: "+
			"this one reads up to format %d, so upgrade it", version, latest)
	}
	parts := []string{"1"}
	if info.Size() > wholeCheckSize {
		parts = []string{"journal", "heads"}
	}
	for _, part := range parts {
		var result string
		if err := s.reader.QueryRowContext(ctx, "PRAGMA quick_check("+part+")").Scan(&result); err != nil {
			return damaged(err)
		} else if result != "ok" {
			return damaged(errors.New(strings.Join(strings.Fields(result), " ")))
		}
	}
	return nil
}

// Shared implements ledger.Store.
func (*Store) Shared() bool { return false }

func (s *Store) String() string { return "sqlite:" + s.path }

// Close implements ledger.Store. The writer goes last, since only it can empty
// the write-ahead log.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }
