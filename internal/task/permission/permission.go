// Package permission is the language in which authority is written.
//
// It promises one thing: if P covers Q, then P matches every request that Q
// matches. The language is small so that covering is decidable and exact. An
// empty Set matches nothing, and no pattern matches an absent value.
package permission

import (
	"slices"
	"strings"
)

// A Permission is a scope with at most one pattern for each field, in order of
// field name. Only in a ceiling may the scope end in "*".
type Permission struct {
	Scope    string
	Patterns []Pattern
}

// String returns the one spelling of p, which Parse reads back.
func (p Permission) String() string {
	var b strings.Builder
	b.WriteString(p.Scope)
	separator := ":"
	for _, pattern := range p.Patterns {
		b.WriteString(separator + pattern.String())
		separator = ","
	}
	return b.String()
}

// Wildcard reports whether p stands for many scopes.
func (p Permission) Wildcard() bool { return strings.HasSuffix(p.Scope, "*") }

// Covers reports whether p matches everything that q does.
func (p Permission) Covers(q Permission) bool {
	if !scopeCovers(p.Scope, q.Scope) {
		return false
	}
	for _, outer := range p.Patterns {
		inner, ok := q.pattern(outer.Field)
		if !ok || !outer.covers(inner) {
			return false
		}
	}
	return true
}

func (p Permission) pattern(field string) (Pattern, bool) {
	for _, pattern := range p.Patterns {
		if pattern.Field == field {
			return pattern, true
		}
	}
	return Pattern{}, false
}

func scopeCovers(outer, inner string) bool {
	if prefix, ok := strings.CutSuffix(outer, "*"); ok {
		return strings.HasPrefix(inner, prefix)
	}
	return outer == inner
}

// A Set is a list of permissions, any of which may admit a request.
type Set []Permission

// Strings spells each permission. The result is never nil.
func (s Set) Strings() []string {
	out := make([]string, len(s))
	for i, p := range s {
		out[i] = p.String()
	}
	return out
}

// Covers reports whether one permission of s covers q.
func (s Set) Covers(q Permission) bool {
	return slices.ContainsFunc(s, func(p Permission) bool { return p.Covers(q) })
}

// Outside returns the permissions of s that outer does not cover. There are
// none when s is a subset of outer.
func (s Set) Outside(outer Set) Set {
	var out Set
	for _, p := range s {
		if !outer.Covers(p) {
			out = append(out, p)
		}
	}
	return out
}

// Intersect returns permissions that match only what both s and other do. Where one
// permission limits a field by its start and another by its end, they share nothing.
func (s Set) Intersect(other Set) Set {
	var out Set
	for _, p := range s {
		for _, q := range other {
			if both, ok := p.intersect(q); ok && !out.Covers(both) {
				out = append(out.Outside(Set{both}), both)
			}
		}
	}
	return out
}

func (p Permission) intersect(q Permission) (Permission, bool) {
	if p.Scope != q.Scope {
		return p, false
	}
	both := Permission{Scope: p.Scope, Patterns: slices.Clone(p.Patterns)}
	for _, pattern := range q.Patterns {
		i, found := slices.BinarySearchFunc(both.Patterns, pattern.Field, func(p Pattern, field string) int {
			return strings.Compare(p.Field, field)
		})
		switch {
		case !found:
			both.Patterns = slices.Insert(both.Patterns, i, pattern)
		case both.Patterns[i].covers(pattern):
			both.Patterns[i] = pattern
		case !pattern.covers(both.Patterns[i]):
			return p, false
		}
	}
	return both, true
}

// Within reports whether s is a subset of outer.
func (s Set) Within(outer Set) bool {
	return !slices.ContainsFunc(s, func(p Permission) bool { return !outer.Covers(p) })
}

// InScopes returns the permissions of s in the given scopes, which may end in "*".
func (s Set) InScopes(scopes ...string) Set {
	var out Set
	for _, p := range s {
		if slices.ContainsFunc(scopes, func(scope string) bool { return scopeCovers(scope, p.Scope) }) {
			out = append(out, p)
		}
	}
	return out
}

// Tests reports whether a permission of s in scope has a pattern on field.
func (s Set) Tests(scope, field string) bool {
	return slices.ContainsFunc(s, func(p Permission) bool {
		_, ok := p.pattern(field)
		return ok && p.Scope == scope
	})
}
