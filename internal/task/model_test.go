package task

import (
	"fmt"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// The model states the laws as plainly as it can, and shares no code with State. It keeps
// lists of what happened, and works each answer out from them again.

// A request is one of the few that exist in the model, and a holding has a bit for each.
type (
	request int
	holding uint8
)

const requests = 4

func (r request) scope() string { return []string{"a.read", "a.write"}[r/2] }
func (r request) item() string  { return []string{"x", "y"}[r%2] }

func (r request) fields() permission.Fields {
	return permission.Fields{permission.Text("item", r.item())}
}

func (h holding) has(r request) bool { return h&(1<<r) != 0 }

func (h holding) spell() (list []string) {
	for r := range request(requests) {
		if h.has(r) {
			list = append(list, r.scope()+":item="+r.item())
		}
	}
	return list
}

// A modelBudget limits one scope, or with "*" both. Its span is 0 for a total.
type modelBudget struct {
	scope string
	limit int
	span  time.Duration
}

func (b modelBudget) spell() string {
	if b.span == 0 {
		return fmt.Sprintf("%s=%d", b.scope, b.limit)
	}
	return fmt.Sprintf("%s=%d/%s", b.scope, b.limit, b.span)
}

type modelGrant struct {
	ref        Ref
	parent     *modelGrant
	allow, ask holding
	budgets    []modelBudget
	expires    Time
	subagent   bool
}

// chain returns the grant and its ancestors.
func (g *modelGrant) chain() []*modelGrant {
	if g == nil {
		return nil
	}
	return append(g.parent.chain(), g)
}

func (g *modelGrant) under(top *modelGrant) bool { return slices.Contains(g.chain(), top) }

type modelEnd struct {
	seq  Ref
	time Time
	top  *modelGrant
	code refusal.Code
	// sparesTop is set for a suspension or a resumption, which closes only the root's descendants.
	sparesTop bool
}

func (e modelEnd) reaches(g *modelGrant) bool {
	return g.ref < e.seq && g.under(e.top) && (!e.sparesTop || g != e.top)
}

// A modelAction was allowed, and is charged to each grant that may have sent it.
type modelAction struct {
	time    Time
	request request
	senders []*modelGrant
}

type modelApproval struct {
	ref     Ref
	grant   *modelGrant
	request request
	expires Time

	answered, approved, used bool
	standing                 holding
}

type model struct {
	now       Time
	suspended bool
	grants    []*modelGrant
	steps     map[Ref]*modelGrant
	ends      []modelEnd
	actions   []modelAction
	approvals []*modelApproval
	denied    int
}

// ended returns how a grant ended, or "" if it has not.
func (m *model) ended(g *modelGrant) refusal.Code {
	for _, end := range m.ends {
		if end.reaches(g) && end.time < g.expires {
			return end.code
		}
	}
	if slices.ContainsFunc(g.chain(), func(g *modelGrant) bool { return m.now >= g.expires }) {
		return refusal.Expired
	}
	return ""
}

// barred reports whether a revocation has reached a sub-agent, even after it ended.
func (m *model) barred(g *modelGrant) bool {
	return g.subagent && slices.ContainsFunc(m.ends, func(e modelEnd) bool { return e.code == refusal.Revoked && e.reaches(g) })
}

func (m *model) acting(g *modelGrant, step Ref) refusal.Code {
	switch {
	case m.ended(g) != "":
		return m.ended(g)
	case m.suspended:
		return refusal.Closed
	case m.steps[step] != g:
		return refusal.ForeignStep
	}
	return ""
}

func (m *model) spawn(child *modelGrant, step Ref, reason bool) refusal.Code {
	parent := child.parent
	switch {
	case m.acting(parent, step) != "":
		return m.acting(parent, step)
	case child.allow&child.ask != 0:
		return refusal.InvalidRequest
	case child.allow&^parent.allow != 0, child.ask&^(parent.allow|parent.ask) != 0:
		return refusal.NotSubset
	case child.allow == parent.allow && child.ask == parent.ask && !reason:
		return refusal.NotNarrower
	case child.expires > parent.expires:
		return refusal.NotSubset
	}
	return ""
}

// spent counts the actions that a grant's budget has been charged with, and still remembers.
func (m *model) spent(g *modelGrant, b modelBudget) (n int) {
	for _, a := range m.actions {
		below := slices.ContainsFunc(a.senders, func(sender *modelGrant) bool { return sender.under(g) })
		if below && (b.scope == "*" || b.scope == a.request.scope()) && (b.span == 0 || m.now.Sub(a.time) < b.span) {
			n++
		}
	}
	return n
}

func (m *model) overBudget(g *modelGrant, r request) (code refusal.Code) {
	for _, above := range g.chain() {
		for _, b := range above.budgets {
			if b.scope != "*" && b.scope != r.scope() || m.spent(above, b) < b.limit {
				continue
			}
			if b.span == 0 {
				return refusal.BudgetExhausted
			}
			code = refusal.RateLimited
		}
	}
	return code
}

func (m *model) serves(a *modelApproval, g *modelGrant, r request) bool {
	if a == nil || a.grant != g || !a.approved || a.used || m.now >= a.expires {
		return false
	}
	return a.standing.has(r) || a.standing == 0 && a.request == r
}

func (m *model) act(g *modelGrant, step Ref, r request, among []*modelGrant, a *modelApproval) refusal.Code {
	if code := m.acting(g, step); code != "" {
		return code
	}
	for _, other := range among {
		switch {
		case !other.under(g):
			return refusal.NotFound
		case m.barred(other):
			return refusal.Revoked
		case !other.allow.has(r):
			return refusal.ScopeNotGranted
		case m.overBudget(other, r) != "":
			return m.overBudget(other, r)
		}
	}
	switch {
	case !(g.allow | g.ask).has(r):
		return refusal.ScopeNotGranted
	case m.overBudget(g, r) != "":
		return m.overBudget(g, r)
	case g.allow.has(r), m.serves(a, g, r):
		return ""
	case a != nil && a.answered && !a.approved:
		return refusal.ApprovalRefused
	}
	return refusal.ApprovalPending
}

func (m *model) ask(g *modelGrant, r request) refusal.Code {
	if code := m.acting(g, g.ref); code != "" || g.ask.has(r) {
		return code
	}
	return refusal.ScopeNotGranted
}

// answer judges an answer by a grant or, given nil, by a principal.
func (m *model) answer(a *modelApproval, by *modelGrant, approve bool, standing holding) refusal.Code {
	g := a.grant
	switch {
	case by != nil && (by == g || !g.under(by) || !by.allow.has(a.request) || standing&^by.allow != 0):
		return refusal.Forbidden
	case m.ended(g) != "":
		return m.ended(g)
	case a.answered:
		return refusal.Conflict
	case m.now >= a.expires:
		return refusal.Expired
	case standing == 0:
		return ""
	case !approve:
		return refusal.InvalidRequest
	case standing&^(g.allow|g.ask) != 0:
		return refusal.NotSubset
	case !standing.has(a.request):
		return refusal.InvalidRequest
	}
	return ""
}
