package vault

import (
	"context"
	"maps"
	"slices"

	"github.com/zanjir/zanjir/internal/task"
)

// A listing is all of the secrets, as of a position in the system's sequence.
type listing struct {
	values []string
	seq    task.Ref
}

// All returns the stored secrets, and a version that changes when they do.
// While they cannot be read, it returns the last that could.
func (v *Vault) All(ctx context.Context) (values []string, version uint64) {
	last := v.listed.Load()
	if seq := v.ledger.SystemSeq(); last == nil || last.seq != seq {
		if next, err := v.list(ctx, seq); err == nil {
			v.listed.Store(next)
			last = next
		}
	}
	if last == nil {
		return nil, 0
	}
	return last.values, last.seq + 1
}

func (v *Vault) list(ctx context.Context, seq task.Ref) (*listing, error) {
	var names []string
	err := v.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		names = slices.Collect(maps.Keys(s.System.Secrets))
	})
	if err != nil {
		return nil, err
	}
	all := &listing{seq: seq}
	for _, name := range names {
		value, err := v.Get(ctx, SecretName(name))
		if err != nil {
			return nil, err
		}
		all.values = append(all.values, string(value))
	}
	return all, nil
}
