package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/notary/fsck"
)

// wholeRead lets one reading of a whole ledger run at a time, so that they cannot crowd out the traffic.
var wholeRead = make(chan struct{}, 1)

func alone(ctx context.Context, read func() error) error {
	select {
	case wholeRead <- struct{}{}:
		defer func() { <-wholeRead }()
		return read()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Fsck implements api.Keeper.
func (s *Server) Fsck(ctx context.Context, r zanjir.FsckRequest) (report *zanjir.FsckReport, err error) {
	err = alone(ctx, func() error {
		report, err = s.options.fsck(ctx, s.store, r)
		return err
	})
	return report, s.ledger.Unavailable(err)
}

func (o Options) fsck(ctx context.Context, store ledger.Store, r zanjir.FsckRequest) (*zanjir.FsckReport, error) {
	return fsck.Run(ctx, store, fsck.Options{KeyFile: o.Home.MasterKey(), Checkpoint: r.Checkpoint})
}

// Fsck checks the ledger of a home whose server is not running. Starting one
// instead would seal and sign whatever had been added behind its back.
func Fsck(ctx context.Context, o Options, r zanjir.FsckRequest) (*zanjir.FsckReport, error) {
	if o.Database == "" && sizeOf(o.Home.Database()) < 0 && sizeOf(o.Home.SharedNote()) < 0 {
		return nil, fmt.Errorf("there is no database in %s: set ZANJIR_HOME or ZANJIR_URL to the one you mean", o.Home)
	}
	unlock, err := o.Home.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	scratch, err := os.MkdirTemp("", "zanjir-fsck-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	store, err := o.openUnchanged(ctx, scratch)
	if err != nil {
		return nil, err
	}
	report, err := o.fsck(ctx, store, r)
	return report, errors.Join(err, store.Close())
}

// openUnchanged opens a store that may be evidence. SQLite recovers and migrates
// a database as it opens it, so it is given a copy in scratch.
func (o Options) openUnchanged(ctx context.Context, scratch string) (ledger.Store, error) {
	if o.Database != "" {
		return postgres.OpenAsItIs(ctx, o.Database)
	}
	if err := o.refuseIfShared(); err != nil {
		return nil, err
	}
	original := o.Home.Database()
	if sizeOf(original) == 0 {
		return nil, fmt.Errorf("%s: the database is damaged (it is empty): restore a backup", original)
	}
	copied := filepath.Join(scratch, "copy.db")
	for _, suffix := range []string{"", "-wal"} {
		if err := copyFile(copied+suffix, original+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("fsck reads a copy of the database, so set TMPDIR to a folder with room: %w", err)
		}
	}
	store, err := sqlite.Open(ctx, copied)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", original, errors.Unwrap(err))
	}
	return store, nil
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return home.Write(to, func(f *os.File) error {
		_, err := io.Copy(f, source)
		return err
	})
}
