package suggest

import (
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// This file has the terms of a profile besides its permissions.

// budgets returns the highest limit of each budget that all of a role's grants had.
func (h *History) budgets(r *role) (kept []string) {
	highest := map[string]permission.Budget{}
	holders := map[string]int{}
	for _, g := range r.grants {
		own := map[string]permission.Budget{}
		for _, m := range g.Meters {
			key := permission.Budget{Scope: m.Budget.Scope, Per: m.Budget.Per}.String()
			if other, twice := own[key]; !twice || m.Budget.Limit < other.Limit {
				own[key] = m.Budget
			}
		}
		for key, b := range own {
			b.Limit = max(b.Limit, highest[key].Limit)
			highest[key] = b
			holders[key]++
		}
	}
	for _, key := range sortedKeys(highest) {
		text := highest[key].String()
		if _, err := permission.ExpandBudgets([]string{text}, h.config); err != nil {
			r.notes["the budget "+text+" is left out, as today's catalog has no such scope"] = true
		} else if holders[key] < len(r.grants) {
			r.notes["the budget "+text+" is left out, as not all of these grants had it"] = true
		} else {
			kept = append(kept, text)
		}
	}
	return kept
}

// ttl returns the longest life of a role's grants, or "" for sub-agents that lived as long as their parents.
func (r *role) ttl() string {
	var longest time.Duration
	for _, g := range r.grants {
		for g.parent != nil && g.Expires == g.parent.Expires {
			if r.host != nil {
				return ""
			}
			g = g.parent // It was cut short by that one's end.
		}
		longest = max(longest, g.Expires.Sub(g.Issued))
	}
	return timespan.Format(max(longest.Round(time.Second), time.Second))
}

// subagents returns the rules of a role's profile: one for each type that was learned,
// and those that its grants had for other types.
func (h *History) subagents(r *role, roles []*role) map[string]string {
	rules := map[string]string{}
	for _, child := range roles {
		if child.ruledBy == r {
			rules[child.agentType] = child.profile
		}
	}
	for _, g := range r.grants {
		for _, rule := range g.Subagents {
			agentType, profile, _ := strings.Cut(rule, "=")
			ruled := slices.ContainsFunc(sortedKeys(rules), func(other string) bool { return task.SameType(other, agentType) })
			if !ruled && h.config.CheckSubagentRule(agentType, profile) == nil {
				rules[agentType] = profile
			}
		}
	}
	if len(rules) == 0 {
		return nil
	}
	return rules
}
