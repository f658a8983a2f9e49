package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/notary/backup"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A backup is a SQLite ledger, whatever store it came from. So the migrations
// that open an old database open an old backup too.

// A scratchFile takes its folder with it when it is closed.
type scratchFile struct{ *os.File }

func (f scratchFile) Close() error {
	return errors.Join(f.File.Close(), os.RemoveAll(filepath.Dir(f.Name())))
}

func newScratchFile(dir home.Dir) (scratchFile, error) {
	folder, err := dir.Scratch()
	if err != nil {
		return scratchFile{}, err
	}
	f, err := os.OpenFile(filepath.Join(folder, "copy.db"), os.O_RDWR|os.O_CREATE, 0o600)
	return scratchFile{f}, err
}

// sound checks a backup, which is worth nothing if it cannot be restored.
func (o Options) sound(ctx context.Context, copied ledger.Store) (*zanjir.FsckReport, error) {
	report, err := o.fsck(ctx, copied, zanjir.FsckRequest{})
	if err == nil && len(report.Problems) > 0 {
		err = fmt.Errorf("it does not pass fsck: %s", strings.Join(report.Problems, "; "))
	}
	return report, err
}

// Backup implements api.Keeper.
func (s *Server) Backup(ctx context.Context) (io.ReadCloser, int64, error) {
	file, err := newScratchFile(s.options.Home)
	if err == nil {
		if err = alone(ctx, func() error { return s.copyTo(ctx, file.Name()) }); err == nil {
			return file, sizeOf(file.Name()), nil
		}
		_ = file.Close()
	}
	if refusal.NameOf(err) == "" {
		// Only an admin hears this, and needs the cause.
		err = refusal.Fail(refusal.LedgerUnavailable, "the server could not make a copy in its home: %v", err)
	}
	return nil, 0, err
}

func (s *Server) copyTo(ctx context.Context, path string) error {
	// What is sealed cannot be changed in the copy unnoticed.
	if _, err := s.notary.Seal(ctx); err != nil {
		return err
	}
	copied, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	if err = backup.Copy(ctx, s.store, copied); err == nil {
		_, err = s.options.sound(ctx, copied)
	}
	return errors.Join(err, copied.Close())
}

// Restore checks a backup, and copies it into the empty store of a home whose
// server is not running. The home must hold the master key. Unless keepLive
// is set, no token or key from before works afterwards.
func Restore(ctx context.Context, o Options, in io.Reader, keepLive bool) (report *zanjir.FsckReport, err error) {
	unlock, err := o.Home.Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	// Opening may migrate it, and the backup itself must stay as it is.
	file, err := newScratchFile(o.Home)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if n, err := io.Copy(file, in); err != nil || n == 0 {
		return nil, errors.Join(errors.New("the backup is empty, or cannot be read"), err)
	}
	from, err := sqlite.Open(ctx, file.Name())
	if err != nil {
		// The scratch file's path, and the advice for a home's own database, would mislead.
		if err = errors.Unwrap(err); errors.Unwrap(err) != nil {
			err = fmt.Errorf("it is damaged, or not from `zanjir backup` (%w)", errors.Unwrap(err))
		}
		return nil, fmt.Errorf("the backup cannot be opened: %w", err)
	}
	l := ledger.New(from, ledger.Options{Now: o.Now})
	defer l.Close()
	if records, err := l.Records(ctx, "vault"); err != nil {
		return nil, err
	} else if _, err := vault.Decrypt(records, o.Home.MasterKey()); err != nil {
		return nil, err
	}
	if report, err = o.sound(ctx, from); err != nil {
		return nil, fmt.Errorf("the backup was not restored, since %w", err)
	}
	// This is done to the copy, so that no crash can leave a restored store in which all is live.
	key, err := authority.RecordRestore(ctx, l, keepLive)
	if err != nil {
		return nil, err
	}
	if keepLive {
		return report, o.fill(ctx, from)
	}
	// After a crash or a failure, the next start takes up the offer only if its ledger has the key.
	keyFile := &ownerKeyFile{home: o.Home, log: slog.New(slog.DiscardHandler)}
	if err := keyFile.offer(key); err != nil {
		return nil, err
	}
	if err := o.fill(ctx, from); err != nil {
		return nil, err
	}
	return report, os.Rename(keyFile.offered(), o.Home.OwnerKey())
}

// fill opens the store itself, since a server refuses an empty one in a home that has an owner.
func (o Options) fill(ctx context.Context, from ledger.Store) (err error) {
	var to ledger.Store
	if o.Database != "" {
		to, err = postgres.Open(ctx, o.Database)
	} else if err = o.refuseIfShared(); err == nil {
		to, err = sqlite.Open(ctx, o.Home.Database())
	}
	if err != nil {
		return err
	}
	// A crash here leaves a store that no server starts on.
	if err = backup.Copy(ctx, from, to); errors.Is(err, backup.ErrNotEmpty) {
		err = fmt.Errorf("%s: %w: move it aside, or restore into a new one", to, err)
	} else if err == nil && to.Shared() {
		// The home's old database must not come back to life, and fork the history.
		err = o.noteShared(to)
	}
	return errors.Join(err, to.Close())
}
