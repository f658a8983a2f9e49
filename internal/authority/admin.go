package authority

import (
	"context"
	"regexp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// An Admin changes the system's own sequence: principals, keys, secrets and the catalog's
// version. It also prunes tasks. It is safe for concurrent use.
type Admin struct {
	ledger *ledger.Ledger
	vault  *vault.Vault
	config func() *config.Config
	// tasks revokes those that a change leaves without authority.
	tasks *Authority
}

// NewAdmin returns an Admin that writes to the ledger of tasks.
func NewAdmin(tasks *Authority, v *vault.Vault) *Admin {
	return &Admin{ledger: tasks.ledger, vault: v, config: tasks.config, tasks: tasks}
}

var secretName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// SetSecret stores a secret. The record holds only its name.
func (a *Admin) SetSecret(ctx context.Context, c identity.Caller, name, value string) (*zanjir.Secret, error) {
	if value == "" {
		return nil, refusal.New(refusal.InvalidRequest, "the secret's value is empty: give it on standard input")
	}
	return a.changeSecret(ctx, c, name, []byte(value))
}

// RemoveSecret deletes a secret.
func (a *Admin) RemoveSecret(ctx context.Context, c identity.Caller, name string) (*zanjir.Secret, error) {
	return a.changeSecret(ctx, c, name, nil)
}

func (a *Admin) changeSecret(ctx context.Context, c identity.Caller, name string, value []byte) (*zanjir.Secret, error) {
	// The name is not repeated: it may be a value in the wrong place.
	if !secretName.MatchString(name) || token.In(name) {
		return nil, refusal.New(refusal.InvalidRequest, "a secret's name is up to 128 letters, digits, dots, dashes and underscores")
	}
	defer a.vault.Forget(name)
	answer := &zanjir.Secret{Name: name}
	return answer, a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		if _, exists := system.State.System.Secrets[name]; value == nil && !exists {
			return refusal.New(refusal.NotFound, "there is no secret %s: `zanjir secret list` lists them", name)
		}
		answer.UpdatedAt = system.Now.Shown()
		a.vault.Put(tx, vault.SecretName(name), value)
		return system.Add(&task.SecretChanged{Name: name, Removed: value == nil, By: c.Name()})
	})
}

// RecordCatalog notes a catalog's version before any action names it.
func (a *Admin) RecordCatalog(ctx context.Context, c *config.Config) error {
	entry := &task.CatalogLoaded{Version: c.Version}
	for _, s := range c.Services() {
		entry.Services = append(entry.Services, clean(s.Name+"="+s.Address()))
	}
	return a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		if system.State.System.Catalog == c.Version {
			return nil
		}
		return system.Add(entry)
	})
}
