package catalog

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A router holds a service's routes twice: as they are written, and as a
// forgiving server compares them.
type router struct {
	exact, loose tree
	// guarded keeps * from matching the methods that echo a request, credential and all.
	guarded bool
}

// A tree has one level for each segment of a path.
type tree struct {
	literals map[string]*tree
	// patterns are the children with parameters, the best first.
	patterns []*tree
	part     part
	// span follows a parameter that takes one or more segments, before the end of a route.
	span *tree
	// routes end here, and rests take whatever follows.
	routes, rests []*Route
}

func (rt *router) add(r *Route) error {
	leaf := rt.exact.leaf(r.parts)
	for _, other := range *leaf {
		if other.method == r.method {
			return fmt.Errorf("the route %s cannot be told apart from %s at %s: remove one", r, other, other.Place)
		}
	}
	*leaf = append(*leaf, r)

	var parts []part
	for _, p := range r.parts {
		if p.literal() {
			if text := looseSegment(p[0]); text != "" {
				parts = append(parts, part{text})
			}
			continue
		}
		lower := make(part, len(p))
		for i, text := range p {
			lower[i] = foldCase(text)
		}
		parts = append(parts, lower)
	}
	leaf = rt.loose.leaf(parts)
	*leaf = append(*leaf, r)
	return nil
}

func (t *tree) leaf(parts []part) *[]*Route {
	for i, p := range parts {
		if p.rest() && i == len(parts)-1 {
			return &t.rests
		}
		t = t.child(p)
	}
	return &t.routes
}

func (t *tree) child(p part) *tree {
	if p.rest() {
		t.span = cmp.Or(t.span, &tree{})
		return t.span
	}
	if p.literal() {
		if t.literals == nil {
			t.literals = map[string]*tree{}
		}
		if t.literals[p[0]] == nil {
			t.literals[p[0]] = &tree{}
		}
		return t.literals[p[0]]
	}
	i, found := slices.BinarySearchFunc(t.patterns, p, func(child *tree, p part) int {
		return cmp.Or(cmp.Compare(p.rank(), child.part.rank()), slices.Compare(child.part, p))
	})
	if !found {
		t.patterns = slices.Insert(t.patterns, i, &tree{part: p})
	}
	return t.patterns[i]
}

// A verb is a request's method, and whether * stands for it.
type verb struct {
	method string
	wild   bool
}

func (rt *router) verb(method string) verb {
	return verb{method, !rt.guarded || method != http.MethodTrace && method != "TRACK"}
}

// choose prefers the method itself, then GET for HEAD, then *.
func (v verb) choose(routes []*Route) *Route {
	var best *Route
	for _, r := range routes {
		switch {
		case r.method == v.method:
			return r
		case r.method == http.MethodGet && v.method == http.MethodHead, r.method == "*" && v.wild && best == nil:
			best = r
		}
	}
	return best
}

// find tries the better child first. A route has at most one span, so the time is linear in the path.
func (t *tree) find(v verb, segments []string) *Route {
	if len(segments) == 0 {
		return cmp.Or(v.choose(t.routes), v.choose(t.rests))
	}
	if child := t.literals[segments[0]]; child != nil {
		if r := child.find(v, segments[1:]); r != nil {
			return r
		}
	}
	for _, child := range t.patterns {
		if _, ok := child.part.match(segments[0], nil); ok {
			if r := child.find(v, segments[1:]); r != nil {
				return r
			}
		}
	}
	// The shortest span leaves the most to the route's own text.
	for taken := 1; t.span != nil && taken < len(segments); taken++ {
		if r := t.span.find(v, segments[taken:]); r != nil {
			return r
		}
	}
	return v.choose(t.rests)
}

// A reading is a path's segments as different servers see them.
type reading struct {
	// exact is decoded once. loose is that, loosened.
	exact, loose []string
	// flat is loose after flatten, or nil if that changes nothing.
	flat []string
}

// below returns what follows the site's base in a path that is under it, as it was sent.
func (s *site) below(path string) string {
	for range s.base {
		i := strings.IndexByte(path[1:], '/')
		if i < 0 {
			return ""
		}
		path = path[1+i:]
	}
	return path
}

// within returns the reading of the path below a site's base.
func (p reading) within(s *site) reading {
	p.exact = p.exact[len(s.base):]
	p.loose = p.loose[len(s.looseBase):]
	if hasPrefix(p.flat, s.looseBase) {
		p.flat = p.flat[len(s.looseBase):]
	}
	return p
}

func hasPrefix(segments, prefix []string) bool {
	return len(segments) >= len(prefix) && slices.Equal(segments[:len(prefix)], prefix)
}

// rival returns a route of another scope that an upstream may take the path
// for, in place of r.
func (rt *router) rival(r *Route, v verb, raw string, p reading) *Route {
	beats := func(other *Route) bool {
		return other != nil && other.Scope != r.Scope && slices.Compare(other.rank, r.rank) > 0
	}
	if other := rt.loose.find(v, p.loose); beats(other) {
		return other
	}
	if p.flat == nil {
		return nil
	}
	// An encoded slash is at home in a parameter, unless it hides another route's literal.
	if other := rt.loose.find(v, p.flat); beats(other) && (other.literals > r.literals || r.parts[len(r.parts)-1].rest()) {
		return other
	}
	// Some servers match before they decode.
	undecoded := segments(nil, raw, func(c byte) bool { return c > ' ' && c <= '~' })
	if other := rt.exact.find(v, undecoded); other != nil && other.Scope != r.Scope {
		return other
	}
	return nil
}
