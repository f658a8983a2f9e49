package task

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

// An agent runs its own sub-agents under one token, that of their host grant. Each
// has a grant without a token, and a request reaches it by being placed there.

// A Placement is what one node has found out about who sent a request. It can only move
// the request down from its token's grant. The zero Placement knows nothing, so any of
// the host's sub-agents may have sent the request.
type Placement struct {
	Basis Basis
	// Grants are those that may have sent it. None stands for the token's own.
	Grants []Ref
	// Call is the tool call that it was made for, if there is one grant and that is known.
	Call    *OpenCall
	Program string

	// Reader is the node's name for its memory of tool calls. A grant whose last
	// model call has another Reader may have calls open that the node never saw.
	Reader uint64
	// Age is how long the sender has been running. A later sub-agent cannot have started it.
	Age time.Duration
	// Recent says that no tool call which has ended can have sent the request.
	Recent bool
}

// Ageless is the Age of a sender that no sub-agent can have started.
const Ageless = time.Duration(math.MaxInt64)

// An OpenCall is a tool call that a model has asked for. It becomes a step with its first request.
type OpenCall struct {
	ToolCall
	// Parent is the step of the model call.
	Parent Ref
}

// A Subagent is one of an agent's own, as its model call names it.
type Subagent struct {
	// ParentID is "" for a child of the agent itself.
	ID, ParentID string
	Name         string
	// Types has an item for each type that it may be of, or none if that is unknown.
	// An item has the names that a rule may know the type by, best first.
	Types [][]string
	// StartedBy is the tool call that started it, if that is known.
	StartedBy *OpenCall
}

type subagentKey struct {
	host Ref
	id   string
}

// Subagent returns the latest grant of the sub-agent that an agent under host knows by id, or nil.
func (s *State) Subagent(host Ref, id string) *Grant { return s.subagents[subagentKey{host, id}] }

// Senders returns the nearest grant that is certain to have sent a request with
// host's token, and the others below it that may have.
func (s *State) Senders(host *Grant, p *Placement, now Time) (certain *Grant, among []Ref) {
	if len(host.hosted) == 0 {
		return host, nil
	}
	var senders []Ref
	for _, ref := range p.Grants {
		if s.Grant(ref).Under(host.Ref) {
			senders = append(senders, ref)
		}
	}
	if len(senders) == 0 {
		senders = append(senders, host.Ref)
	}
	for _, g := range host.hosted {
		if p.misses(g, now) {
			senders = append(senders, g.Ref)
		}
	}
	// An id names one grant, but the host's own tool calls may have any content.
	if (p.Basis == Matched || p.Basis == Unplaced) && p.misses(host, now) {
		senders = append(senders, host.Ref)
	}
	certain = s.Grant(senders[0])
	for _, ref := range senders {
		for !s.Grant(ref).Under(certain.Ref) {
			certain = certain.parent
		}
	}
	slices.Sort(senders)
	return certain, slices.DeleteFunc(slices.Compact(senders), func(ref Ref) bool { return ref == certain.Ref })
}

// misses reports whether the request may come from a tool call of g that the node never saw.
func (p *Placement) misses(g *Grant, now Time) bool {
	switch {
	case g.Reader == 0, p.Age > now.Sub(g.Issued):
		return false
	case p.Recent:
		return g.Reader != p.Reader && !g.Stalled && g.Status(now) != StatusClosed
	default:
		return g.Reader != p.Reader || g.ReaderChanged
	}
}

// checkAmong refuses an action that one of the grants which may have sent it would not admit.
// A sub-agent that has finished still bounds the processes that it left behind.
func (s *State) checkAmong(a *Action, now Time) *refusal.Error {
	for _, ref := range a.Among {
		g := s.Grant(ref)
		if g == nil || !g.Under(a.Grant) {
			return refusal.New(refusal.NotFound, "there is no grant %s below %s", s.Subject(ref), s.Subject(a.Grant))
		}
		why := s.checkBudgets(g, a.Scope, now)
		if g.Barred {
			why = refusal.New(refusal.Revoked, "it was revoked")
		} else if !g.allow.Matches(a.Scope, a.Fields) {
			why = refusal.New(refusal.ScopeNotGranted, "its grant does not admit the request outright")
		}
		if why != nil {
			why.Detail = "this request cannot be traced to one sub-agent, and may be from " + g.Actor +
				" (" + s.Subject(ref) + "): " + why.Detail + ". Send it from a command that stays attached, and differs from those that others have open"
			return why
		}
	}
	return nil
}

// checkHosted holds a sub-agent's grant to its host, whose token alone can reach it.
func (s *State) checkHosted(g *Granted, parent *Grant) error {
	if g.AgentID == "" && g.Host == 0 {
		return nil
	}
	if g.AgentID == "" || g.Token != (Hash{}) || !parent.Under(g.Host) {
		return refusal.New(refusal.InvalidRequest, "a sub-agent has an id, no token, and a host above it")
	}
	if earlier := s.Subagent(g.Host, g.AgentID); earlier != nil && earlier.Barred {
		return refusal.New(refusal.Revoked, "%s was revoked, so %s cannot go on", s.Subject(earlier.Ref), g.Actor)
	}
	return nil
}

// SubagentProfile returns the profile that the nearest rule names for the first of types
// that has one. It returns "" if there is no such rule.
func (g *Grant) SubagentProfile(types ...string) string {
	rules := g.SubagentRules()
	for _, name := range types {
		if profile, ok := rules[plainType(name)]; ok {
			return profile
		}
	}
	return ""
}

// SameType reports whether two names are of one type of sub-agent. Agents allow for case and separators.
func SameType(a, b string) bool { return plainType(a) == plainType(b) }

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func plainType(name string) string { return separators.Replace(strings.ToLower(name)) }

// SubagentRules returns the profile for each type, by the rules of g and its ancestors. The nearest wins.
func (g *Grant) SubagentRules() map[string]string {
	rules := map[string]string{}
	for ; g != nil; g = g.parent {
		for _, rule := range g.Subagents {
			name, profile, _ := strings.Cut(rule, "=")
			if _, nearer := rules[plainType(name)]; !nearer {
				rules[plainType(name)] = profile
			}
		}
	}
	return rules
}

// EachUnbarred calls visit for each sub-agent's grant from g down that no revocation has reached.
func (s *State) EachUnbarred(g *Grant, visit func(*Grant)) {
	if len(s.subagents) == 0 {
		return
	}
	if g.AgentID != "" && !g.Barred {
		visit(g)
	}
	for _, child := range g.children {
		s.EachUnbarred(child, visit)
	}
}

// linkSubagent makes a sub-agent's grant known to each grant whose token can reach it.
func (s *State) linkSubagent(g *Grant) {
	holder := g
	for holder.AgentID != "" {
		holder = holder.parent
	}
	if g.Ref > holder.Resumed {
		holder.hosted = append(holder.hosted, g)
	}
	s.subagents[subagentKey{g.Host, g.AgentID}] = g
}

// noteTurn remembers who read the answer to a model call of g.
func (g *Grant) noteTurn(a *Action, ref Ref) {
	if a.Agent != "" {
		g.Agent = strings.Clone(a.Agent)
	}
	if a.Reader == 0 {
		return
	}
	g.Stalled = !a.Allowed()
	if g.Stalled {
		return
	}
	g.ReaderChanged = g.ReaderChanged || g.Reader != 0 && g.Reader != a.Reader
	g.Reader = a.Reader
	g.LastTurn = ref
}
