package query

import (
	"context"
	"regexp"
	"unicode/utf8"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query/suggest"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const maxSuggested = 200

// profileName has no count, with which it would take every command some milliseconds to compile.
var profileName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.-]*$`)

func validProfileName(name string) bool {
	return utf8.RuneCountInString(name) <= 64 && profileName.MatchString(name) && name != config.Inherit
}

// Suggest returns the narrowest profiles that would have sufficed for some tasks.
func (r *Reader) Suggest(ctx context.Context, c identity.Caller, q zanjir.SuggestQuery) (*zanjir.Suggestion, error) {
	ids, err := task.ReadIDs(q.Tasks, maxSuggested)
	if err != nil {
		return nil, err
	}
	if q.Name != "" && !validProfileName(q.Name) {
		return nil, refusal.New(refusal.InvalidRequest,
			"a profile's name has up to 64 letters, digits, dots, _ and -, and is not %s", config.Inherit)
	}
	history := suggest.NewHistory(r.catalog(), q, drawsOn)
	for _, id := range ids {
		s, err := r.Load(ctx, c, id)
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
