// Package suggest learns profiles from what tasks did, and does no I/O.
//
// Under the profiles that it gives:
//
//   - every action that was allowed is allowed again, with an approval if it had one;
//   - every spawn succeeds again;
//   - an actor holds nothing that none of its grants held;
//   - a value gives way to a pattern only where values varied, and never to one
//     that admits a request which was denied, or lets one skip its approval;
//   - the same goes for a value that gives way to its task's parameter.
package suggest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// maxDistinct bounds the different requests that are held in memory.
const maxDistinct = 200_000

// A History is the different things that each grant of some tasks did.
type History struct {
	config  *config.Config
	options zanjir.SuggestQuery
	drawsOn func(*task.Action, permission.Permission) bool

	runs []*run
	// grants has each parent before its children.
	grants []*grant
	// forbidden holds, by scope, the values that were denied for want of authority.
	forbidden map[string][]request
	// gated holds likewise those that needed an approval.
	gated    map[string][]request
	distinct int
}

type grant struct {
	*task.Grant
	parent *grant
	run    *run
	// held is allow and then ask, and used says which of those an action drew on.
	held permission.Set
	used map[int]bool
	// uses and denials are keyed by what tells one from another.
	uses    map[string]use
	denials map[string]*denial
	// named holds the fields that had a value in an allowed action.
	named map[scopedField]bool
}

type scopedField struct{ scope, field string }

// A use is one combination of an allowed action's values, with the permission that admitted it.
type use struct {
	values permission.Fields
	under  permission.Permission
	ask    bool
}

type denial struct {
	zanjir.Denial
	fields permission.Fields
}

// NewHistory returns an empty History. drawsOn says whether an action used a permission.
func NewHistory(
	c *config.Config, q zanjir.SuggestQuery, drawsOn func(*task.Action, permission.Permission) bool,
) *History {
	return &History{
		config: c, options: q, drawsOn: drawsOn, forbidden: map[string][]request{}, gated: map[string][]request{},
	}
}

// turnedDown reports whether a test holds for any request of a scope that was denied. Unless
// ask is set, those that needed an approval count too.
func (h *History) turnedDown(scope string, ask bool, test func(request) bool) bool {
	return slices.ContainsFunc(h.forbidden[scope], test) || !ask && slices.ContainsFunc(h.gated[scope], test)
}

// Task adds a task's grants, and returns the function that takes its actions.
func (h *History) Task(s *task.State) func(*task.Action) error {
	in := &run{
		vocabulary: h.config, params: permission.ReadParams(s.Task.Params),
		names: map[scopedField]map[string][]string{}, filled: map[string]permission.Set{},
	}
	h.runs = append(h.runs, in)
	grants := map[task.Ref]*grant{}
	held := map[[2]int]permission.Set{}
	for g := range s.Grants() {
		sets := [2]int{g.AllowSet, g.AskSet}
		if held[sets] == nil {
			held[sets] = slices.Concat(g.Allow(), g.Ask())
		}
		grants[g.Ref] = &grant{
			Grant: g, parent: grants[g.Parent], run: in, held: held[sets], used: map[int]bool{},
			uses: map[string]use{}, denials: map[string]*denial{}, named: map[scopedField]bool{},
		}
		h.grants = append(h.grants, grants[g.Ref])
	}
	// To answer for a descendant, a grant must itself hold the request outright.
	for _, a := range s.Approvals {
		if a.Answer == nil || !a.Answer.Approve {
			continue
		}
		if _, by, ok := task.Parse(task.GrantPrefix, a.Answer.By); ok && grants[by] != nil {
			h.allowed(grants[by], &task.Action{Scope: a.Asked.Scope, Fields: a.Asked.Fields})
		}
	}
	return func(a *task.Action) error {
		if a.Allowed() {
			// Each grant that may have sent it had to admit it, and what it does besides.
			for _, ref := range append([]task.Ref{a.Grant}, a.Among...) {
				h.allowed(grants[ref], a)
				if a.AlsoScope != "" {
					h.allowed(grants[ref], &task.Action{Scope: a.AlsoScope, Fields: a.AlsoFields})
				}
			}
		} else {
			h.denied(grants[a.Grant], a)
		}
		if h.distinct > maxDistinct {
			return refusal.New(refusal.TooLarge, "profiles are learned from at most %d different requests: give fewer or shorter tasks", maxDistinct)
		}
		return nil
	}
}

func (h *History) allowed(g *grant, a *task.Action) {
	for _, f := range a.Fields {
		if slices.ContainsFunc(f.Values, func(v permission.Value) bool { return !v.Absent }) {
			g.named[scopedField{a.Scope, f.Name}] = true
		}
	}
	before := len(g.uses)
	for _, values := range combinations(a.Fields) {
		key := spell(a.Scope, values)
		if _, seen := g.uses[key]; seen {
			continue
		}
		if i := slices.IndexFunc(g.held, func(p permission.Permission) bool { return admits(p, a.Scope, values) }); i >= 0 {
			g.uses[key] = (use{values, g.held[i], i >= len(g.Allow())})
			if g.uses[key].ask {
				h.gated[a.Scope] = append(h.gated[a.Scope], request{values, g.run})
			}
		}
	}
	if len(g.uses) == before {
		return
	}
	for h.distinct += len(g.uses) - before; g != nil; g = g.parent {
		for i, p := range g.held {
			if !g.used[i] && h.drawsOn(a, p) {
				g.used[i] = true
			}
		}
	}
}

func (h *History) denied(g *grant, a *task.Action) {
	key := fmt.Sprintf("%q %q %q %v", a.Reason, a.Target, a.Scope, a.Fields)
	if g.denials[key] == nil {
		g.denials[key] = &denial{zanjir.Denial{Actor: g.Actor, Scope: a.Scope, Target: a.Target, Reason: string(a.Reason), Needed: a.Needed}, a.Fields}
		h.distinct++
		for _, values := range combinations(a.Fields) {
			if a.Reason == refusal.ScopeNotGranted && !g.held.Matches(a.Scope, values) || a.Reason == refusal.ApprovalRefused && !g.Allow().Matches(a.Scope, values) {
				h.forbidden[a.Scope] = append(h.forbidden[a.Scope], request{values, g.run})
				h.distinct++
			} else if a.Reason == refusal.ApprovalPending && !g.Allow().Matches(a.Scope, values) {
				h.gated[a.Scope] = append(h.gated[a.Scope], request{values, g.run})
				h.distinct++
			}
		}
	}
	g.denials[key].Count++
}

// passed reports whether a denied request was also allowed, at some other time.
func (g *grant) passed(d *denial) bool {
	return !slices.ContainsFunc(combinations(d.fields), func(values permission.Fields) bool {
		_, used := g.uses[spell(d.Scope, values)]
		return !used
	})
}

// combinations lists the ways to pick one value from each field. Each leaves out
// the values that no pattern can match.
func combinations(fields permission.Fields) []permission.Fields {
	all := []permission.Fields{nil}
	for _, f := range fields {
		if len(f.Values) == 0 {
			continue
		}
		var next []permission.Fields
		for _, values := range all[:min(len(all), permission.MaxCombinations)] {
			for _, v := range f.Values {
				if v.Absent || v.SHA256 != "" {
					next = append(next, values)
				} else {
					next = append(next, append(slices.Clip(values), permission.Text(f.Name, v.Text)))
				}
			}
		}
		all = next
	}
	return all
}

func spell(scope string, values permission.Fields) string {
	return permission.Needed(scope, values, func(string) bool { return true })
}

func admits(p permission.Permission, scope string, values permission.Fields) bool {
	return p.Scope == scope && permission.Set{p}.Matches(scope, values)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
