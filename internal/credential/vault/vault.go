// Package vault keeps secrets in the ledger's store, encrypted under a master
// key that is not there. Each value is bound to its name, so that moving a row
// does not send one service's secret to another.
//
// The key file may hold several keys, newest first. All values are under one of
// them, and a node that finds another in use reads the file again.
package vault

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	folder = "vault"
	// probe names a value that shows whether a key is the right one.
	probe = "probe"
	// fresh is how long a secret is used before it is read again, if no append
	// has shown that it may have changed.
	fresh = time.Second
)

// A Vault is safe for concurrent use.
type Vault struct {
	ledger  *ledger.Ledger
	keyFile string
	key     atomic.Pointer[key]
	listed  atomic.Pointer[listing]

	mu    sync.RWMutex
	cache map[string]cached
}

type cached struct {
	value string
	read  time.Time
	// seq is a position of the system's sequence from before the read.
	seq task.Ref
}

func (c cached) current(seq task.Ref) bool { return c.seq >= seq && time.Since(c.read) < fresh }

// Open reads the master key from a file, or makes one if the store is new. It
// fails if the store was written under another key.
func Open(ctx context.Context, l *ledger.Ledger, keyFile string) (*Vault, error) {
	v := &Vault{ledger: l, keyFile: keyFile, cache: map[string]cached{}}
	err := l.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		if records, err := l.Records(ctx, folder); err != nil || len(records) > 0 {
			return cmp.Or(err, v.follow(ctx))
		}
		keys, err := readKeys(keyFile)
		if errors.Is(err, fs.ErrNotExist) {
			// The key is on disk before anything is encrypted under it.
			keys = keyring{randomKey()}
			err = home.WriteFile(keyFile, keys.text())
		}
		if err == nil {
			v.key.Store(keys[0])
			tx.Put(folder+"/"+probe, keys[0].seal(probe, []byte(probe)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return v, nil
}

// follow takes up the key that the store is under now, which a rotation on any
// node may have changed.
func (v *Vault) follow(ctx context.Context) error {
	stored, err := v.ledger.Record(ctx, folder+"/"+probe)
	if k := v.key.Load(); err != nil || k != nil && (keyring{k}).opening(probe, stored) != nil {
		return err
	}
	keys, err := readKeys(v.keyFile)
	if err != nil {
		return err
	}
	k := keys.opening(probe, stored)
	if k == nil {
		return mismatch(v.keyFile)
	}
	v.key.Store(k)
	return nil
}

// Ready fails if this node lacks the key that the store is under.
func (v *Vault) Ready(ctx context.Context) error { return v.ledger.Unavailable(v.follow(ctx)) }

// Get returns a value, or nil if there is none.
func (v *Vault) Get(ctx context.Context, name string) ([]byte, error) {
	value, err := v.read(ctx, name)
	if !errors.Is(err, errWrongKey) {
		return value, err
	}
	if err := v.follow(ctx); err != nil {
		return nil, err
	}
	return v.read(ctx, name)
}

func (v *Vault) read(ctx context.Context, name string) ([]byte, error) {
	stored, err := v.ledger.Record(ctx, folder+"/"+name)
	if stored == nil {
		return nil, err
	}
	return v.key.Load().open(name, stored)
}

// Put sets a value as part of tx or, given nil, deletes it. On a node that lacks
// the current master key, tx fails.
func (v *Vault) Put(tx *ledger.Tx, name string, value []byte) {
	if value != nil {
		// No rotation can overlap tx, so a key that is current now is so at the commit.
		tx.Fail(v.follow(tx.Context()))
		value = v.key.Load().seal(name, value)
	}
	tx.Put(folder+"/"+name, value)
}

// Ensure returns a value, making it first if there is none. Of nodes that start
// together, one makes it.
func (v *Vault) Ensure(ctx context.Context, name string, create func() ([]byte, error)) ([]byte, error) {
	var value []byte
	err := v.ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) (err error) {
		if value, err = v.Get(ctx, name); err != nil || value != nil {
			return err
		}
		if value, err = create(); err == nil {
			v.Put(tx, name, value)
		}
		return err
	})
	return value, err
}

// CAName names the proxy's CA.
const CAName = "ca"

// SecretName returns the name under which a user's secret is kept.
func SecretName(name string) string { return "secret/" + name }

// Secret returns what `zanjir secret set` stored. For an action that has been
// recorded, no change that any node finished before then is missed.
func (v *Vault) Secret(ctx context.Context, name string) (string, error) {
	seq := v.ledger.SystemSeq()
	v.mu.RLock()
	c := v.cache[name]
	v.mu.RUnlock()
	if c.current(seq) {
		return c.value, nil
	}
	// The lock keeps a read that began before a change from being cached after it.
	v.mu.Lock()
	defer v.mu.Unlock()
	c = v.cache[name]
	if c.current(seq) {
		return c.value, nil
	}
	value, err := v.Get(ctx, SecretName(name))
	if err != nil {
		return "", err
	} else if value == nil {
		return "", refusal.New(refusal.NotFound, "there is no secret %s: store it with `zanjir secret set %[1]s`", name)
	}
	v.cache[name] = cached{string(value), time.Now(), seq}
	return string(value), nil
}

// Forget makes this node read a secret again, after a change.
func (v *Vault) Forget(name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.cache, name)
}

// Update replaces a value with what change makes of it, unless that is nil. No
// two updates overlap, on any node, so change must not block.
func (v *Vault) Update(ctx context.Context, name string, change func(old []byte) ([]byte, error)) error {
	return v.ledger.Transact(ctx, func(tx *ledger.Tx, _ *ledger.Writer) error {
		value, err := v.Get(tx.Context(), name)
		if err != nil {
			return v.ledger.Unavailable(err)
		}
		value, err = change(value)
		if value != nil {
			v.Put(tx, name, value)
		}
		return err
	})
}
