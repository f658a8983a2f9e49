package task

import (
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Grant is the authority of one actor.
type Grant struct {
	Ref, Parent, ParentStep, ForAction Ref
	// Depth is 1 for the root.
	Depth                int
	Actor, FullAuthority string
	AllowSet, AskSet     int
	Meters               []*Meter
	Issued, Expires      Time
	Token                Hash
	Confined, Unconfined bool
	// Key is the thumbprint of the key that it is bound to, if it is.
	Key string
	// Subagents and Launcher are as in Terms, and AgentID, AgentType and Host as in Granted.
	Subagents          []string
	Launcher           Hash
	AgentID, AgentType string
	Host               Ref
	// Params are the grant's own, as in Terms.
	Params []string
	// Barred marks a sub-agent that a revocation has reached, even if it had finished by then.
	Barred bool
	// Resumed is the entry that gave the root its present token, if it has had another.
	Resumed Ref

	// Agent, Usage and LastTurn come from the grant's own model calls. Reader is that of
	// the last, and ReaderChanged says that an earlier one had another.
	Agent         string
	Usage         Usage
	LastTurn      Ref
	Reader        uint64
	ReaderChanged bool
	// Stalled says that its last model call was denied, so it has no tool call open.
	Stalled bool

	// End is set on every grant that a close or revocation found live, so that
	// a decision need not walk up the chain.
	End *End
	// Overdue is set instead if it had expired by then. It counts if the clock proves to have been ahead.
	Overdue *End

	// Refusals counts those recorded in the second that began at RefusalsSince.
	Refusals      int
	RefusalsSince Time
	Unlisted      uint64
	// Proofs counts those spent in the second that began at ProofsSince.
	Proofs      int
	ProofsSince Time

	allow, ask permission.Set
	parent     *Grant
	// children is in order of Ref, and leaves out those that are packed.
	children []*Grant
	charged  *charges
	// hosted lists the sub-agents that this grant's token can reach.
	hosted []*Grant
	// approvals holds at least those that are not spent.
	approvals []*Approval
}

// charges lists the grants of a chain that have budgets, nearest first.
type charges struct {
	grant *Grant
	next  *charges
}

// An End is a close or a revocation.
type End struct {
	Ending
	Entry  Ref
	Time   Time
	Status Status
}

// A Status says whether a grant is live, or how it ended.
type Status string

// The statuses.
const (
	StatusLive    Status = "live"
	StatusClosed  Status = "closed"
	StatusRevoked Status = "revoked"
	StatusExpired Status = "expired"
)

// StatusAt says how something stands that has the given end, or none, and expiry.
func StatusAt(end *End, expires, now Time) Status {
	switch {
	case end != nil:
		return end.Status
	case now >= expires:
		return StatusExpired
	default:
		return StatusLive
	}
}

// Status says how g stands. No child expires later than its parent, so its own
// expiry speaks for the chain.
func (g *Grant) Status(now Time) Status { return StatusAt(g.Ended(now), g.Expires, now) }

// Ended returns the close or the revocation that ended g before it expired, or nil.
func (g *Grant) Ended(now Time) *End {
	if g.End == nil && now < g.Expires {
		return g.Overdue
	}
	return g.End
}

// Unended reports whether no close or revocation has reached g, which may have expired all the same.
func (g *Grant) Unended() bool { return g.End == nil && g.Overdue == nil }

// Allow returns the permissions that g may use outright.
func (g *Grant) Allow() permission.Set { return g.allow }

// Ask returns the permissions for which g needs an approval.
func (g *Grant) Ask() permission.Set { return g.ask }

// Tests reports whether either of g's lists has a pattern on a field.
func (g *Grant) Tests(scope, field string) bool {
	return g.allow.Tests(scope, field) || g.ask.Tests(scope, field)
}

// Asks reports whether g holds a request only with an approval.
func (g *Grant) Asks(scope string, fields permission.Fields) bool {
	return len(g.ask) > 0 && !g.allow.Matches(scope, fields) && slices.Concat(g.allow, g.ask).Matches(scope, fields)
}

// Needed spells a permission that admits a request which g's allow does not.
func (g *Grant) Needed(scope string, fields permission.Fields) string {
	return Needed(scope, fields, slices.Concat(g.allow, g.ask))
}

// Under reports whether g is the given grant or descends from it.
func (g *Grant) Under(ancestor Ref) bool {
	for g != nil && g.Ref > ancestor {
		g = g.parent
	}
	return g != nil && g.Ref == ancestor
}

// NearestLauncher returns the Launcher of g or, if it has none, of its nearest ancestor that has.
func (g *Grant) NearestLauncher() Hash {
	for g.Launcher == (Hash{}) && g.parent != nil {
		g = g.parent
	}
	return g.Launcher
}

// AllParams returns the parameters of g and its ancestors. The nearest wins.
func (g *Grant) AllParams() permission.Params {
	if g == nil {
		return nil
	}
	return permission.ReadParams(g.Params).Over(g.parent.AllParams())
}

// GaveUp returns the parent's permissions that g does not hold in full.
func (g *Grant) GaveUp() permission.Set {
	if g.parent == nil {
		return nil
	}
	return g.parent.beyond(g.allow, g.ask)
}

// beyond returns what g holds and a child with the given lists would not.
func (g *Grant) beyond(allow, ask permission.Set) permission.Set {
	return append(g.allow.Outside(allow), g.ask.Outside(slices.Concat(allow, ask))...)
}

// Narrows reports whether a child with the given lists would lack anything of g's.
func (g *Grant) Narrows(allow, ask permission.Set) bool { return len(g.beyond(allow, ask)) > 0 }

// EachLive calls visit for g and each of its descendants that is live.
func (g *Grant) EachLive(now Time, visit func(*Grant)) {
	if g.Status(now) != StatusLive {
		return
	}
	visit(g)
	for _, child := range g.children {
		child.EachLive(now, visit)
	}
}

// RefusalsPerSecond is how many of a grant's refusals get an entry each.
const RefusalsPerSecond = 100

// Noisy reports whether a refusal now would be past RefusalsPerSecond.
func (g *Grant) Noisy(now Time) bool {
	return g.Refusals >= RefusalsPerSecond && now.Sub(g.RefusalsSince) < time.Second
}

func (g *Grant) countRefusal(now Time) {
	if now.Sub(g.RefusalsSince) >= time.Second {
		g.Refusals = 0
		g.RefusalsSince = now
	}
	g.Refusals++
}
