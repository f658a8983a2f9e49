package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query/collapse"
)

// A Graph is a forest of tasks, with their grants, steps and actions.
type Graph struct{ tasks []*node }

// A node is one box of a diagram, or one entry of a tree. Its text is raw.
type node struct {
	// title begins with our own word, so that no name can pass for another kind of line.
	title string
	notes []string
	// colour is that of its border in a diagram, if not gray.
	colour   string
	time     time.Time
	children []*node
}

// mostListed is how many permissions, sub-agents or hosts that were only read are listed under one node.
const mostListed = 8

// A builder turns the groups of a trace into nodes.
type builder struct {
	// all turns collapsing off.
	all   bool
	reach map[string][]zanjir.Reach
}

// FromTrace builds the graph of a trace. Unless all is set, like siblings are
// collapsed and long lists are cut short.
func FromTrace(t *zanjir.Trace, all bool) *Graph {
	b := builder{all: all, reach: map[string][]zanjir.Reach{}}
	for _, r := range t.Reach {
		b.reach[r.GrantID] = append(b.reach[r.GrantID], r)
	}
	tree := collapse.New(t, collapse.Focus{})
	g := &Graph{}
	for _, task := range t.Tasks {
		n := fromTask(task)
		for _, root := range collapse.Apart(tree.Roots[task.ID]) {
			n.children = append(n.children, b.fromGroup(root, task.End))
		}
		g.tasks = append(g.tasks, n)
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

// AddPruned adds what stays of pruned tasks.
func (g *Graph) AddPruned(hosts []zanjir.PrunedHost) {
	for _, h := range hosts {
		n := fromTask(zanjir.Task{ID: h.TaskID, Principal: h.Principal, Pruned: true})
		n.note("%s: %s, %s, %d denied  %s", h.Target, Count(h.Reads, "read"), Count(h.Writes, "write"), h.Denied,
			span(h.First, h.Last))
		if len(h.Credentials) > 0 {
			n.note("credential %s", strings.Join(h.Credentials, ", "))
		}
		g.tasks = append(g.tasks, n)
	}
}

// fromGroup describes like branches and all below them. It leaves out an end that was told above.
func (b builder) fromGroup(group collapse.Group, told *zanjir.End) *node {
	var n *node
	if grant := group[0].Grant; grant != nil {
		n = b.fromGrants(group, told)
		told = grant.End
	} else {
		n = fromSteps(group)
	}
	n.time = group[0].Step.Time
	if group.Count() > 1 {
		n.notes = append(n.notes, fmt.Sprintf("the counts below are for all %d (--all lists each)", group.Count()))
	}

	n.children = b.fromDeeds(group.Deeds())
	for _, r := range group.Refused() {
		title := fmt.Sprintf("DENIED ×%d  spawn of %s (%s)  %s", r.Count, r.Actor, r.Reason, Time(r.Last))
		n.children = append(n.children, &node{title: title, notes: []string{r.Detail}, colour: "red", time: r.Last})
	}
	children := collapse.Apart(group[0].Children)
	if !b.all {
		children = group.Children()
	}
	for _, child := range children {
		n.children = append(n.children, b.fromGroup(child, told))
	}
	slices.SortStableFunc(n.children, func(a, b *node) int { return a.time.Compare(b.time) })
	return n
}

// heading names the first of some like things.
func heading(word string, group collapse.Group, id string) string {
	name := group[0].Step.Name
	if group.Count() > 1 {
		name += fmt.Sprintf(" and %d like it", group.Count()-1)
	}
	return fmt.Sprintf("%s %s  %s", word, name, id)
}

func fromSteps(group collapse.Group) *node {
	step := group[0].Step
	if step.Tool == "" {
		return &node{title: heading("step", group, step.ID)}
	}
	n := &node{title: heading("tool call", group, step.ID)}
	if step.ModelAction != "" {
		first := ""
		if group.Count() > 1 {
			first = "the first was "
		}
		n.notes = []string{fmt.Sprintf("%sasked for by the model call %s, as %s", first, step.ModelAction,
			cmp.Or(step.CallID, "-"))}
	}
	return n
}

// fromDeeds gives each kind of action a node. Of many hosts that were only read, it lists the first few.
func (b builder) fromDeeds(all []collapse.Deeds) (nodes []*node) {
	routine := 0
	var reads uint64
	var last time.Time
	others := map[string]bool{}
	for _, d := range all {
		if collapse.Routine(d.Target) {
			routine++
		}
		if b.all || routine <= mostListed || !collapse.Routine(d.Target) {
			nodes = append(nodes, fromDeed(d))
			continue
		}
		reads += d.Count
		last = d.First
		others[d.Target.Target] = true
	}
	if reads > 0 {
		title := fmt.Sprintf("allowed ×%d  reads of %s, with no credential (--all lists each)", reads,
			Count(len(others), "more host"))
		nodes = append(nodes, &node{title: title, colour: "green", time: last})
	}
	return nodes
}

func fromDeed(d collapse.Deeds) *node {
	n := &node{colour: "green", time: d.First}
	word := "allowed"
	what := strings.TrimSpace(cmp.Or(d.Target.Target, "no target") + " " + d.Scope)
	if d.Credential != "" {
		what += ", credential " + d.Credential
	}
	if d.Decision != "allow" {
		word = "DENIED"
		n.colour = "red"
		what += " (" + d.Reason + ")"
	} else if d.Effect == "write" {
		what += ", WRITE"
	}
	if len(d.Programs) > 0 {
		what += ", by " + strings.Join(cut(d.Programs, mostListed), ", ")
	}
	n.title = fmt.Sprintf("%s ×%d  %s  %s", word, d.Count, what, span(d.First, d.Last))
	if note := Basis(d.Basis); note != "" {
		n.notes = []string{note}
	}
	return n
}

// Basis explains how an action was placed on its step, if that is less than certain.
func Basis(basis string) string {
	switch basis {
	case "unplaced":
		return "UNPLACED: sent by this grant or one of its sub-agents, and it is not known which"
	case "matched":
		return "placed here by its content, which fits no other open tool call"
	}
	return ""
}
