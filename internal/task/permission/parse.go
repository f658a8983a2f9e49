package permission

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/refusal"
)

var (
	scopeName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	fieldName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
)

// maxFields bounds the fields that one permission limits.
const maxFields = 64

// ValidScope reports whether name can be written as a scope.
func ValidScope(name string) bool { return scopeName.MatchString(name) }

// ValidField reports whether name can be written as a field.
func ValidField(name string) bool { return fieldName.MatchString(name) }

func validScopeOrWildcard(name string) bool {
	return name == "*" || ValidScope(strings.TrimSuffix(name, "*"))
}

// A shorthand is a permission as typed: each field may have alternatives, and
// one that was given as "*" has none.
type shorthand struct {
	scope  string
	fields []alternatives
}

type alternatives struct {
	field    string
	patterns []Pattern
}

// Parse reads one permission without alternatives, as String spells it.
func Parse(text string) (Permission, error) {
	s, err := parseShorthand(text)
	if err != nil {
		return Permission{}, invalid(text, err)
	}
	if slices.ContainsFunc(s.fields, func(a alternatives) bool { return len(a.patterns) > 1 }) {
		return Permission{}, invalid(text, errors.New("give one permission, without |"))
	}
	return s.multiply(s.scope)[0], nil
}

// ParseSet reads permissions that are already expanded.
func ParseSet(texts []string) (Set, error) {
	var set Set
	for _, text := range texts {
		p, err := Parse(text)
		if err != nil {
			return nil, err
		}
		set = append(set, p)
	}
	return slices.Clip(set), nil
}

func invalid(text string, cause error) error {
	return refusal.New(refusal.InvalidRequest, "permission %.200q: %v", text, cause)
}

func parseShorthand(text string) (shorthand, error) {
	if !utf8.ValidString(text) {
		return shorthand{}, errors.New("it is not UTF-8")
	}
	scope, limits, limited := strings.Cut(text, ":")
	s := shorthand{scope: strings.TrimSpace(scope)}
	if !validScopeOrWildcard(s.scope) {
		return s, errors.New("write SCOPE or SCOPE:FIELD=PATTERN, such as web.read:host=example.com")
	}
	if !limited {
		return s, nil
	}
	parts := splitUnescaped(limits, ',')
	if len(parts) > maxFields {
		return s, fmt.Errorf("a permission limits at most %d fields", maxFields)
	}
	for _, limit := range parts {
		a, err := parseLimit(limit)
		if err != nil {
			return s, err
		}
		s.fields = append(s.fields, a)
	}
	slices.SortFunc(s.fields, func(a, b alternatives) int { return strings.Compare(a.field, b.field) })
	for i := 1; i < len(s.fields); i++ {
		if name := s.fields[i].field; name == s.fields[i-1].field {
			return s, fmt.Errorf("the field %s is limited twice: write %s=a|b for either value", name, name)
		}
	}
	return s, nil
}

func parseLimit(limit string) (alternatives, error) {
	name, text, ok := strings.Cut(limit, "=")
	name, bound := strings.CutSuffix(name, "<")
	a := alternatives{field: strings.TrimSpace(name)}
	if !ok || !ValidField(a.field) {
		return a, fmt.Errorf(`%.60q is not FIELD=PATTERN or FIELD<=NUMBER: write a comma in a value as \, and give each permission separately`, limit)
	}
	if bound {
		n, ok := canonicalNumber(strings.TrimSpace(text))
		if !ok {
			return a, fmt.Errorf("%s<= needs digits with an optional fraction, not %.60q", a.field, text)
		}
		a.patterns = []Pattern{{a.field, AtMost, n}}
		return a, nil
	}
	choices := splitUnescaped(text, '|')
	for _, choice := range choices {
		p, err := parsePattern(a.field, choice)
		if err != nil {
			return a, err
		}
		a.patterns = append(a.patterns, p)
	}
	if slices.Contains(choices, "*") {
		a.patterns = nil
	}
	return a, nil
}

func parsePattern(field, text string) (Pattern, error) {
	p := Pattern{Field: field}
	switch parts := splitUnescaped(text, '*'); {
	case len(parts) == 1:
	case len(parts) == 2 && parts[1] == "":
		p.Op = Prefix
		text = parts[0]
	case len(parts) == 2 && parts[0] == "":
		p.Op = Suffix
		text = parts[1]
	default:
		return p, fmt.Errorf(`the pattern on %s may have one *, at its start or its end: write \* for the character itself`, field)
	}
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' {
			i++
			if i == len(text) || !strings.ContainsRune(`,|*\{`, rune(text[i])) {
				return p, fmt.Errorf(
					`a backslash in the pattern on %s escapes only , | * { and \: write \\ for the character itself`, field)
			}
		}
		b.WriteByte(text[i])
	}
	p.Text = b.String()
	if p.Op == Prefix && climbs(p.Text+"x") {
		return p, fmt.Errorf("the prefix on %s has a .. segment, so it could match nothing", field)
	}
	return p, nil
}

// splitUnescaped splits at each separator that no backslash escapes, and keeps the escapes.
func splitUnescaped(text string, separator byte) []string {
	var parts []string
	start := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case separator:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// multiply returns one permission in scope for each choice among the alternatives.
func (s shorthand) multiply(scope string) Set {
	set := Set{{Scope: scope}}
	for _, a := range s.fields {
		if len(a.patterns) == 0 {
			continue
		}
		next := make(Set, 0, len(set)*len(a.patterns))
		for _, p := range set {
			for _, pattern := range a.patterns {
				next = append(next, Permission{scope, append(slices.Clip(p.Patterns), pattern)})
			}
		}
		set = next
	}
	return set
}
