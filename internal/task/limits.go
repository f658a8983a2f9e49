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
	case s.Issued-s.FinishedHops >= l.Grants:
		return refusal.New(refusal.TooLarge, "the limit is %d grants in a task: open another task, or raise limits.grants", l.Grants)
	case s.setBytes >= l.permissionBytes():
		return refusal.New(refusal.TooLarge, "the limit is %d MB of distinct permission lists and parameters in a task: "+
			"give grants the same or shorter lists, open another task, or raise limits.grants", l.permissionBytes()/1e6)
	}
	return l.AdmitStep(s)
}

// AdmitStep refuses one more step if it would pass the limit.
func (l Limits) AdmitStep(s *State) *refusal.Error {
	if len(s.Packed)-s.FinishedHops >= l.Steps {
		return refusal.New(refusal.TooLarge, "the limit is %d steps in a task: reuse a step, open another task, or raise limits.steps", l.Steps)
	}
	return nil
}

// permissionBytes bounds the lists of a task's grants, which stay in memory after the grants end.
func (l Limits) permissionBytes() int { return 200 * max(l.Grants, DefaultLimits.Grants) }

// MaxStepDepth is how deep the steps of one grant may nest.
const MaxStepDepth = 256

// AdmitDepth refuses a step below parent if it would pass MaxStepDepth.
func AdmitDepth(s *State, parent Ref) *refusal.Error {
	depth := 0
	for step := s.Step(parent); step != nil && step.Ref != step.Grant; step = s.Step(step.Parent) {
		depth++
		if depth == MaxStepDepth {
			return refusal.New(refusal.TooLarge,
				"the limit is steps nested %d deep: declare this one beside its parent instead", MaxStepDepth)
		}
	}
	return nil
}
