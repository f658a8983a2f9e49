package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// A decoder reads nodes and keeps the first error, so its callers need not
// check each step. A nil node is a missing one. Any value may be a secret in the
// wrong place, so an error gives its position and not its text.
type decoder struct {
	home string
	// drafts stand in for the files at their paths.
	drafts map[string][]byte
	logins map[string]Login
	// commands are the sources that exec:NAME stands for.
	commands map[string]credential.Source
	err      error
}

func (d *decoder) fail(n *node, format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%s: %s", n.at, fmt.Sprintf(format, args...))
	}
}

// check reports whether err is nil.
func (d *decoder) check(n *node, err error) bool {
	if err != nil {
		d.fail(n, "%v", err)
	}
	return err == nil
}

func (d *decoder) pairs(n *node) []pair {
	if n == nil || d.err != nil {
		return nil
	}
	if n.shape != mapping && n.shape != nothing {
		d.fail(n, "expected keys with values, each as `key: value` with a space after the colon")
	}
	return n.pairs
}

// word matches what is surely a mistyped key, and not a secret.
var word = regexp.MustCompile(`^[A-Za-z][a-z]{0,11}([_A-Z-][a-z]{1,11}){0,2}$`)

// keys checks that n is a mapping with none but the known keys.
func (d *decoder) keys(n *node, known ...string) {
	for _, p := range d.pairs(n) {
		if name := p.key.text; !slices.Contains(known, name) {
			shown := ""
			if word.MatchString(name) {
				shown = " " + name
			}
			d.fail(p.key, "unknown key%s; the nearest is %s (the keys here are %s)", shown, permission.Nearest(name, known), strings.Join(known, ", "))
		}
	}
}

// need returns the value of a key that must be there.
func (d *decoder) need(n *node, key string) *node {
	value := n.get(key)
	if value == nil {
		d.fail(n, "the key %s is missing here, or has no value", key)
		return &node{at: n.at}
	}
	return value
}

func (d *decoder) text(n *node) string {
	if n == nil {
		return ""
	}
	if n.shape == mapping || n.shape == sequence {
		d.fail(n, "expected one text: put quotes around it if it holds brackets, or a colon and a space")
	}
	return strings.TrimSpace(n.text)
}

// list takes one text for a list of one.
func (d *decoder) list(n *node) []*node {
	switch {
	case n == nil || d.err != nil:
		return nil
	case n.shape == scalar:
		return []*node{n}
	case n.shape == mapping:
		d.fail(n, "expected a list: begin each item with a hyphen and a space")
	}
	return n.items
}

func (d *decoder) span(n *node, otherwise time.Duration) time.Duration {
	if n == nil {
		return otherwise
	}
	span, err := timespan.Parse(d.text(n))
	if err != nil {
		d.fail(n, "expected a length of time with its unit, such as 90s, 15m, 12h or 7d")
	}
	return span
}

func (d *decoder) count(n *node, otherwise int) int {
	if n == nil {
		return otherwise
	}
	count, err := strconv.ParseInt(strings.ReplaceAll(d.text(n), "_", ""), 10, 32)
	if err != nil || count < 1 {
		d.fail(n, "expected a whole number from 1 to 2147483647, without commas")
	}
	return int(count)
}

// flag reads true or false, and takes a missing value for false.
func (d *decoder) flag(n *node) bool {
	text := strings.ToLower(d.text(n))
	if text != "" && text != "true" && text != "false" {
		d.fail(n, "expected true or false")
	}
	return text == "true"
}
