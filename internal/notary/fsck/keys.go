package fsck

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// keys checks the vault, and then what its signing keys have signed.
func (c *checker) keys(system *task.System) {
	values, err := vault.Decrypt(c.cut.Records, c.KeyFile)
	if c.note("the secrets", err) {
		return
	}
	c.note("the secrets", named(values, system))
	if values[notary.VaultName] == nil {
		return
	}
	ring, err := notary.ReadKeyring(values[notary.VaultName])
	if c.note("the secrets", err) {
		return
	}
	if stored := c.cut.Checkpoint; stored.Tree.N > 0 {
		signed, err := open(string(stored.Note), ring)
		if err == nil && signed.Tree != stored.Tree {
			err = errors.New("what was signed is another state of the log")
		}
		c.note("the checkpoint", err)
	}
	if c.Checkpoint != "" {
		earlier, err := open(c.Checkpoint, ring)
		if err == nil {
			err = c.extends(earlier.Tree)
		}
		c.note("the given checkpoint", err)
	}
}

// named checks that the stored secrets are the ones that history names.
func named(values map[string][]byte, system *task.System) error {
	needed := []string{vault.CAName, notary.VaultName}
	for name := range system.Secrets {
		needed = append(needed, vault.SecretName(name))
	}
	for _, name := range slices.Sorted(slices.Values(needed)) {
		if values[name] == nil {
			return fmt.Errorf("%s is missing", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.HasPrefix(name, vault.SecretName("")) && !slices.Contains(needed, name) {
			return fmt.Errorf("%s is stored, and was never set or was removed", name)
		}
	}
	return nil
}

func open(text string, ring *notary.Keyring) (attest.Checkpoint, error) {
	if c, err := attest.ParseCheckpoint(attest.TidyNote(text)); err != nil {
		return c, err
	}
	c, _, err := attest.OpenCheckpoint(text, ring.Public)
	if err != nil {
		return c, fmt.Errorf("no key of this ledger signed it: it was edited, is of another ledger, "+
			"or is by a key that was lost when an older backup was restored (%w)", err)
	}
	return c, nil
}
