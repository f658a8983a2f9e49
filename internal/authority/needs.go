package authority

import (
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// withNeeds returns the decision on an action, given what the catalog says of it beyond its scope and fields.
func (r *Request) withNeeds(s *task.State, action *task.Action, why *refusal.Error) *refusal.Error {
	if why != nil && why.Code == refusal.ScopeNotGranted && r.Unrouted != nil {
		unrouted := *r.Unrouted
		unrouted.Needed = why.Needed
		return &unrouted
	}
	if r.Also == nil || why != nil && why.Code != refusal.ApprovalPending {
		return why
	}
	for _, ref := range append([]task.Ref{action.Grant}, action.Among...) {
		if g := s.Grant(ref); !g.Allow().Matches(r.Also.Scope, r.Also.Fields) {
			lacks := refusal.New(refusal.ScopeNotGranted, "this request also needs what the grant of %s does not allow", g.Actor)
			lacks.Needed = g.Needed(r.Also.Scope, r.Also.Fields)
			lacks.Detail += ": " + lacks.Needed
			return lacks
		}
	}
	return why
}
