package permission

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

const (
	// MaxBudgets bounds the budgets of one grant.
	MaxBudgets = 64
	// maxRate bounds a rate's count, since its window keeps a time for each action.
	maxRate = 1_000_000
)

// A Budget limits the allowed actions in a scope, which may end in "*": in
// total, or within any span of Per if that is set.
type Budget struct {
	Scope string
	Limit uint64
	Per   time.Duration
}

// Counts reports whether an action in scope is charged to b.
func (b Budget) Counts(scope string) bool { return scopeCovers(b.Scope, scope) }

func (b Budget) String() string {
	text := b.Scope + "=" + strconv.FormatUint(b.Limit, 10)
	if b.Per > 0 {
		text += "/" + timespan.Format(b.Per)
	}
	return text
}

// ParseBudget reads SCOPE=N or SCOPE=N/SPAN.
func ParseBudget(text string) (Budget, error) {
	scope, amount, _ := strings.Cut(text, "=")
	count, span, isRate := strings.Cut(amount, "/")
	b := Budget{Scope: strings.TrimSpace(scope)}
	var err error
	if b.Limit, err = strconv.ParseUint(strings.TrimSpace(count), 10, 53); err != nil || !validScopeOrWildcard(b.Scope) {
		return b, badBudget(text, "write SCOPE=N for a total, or SCOPE=N/1m for a rate")
	}
	if !isRate {
		return b, nil
	}
	if b.Per, err = timespan.Parse(span); err != nil {
		return b, badBudget(text, err)
	}
	if b.Limit < 1 || b.Limit > maxRate || b.Per < time.Millisecond {
		return b, badBudget(text, fmt.Sprintf("a rate is 1 to %d actions in 1ms or more", maxRate))
	}
	return b, nil
}

// ExpandBudgets reads budgets as users type them, checks that their scopes
// exist, and returns their one spelling.
func ExpandBudgets(texts []string, v Vocabulary) ([]string, error) {
	if len(texts) > MaxBudgets {
		return nil, refusal.New(refusal.TooLarge, "a grant has at most %d budgets: use a scope that ends in *", MaxBudgets)
	}
	var out []string
	for _, text := range texts {
		b, err := ParseBudget(text)
		if err != nil {
			return nil, err
		}
		if _, err := Resolve(b.Scope, v); err != nil {
			return nil, badBudget(text, err)
		}
		out = append(out, b.String())
	}
	return out, nil
}

func badBudget(text string, cause any) error {
	return refusal.New(refusal.InvalidRequest, "budget %.200q: %v", text, cause)
}
