package server

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"regexp"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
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

// An ownerKeyFile keeps owner.key in step with the ledger.
type ownerKeyFile struct {
	home   home.Dir
	ledger *ledger.Ledger
}

// ensure makes the first admin, and returns its name. An owner.key that is missing later
// may have been moved away on purpose, so only an empty one asks for a new key.
func (f ownerKeyFile) ensure(ctx context.Context, a *authority.Admin) (string, error) {
	if err := f.resolveOffer(ctx); err != nil {
		return "", err
	}
	owner, err := a.EnsureOwner(ctx, ownerName(), sizeOf(f.home.OwnerKey()) == 0, f.offer)
	// Even a commit that fails may have been stored.
	unresolved := f.resolveOffer(ctx)
	return owner, cmp.Or(err, unresolved)
}

// RotateKey implements api.Node.
func (s *Server) RotateKey(
	ctx context.Context, c identity.Caller, name string, r zanjir.KeyRotation,
) (*zanjir.Principal, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	file := ownerKeyFile{s.options.Home, s.ledger}
	p, err := s.admin.RotateKey(ctx, c, name, r, func(principal, key string) {
		if principal != s.owner || sizeOf(s.options.Home.OwnerKey()) < 0 {
			return
		} else if err := file.offer(key); err != nil {
			s.options.Log.Error("owner.key keeps the old key", "cause", err)
		}
	})
	// Even a commit that fails may have been stored.
	if err := file.resolveOffer(ctx); err != nil {
		s.options.Log.Error("owner.key may hold the old key until the next start", "cause", err)
	}
	return p, err
}

func (f ownerKeyFile) offered() string { return f.home.OwnerKey() + ".new" }

// offer comes before the key's commit. Whichever way that ends, even in
// a crash, one of the two files holds the key that works.
func (f ownerKeyFile) offer(key string) error {
	return home.WriteFile(f.offered(), []byte(key+"\n"))
}

// resolveOffer takes up an offered key if the ledger has it, and otherwise drops it.
func (f ownerKeyFile) resolveOffer(ctx context.Context) error {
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
