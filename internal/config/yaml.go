package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/zanjir/zanjir/internal/text/textfile"
)

// A position is a place in a file of the configuration.
type position struct {
	file         string
	line, column int
}

func (p position) String() string { return fmt.Sprintf("%s:%d:%d", p.file, p.line, p.column) }

type shape uint8

const (
	nothing shape = iota
	scalar
	sequence
	mapping
)

// A node is a YAML value with its place. A scalar stays as it was written, so
// that 010 or no is never taken for something else.
type node struct {
	at    position
	shape shape
	text  string
	items []*node
	pairs []pair
}

type pair struct{ key, value *node }

// get returns the value of a key. A key with no value is as good as none.
func (n *node) get(key string) *node {
	if p := n.pair(key); p != nil && p.value.shape != nothing {
		return p.value
	}
	return nil
}

func (n *node) pair(key string) *pair {
	for i := 0; n != nil && i < len(n.pairs); i++ {
		if n.pairs[i].key.text == key {
			return &n.pairs[i]
		}
	}
	return nil
}

// meaning is the node without its places, or the order of its keys.
func (n *node) meaning() any {
	switch n.shape {
	case sequence:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.meaning()
		}
		return items
	case mapping:
		pairs := map[string]any{}
		for _, p := range n.pairs {
			if p.value.shape != nothing {
				pairs[p.key.text] = p.value.meaning()
			}
		}
		return pairs
	}
	return n.text
}

// plainSpace also undoes the no-break spaces that come with text pasted from a
// page. In a value, one can still be written as "\u00a0".
var plainSpace = strings.NewReplacer("\r\n", "\n", "\u00a0", " ")

// quoted matches what a message of the YAML parser may quote from the file.
var quoted = regexp.MustCompile(`\s*("(?:[^"\\]|\\.)*"|: .*$)`)

// readYAML returns the documents of a file.
func (d *decoder) readYAML(path string) []*node {
	raw, err := textfile.Read(path)
	if draft, ok := d.drafts[path]; ok {
		raw = draft
	} else if err != nil {
		d.err = errors.Join(d.err, err)
		return nil
	}
	c := converter{d, path, map[string]*node{}}
	file, err := parser.ParseBytes([]byte(plainSpace.Replace(string(raw))), 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		d.fail(c.node(syntax.GetToken()), "%s: indent with spaces, give each key once, and put quotes around a value that holds { } [ ] * or #", quoted.ReplaceAllString(syntax.GetMessage(), ""))
		return nil
	} else if err != nil {
		d.fail(c.node(nil), "the file is not YAML")
		return nil
	}
	var documents []*node
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); !directive && document.Body != nil {
			documents = append(documents, c.convert(document.Body))
		}
	}
	return documents
}

type converter struct {
	*decoder
	file    string
	anchors map[string]*node
}

func (c converter) node(t *token.Token) *node {
	if t == nil || t.Position == nil {
		return &node{at: position{c.file, 1, 1}}
	}
	return &node{at: position{c.file, t.Position.Line, t.Position.Column}}
}

func (c converter) convert(source ast.Node) *node {
	n := c.node(source.GetToken())
	switch source := source.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		n = c.convert(source.Value)
		c.anchors[source.Name.GetToken().Value] = n
	case *ast.AliasNode:
		if anchored := c.anchors[source.Value.GetToken().Value]; anchored != nil {
			return anchored
		}
		c.fail(n, "YAML reads a leading * as an alias: put quotes around the value")
	case *ast.TagNode:
		if source.Start.Value == "!!str" {
			return c.convert(source.Value)
		}
		c.fail(n, "YAML reads a leading ! as a tag: put quotes around the value")
	case *ast.LiteralNode:
		n.shape = scalar
		n.text = source.Value.Value
	case *ast.SequenceNode:
		n.shape = sequence
		for _, item := range source.Values {
			n.items = append(n.items, c.convert(item))
		}
	case *ast.MappingNode:
		c.mapping(n, source)
	default:
		n.shape = scalar
		n.text = source.GetToken().Value
	}
	if strings.ContainsAny(n.text, "\uFFFD\x00") {
		c.fail(n, "this text is not UTF-8: save the file as UTF-8")
	}
	return n
}

func (c converter) mapping(n *node, source *ast.MappingNode) {
	n.shape = mapping
	var inherited []*node
	for _, entry := range source.Values {
		key := c.convert(entry.Key)
		value := c.convert(entry.Value)
		switch {
		case !entry.Key.IsMergeKey():
			n.pairs = append(n.pairs, pair{key, value})
		case value.shape == sequence:
			inherited = append(inherited, value.items...)
		default:
			inherited = append(inherited, value)
		}
	}
	if len(n.pairs) > 0 && !source.IsFlowStyle {
		n.at = n.pairs[0].key.at
	}
	for _, parent := range inherited {
		for _, p := range c.pairs(parent) {
			if n.pair(p.key.text) == nil {
				n.pairs = append(n.pairs, p)
			}
		}
	}
}
