package render

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/text/plain"
)

// Formats are the forms that a graph can be written in. The first is the default.
var Formats = []string{"tree", "dot", "mermaid"}

// Write writes g in one of the [Formats].
func (g *Graph) Write(w io.Writer, format string) error {
	out := bufio.NewWriter(w)
	switch format {
	case "dot":
		g.dot(out)
	case "mermaid":
		g.mermaid(out)
	default:
		for i, task := range g.tasks {
			if i > 0 {
				fmt.Fprintln(out)
			}
			task.tree(out, "", "")
		}
	}
	return out.Flush()
}

// lines returns the node's title and then its notes, as raw text.
func (n *node) lines() []string {
	var title string
	switch n.kind {
	case allowNode:
		title = fmt.Sprintf("allowed ×%d  %s  %s", n.count, n.name, span(n.first, n.last))
	case denyNode:
		title = fmt.Sprintf("DENIED ×%d  %s  %s", n.count, n.name, span(n.first, n.last))
	default:
		// Our own word comes first, so that no name can pass for another kind of line.
		word := [...]string{taskNode: "task of", grantNode: "grant to", stepNode: "step"}[n.kind]
		name := n.name
		if len(n.ids) > 1 {
			name += fmt.Sprintf(" and %d like it", len(n.ids)-1)
		}
		title = strings.TrimSpace(fmt.Sprintf("%s %s  %s  %s", word, name, n.ids[0], strings.Replace(n.state, "revoked", "REVOKED", 1)))
	}
	lines := slices.Concat([]string{title}, n.notes, n.own)
	if len(n.ids) > 1 {
		lines = append(lines, fmt.Sprintf("the counts below are for all %d (--all lists each)", len(n.ids)))
	}
	return lines
}

func (n *node) tree(w io.Writer, branch, indent string) {
	lines := n.lines()
	fmt.Fprintln(w, branch+plain.Line(lines[0]))
	trunk := "   "
	if len(n.children) > 0 {
		trunk = "│  "
	}
	for _, note := range lines[1:] {
		fmt.Fprintln(w, indent+trunk+plain.Line(note))
	}
	for i, child := range n.children {
		if i < len(n.children)-1 {
			child.tree(w, indent+"├─ ", indent+"│  ")
		} else {
			child.tree(w, indent+"└─ ", indent+"   ")
		}
	}
}

// walk numbers the nodes from 1, parents first. A task's parent is 0.
func (g *Graph) walk(visit func(n *node, id, parent int)) {
	last := 0
	var descend func(nodes []*node, parent int)
	descend = func(nodes []*node, parent int) {
		for _, n := range nodes {
			last++
			visit(n, last, parent)
			descend(n.children, last)
		}
	}
	descend(g.tasks, 0)
}

// colour returns the colour of a node's border in a diagram.
func (n *node) colour() string {
	switch {
	case n.kind == denyNode || n.state == "revoked":
		return "red"
	case n.full:
		return "orange"
	case n.kind == allowNode:
		return "green"
	}
	return "gray"
}

func (n *node) label(escape func(string) string, lineBreak string) string {
	lines := n.lines()
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return strings.Join(lines, lineBreak)
}

func (g *Graph) dot(w io.Writer) {
	fmt.Fprintln(w, "digraph zanjir {\n  rankdir=LR;\n  node [shape=box, fontname=\"sans-serif\"];")
	g.walk(func(n *node, id, parent int) {
		fmt.Fprintf(w, "  n%d [color=%s, label=\"%s\\l\"];\n", id, n.colour(), n.label(plain.DOT, `\l`))
		if parent != 0 {
			fmt.Fprintf(w, "  n%d -> n%d;\n", parent, id)
		}
	})
	fmt.Fprintln(w, "}")
}

func (g *Graph) mermaid(w io.Writer) {
	fmt.Fprintln(w, "flowchart LR")
	g.walk(func(n *node, id, parent int) {
		fmt.Fprintf(w, "  n%d[\"%s\"]\n  style n%d stroke:%s\n", id, n.label(plain.Mermaid, "<br>"), id, n.colour())
		if parent != 0 {
			fmt.Fprintf(w, "  n%d --> n%d\n", parent, id)
		}
	})
}
