package task

import (
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// Limits bound the size of a task. They are the operator's settings, not laws,
// so a history is valid whatever they were.
type Limits struct {
	// Depth counts the grants of a chain, the root included.
	Depth int
	// Grants and Steps count those of one task, finished tool-proxy hops aside.
	Grants, Steps int
	Life          time.Duration
}

// DefaultLimits apply where the configuration says nothing.
var DefaultLimits = Limits{Depth: 32, Grants: 100_000, Steps: 1_000_000, Life: 30 * timespan.Day}

// AdmitGrant refuses a child of parent that would pass a limit.
func (l Limits) AdmitGrant(s *State, parent *Grant) *refusal.Error {
	switch {
	case parent.Depth >= l.Depth:
		return refusal.New(refusal.TooLarge, "the chain depth limit is %d grants: spawn from a grant nearer the root, or raise limits.depth", l.Depth)
	case len(s.Grants)-s.FinishedHops >= l.Grants:
		return refusal.New(refusal.TooLarge, "the limit is %d grants in a task: open another task, or raise limits.grants", l.Grants)
	}
	return l.AdmitStep(s)
}

// AdmitStep refuses one more step if it would pass the limit.
func (l Limits) AdmitStep(s *State) *refusal.Error {
	if len(s.Steps)-s.FinishedHops >= l.Steps {
		return refusal.New(refusal.TooLarge, "the limit is %d steps in a task: reuse a step, open another task, or raise limits.steps", l.Steps)
	}
	return nil
}
