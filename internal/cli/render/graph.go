package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Graph is a forest of tasks, with their grants, steps and actions.
type Graph struct{ tasks []*node }

type kind int

const (
	taskNode kind = iota
	grantNode
	stepNode
	allowNode
	denyNode
)

// A node stands for one thing or, once folded, for several like ones.
type node struct {
	kind  kind
	name  string   // an actor, a step's name, or what an action did
	state string   // of a task or a grant
	ids   []string // of each thing that it stands for
	notes []string // true of them all
	own   []string // true of the first alone, so dropped when others join it
	full  bool     // a full-authority hop

	count       uint64 // of actions
	first, last time.Time
	children    []*node
	shape       int // equal for nodes that may be folded together
}

// FromTrace builds the graph of a trace. Unless all is set, like siblings are
// folded and long lists of permissions are cut short.
func FromTrace(t *zanjir.Trace, all bool) *Graph {
	g := &Graph{}
	nodes := map[string]*node{}      // by id; an opening step's id gives its grant's node
	ends := map[string]*zanjir.End{} // by task or grant
	for _, task := range t.Tasks {
		nodes[task.ID] = fromTask(task)
		ends[task.ID] = task.End
		g.tasks = append(g.tasks, nodes[task.ID])
	}
	for _, grant := range t.Grants {
		n := fromGrant(grant, ends[cmp.Or(grant.Parent, grant.TaskID)], all)
		nodes[grant.ID] = n
		nodes[grant.StepID] = n
		ends[grant.ID] = grant.End
	}
	// attach hangs n under the nearest of its ancestors that the answer holds.
	attach := func(n *node, ancestors ...string) {
		for _, id := range ancestors {
			if parent := nodes[id]; parent != nil && id != "" {
				parent.children = append(parent.children, n)
				return
			}
		}
		g.tasks = append(g.tasks, n)
	}
	for _, r := range t.Reach {
		if n := nodes[r.GrantID]; n != nil {
			n.notes = append(n.notes, reach(r))
		}
	}
	for _, step := range t.Steps {
		if nodes[step.ID] == nil {
			n := &node{kind: stepNode, name: step.Name, ids: []string{step.ID}, first: step.Time}
			attach(n, step.Parent, step.GrantID, step.TaskID)
			nodes[step.ID] = n
		}
	}
	for _, target := range t.Targets {
		attach(fromTarget(target), target.StepID, target.GrantID, target.TaskID)
	}
	for _, r := range t.Refused {
		name := fmt.Sprintf("spawn of %s (%s)", r.Actor, r.Reason)
		attach(&node{kind: denyNode, name: name, notes: []string{r.Detail}, count: r.Count, first: r.Last, last: r.Last}, r.StepID, r.GrantID, r.TaskID)
	}
	for _, grant := range t.Grants {
		attach(nodes[grant.ID], grant.ParentStep, grant.Parent, grant.TaskID)
	}
	for _, task := range g.tasks {
		task.sort()
		if !all {
			task.fold(map[string]int{})
		}
	}
	return g
}

// FromChains builds one graph of the chains that reached a target, in which
// what they share appears once.
func FromChains(chains []zanjir.Chain, all bool) *Graph {
	var t zanjir.Trace
	seen := map[string]bool{}
	fresh := func(id string) bool {
		known := seen[id]
		seen[id] = true
		return !known
	}
	for _, c := range chains {
		if fresh(c.TaskID) {
			t.Tasks = append(t.Tasks, zanjir.Task{ID: c.TaskID, Principal: c.Principal, Login: c.Login, Purpose: c.Purpose})
		}
		for _, grant := range c.Grants {
			if fresh(grant.ID) {
				t.Grants = append(t.Grants, grant)
			}
		}
		for _, step := range c.Steps {
			if fresh(step.ID) {
				t.Steps = append(t.Steps, step)
			}
		}
		t.Targets = append(t.Targets, c.Targets...)
	}
	return FromTrace(&t, all)
}

func fromTask(t zanjir.Task) *node {
	n := &node{kind: taskNode, name: t.Principal, ids: []string{t.ID}, state: t.State, notes: []string{"purpose: " + t.Purpose}}
	if t.Login != nil {
		n.notes = append(n.notes, "subject: "+t.Login.Subject, "issuer: "+t.Login.Issuer)
	}
	if len(t.Labels) > 0 {
		n.notes = append(n.notes, "labels: "+Labels(t.Labels))
	}
	if t.Resume != "" {
		n.notes = append(n.notes, "resumes as: "+t.Resume)
	}
	if !t.OpenedAt.IsZero() { // A chain does not say.
		n.notes = append(n.notes, fmt.Sprintf("opened %s; %s, %d allowed, %d denied", Time(t.OpenedAt), Count(t.Grants, "grant"), t.Allowed, t.Denied))
	}
	if t.End != nil {
		n.notes = append(n.notes, Ending(t.State, t.End))
	}
	if t.Pruned {
		n.notes = append(n.notes, "pruned: its history is in its archived bundle")
	}
	return n
}

// fromGrant describes g, leaving out an end that was told above it.
func fromGrant(g zanjir.Grant, above *zanjir.End, all bool) *node {
	n := &node{kind: grantNode, name: g.Actor, ids: []string{g.ID}, state: g.State, first: g.IssuedAt, full: g.FullAuthority != ""}
	if n.full {
		n.notes = append(n.notes, "FULL AUTHORITY: "+g.FullAuthority)
	}
	held := g.Allow
	if len(held) == 0 {
		held = []string{"nothing"}
	}
	n.notes = slices.Concat(n.notes, list("holds", held, all), list("may ask", g.Ask, all), list("gave up", permission.Losses(g.GaveUp, g.Allow, g.Ask), all))
	if g.Confined {
		n.notes = append(n.notes, "confined to the gateway")
	}
	if g.DPoPKey != "" {
		n.notes = append(n.notes, "bound to a key")
	}
	for _, b := range g.Budget {
		n.own = append(n.own, fmt.Sprintf("budget %s, %d used", b.Limit, b.Used))
	}
	if g.ForAction != "" {
		n.own = append(n.own, "serves the call "+g.ForAction)
	}
	if g.Unlisted > 0 {
		n.notes = append(n.notes, Count(g.Unlisted, "more refusal")+", counted but not listed")
	}
	switch {
	case g.State == "expired":
		n.own = append(n.own, "expired "+Time(g.ExpiresAt))
	case g.End == nil:
		n.own = append(n.own, "expires "+Time(g.ExpiresAt))
	case above != nil && above.ID == g.End.ID:
	case g.State == "revoked":
		n.notes = append(n.notes, Ending(g.State, g.End))
	case g.End.By == g.ID && g.End.Reason == "":
		n.own = append(n.own, g.State+" "+Time(g.End.Time)+" by its holder")
	default:
		n.own = append(n.own, Ending(g.State, g.End))
	}
	return n
}

// list writes items after a label: on one line if they fit, or else one a line.
func list(label string, items []string, all bool) []string {
	const width, most = 72, 8
	if len(items) == 0 {
		return nil
	}
	if line := label + " " + strings.Join(items, ", "); len(line) <= width {
		return []string{line}
	}
	if !all && len(items) > most {
		items = append(slices.Clone(items[:most-1]), fmt.Sprintf("and %d more (--all lists them)", len(items)-most+1))
	}
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = label + " " + item
		label = strings.Repeat(" ", len(label))
	}
	return lines
}

func fromTarget(t zanjir.Target) *node {
	n := &node{kind: allowNode, name: strings.TrimSpace(cmp.Or(t.Target, "no target") + " " + t.Scope), count: t.Count, first: t.First, last: t.Last}
	if t.Credential != "" {
		n.name += ", credential " + t.Credential
	}
	if t.Decision != "allow" {
		n.kind = denyNode
		n.name += " (" + t.Reason + ")"
	}
	return n
}

func reach(r zanjir.Reach) string {
	line := "could reach " + cmp.Or(r.Host, "no host in today's catalog")
	if r.Credential != "" {
		line += " with credential " + r.Credential
	}
	if r.Ask {
		line += ", if approved"
	}
	return line + ": " + r.Permission
}

// Ending says when, by whom and why something came to its state.
func Ending(state string, e *zanjir.End) string {
	line := state + " " + Time(e.Time)
	if e.By != "" {
		line += " by " + e.By
	}
	if e.Reason != "" {
		line += ": " + e.Reason
	}
	return line
}

// Labels writes a task's labels in order of key.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, " ")
}
