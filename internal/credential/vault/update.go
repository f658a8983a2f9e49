package vault

import (
	"context"

	"github.com/zanjir/zanjir/internal/ledger"
)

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
