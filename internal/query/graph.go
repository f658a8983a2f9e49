package query

import (
	"cmp"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
)

// Bounds on what one Graph draws.
const (
	leastFolded = 4
	mostNodes   = 100
	mostBelow   = 12
	mostDepth   = 10
	// GraphPage is how many members of an opened fold, or targets, a page holds.
	GraphPage = 25
)

// A GraphQuery says which part of a task to draw.
type GraphQuery struct {
	// Chosen is a step that is never folded into others.
	Chosen task.Ref
	// Target's paths are marked, and come before others.
	Target string
	// Open, if set, draws only that step, with a page of its children one by one.
	// With Like, those are the children of its parent that are like it.
	Open             task.Ref
	Like             bool
	Page, TargetPage int
}

// A Graph is a task's tree of steps, folded to a size that a person can read.
// Every tallied action below Top, or on the page that is open, is counted in one node.
type Graph struct {
	Top *Node
	// Members counts the children of an opened step, on all pages.
	Members int
	// Targets is a page of the targets: the one asked for, those with denials, then the busiest.
	Targets    []Edge
	AllTargets int
}

// A NodeKind says what a Node stands for.
type NodeKind string

// The kinds of node.
const (
	GrantNode   NodeKind = "grant"
	StepNode    NodeKind = "step"
	RefusedNode NodeKind = "refused"
	// RestNode stands for the branches that there was no room for.
	RestNode NodeKind = "rest"
)

// A Node stands for Count like things, and describes the first.
type Node struct {
	Kind    NodeKind
	Count   uint64
	Step    zanjir.Step
	Grant   zanjir.Grant
	Refused zanjir.RefusedSpawn
	// Varied says that the grants differ in the values of their patterns.
	Varied bool
	// Fold is the id of the step that opens the outermost fold which this node is or lies in.
	Fold string
	// OnPath says that the target asked for was reached from here or below.
	OnPath bool
	// Edges are the node's own actions, by target.
	Edges    []Edge
	Children []*Node

	members []*branch
	depth   int
}

// An Edge counts actions on one target.
type Edge struct {
	Target          string
	Allowed, Denied uint64
}

func (e *Edge) add(t task.Tally) {
	e.Target = t.Like.Target
	if t.Like.Allowed() {
		e.Allowed += t.Count
	} else {
		e.Denied += t.Count
	}
}

// Graph folds the task. It reads no entries, so its cost does not grow with the actions.
func (v *View) Graph(q GraphQuery) *Graph {
	branches := v.branches(q.Chosen, q.Target)
	g := &Graph{}
	top := branches[task.Root]
	open := branches[q.Open]
	if open != nil {
		top = open
		if q.Like && open.parent != nil {
			top = open.parent
		}
	}
	g.Top = v.node(nil, []*branch{top})
	queue := []*Node{g.Top}
	if open != nil {
		members := slices.DeleteFunc(slices.Clone(top.children), func(b *branch) bool { return top != open && b.shape != open.shape })
		for _, b := range pageOf(members, q.Page) {
			v.node(g.Top, []*branch{b})
		}
		g.Members = len(members)
		queue = slices.Clone(g.Top.Children)
	}
	for i := 0; i < len(queue); i++ {
		queue = append(queue, v.branchOut(queue[i], mostNodes-len(queue))...)
	}
	for _, step := range v.Steps {
		if b := branches[step.Ref]; b.node == nil && b.parent != nil && b.parent.node != nil && b.parent.node.Kind == RestNode {
			b.node = b.parent.node
		}
	}
	v.count(g, branches, q)
	return g
}

func pageOf[T any](all []T, page int) []T {
	all = all[min(min(max(page, 0), len(all))*GraphPage, len(all)):]
	return all[:min(len(all), GraphPage)]
}

// node adds a node for like branches.
func (v *View) node(parent *Node, members []*branch) *Node {
	first := members[0]
	n := &Node{Kind: StepNode, Count: uint64(len(members)), Step: v.ShowStep(first.Step), members: members}
	if parent != nil {
		parent.Children = append(parent.Children, n)
		n.Fold = parent.Fold
		n.depth = parent.depth + 1
	}
	if n.Fold == "" && n.Count > 1 {
		n.Fold = n.Step.ID
	}
	g := v.Grant(first.Ref)
	if g != nil {
		n.Kind = GrantNode
		n.Grant = v.ShowGrant(g)
	}
	for _, b := range members {
		b.node = n
		n.OnPath = n.OnPath || b.interest&hasTarget != 0
		if other := v.Grant(b.Ref); g != nil && other != nil {
			n.Varied = n.Varied || other.AllowSet != g.AllowSet || other.AskSet != g.AskSet
		}
	}
	return n
}

// branchOut gives n its children, as far as there is room, and returns those that may have their own.
func (v *View) branchOut(n *Node, room int) []*Node {
	var below []*branch
	for _, b := range n.members {
		below = append(below, b.children...)
	}
	least := leastFolded
	if n.Count > 1 {
		least = 1
	}
	all := groups(below, least)
	slices.SortStableFunc(all, func(a, b []*branch) int { return cmp.Compare(b[0].interest, a[0].interest) })
	room = min(max(room, 0), mostBelow, len(all))
	if n.depth >= mostDepth {
		room = 0
	} else if room == 0 && len(all) > 0 && all[0][0].interest >= hasTarget {
		room = 1
	}
	// A few branches stand in order of time. In a crowd the odd ones lead, but none moves for being chosen.
	var ranked interest
	if room < len(all) {
		ranked = ^hasChosen
	}
	slices.SortFunc(all[:room], func(a, b []*branch) int {
		return cmp.Or(cmp.Compare(b[0].interest&ranked, a[0].interest&ranked), cmp.Compare(a[0].Ref, b[0].Ref))
	})
	for _, group := range all[:room] {
		v.node(n, group)
	}
	if rest := slices.Concat(all[room:]...); len(rest) > 0 {
		more := v.node(n, rest)
		more.Kind = RestNode
		more.Step = n.Step
		more.Grant = zanjir.Grant{}
		more.Fold = n.Fold
	}
	return n.Children[:room]
}

// count adds each tally to its node and its target.
func (v *View) count(g *Graph, branches map[task.Ref]*branch, q GraphQuery) {
	type key struct {
		node *Node
		text string
	}
	edges := map[key]int{}
	refused := map[key]*Node{}
	targets := map[string]int{}
	for _, t := range v.Tallies.Rows {
		n := branches[t.Like.Step].node
		if n == nil {
			continue
		}
		if k := (key{n, string(t.Like.Reason)}); t.Spawn() {
			if refused[k] == nil {
				refused[k] = &Node{Kind: RefusedNode, Step: n.Step, Refused: v.ShowRefused(t), Fold: n.Fold}
				n.Children = slices.Insert(n.Children, 0, refused[k])
			}
			refused[k].Count += t.Count
			continue
		}
		k := key{n, t.Like.Target}
		if _, known := edges[k]; !known {
			edges[k] = len(n.Edges)
			n.Edges = append(n.Edges, Edge{})
		}
		if _, known := targets[k.text]; !known {
			targets[k.text] = len(g.Targets)
			g.Targets = append(g.Targets, Edge{})
		}
		n.Edges[edges[k]].add(t)
		g.Targets[targets[k.text]].add(t)
	}
	rank := func(e Edge) uint64 {
		if q.Target != "" && e.Target == q.Target {
			return 2
		}
		return min(e.Denied, 1)
	}
	slices.SortStableFunc(g.Targets, func(a, b Edge) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(b.Allowed+b.Denied, a.Allowed+a.Denied))
	})
	g.AllTargets = len(g.Targets)
	g.Targets = pageOf(g.Targets, q.TargetPage)
}
