package catalog

import (
	"net/http"
	"slices"
	"strings"
)

// An Effect says whether requests only read, or may change something. Sub-agents,
// blocks, suggest and the console all go by it.
type Effect string

// The effects.
const (
	Read  Effect = "read"
	Write Effect = "write"
)

// with returns the effect of two things together. The zero Effect is that of nothing.
func (e Effect) with(other Effect) Effect {
	if e == Write {
		return Write
	}
	return other
}

// effectOfMethod is the effect of a request about which nothing more is known.
func effectOfMethod(method string) Effect {
	if method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions {
		return Read
	}
	return Write
}

// effectOf returns the effect of a route's requests that get the given scope.
func (r *route) effectOf(scope string) Effect {
	if r.choice == nil {
		return r.effect
	}
	var all Effect
	for value, chosen := range r.choice.cases {
		if chosen == scope {
			all = all.with(r.choice.effects[value])
		}
	}
	return all
}

// Effect returns the effect of a scope, which reads only if all of its routes do.
// A scope that is not in the catalog writes.
func (c *Catalog) Effect(scope string) Effect {
	i, ok := slices.BinarySearchFunc(c.scopes, scope, func(s Scope, name string) int { return strings.Compare(s.Name, name) })
	if !ok {
		return Write
	}
	return c.scopes[i].Effect
}

// effect reads an effect that may be left out.
func (d *decoder) effect(n *node, otherwise Effect) Effect {
	switch e := Effect(d.text(n)); e {
	case "":
		return otherwise
	case Read, Write:
		return e
	default:
		d.fail(n, "an effect is read or write")
		return Write
	}
}

// routeEffect reads a route's effect. Where a value picks the scope, each value may have its own.
func (d *decoder) routeEffect(r *route, n *node) {
	if r.choice == nil {
		r.effect = d.effect(n, effectOfMethod(r.method))
		return
	}
	byValue := n != nil && n.shape == mapping
	r.choice.effects = map[string]Effect{}
	var values []string
	for value := range r.choice.cases {
		usual := effectOfMethod(r.method)
		if r.choice.by == byGraphQL {
			usual = Write
			if value == "query" {
				usual = Read
			}
		}
		given := n
		if byValue {
			given = n.get(value)
		}
		r.choice.effects[value] = d.effect(given, usual)
		values = append(values, value)
	}
	if byValue {
		slices.Sort(values)
		d.keys(n, values...)
	}
}
