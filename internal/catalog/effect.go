package catalog

import (
	"net/http"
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
func (r *Route) effectOf(scope string) Effect {
	if r.choice == nil {
		return r.Effect
	}
	var all Effect
	for _, chosen := range r.choice.cases {
		if chosen.Scope == scope {
			all = all.with(chosen.Effect)
		}
	}
	return all
}

// Effect returns the effect of a scope, which reads only if all of its routes do.
// A scope that is not in the catalog writes.
func (c *Catalog) Effect(scope string) Effect { return c.scope(scope).Effect }
