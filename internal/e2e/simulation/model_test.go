package simulation

import (
	"slices"
	"time"
)

// The model is the laws at their plainest. It shares no code with the server.

// A grant is what the model knows of one. Its permissions are the items that it may buy.
type grant struct {
	id, token string
	task      *modelTask
	parent    *grant
	allow     []string
	ask       []string
	// budget is how many actions it and its descendants have left, or negative for any number.
	budget  int
	expires time.Duration
	ended   bool
	// approved holds until when each item's one request may pass.
	approved map[string]time.Duration
}

type modelTask struct {
	id      string
	grants  []*grant
	allowed uint64
	// block is the id of the block on it, if there is one.
	block  string
	pruned bool
}

func (g *grant) live(now time.Duration) bool {
	return g == nil || !g.ended && now < g.expires && g.parent.live(now)
}

func (g *grant) hasBudget() bool { return g == nil || g.budget != 0 && g.parent.hasBudget() }

// verdict is "allowed", or the kind of reason why g may not buy an item.
func (g *grant) verdict(item string, now time.Duration) string {
	outright := slices.Contains(g.allow, item)
	switch {
	case !g.live(now):
		return "dead"
	case g.task.block != "":
		return "blocked"
	case !outright && !slices.Contains(g.ask, item):
		return "scope_not_granted"
	case !g.hasBudget():
		return "budget_exhausted"
	case !outright && now >= g.approved[item]:
		return "approval_pending"
	}
	return "allowed"
}

func (g *grant) bought(item string) {
	delete(g.approved, item)
	g.task.allowed++
	for above := g; above != nil; above = above.parent {
		above.budget--
	}
}

// spawnVerdict is "allowed", or the kind of reason why g may not have such a child.
func (g *grant) spawnVerdict(allow, ask []string, now time.Duration) string {
	switch {
	case !g.live(now):
		return "dead"
	case !within(allow, g.allow) || !within(ask, slices.Concat(g.allow, g.ask)):
		return "not_subset"
	case within(g.allow, allow) && within(g.ask, slices.Concat(allow, ask)):
		return "not_narrower"
	}
	return "allowed"
}

func within(inner, outer []string) bool {
	return !slices.ContainsFunc(inner, func(item string) bool { return !slices.Contains(outer, item) })
}
