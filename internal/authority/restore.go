package authority

import (
	"context"
	"maps"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// RecordRestore notes in a ledger that it comes from a backup, before any server runs on it. Unless
// keepLive is set, it also ends whatever may have been revoked since: every task, every principal
// but the owner, and the owner's key. It returns the owner's new key.
func RecordRestore(ctx context.Context, l *ledger.Ledger, keepLive bool) (ownerKey string, _ error) {
	const reason = "the ledger was restored from a backup"
	err := l.Transact(ctx, func(_ *ledger.Tx, w *ledger.Writer) error {
		if err := w.Add(&task.Restored{KeptLive: keepLive}); err != nil || keepLive {
			return err
		}
		system := w.State.System
		for _, name := range slices.Sorted(maps.Keys(system.Principals)) {
			p := system.Principals[name]
			if p.Disabled || name == system.Owner && identity.IsAdmin(p) {
				continue
			}
			if err := w.Add(disabled(p, byServer, reason)); err != nil {
				return err
			}
		}
		ownerKey = token.NewKey()
		return w.Add(&task.KeyIssued{Principal: system.Owner, Key: task.HashOf(ownerKey), By: byServer})
	})
	if err != nil || keepLive {
		return "", err
	}
	ending := task.Ending{Grant: task.Root, By: byServer, Reason: reason}
	return ownerKey, New(l, nil, Hooks{}).revokeTasks(ctx, taskMatch{}, ending, &zanjir.Ended{})
}
