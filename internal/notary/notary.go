// Package notary holds the signing key. It seals the log, signs checkpoints, and
// writes bundles.
//
// The key is in the vault, so all nodes of one database share it. A checkpoint
// is signed under the system's lock, with the key that is then current. Retired
// keys stay published, and their private halves are dropped.
package notary

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/notary/witness"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
	"github.com/zanjir/zanjir/internal/token"
)

// VaultName names the signing key in the vault.
const VaultName = "signing"

// storedKeys is the vault's value.
type storedKeys struct {
	Origin string `json:"origin"`
	Seed   []byte `json:"seed"`
	// Retired are public keys as they are published, newest first.
	Retired []string `json:"retired,omitempty"`
}

func generate(origin string, retired ...string) ([]byte, error) {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return json.Marshal(storedKeys{origin, seed, retired})
}

// A Keyring is the current key and all public ones, the current one first.
type Keyring struct {
	Signer *attest.Signer
	Public []attest.Key

	stored []byte
}

// ReadKeyring reads the vault's value.
func ReadKeyring(value []byte) (*Keyring, error) {
	damaged := fmt.Errorf("%w: the signing key cannot be read", task.ErrDamaged)
	var stored storedKeys
	if json.Unmarshal(value, &stored) != nil {
		return nil, damaged
	}
	signer, err := attest.NewSigner(stored.Origin, stored.Seed)
	if err != nil {
		return nil, damaged
	}
	ring := &Keyring{signer, []attest.Key{signer.Key}, value}
	for _, text := range stored.Retired {
		key, err := attest.ParseKey(text)
		if err != nil {
			return nil, damaged
		}
		ring.Public = append(ring.Public, key)
	}
	return ring, nil
}

// A Notary is safe for concurrent use.
type Notary struct {
	ledger    *ledger.Ledger
	log       *merkle.Log
	vault     *vault.Vault
	witnesses *witness.Client

	// reading keeps a read that began before a rotation from being stored after it.
	reading sync.Mutex
	ring    atomic.Pointer[Keyring]
}

// Open reads the signing key, or makes the first one.
func Open(ctx context.Context, l *ledger.Ledger, v *vault.Vault, witnesses witness.Options) (*Notary, error) {
	first := func() ([]byte, error) { return generate("zanjir/" + token.Random(16)) }
	if _, err := v.Ensure(ctx, VaultName, first); err != nil {
		return nil, err
	}
	n := &Notary{ledger: l, log: merkle.New(l.Reader), vault: v}
	n.witnesses = witness.New(l, n.log, n.signForWitness, witnesses)
	_, err := n.Keys(ctx)
	return n, err
}

// Witnesses returns the client of the log's witnesses, which the caller must run.
func (n *Notary) Witnesses() *witness.Client { return n.witnesses }

// Signer returns the key for receipts, without I/O. It follows a rotation on
// another node within a second.
func (n *Notary) Signer() *attest.Signer { return n.ring.Load().Signer }

// Keys returns the keys as they are in the store now.
func (n *Notary) Keys(ctx context.Context) (*Keyring, error) {
	n.reading.Lock()
	defer n.reading.Unlock()
	value, err := n.vault.Get(ctx, VaultName)
	if ring := n.ring.Load(); err != nil || ring != nil && bytes.Equal(ring.stored, value) {
		return ring, n.ledger.Unavailable(err)
	}
	ring, err := ReadKeyring(value)
	if err == nil {
		n.ring.Store(ring)
	}
	return ring, n.ledger.Unavailable(err)
}

// A Rotation says who replaces the signing key, and why.
type Rotation struct {
	By string
	// Compromised marks the old key as compromised from now on.
	Compromised bool
	// Since, if set, marks it from then on, and with it every older key, as one may have been in use then.
	Since task.Time
}

// Rotate replaces the signing key, and signs a checkpoint with the new one.
func (n *Notary) Rotate(ctx context.Context, r Rotation) error {
	err := n.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		ring, err := n.Keys(tx.Context())
		if err != nil {
			return err
		}
		var retired []string
		rotated := &task.Rotated{Key: "signing", By: r.By}
		if r.Compromised {
			rotated.Compromised = cmp.Or(r.Since, system.Now)
		}
		for i, key := range ring.Public {
			if i == 0 || r.Since != 0 {
				key.MarkCompromised(rotated.Compromised)
			}
			retired = append(retired, key.Published())
		}
		value, err := generate(ring.Signer.Name(), retired...)
		if err != nil {
			return err
		}
		// A crash leaves the new key with its entry, or neither.
		n.vault.Put(tx, VaultName, value)
		return system.Add(rotated)
	})
	if err != nil {
		return err
	}
	if _, err := n.Seal(ctx); err != nil {
		return err
	}
	// The seal may have been another node's, which leaves this one's key unread.
	_, err = n.Keys(ctx)
	return err
}
