package server

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"regexp"
	"strings"
	"sync"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9._@-]+`)

func ownerName() string {
	var login string
	if u, err := user.Current(); err == nil {
		// On Windows it is DOMAIN\name.
		login = u.Username[strings.LastIndexByte(u.Username, '\\')+1:]
	}
	login = strings.Trim(unfitForName.ReplaceAllString(login, "-"), "-.@")
	if login == "" {
		login = "owner"
	}
	return "user:" + login
}

// An ownerKeyFile keeps owner.key in step with the ledger. It implements authority.OwnerKeyFile.
type ownerKeyFile struct {
	home   home.Dir
	ledger *ledger.Ledger
	log    *slog.Logger
	// offering lets one key be on offer at a time.
	offering sync.Mutex
}

// ensure makes the first admin, and returns its name. An owner.key that is missing later
// may have been moved away on purpose, so only an empty one asks for a new key.
func (f *ownerKeyFile) ensure(ctx context.Context, a *authority.Admin) (string, error) {
	if err := f.resolveOffer(ctx); err != nil {
		return "", err
	}
	owner, err := a.EnsureOwner(ctx, ownerName(), sizeOf(f.home.OwnerKey()) == 0)
	if err != nil {
		return "", err
	}
	// Transact only logs an offer that it could not take up, but a start must fail.
	return owner, f.resolveOffer(ctx)
}

func (f *ownerKeyFile) Exists() bool { return sizeOf(f.home.OwnerKey()) >= 0 }

func (f *ownerKeyFile) Transact(ctx context.Context, change func(*ledger.Writer, func(string) error) error) error {
	f.offering.Lock()
	defer f.offering.Unlock()
	// An offer that an earlier failure left may hold the only key that works.
	if err := f.resolveOffer(ctx); err != nil {
		f.log.Error("owner.key may hold an old key", "cause", err)
	}
	err := f.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error { return change(system, f.offer) })
	// Even a commit that fails may have been stored.
	if err := f.resolveOffer(ctx); err != nil {
		f.log.Error("owner.key may hold the old key until the next start", "cause", err)
	}
	return err
}

func (f *ownerKeyFile) offered() string { return f.home.OwnerKey() + ".new" }

// offer comes before the key's commit. Whichever way that ends, even in
// a crash, one of the two files holds the key that works.
func (f *ownerKeyFile) offer(key string) error {
	err := home.WriteFile(f.offered(), []byte(key+"\n"))
	if err != nil {
		f.log.Error("cannot save the owner's new key: for another, make owner.key an empty file and restart", "cause", err)
	}
	return err
}

// resolveOffer takes up an offered key if the ledger has it, and otherwise drops it.
func (f *ownerKeyFile) resolveOffer(ctx context.Context) error {
	key, err := os.ReadFile(f.offered())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// Only under the lock is the state sure to be the disk's.
	return f.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		if _, issued := system.State.System.Keys[task.HashOf(strings.TrimSpace(string(key)))]; issued {
			return os.Rename(f.offered(), f.home.OwnerKey())
		}
		return os.Remove(f.offered())
	})
}
