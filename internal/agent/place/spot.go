package place

import (
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// A spot is where a request, or a process, is placed.
type spot struct {
	grants []task.Ref
	call   *call
	basis  task.Basis
	// recent is as in task.Placement.
	recent bool
}

// oneOf returns the spot of a request that is from one of some calls, or of some other grants.
// With none of either, it is the host's.
func (h *host) oneOf(calls []*call, others []task.Ref) spot {
	grants := slices.Clone(others)
	for _, c := range calls {
		grants = append(grants, c.grant)
	}
	slices.Sort(grants)
	grants = slices.Compact(grants)
	if len(grants) == 0 || len(grants) == 1 && grants[0] == h.grant {
		return spot{grants: []task.Ref{h.grant}}
	}
	return spot{grants: grants, basis: task.Unplaced}
}

// matched narrows a spot to the one call that the request's content agrees with, if its grant is certain.
func (s spot) matched(agreeing []*call) spot {
	if len(s.grants) == 1 && len(agreeing) == 1 {
		s.call = agreeing[0]
		s.basis = task.Matched
	}
	return s.lately()
}

// lately notes that no call which has ended can have sent the request.
func (s spot) lately() spot {
	s.recent = true
	return s
}

func only(calls []*call) *call {
	if len(calls) != 1 {
		return nil
	}
	return calls[0]
}

// commandedBefore returns the grants that had made a shell call when a process began.
func (h *host) commandedBefore(started time.Time) (grants []task.Ref) {
	for grant, first := range h.commands {
		if !started.Before(first.Add(-2 * tick)) {
			grants = append(grants, grant)
		}
	}
	return grants
}

// forgottenSince returns the grants of which a call that was open at a time, or later, has been dropped.
func (h *host) forgottenSince(at time.Time) (grants []task.Ref) {
	for grant, until := range h.forgotten {
		if !at.After(until) {
			grants = append(grants, grant)
		}
	}
	return grants
}
