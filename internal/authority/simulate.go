package authority

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// A simulation builds a second history of a task, in memory, with one entry in the place of each recorded
// one. Its grants come from the code that issues real ones, and its actions meet the same laws.

const (
	maxSimulated = 200
	maxFindings  = 10_000
)

// A Loader returns a copy of a task's state, if the caller may read it.
type Loader func(context.Context, identity.Caller, task.ID) (*task.State, error)

// Simulate says how recorded tasks would have gone under a profile, if every approval had been given.
func (a *Authority) Simulate(
	ctx context.Context, c identity.Caller, load Loader, r zanjir.SimulateRequest,
) (*zanjir.Simulation, error) {
	ids, err := task.ReadIDs(r.Tasks, maxSimulated)
	if err != nil {
		return nil, err
	}
	if _, err := a.config().Profile(r.Profile); err != nil {
		return nil, err
	}
	for _, profile := range r.Spawns {
		if _, err := a.config().Profile(profile); err != nil {
			return nil, err
		}
	}
	result := &zanjir.Simulation{Findings: []zanjir.Finding{}}
	var unlisted uint64
	for _, id := range ids {
		recorded, err := load(ctx, c, id)
		if err != nil {
			return nil, err
		}
		m := &simulation{
			authority: a, request: r, result: result,
			recorded: recorded, state: task.NewState(id), unissued: map[task.Ref]*refusal.Error{},
		}
		if err := m.run(ctx); err != nil {
			return nil, err
		}
		unlisted += m.unlisted
	}
	if unlisted > 0 {
		result.Notes = append(result.Notes,
			fmt.Sprintf("%d refusals came too fast to be listed, and are not simulated", unlisted))
	}
	if len(result.Findings) == maxFindings {
		result.Notes = append(result.Notes,
			fmt.Sprintf("only the first %d findings are listed, but all are counted", maxFindings))
	}
	return result, nil
}

type simulation struct {
	authority       *Authority
	request         zanjir.SimulateRequest
	result          *zanjir.Simulation
	recorded, state *task.State
	// unissued says why each grant that would not exist was refused.
	unissued map[task.Ref]*refusal.Error
	// last is the latest action, which a tool proxy's grant follows.
	last *task.Action
	// unlisted counts the refusals of which the record has only the number.
	unlisted uint64
}

func (m *simulation) run(ctx context.Context) error {
	ledger := m.authority.ledger
	for raw, err := range ledger.Entries(ctx, m.recorded.ID, 0) {
		if err != nil {
			return ledger.Unavailable(err)
		}
		e, err := raw.Decode()
		if err != nil {
			return ledger.Unavailable(err)
		}
		if e.Seq > m.recorded.Head.Seq {
			break
		}
		if err := m.replay(e); err != nil {
			return err
		}
	}
	return nil
}

func (m *simulation) replay(e *task.Entry) error {
	now := e.Time
	if e.Time == m.state.Time {
		now = m.state.Clock()
	}
	kept := true
	switch b := e.Body.(type) {
	case *task.Opened:
		if err := m.open(e, b); err != nil {
			return err
		}
	case *task.Granted:
		kept = m.grant(e, b, now)
	case *task.Action:
		m.act(e.Seq, b, now)
	case *task.Unlisted:
		m.unlisted += b.Count
	case *task.Resumed:
		b.Subagents = m.state.Task.Subagents
	case *task.Asked, *task.Answered, *task.Proved, *task.Outcome:
		kept = false
	default:
	}
	if kept && m.state.Apply(e, e.Encode()) == nil {
		return nil
	}
	// It is left out, or names a grant that would not exist. This keeps the later entries in their places.
	e.Body = &task.Unlisted{Grant: task.Root}
	return m.state.Apply(e, e.Encode())
}

// open gives the root the profile's terms.
func (m *simulation) open(e *task.Entry, o *task.Opened) error {
	r := m.request
	recorded := permission.ReadParams(o.Params)
	terms := zanjir.Terms{Profile: r.Profile, Subagents: r.Subagents, Params: r.Params}
	d, err := expand(m.authority.config(), terms, recorded)
	if err == nil {
		o.Allow = d.Allow
		o.Ask = d.Ask
		o.Budget = d.Budget
		o.Subagents = d.Subagents
		o.Expires = e.Time.Add(cmp.Or(d.profileTTL, o.Expires.Sub(e.Time)))
		o.Params, err = permission.Params(r.Params).Over(recorded).Record()
	}
	if err == nil {
		err = m.state.Check(e)
	}
	if why := refusal.In(err); why != nil {
		return refusal.New(why.Code, "%s could not have been opened: %s", m.state.ID, why.Detail)
	}
	return err
}

// grant gives a child the terms that it would have had, and reports whether it would have been issued.
func (m *simulation) grant(e *task.Entry, g *task.Granted, now task.Time) bool {
	why := m.unissued[g.Parent]
	if why == nil && g.ForAction != 0 && !m.last.Allowed() {
		why = refusal.New(m.last.Reason, "the call to it is denied")
	}
	if why != nil {
		m.unissued[e.Seq] = why
		return false
	}
	parent := m.state.Grant(g.Parent)
	d, why := m.redraft(g, parent, now)
	if why == nil {
		d.Actor = g.Actor
		d.Params = g.Params
		d.Token = g.Token
		d.Key = g.Key
		g.FullAuthority = ""
		d.complete(g, parent, now)
		why = refusal.In(m.state.Check(e))
	}
	if why != nil {
		m.unissued[e.Seq] = why
		m.result.RefusedSpawns++
		m.report(zanjir.Finding{ID: m.state.Subject(e.Seq), Actor: g.Actor, Decision: "deny", Recorded: "allow"}, why)
	}
	return why == nil
}

// redraft returns the terms that the gateway would have drawn up for a child.
func (m *simulation) redraft(g *task.Granted, parent *task.Grant, now task.Time) (draft, *refusal.Error) {
	a := m.authority
	switch {
	case g.AgentID != "":
		if earlier := m.state.Subagent(g.Host, g.AgentID); earlier != nil {
			return successor(earlier, now), nil
		}
		var types [][]string
		if g.AgentType != "" {
			types = [][]string{{g.AgentType, g.Actor}}
		}
		return a.derive(parent, types, nil)
	case g.ForAction != 0:
		name, _, _ := strings.Cut(m.last.Scope, ".")
		service, ok := a.config().Service(name)
		if !ok || service.Hop == nil {
			return draft{}, refusal.New(refusal.NoRoute, "the service %s is no longer a tool proxy", name)
		}
		return hopDraft(m.state, service.Hop, m.last), nil
	}
	d, source, err := m.respawn(g, parent, now)
	if err != nil {
		return d, refusal.In(err)
	}
	why := a.drawFrom(source, &d, parent)
	return d, why
}

// respawn returns what a parent asked for in a spawn, or what the request names in its place.
func (m *simulation) respawn(g *task.Granted, parent *task.Grant, now task.Time) (d draft, _ task.Source, err error) {
	a := m.authority
	own := permission.ReadParams(g.Params)
	if profile := m.request.Spawns[g.Actor]; profile != "" {
		d, err = expand(a.config(), zanjir.Terms{Profile: profile}, own.Over(parent.AllParams()))
		d.ttl = cmp.Or(d.profileTTL, m.life(g, now))
		return d, d.source(), err
	}
	d = draft{Terms: g.Terms, ttl: m.life(g, now), fullAuthority: g.FullAuthority}
	d.allow, d.ask, err = g.Sets()
	if g.Source == task.FromRule {
		// The recorded rule's budgets came after the spawn's own.
		rule, _ := a.derive(m.recorded.Grant(g.Parent), [][]string{{g.Actor}}, own)
		if n := len(d.Budget) - len(rule.Budget); n >= 0 && slices.Equal(d.Budget[n:], rule.Budget) {
			d.Budget = d.Budget[:n:n]
		}
	}
	return d, g.Source, err
}

// life returns the ttl that a recorded child had, or the longest if its parent's end cut it short.
func (m *simulation) life(g *task.Granted, now task.Time) time.Duration {
	if g.Expires == m.recorded.Grant(g.Parent).Expires {
		return m.authority.config().Limits.Life
	}
	return g.Expires.Sub(now)
}

// byTerms are the denials that other terms could lift.
var byTerms = []refusal.Code{
	refusal.ScopeNotGranted, refusal.ApprovalPending, refusal.ApprovalRefused,
	refusal.BudgetExhausted, refusal.RateLimited, refusal.Expired,
}

// act decides an action again, and leaves in it the new decision.
func (m *simulation) act(ref task.Ref, action *task.Action, now task.Time) {
	f := zanjir.Finding{
		ID: m.state.ID.Name(task.ActionPrefix, ref), Actor: m.recorded.Grant(action.Grant).Actor,
		Recorded: view.Decision(action.Allowed()),
		Scope:    action.Scope, Method: action.Method, Target: action.Target, Path: action.Path,
	}
	why := m.decide(action, now)
	f.Unsure = m.unsure(action)
	m.last = action
	action.Reason = ""
	switch {
	case why == nil:
		f.Decision = "allow"
		m.result.Allowed++
	case why.Code == refusal.ApprovalPending:
		f.Decision = "ask"
		m.result.Asked++
	default:
		f.Decision = "deny"
		action.Reason = why.Code
		m.result.Denied++
	}
	switch {
	case f.Recorded == "deny" && f.Decision == "deny":
		m.result.StillDenied++
	case f.Recorded == "deny" && f.Decision == "allow":
		m.result.NewlyAllowed++
	case f.Decision == "allow":
		return
	}
	m.report(f, why)
}

func (m *simulation) decide(action *task.Action, now task.Time) *refusal.Error {
	var r Request
	if strings.HasSuffix(action.Scope, catalog.UnroutedScope) {
		r.Unrouted = refusal.New(refusal.NoRoute, "no route of the service takes this request")
	}
	if action.AlsoScope != "" {
		r.Also = &catalog.Need{Scope: action.AlsoScope, Fields: action.AlsoFields}
	}
	lacksRoute := action.Reason == refusal.NoRoute && r.Unrouted != nil
	if !action.Allowed() && !lacksRoute && !slices.Contains(byTerms, action.Reason) {
		return refusal.New(action.Reason, "it was denied for a reason that no profile changes")
	}
	if why := m.unissued[action.Grant]; why != nil {
		return refusal.New(why.Code, "its grant would not have been issued")
	}
	action.Approval = 0
	action.Among = slices.DeleteFunc(action.Among, func(ref task.Ref) bool { return m.unissued[ref] != nil })
	return r.withNeeds(m.state, action, m.state.Decide(action, now))
}

// unsure reports whether an action's grant tests a field of which the record has only a part.
func (m *simulation) unsure(action *task.Action) bool {
	g := m.state.Grant(action.Grant)
	return g != nil && slices.ContainsFunc(action.Fields, func(f permission.Field) bool {
		long := slices.ContainsFunc(f.Values, func(v permission.Value) bool { return v.SHA256 != "" })
		cut := !action.Allowed() && len(f.Values) == maxDeniedValues
		return (long || cut) && g.Tests(action.Scope, f.Name)
	})
}

func (m *simulation) report(f zanjir.Finding, why *refusal.Error) {
	if why != nil {
		f.Reason = string(why.Code)
		f.Detail = clip(why.Detail, maxProse)
		f.Needed = why.Needed
	}
	f.Path = clip(f.Path, maxName)
	if len(m.result.Findings) < maxFindings {
		m.result.Findings = append(m.result.Findings, f)
	}
}
