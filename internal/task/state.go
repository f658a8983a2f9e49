package task

import (
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A State is what a sequence's entries reduce to. Only Apply changes it. Its
// exported fields are its snapshot, and the others are derived from them.
type State struct {
	Outline
	Suspended bool
	// Packed has every step in order of Ref, and Unpacked the grants that have not finished.
	// Read them through Step, Grant, Steps and Grants.
	Packed    []PackedStep
	Unpacked  map[Ref]*Grant
	Approvals []*Approval
	// Sets holds each distinct list of permissions once.
	Sets []permission.Set
	// Tokens holds those of Unpacked, and the root's voided tokens too, so that they are refused by name.
	Tokens map[Hash]Ref
	// FinishedHops counts the ended grants of tool proxies.
	FinishedHops int
	Tallies      Tallies
	Proofs       Proofs

	// System is set only in the system's sequence.
	System *System

	index     index
	approvals map[Ref]*Approval
	sets      map[Hash]int
	subagents map[subagentKey]*Grant
	// setBytes is about the size of Sets, and of the grants' parameters.
	setBytes int
	// outlined is set by NewOutline.
	outlined bool
}

// A Step is a point in an actor's work.
type Step struct {
	Ref, Grant, Parent Ref
	Name               string
	Time               Time
	ToolCall
}

// NewState returns the state of a sequence with no entries.
func NewState(id ID) *State {
	s := &State{Outline: Outline{ID: id, Head: Genesis(id)}}
	if id == SystemID {
		s.System = &System{}
	}
	s.derive()
	return s
}

// derive builds the unexported fields from the exported ones, but for those of BuildIndexes.
func (s *State) derive() {
	s.sets = map[Hash]int{}
	s.subagents = map[subagentKey]*Grant{}
	if s.Unpacked == nil {
		s.Unpacked = map[Ref]*Grant{}
	}
	if s.Tokens == nil {
		s.Tokens = map[Hash]Ref{}
	}
	for i, set := range s.Sets {
		s.linkSet(setKey(set.Strings()), i)
	}
	for _, p := range s.Packed {
		switch {
		case p.Ref != p.Grant:
		case p.Data != "":
			s.setBytes += len(setKey(s.grantOf(p).Params))
		default:
			s.linkGrant(s.Unpacked[p.Ref])
		}
	}
	s.approvals = map[Ref]*Approval{}
	for _, a := range s.Approvals {
		s.linkApproval(a)
	}
	s.Proofs.derive()
	if s.System != nil {
		s.System.derive()
	}
}

func (s *State) linkSet(key string, i int) {
	const perPermission = 32
	s.sets[HashOf(key)] = i
	s.setBytes += len(key) + perPermission*len(s.Sets[i])
}

// setKey joins on a byte that UTF-8 never holds.
func setKey(texts []string) string { return strings.Join(texts, "\xff") }

// Holder returns the grant that a token proves, or nil. The refusal, if any,
// says why the token is no longer good.
func (s *State) Holder(token Hash, now Time) (*Grant, *refusal.Error) {
	g := s.GrantOf(token)
	if g == nil {
		return nil, Unknown()
	}
	if r := s.Live(g, now); r != nil {
		return g, r
	}
	if g.Token != token {
		return g, refusal.New(refusal.Closed, "this token was voided when task %s was resumed: use the new one", s.ID)
	}
	return g, nil
}

// Unknown is the refusal of a token that no task knows.
func Unknown() *refusal.Error {
	return refusal.New(refusal.Unauthenticated, "this needs the token of a grant: start the agent with `zanjir run`, or open a task through the API")
}

// Live returns nil if g can act at the given time, or else why it cannot.
func (s *State) Live(g *Grant, now Time) *refusal.Error {
	end := g.Ended(now)
	switch g.Status(now) {
	case StatusRevoked:
		return refusal.New(refusal.Revoked, "%s was revoked at %s by %s: %s", s.Subject(end.Grant), end.Time, end.By, end.Reason)
	case StatusClosed:
		return refusal.New(refusal.Closed, "%s was closed at %s: further work needs a new grant", s.Subject(end.Grant), end.Time)
	case StatusExpired:
		return refusal.New(refusal.Expired, "%s expired at %s: further work needs a new grant, perhaps with a longer ttl", s.Subject(g.Ref), g.Expires)
	}
	if s.Suspended {
		return refusal.New(refusal.Closed, "the process of task %s has exited: resume the task for a new token", s.ID)
	}
	return nil
}

// Subject returns the id of a grant or, for the root, of the task.
func (s *State) Subject(ref Ref) string {
	if ref == Root {
		return string(s.ID)
	}
	return s.ID.Name(GrantPrefix, ref)
}

// resolve points a grant at its lists and its ancestors.
func (s *State) resolve(g *Grant) {
	g.allow = s.Sets[g.AllowSet]
	g.ask = s.Sets[g.AskSet]
	g.parent = s.Grant(g.Parent)
	g.charged = nil
	if g.parent != nil {
		g.charged = g.parent.charged
	}
	if len(g.Meters) > 0 {
		g.charged = &charges{g, g.charged}
	}
}

// linkGrant resolves a grant that is not packed, and makes it known to those above it.
func (s *State) linkGrant(g *Grant) {
	s.resolve(g)
	s.setBytes += len(setKey(g.Params))
	if g.parent == nil {
		return
	}
	g.parent.children = append(g.parent.children, g)
	if g.AgentID != "" {
		s.linkSubagent(g)
	}
}
