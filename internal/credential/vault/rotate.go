package vault

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Rotate encrypts every value under the key file's first key. If that one is in
// use already, it first puts a new key above it. The older keys stay in the
// file, since older backups need them.
func (v *Vault) Rotate(ctx context.Context, by string) error {
	return v.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		records, err := v.ledger.Records(tx.Context(), folder)
		if err != nil {
			return err
		}
		keys, err := readKeys(v.keyFile)
		if err != nil {
			return refusal.New(refusal.Conflict, "%v", err)
		}
		values, old, err := decryptAll(records, keys, v.keyFile)
		if err != nil {
			return refusal.New(refusal.Conflict, "%v", err)
		}
		next := keys[0]
		if next == old {
			next = randomKey()
			// A crash after this write leaves a spare key, which the next try takes up.
			if err := v.save(append(keyring{next}, keys...)); err != nil {
				return err
			}
		}
		// A crash leaves all values under one key or all under the other, and the file has both.
		for name, value := range values {
			tx.Put(folder+"/"+name, next.seal(name, value))
		}
		return system.Add(&task.Rotated{Key: "master", By: by})
	})
}

func (v *Vault) save(keys keyring) error {
	const byHand = "put a new key, as `openssl rand -hex 32` prints, on a line above the present one"
	if v.ledger.Shared() {
		return refusal.New(refusal.Conflict, "every node must have the new master key before it is used: %s in each node's key file, and rotate again", byHand)
	}
	// The link's target is what gets backed up, so the link must stay one.
	file, err := filepath.EvalSymlinks(v.keyFile)
	if err == nil {
		err = home.WriteFile(file, keys.text())
	}
	if err != nil {
		return refusal.New(refusal.Conflict, "the server cannot write its key file (%v): %s, and rotate again", err, byHand)
	}
	return nil
}

// Decrypt returns by name the values among a store's records. It fails unless
// one key in the file opens them all.
func Decrypt(records map[string][]byte, keyFile string) (map[string][]byte, error) {
	keys, err := readKeys(keyFile)
	if err != nil {
		return nil, err
	}
	values, _, err := decryptAll(records, keys, keyFile)
	return values, err
}

func decryptAll(records map[string][]byte, keys keyring, keyFile string) (map[string][]byte, *key, error) {
	stored, ok := records[folder+"/"+probe]
	if !ok {
		return nil, nil, fmt.Errorf("%w: the value that identifies the master key is missing", task.ErrDamaged)
	}
	k := keys.opening(probe, stored)
	if k == nil {
		return nil, nil, mismatch(keyFile)
	}
	values := map[string][]byte{}
	for record, stored := range records {
		if name, ok := strings.CutPrefix(record, folder+"/"); ok {
			var err error
			if values[name], err = k.open(name, stored); err != nil {
				return nil, nil, fmt.Errorf("%w: %w", task.ErrDamaged, err)
			}
		}
	}
	return values, k, nil
}
