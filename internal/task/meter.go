package task

import (
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Meter is a budget and what its grant and that grant's descendants have spent.
type Meter struct {
	Budget permission.Budget
	Used   uint64
	// Recent holds the times of a rate's latest actions, oldest first.
	Recent []Time
}

func (m *Meter) charge(now Time) {
	m.Used++
	if m.Budget.Per == 0 {
		return
	}
	for len(m.Recent) > 0 && now.Sub(m.Recent[0]) >= m.Budget.Per {
		m.Recent = m.Recent[1:]
	}
	m.Recent = append(m.Recent, now)
}

// checkBudgets refuses an action that a budget of g or of an ancestor has no
// room for. A spent total comes before a rate, since waiting would not help.
func (s *State) checkBudgets(g *Grant, scope string, now Time) *refusal.Error {
	var limited *refusal.Error
	for c := g.charged; c != nil; c = c.next {
		for _, m := range c.grant.Meters {
			b := &m.Budget
			if m.Used < b.Limit || !b.Counts(scope) {
				continue
			}
			if b.Per == 0 {
				return refusal.New(refusal.BudgetExhausted, "the budget %s of %s is spent: further work needs a grant with a larger one", b, s.Subject(c.grant.Ref))
			}
			if uint64(len(m.Recent)) < b.Limit {
				continue
			}
			wait := m.Recent[uint64(len(m.Recent))-b.Limit].Add(b.Per).Sub(now)
			if wait > 0 && (limited == nil || wait > limited.RetryAfter) {
				limited = refusal.New(refusal.RateLimited, "the rate %s of %s is reached: wait and try again", b, s.Subject(c.grant.Ref))
				limited.RetryAfter = wait
			}
		}
	}
	return limited
}

// charge counts an allowed action once in each budget above a grant that may have sent it.
func (s *State) charge(a *Action, now Time) {
	chain := s.Grant(a.Grant).charged
	for c := chain; c != nil; c = c.next {
		c.grant.charge(a.Scope, now)
	}
	if len(a.Among) == 0 {
		return
	}
	charged := map[*charges]bool{}
	for _, ref := range a.Among {
		for c := s.Grant(ref).charged; c != nil && c != chain && !charged[c]; c = c.next {
			charged[c] = true
			c.grant.charge(a.Scope, now)
		}
	}
}

func (g *Grant) charge(scope string, now Time) {
	for _, m := range g.Meters {
		if m.Budget.Counts(scope) {
			m.charge(now)
		}
	}
}

// Remainder spells the budget for a grant that takes over from m's. A total is less what was spent.
func (m *Meter) Remainder() string {
	b := m.Budget
	if b.Per == 0 {
		b.Limit -= min(m.Used, b.Limit)
	}
	return b.String()
}
