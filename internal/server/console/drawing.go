package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/task/view"
)

// The tree is an indented list, so that it is as narrow at depth ten as at depth
// two, and reads as a list to a screen reader or on a phone. Wires lead from its
// rows to a column of targets. These sizes, in pixels, are those of graph.css.
const (
	headHeight, lineHeight, linesPadding = 38, 20, 8
	rowGap                               = 10
	targetHeight                         = 58
	wireWidth                            = 72
)

// mostIndents keeps a deep path within the width of a phone.
const mostIndents = 8

// A drawing is a query.Graph, laid out.
type drawing struct {
	Top     *row
	Targets []*target
	Wires   []wire
	Height  int
	// Opened says that only a part of the task is drawn, and Lit that a filter matches something.
	Opened, Lit    bool
	Members, Hosts pager

	bottom int
}

type row struct {
	*query.Node
	Link   string
	Chosen bool
	Lines  []line
	// Flat rows are too deep to be indented further.
	Flat bool
	// Reached names the first few of its targets, for a screen with no room for wires.
	Reached []query.Edge
	Rows    []*row
}

// A line is a labelled line under a row's head.
type line struct{ Kind, Label, Text string }

type target struct {
	query.Edge
	Link   string
	Chosen bool
	// Gap is the space above it.
	Gap int

	ends []end
	y    int
}

// An end is where a wire leaves the tree.
type end struct {
	query.Edge
	y int
}

type wire struct {
	Path        string
	Denied, Lit bool
}

// A pager describes one page of many.
type pager struct {
	From, To, Of   int
	Previous, Next string
}

func newPager(v *visit, param string, page, of int) pager {
	p := pager{From: min(page*query.GraphPage+1, of), To: min((page+1)*query.GraphPage, of), Of: of}
	if page > 0 {
		p.Previous = v.With(param, strconv.Itoa(page-1))
	}
	if p.To < of {
		p.Next = v.With(param, strconv.Itoa(page+1))
	}
	return p
}

func draw(v *visit, g *query.Graph, q query.GraphQuery) *drawing {
	d := &drawing{
		Opened: q.Open != "", Lit: g.Top.OnPath, bottom: headHeight + rowGap, // The principal's row comes first.
		Members: newPager(v, "page", q.Page, g.Members), Hosts: newPager(v, "hosts", q.TargetPage, g.AllTargets),
	}
	targets := map[string]*target{}
	for _, e := range g.Targets {
		t := &target{Edge: e, Link: v.With("target", e.Target, "before", "", "hosts", "")}
		t.Chosen = e.Matched && q.Target != ""
		if t.Chosen {
			t.Link = v.With("target", "", "before", "")
		}
		targets[e.Target] = t
		d.Targets = append(d.Targets, t)
	}
	d.Top = d.place(v, g.Top, q.Chosen, targets, 0)
	d.connect()
	return d
}

// place gives a node and its descendants their rows, from the top down.
func (d *drawing) place(v *visit, n *query.Node, chosen string, targets map[string]*target, depth int) *row {
	r := &row{
		Node: n, Flat: depth >= mostIndents, Lines: linesOf(n), Reached: first(n.Edges, 3),
		Link: v.With("at", n.Step.ID, "before", ""),
	}
	switch {
	case n.Group != "":
		r.Link = v.With("open", n.Group, "like", "1", "page", "", "hosts", "")
	case n.Kind == query.RestNode:
		r.Link = v.With("open", n.Step.ID, "like", "", "page", "", "hosts", "")
	case n.Kind == query.RefusedNode:
		r.Link = v.With("at", n.Step.ID, "decision", "deny", "target", "", "scope", "", "before", "")
	default:
		r.Chosen = n.Step.ID == chosen
	}
	for _, e := range n.Edges {
		if targets[e.Target] != nil {
			targets[e.Target].ends = append(targets[e.Target].ends, end{e, d.bottom + headHeight/2})
		}
	}
	d.bottom += headHeight + rowGap
	if len(r.Lines) > 0 {
		d.bottom += len(r.Lines)*lineHeight + linesPadding
	}
	for _, child := range n.Children {
		r.Rows = append(r.Rows, d.place(v, child, chosen, targets, depth+1))
	}
	return r
}

func linesOf(n *query.Node) (lines []line) {
	switch n.Kind {
	case query.RefusedNode:
		return []line{{"words", "why", n.Refused.Detail}}
	case query.GrantNode:
		lines = termsOf(n)
	}
	lines = append(lines, line{"words", "tokens", view.Tokens(n.Usage)}, line{"held", "credential", some(n.Credentials)})
	if n.Writes > 0 {
		lines = append(lines, line{"write", "wrote", count(n.Writes, "time") + ", to " + some(written(n.Edges))})
	}
	if n.Unplaced > 0 {
		lines = append(lines, line{"write", "unplaced",
			count(n.Unplaced, "request") + " of this grant or one of its sub-agents"})
	}
	return slices.DeleteFunc(lines, func(l line) bool { return l.Text == "" })
}

func termsOf(n *query.Node) []line {
	g := n.Grant
	holds := "holds"
	if n.Varied {
		holds = "one holds"
	}
	lines := []line{
		{"held", holds, some(g.Allow)}, {"held", "must ask", some(g.Ask)},
		{"lost", "gave up", some(gaveUp(g))}, {"words", "because", g.FullAuthority},
	}
	if len(g.Allow)+len(g.Ask) == 0 {
		lines[0] = line{"words", holds, "nothing"}
	}
	if g.AgentID != "" && n.Count == 1 {
		lines = append(lines, line{"lost", "known as", g.AgentID})
	}
	return lines
}

func written(edges []query.Edge) (targets []string) {
	for _, e := range edges {
		if e.Writes > 0 {
			targets = append(targets, e.Target)
		}
	}
	return targets
}

// connect puts each target as near as it can be to the middle of the rows that reached it.
func (d *drawing) connect() {
	for _, t := range d.Targets {
		for _, e := range t.ends {
			t.y += e.y
		}
		t.y /= max(len(t.ends), 1)
	}
	// In a long column, those that were asked for come first, where they are in view.
	place := func(t *target) int {
		if t.Chosen && len(d.Targets) > listed {
			return -1
		}
		return t.y
	}
	slices.SortStableFunc(d.Targets, func(a, b *target) int {
		return cmp.Compare(place(a), place(b))
	})
	free := 0
	for i, t := range d.Targets {
		// Those still to come need room too.
		lowest := d.bottom + rowGap - (len(d.Targets)-i)*(targetHeight+rowGap)
		top := max(min(t.y-targetHeight/2, lowest), free)
		t.Gap = top - free
		t.y = top + targetHeight/2
		free = top + targetHeight + rowGap
		for _, e := range t.ends {
			apart := 3 * int(min(e.Allowed, e.Denied, 1))
			if e.Allowed > 0 {
				d.Wires = append(d.Wires, wire{curve(e.y-apart, t.y-apart), false, e.Matched})
			}
			if e.Denied > 0 {
				d.Wires = append(d.Wires, wire{curve(e.y+apart, t.y+apart), true, e.Matched})
			}
		}
	}
	d.Height = max(d.bottom, free) - rowGap
}

func curve(from, to int) string {
	return fmt.Sprintf("M0 %dC%d %[1]d %[2]d %d %d %[3]d", from, wireWidth/2, to, wireWidth)
}

// Others counts the like things that are collapsed into the row.
func (r *row) Others() uint64 { return r.Count - 1 }
