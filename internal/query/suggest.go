package query

import (
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query/suggest"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const maxSuggested = 200

// Suggest returns the narrowest profiles that would have sufficed for some tasks.
func (r *Reader) Suggest(ctx context.Context, c identity.Caller, ids []string) (*zanjir.Suggestion, error) {
	ids = slices.Clone(ids)
	for i, id := range ids {
		ids[i] = strings.TrimSpace(id)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if len(ids) == 0 || len(ids) > maxSuggested {
		return nil, refusal.New(refusal.InvalidRequest, "give from 1 to %d tasks", maxSuggested)
	}
	history := suggest.NewHistory(r.catalog(), drawsOn)
	for _, id := range ids {
		if !strings.HasPrefix(id, string(task.TaskPrefix)) {
			return nil, refusal.New(refusal.InvalidRequest, "a task's id begins with %s: `zanjir tasks` lists them", task.TaskPrefix)
		}
		s, err := r.Load(ctx, c, task.ID(id))
		if err != nil {
			return nil, err
		}
		add := history.Task(s)
		for raw, err := range r.ledger.Entries(ctx, s.ID, 0) {
			if err != nil {
				return nil, r.ledger.Unavailable(err)
			}
			if kind, seq, _ := raw.Peek(); seq > s.Head.Seq {
				break
			} else if kind != task.KindAction {
				continue
			}
			e, err := raw.Decode()
			if err != nil {
				return nil, r.ledger.Unavailable(err)
			}
			if err := add(e.Body.(*task.Action)); err != nil {
				return nil, err
			}
		}
	}
	return history.Suggest()
}
