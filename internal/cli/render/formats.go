package render

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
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

func (n *node) tree(w io.Writer, branch, indent string) {
	fmt.Fprintln(w, branch+plain.Line(n.title))
	trunk := "   "
	if len(n.children) > 0 {
		trunk = "│  "
	}
	for _, note := range n.notes {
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

func (n *node) border() string { return cmp.Or(n.colour, "gray") }

func (n *node) label(escape func(string) string, lineBreak string) string {
	lines := append([]string{n.title}, n.notes...)
	for i, line := range lines {
		lines[i] = escape(line)
	}
	return strings.Join(lines, lineBreak)
}

func (g *Graph) dot(w io.Writer) {
	fmt.Fprintln(w, "digraph zanjir {\n  rankdir=LR;\n  node [shape=box, fontname=\"sans-serif\"];")
	g.walk(func(n *node, id, parent int) {
		fmt.Fprintf(w, "  n%d [color=%s, label=\"%s\\l\"];\n", id, n.border(), n.label(plain.DOT, `\l`))
		if parent != 0 {
			fmt.Fprintf(w, "  n%d -> n%d;\n", parent, id)
		}
	})
	fmt.Fprintln(w, "}")
}

func (g *Graph) mermaid(w io.Writer) {
	fmt.Fprintln(w, "flowchart LR")
	g.walk(func(n *node, id, parent int) {
		fmt.Fprintf(w, "  n%d[\"%s\"]\n  style n%d stroke:%s\n", id, n.label(plain.Mermaid, "<br>"), id, n.border())
		if parent != 0 {
			fmt.Fprintf(w, "  n%d --> n%d\n", parent, id)
		}
	})
}
