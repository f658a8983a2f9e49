package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query/collapse"
	"github.com/zanjir/zanjir/internal/task"
)

// Bounds on what one Graph draws.
const (
	mostNodes = 100
	mostBelow = 12
	// mostDepth and deepestPath count levels. Only the paths that were asked for go below the first.
	mostDepth   = 10
	deepestPath = 200
	// GraphPage is how many members of an opened group, or targets, a page holds.
	GraphPage = 25
)

// A GraphQuery says which part of a task to draw.
type GraphQuery struct {
	// Chosen is the id of a step that is never collapsed into others.
	Chosen string
	// The paths to the actions that Filter matches are marked, and come before others.
	Filter
	// Open, if set, draws only the step with that id, with a page of its children one by one.
	// With Like, those are the children of its parent that are like it.
	Open             string
	Like             bool
	Page, TargetPage int
}

// A Graph is a task's tree of steps, collapsed to a size that a person can read.
// Every tallied action below Top, or on the page that is open, is counted in one node.
type Graph struct {
	Top *Node
	// Members counts the children of an opened step, on all pages.
	Members int
	// Targets is a page of the targets: those asked for, those written to, those with denials, then the busiest.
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
	// Usage is that of all the grants.
	Usage zanjir.Usage
	// Group is the id of the step that opens the outermost group which this node is or lies in.
	Group string
	// OnPath says that the filter matches an action here or below.
	OnPath bool
	// Counts and Edges are the node's own actions, in all and by target.
	collapse.Counts
	Edges    []Edge
	Children []*Node

	members collapse.Group
	depth   int
}

// An Edge counts actions on one target.
type Edge struct {
	Target string
	collapse.Counts
	// Matched says that the filter matches some of them.
	Matched bool
}

// edges adds up actions by target, in the order of their first.
type edges struct {
	list   []Edge
	places map[string]int
}

func (e *edges) add(t zanjir.Target, matched bool) {
	if e.places == nil {
		e.places = map[string]int{}
	}
	place, known := e.places[t.Target]
	if !known {
		place = len(e.list)
		e.places[t.Target] = place
		e.list = append(e.list, Edge{Target: t.Target})
	}
	e.list[place].Add(t)
	e.list[place].Matched = e.list[place].Matched || matched
}

// A drafter builds one Graph.
type drafter struct {
	// matched holds the step and target of each tally that the filter matches.
	matched map[[2]string]bool
	targets edges
}

// Graph collapses the task. Unless the filter has a path, or the tallies are
// partial, it reads no entries, so its cost does not grow with the actions.
func (r *Reader) Graph(ctx context.Context, v *View, q GraphQuery) (*Graph, error) {
	tallies, matches, err := r.filteredTallies(ctx, v, q.Filter)
	if err != nil {
		return nil, err
	}
	d := &drafter{matched: map[[2]string]bool{}}
	focus := collapse.Focus{Chosen: q.Chosen, Matched: map[string]bool{}}
	for _, t := range matches {
		step := v.ID.Name(task.StepPrefix, t.Step)
		focus.Matched[step] = true
		d.matched[[2]string{step, t.Like.Target}] = true
	}
	_, open, _ := task.Parse(task.StepPrefix, q.Open)
	tree := v.tree(tallies, focus, open)

	g := &Graph{}
	var queue []*Node
	if open := tree.Steps[q.Open]; open == nil {
		g.Top = d.node(nil, tree.Roots[string(v.ID)])
		queue = []*Node{g.Top}
	} else {
		top, members := opened(open, q.Like)
		g.Top = d.node(nil, collapse.Group{top})
		g.Members = len(members)
		for _, b := range PageOf(members, q.Page) {
			queue = append(queue, d.node(g.Top, collapse.Group{b}))
		}
	}
	for i := 0; i < len(queue); i++ {
		queue = append(queue, d.branchOut(queue[i], mostNodes-len(queue))...)
	}

	slices.SortStableFunc(d.targets.list, func(a, b Edge) int {
		return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(b.Allowed+b.Denied, a.Allowed+a.Denied))
	})
	g.AllTargets = len(d.targets.list)
	g.Targets = PageOf(d.targets.list, q.TargetPage)
	return g, nil
}

func (e Edge) rank() int {
	switch {
	case e.Matched:
		return 3
	case e.Writes > 0:
		return 2
	case e.Denied > 0:
		return 1
	default:
		return 0
	}
}

// opened returns the branch to draw at the top, and those to list one by one below it.
func opened(open *collapse.Branch, like bool) (top *collapse.Branch, members []*collapse.Branch) {
	if !like || open.Parent == nil {
		return open, open.Children
	}
	unlike := func(b *collapse.Branch) bool { return !b.Like(open) }
	return open.Parent, slices.DeleteFunc(slices.Clone(open.Parent.Children), unlike)
}

// PageOf returns one page of a list. The first is page 0.
func PageOf[T any](all []T, page int) []T {
	page = min(max(page, 0), len(all))
	all = all[min(page*GraphPage, len(all)):]
	return all[:min(len(all), GraphPage)]
}

// below adds a node for some branches under a parent, if there is one.
func below(parent *Node, kind NodeKind, members collapse.Group) *Node {
	n := &Node{Kind: kind, Count: uint64(members.Count()), members: members}
	n.OnPath = members.Interest()&collapse.HasMatch != 0
	if parent != nil {
		parent.Children = append(parent.Children, n)
		n.Step = parent.Step
		n.Group = parent.Group
		n.depth = parent.depth + 1
	}
	return n
}

// node adds a node for like branches.
func (d *drafter) node(parent *Node, members collapse.Group) *Node {
	n := below(parent, StepNode, members)
	n.Step = members[0].Step
	if n.Group == "" && n.Count > 1 {
		n.Group = n.Step.ID
	}
	if members[0].Grant != nil {
		n.Kind = GrantNode
		n.Grant = *members[0].Grant
		n.Varied = members.Varied()
		n.Usage = members.Usage()
	}
	d.count(n, members)
	for _, refused := range members.Refused() {
		child := below(n, RefusedNode, nil)
		child.Refused = refused
		child.Count = refused.Count
	}
	return n
}

// rest adds one node that counts all that is on some branches.
func (d *drafter) rest(parent *Node, members collapse.Group) {
	var all collapse.Group
	members.Walk(func(b *collapse.Branch) { all = append(all, b) })
	n := below(parent, RestNode, members)
	d.count(n, all)
	for _, refused := range all.Refused() {
		n.Denied += refused.Count
	}
}

// count adds the branches' own actions to a node, and to the graph's targets.
func (d *drafter) count(n *Node, branches collapse.Group) {
	var own edges
	for _, b := range branches {
		for _, t := range b.Targets {
			matched := d.matched[[2]string{t.StepID, t.Target}]
			n.Add(t)
			own.add(t, matched)
			d.targets.add(t, matched)
		}
	}
	n.Denied += branches.Unlisted()
	n.Edges = own.list
	slices.SortStableFunc(n.Edges, func(a, b Edge) int { return cmp.Compare(b.rank(), a.rank()) })
}

// branchOut gives n its children, as far as there is room, and returns those that may have their own.
func (d *drafter) branchOut(n *Node, room int) (added []*Node) {
	all := n.members.Children()
	inTime := slices.Clone(all)
	collapse.ByInterest(all)
	room = min(max(room, 0), mostBelow, len(all))
	if n.depth >= mostDepth {
		room = 0
	}
	// A path that was asked for goes on where nothing else does. The first two may be a chosen and a matched one.
	for room < min(len(all), 2) && all[room].Interest() >= collapse.HasMatch && n.depth < deepestPath {
		room++
	}
	shown := all[:room]
	if room == len(all) {
		shown = inTime
	} else {
		// In a crowd the odd ones lead, but none moves for being chosen.
		slices.SortStableFunc(shown, func(a, b collapse.Group) int {
			return cmp.Or(
				cmp.Compare(b.Interest()&^collapse.HasChosen, a.Interest()&^collapse.HasChosen),
				a[0].Step.Time.Compare(b[0].Step.Time),
			)
		})
	}
	for _, group := range shown {
		added = append(added, d.node(n, group))
	}
	if room < len(all) {
		d.rest(n, slices.Concat(all[room:]...))
	}
	return added
}
