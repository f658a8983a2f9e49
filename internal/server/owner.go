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

// ensureOwner makes the first admin. An owner.key that is missing later may have
// been moved away on purpose, so only an empty one asks for a new key.
func (s *Server) ensureOwner(ctx context.Context) (err error) {
	if err := s.settleOwnerKey(ctx); err != nil {
		return err
	}
	s.owner, err = s.authority.EnsureOwner(ctx, ownerName(), sizeOf(s.options.Home.OwnerKey()) == 0, s.offerOwnerKey)
	return cmp.Or(err, s.settleOwnerKey(ctx))
}

// RotateKey implements api.Node.
func (s *Server) RotateKey(ctx context.Context, c identity.Caller, name string, r zanjir.KeyRotation) (*zanjir.Principal, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	p, err := s.authority.RotateKey(ctx, c, name, r, func(principal, key string) {
		if principal != s.owner || sizeOf(s.options.Home.OwnerKey()) < 0 {
			return
		} else if err := s.offerOwnerKey(key); err != nil {
			s.options.Log.Error("owner.key keeps the old key", "cause", err)
		}
	})
	// Even a commit that fails may have been stored.
	if err := s.settleOwnerKey(ctx); err != nil {
		s.options.Log.Error("owner.key may hold the old key until the next start", "cause", err)
	}
	return p, err
}

func (s *Server) offeredOwnerKey() string { return s.options.Home.OwnerKey() + ".new" }

// offerOwnerKey comes before the key's commit. Whichever way that ends, even in
// a crash, one of the two files holds the key that works.
func (s *Server) offerOwnerKey(key string) error {
	return home.WriteFile(s.offeredOwnerKey(), []byte(key+"\n"))
}

// settleOwnerKey takes up an offered key if the ledger has it, and otherwise drops it.
func (s *Server) settleOwnerKey(ctx context.Context) error {
	key, err := os.ReadFile(s.offeredOwnerKey())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// Only under the lock is the state sure to be the disk's.
	return s.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		if _, issued := system.State.System.Keys[task.HashOf(strings.TrimSpace(string(key)))]; issued {
			return os.Rename(s.offeredOwnerKey(), s.options.Home.OwnerKey())
		}
		return os.Remove(s.offeredOwnerKey())
	})
}
