package simulation

import (
	"slices"
	"time"
)

// The model is the laws at their plainest. It shares no code with the server.

// A grant is what the model knows of one. Its permissions are the items that it may buy.
type grant struct {
	id, step, token string
	task            *modelTask
	parent          *grant
	allow           []string
	ask             []string
	// budget is how many actions it and its descendants have left, or negative for any number.
	budget  int
	expires time.Duration
	ended   bool
	bought  uint64
	// approved holds until when each item's one request may pass.
	approved map[string]time.Duration
}

type modelTask struct {
	id     string
	grants []*grant
	// issued counts its grants, with those whose tokens were lost in a failed commit.
	issued int
	// block is the id of the block on it, if there is one.
	block  string
	pruned bool
}

// mostGrants is the limit on those of one task.
const mostGrants = 4

func (t *modelTask) allowed() (n uint64) {
	for _, g := range t.grants {
		n += g.bought
	}
	return n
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

func (g *grant) buy(item string) {
	delete(g.approved, item)
	g.bought++
	for above := g; above != nil; above = above.parent {
		above.budget--
	}
}

// spawnVerdict is "allowed", or the kind of reason why g may not have such a child.
func (g *grant) spawnVerdict(allow, ask []string, now time.Duration) string {
	switch {
	case !g.live(now):
		return "dead"
	case g.task.issued >= mostGrants:
		return "too_large"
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
