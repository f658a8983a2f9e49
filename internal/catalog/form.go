package catalog

import (
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// formKeys splits a form's name for a nested value, such as a[0][b] or a.b, and
// drops the indexes.
func formKeys(name string) []string {
	var keys []string
	for key := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		if len(keys) == 0 || strings.TrimLeft(key, "0123456789") != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

func formName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return unescape(strings.ReplaceAll(name, "+", " "), nil)
}

// formNames yields each name that any server finds in a query or a form. Some
// part the pairs at semicolons too.
func formNames(form string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for i := range len(form) + 1 {
			if i < len(form) && form[i] != '&' && form[i] != ';' {
				continue
			}
			if i > start && !yield(formName(form[start:i])) {
				return
			}
			start = i + 1
		}
	}
}

// A kinship is how a name in a form stands to a selector.
type kinship uint8

const (
	unrelated kinship = iota
	same
	// A variant is the same name to some servers only.
	variant
	// A container is a name that holds the field, or that the field holds.
	container
)

func (s *selector) kinship(name string) kinship {
	if len(s.keys) == 0 {
		return unrelated
	}
	keys := []string{name}
	if strings.ContainsAny(name, ".[]") {
		keys = formKeys(name)
		if len(keys) == 0 {
			return unrelated
		}
	}
	if slices.Equal(keys, s.keys) {
		return same
	}
	for i := range min(len(keys), len(s.keys)) {
		if looseKey(keys[i]) == s.loose[i] {
			continue
		}
		// PHP reads user.id as user_id.
		if len(keys) != len(s.keys) && looseKey(strings.Join(keys, "")) == strings.Join(s.loose, "") {
			return variant
		}
		return unrelated
	}
	if len(keys) == len(s.keys) {
		return variant
	}
	return container
}

// namedIn reports whether any server could find the field in a query or a form.
func (s *selector) namedIn(form string) bool {
	for name := range formNames(form) {
		if s.kinship(name) != unrelated {
			return true
		}
	}
	return false
}

// inForm finds a field in a query or a form. A repeated name gives several values.
func (s *selector) inForm(form string) (f finding, refused *refusal.Error) {
	for pair := range strings.SplitSeq(form, "&") {
		if strings.Contains(pair, ";") && s.namedIn(pair) {
			return f, ambiguous("the field %s is beside a semicolon, where some servers begin a new parameter: write it as %%3B, or use &", s.field)
		}
		switch s.kinship(formName(pair)) {
		case variant:
			return f, respelled(s)
		case container:
			f.misshapen = true
		case same:
			_, escaped, _ := strings.Cut(pair, "=")
			text, err := url.QueryUnescape(escaped)
			if err != nil {
				return f, ambiguous("the field %s has a %% that begins no escape: write it as %%25", s.field)
			}
			refused = f.add(s, permission.Value{Text: text})
			if refused != nil {
				return f, refused
			}
		}
	}
	return f, nil
}
