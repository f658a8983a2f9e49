package task

import (
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A State is what a sequence's entries reduce to. Only Apply changes it. Its
// exported fields are its snapshot, and the others are derived from them.
type State struct {
	ID   ID
	Head Head
	// Time is that of the last entry. Reading is set while the clock is behind it: see ClockRead.
	Time, Reading Time

	// Task is the opening entry, or nil before there is one.
	Task      *Opened
	Suspended bool
	// Grants and Steps are in order of Ref, so parents come first.
	Grants    []*Grant
	Steps     []*Step
	Approvals []*Approval
	// Sets holds each distinct list of permissions once.
	Sets []permission.Set
	// Tokens holds the root's voided tokens too, so that they are refused by name.
	Tokens map[Hash]Ref
	// FinishedHops counts the ended grants of tool proxies.
	FinishedHops    int
	Allowed, Denied uint64
	// OtherRefusals counts those that are no action: refused spawns, and refusals too fast to list.
	OtherRefusals uint64
	Tallies       Tallies
	Proofs        Proofs

	// System is set only in the system's sequence.
	System *System

	grants    map[Ref]*Grant
	steps     map[Ref]*Step
	approvals map[Ref]*Approval
	stepNames map[stepName]Ref
	sets      map[string]int
	subagents map[subagentKey]*Grant
	callSteps map[callKey]Ref
	// setBytes is about the size of Sets.
	setBytes int
}

// A Step is a point in an actor's work.
type Step struct {
	Ref, Grant, Parent Ref
	Name               string
	Time               Time
	ToolCall
}

type stepName struct {
	parent Ref
	name   string
}

// NewState returns the state of a sequence with no entries.
func NewState(id ID) *State {
	s := &State{ID: id, Head: Genesis(id)}
	if id == SystemID {
		s.System = &System{}
	}
	s.derive()
	return s
}

// derive builds the unexported fields from the exported ones.
func (s *State) derive() {
	s.grants = map[Ref]*Grant{}
	s.steps = map[Ref]*Step{}
	s.stepNames = map[stepName]Ref{}
	s.sets = map[string]int{}
	s.subagents = map[subagentKey]*Grant{}
	s.callSteps = map[callKey]Ref{}
	if s.Tokens == nil {
		s.Tokens = map[Hash]Ref{}
	}
	for i, set := range s.Sets {
		s.linkSet(setKey(set.Strings()), i)
	}
	for _, g := range s.Grants {
		s.linkGrant(g)
	}
	for _, step := range s.Steps {
		s.linkStep(step)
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
	s.sets[key] = i
	s.setBytes += len(key) + perPermission*len(s.Sets[i])
}

// setKey joins on a byte that UTF-8 never holds.
func setKey(texts []string) string { return strings.Join(texts, "\xff") }

// Grant returns a grant, or nil.
func (s *State) Grant(ref Ref) *Grant { return s.grants[ref] }

// Step returns a step, or nil.
func (s *State) Step(ref Ref) *Step { return s.steps[ref] }

// StepNamed returns the first step that was declared with name under parent, or 0.
func (s *State) StepNamed(parent Ref, name string) Ref { return s.stepNames[stepName{parent, name}] }

// Holder returns the grant that a token proves, or nil. The refusal, if any,
// says why the token is no longer good.
func (s *State) Holder(token Hash, now Time) (*Grant, *refusal.Error) {
	g := s.grants[s.Tokens[token]]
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

func (s *State) linkGrant(g *Grant) {
	s.grants[g.Ref] = g
	g.allow = s.Sets[g.AllowSet]
	g.ask = s.Sets[g.AskSet]
	g.parent = s.grants[g.Parent]
	if g.parent != nil {
		g.parent.children = append(g.parent.children, g)
		g.charged = g.parent.charged
	}
	if g.AgentID != "" && g.parent != nil {
		s.linkSubagent(g)
	}
	if len(g.Meters) > 0 {
		g.charged = &charges{g, g.charged}
	}
}

func (s *State) linkStep(step *Step) {
	s.steps[step.Ref] = step
	if step.ModelAction != 0 {
		s.callSteps[callKey{step.ModelAction, step.CallID}] = step.Ref
		return
	}
	if key := (stepName{step.Parent, step.Name}); step.Ref != step.Grant && s.stepNames[key] == 0 {
		s.stepNames[key] = step.Ref
	}
}
