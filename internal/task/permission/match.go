package permission

import (
	"slices"
	"strings"
)

// MaxCombinations bounds the ways to pick one value from each field of a request.
const MaxCombinations = 1024

// A Value is one value of a field. The zero Value is the empty text.
type Value struct {
	Text string
	// Absent marks a value that was missing or null.
	Absent bool
	// Length and SHA256 (in hex) are set when Text is only the start of a value
	// too long to record. No pattern matches such a value.
	Length uint64
	SHA256 string
}

func (v Value) whole() bool { return !v.Absent && v.SHA256 == "" }

// A Field is a named part of a request. With no values it is absent.
type Field struct {
	Name   string
	Values []Value
}

// Text returns a field with the given values.
func Text(name string, values ...string) Field {
	f := Field{Name: name, Values: make([]Value, len(values))}
	for i, v := range values {
		f.Values[i].Text = v
	}
	return f
}

// Fields are what a request is judged on, each name at most once.
type Fields []Field

// Sort puts the fields in the order in which they are recorded.
func (fields Fields) Sort() {
	slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
}

// Combinations counts the ways to pick one value from each field, but stops
// once it is past MaxCombinations.
func (fields Fields) Combinations() int {
	n := 1
	for _, f := range fields {
		n *= max(1, len(f.Values))
		if n > MaxCombinations {
			break
		}
	}
	return n
}

// Matches reports whether every combination of the fields' values is matched
// by some permission of s. Past MaxCombinations, nothing matches.
func (s Set) Matches(scope string, fields Fields) bool {
	n := fields.Combinations()
	if n > MaxCombinations {
		return false
	}
combinations:
	for combination := range n {
		for i := range s {
			if s[i].Scope == scope && s[i].matches(fields, combination) {
				continue combinations
			}
		}
		return false
	}
	return true
}

func (p *Permission) matches(fields Fields, combination int) bool {
	// Exact patterns go first: they are the cheapest, and rule most permissions out.
	for _, exact := range [...]bool{true, false} {
		for i := range p.Patterns {
			if pattern := &p.Patterns[i]; exact == (pattern.Op == Exact) {
				if v := fields.pick(pattern.Field, combination); v == nil || !v.whole() || !pattern.matches(v.Text) {
					return false
				}
			}
		}
	}
	return true
}

// pick returns the named field's value in a combination, which is a number
// with one digit for each field.
func (fields Fields) pick(name string, combination int) *Value {
	for i := range fields {
		values := fields[i].Values
		switch {
		case len(values) == 0:
		case fields[i].Name != name:
			if combination > 0 {
				combination /= len(values)
			}
		case combination == 0:
			return &values[0]
		default:
			return &values[combination%len(values)]
		}
	}
	return nil
}

// Needed spells a permission, perhaps with alternatives, that matches the
// request. It limits each field that limit accepts and a pattern can match.
func Needed(scope string, fields Fields, limit func(field string) bool) string {
	var patterns []string
	for _, f := range fields {
		if len(f.Values) == 0 || !limit(f.Name) || slices.ContainsFunc(f.Values, func(v Value) bool { return !v.whole() }) {
			continue
		}
		texts := make([]string, len(f.Values))
		for i, v := range f.Values {
			texts[i] = Escape(v.Text)
		}
		slices.Sort(texts)
		patterns = append(patterns, f.Name+"="+strings.Join(slices.Compact(texts), "|"))
	}
	if len(patterns) == 0 {
		return scope
	}
	return scope + ":" + strings.Join(patterns, ",")
}

// Unlimited returns the names of those fields on which a permission, as Needed spells it, has no pattern.
func Unlimited(text string, fields Fields) (names []string) {
	s, _ := parseShorthand(text)
	for _, f := range fields {
		if !slices.ContainsFunc(s.fields, func(a alternatives) bool { return a.field == f.Name }) {
			names = append(names, f.Name)
		}
	}
	return names
}
