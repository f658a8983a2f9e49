package authority

import (
	"context"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// byServer names the server in the entries that no caller asked for.
const byServer = "the server"

// An OwnerKeyFile keeps the key of the first admin, on the server's host.
type OwnerKeyFile interface {
	// Exists is false for a file that was moved away, or that another node has.
	Exists() bool
	// Transact runs change in a commit on the system's sequence. If change issues the owner a
	// key, it passes that to offer first, so that no crash leaves an owner whose key nobody has.
	Transact(ctx context.Context, change func(system *ledger.Writer, offer func(key string) error) error) error
}

// EnsureOwner adds the first admin if there is no principal yet or, if reissue is
// set, gives that admin a new key.
func (a *Admin) EnsureOwner(ctx context.Context, name string, reissue bool) (owner string, err error) {
	err = a.tasks.hooks.OwnerKey.Transact(ctx, func(system *ledger.Writer, offer func(string) error) error {
		owner = system.State.System.Owner
		if owner != "" && !reissue {
			return nil
		}
		if owner == "" {
			set, err := newPrincipal(name, identity.Admin, []string{"*"}, byServer)
			if err != nil {
				return err
			}
			if err := system.Add(set); err != nil {
				return err
			}
			owner = name
		}
		key := token.NewKey()
		if err := offer(key); err != nil {
			return err
		}
		return system.Add(&task.KeyIssued{Principal: owner, Key: task.HashOf(key), By: byServer})
	})
	return owner, err
}
