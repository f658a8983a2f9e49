package authority

import (
	"context"
	"errors"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/prune"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// pruneSize is roughly the entries that one commit deletes, while other writers wait.
const pruneSize = 20_000

// Prune replaces tasks by tombstones. One that was pruned already counts as
// pruned, so a request whose answer was lost can be sent again.
func (a *Admin) Prune(ctx context.Context, c identity.Caller, r zanjir.PruneRequest) (*zanjir.Pruned, error) {
	for _, t := range r.Tasks {
		if _, _, ok := task.Parse(task.TaskPrefix, t.ID); !ok {
			return nil, refusal.New(refusal.InvalidRequest, "%.60q is not a task's id, which begins tsk_", t.ID)
		}
	}
	answer := &zanjir.Pruned{Pruned: []string{}, Kept: map[string]string{}}
	for rest := r.Tasks; len(rest) > 0; {
		var ids []task.ID
		for size := uint64(0); len(ids) < len(rest) && size < pruneSize; {
			t := rest[len(ids)]
			ids = append(ids, task.ID(t.ID))
			size += min(t.Entries, pruneSize) + 100
			// It is loaded here, where nobody waits for it.
			_ = a.ledger.ReadCached(ctx, task.ID(t.ID), func(*task.State) {})
		}
		// A crash leaves each of these whole, or as a tombstone with its entry in the system's sequence.
		if err := a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
			system.Confirm()
			if err := tx.Lock(ids...); err != nil {
				return err
			}
			for i, id := range ids {
				err := prune.Task(tx, id, rest[i].Entries, c.Name())
				if _, already := errors.AsType[*ledger.PrunedError](err); err == nil || already {
					answer.Pruned = append(answer.Pruned, string(id))
				} else if code := refusal.CodeOf(err); code == refusal.Conflict || code == refusal.NotFound {
					answer.Kept[string(id)] = err.Error()
				} else {
					return err
				}
			}
			return nil
		}); err != nil {
			return nil, err
		}
		rest = rest[len(ids):]
	}
	return answer, nil
}
