package permission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/zanjir/zanjir/internal/refusal"
)

// MaxPermissions bounds the permissions of one grant, after expansion.
const MaxPermissions = 1024

// maxText bounds one list after expansion, which repeats a long pattern for each
// alternative of another field. An entry must fit in a line of a bundle.
const maxText = 256 << 10

// A Vocabulary is the scopes that exist today.
type Vocabulary interface {
	// ScopeNames lists every scope, sorted.
	ScopeNames() []string
	// FieldNames lists the fields of a scope.
	FieldNames(scope string) []string
	// Explicit reports whether a wildcard leaves a scope out of a grant.
	Explicit(scope string) bool
	// Normalize gives a pattern the form that the field's values have, such as
	// lower case for a host, or says why no value could match it.
	Normalize(scope string, p Pattern) (Pattern, error)
}

// Expand reads permissions as users type them, and returns the Set that a grant
// holds: sorted, and without alternatives, wildcard scopes or repeats.
func Expand(texts []string, v Vocabulary) (Set, error) { return expand(texts, v, false) }

// ExpandCeiling is Expand for a principal's ceiling. It keeps wildcard scopes,
// so that a ceiling of "*" covers services that are added later.
func ExpandCeiling(texts []string, v Vocabulary) (Set, error) { return expand(texts, v, true) }

// TooMany is the refusal of a grant with more than MaxPermissions.
func TooMany() *refusal.Error {
	return refusal.New(refusal.TooLarge, "a grant holds at most %d permissions after expansion: use a prefix in place of a long list", MaxPermissions)
}

func tooLong() error {
	return refusal.New(refusal.TooLarge,
		"a list of permissions is limited to %d KiB after expansion: use a prefix in place of long values", maxText>>10)
}

func expand(texts []string, v Vocabulary, keepWildcards bool) (Set, error) {
	found := map[string]Permission{}
	size := 0
	for _, text := range texts {
		s, err := parseShorthand(text)
		if err != nil {
			return nil, invalid(text, err)
		}
		scopes, err := s.resolve(v, keepWildcards)
		if err != nil {
			return nil, invalid(text, err)
		}
		if s.size() > MaxPermissions {
			return nil, TooMany()
		}
		if keepWildcards {
			scopes = scopes[:1]
		}
		for _, scope := range scopes {
			for _, p := range s.multiply(scope) {
				if p, err = normalize(p, v); err != nil {
					return nil, invalid(text, err)
				}
				if keepWildcards {
					p.Scope = s.scope
				}
				spelled := p.String()
				if _, repeat := found[spelled]; !repeat {
					found[spelled] = p
					size = size + len(spelled)
				}
				if size > maxText {
					return nil, tooLong()
				}
			}
			if len(found) > MaxPermissions {
				return nil, TooMany()
			}
		}
	}
	set := make(Set, 0, len(found))
	for _, text := range slices.Sorted(maps.Keys(found)) {
		set = append(set, found[text])
	}
	return set, nil
}

func normalize(p Permission, v Vocabulary) (Permission, error) {
	out := Permission{Scope: p.Scope}
	for _, pattern := range p.Patterns {
		pattern, err := v.Normalize(p.Scope, pattern)
		if err != nil {
			return out, err
		}
		out.Patterns = append(out.Patterns, pattern)
	}
	return out, nil
}

func (s shorthand) size() int {
	n := 1
	for _, a := range s.fields {
		n = min(n*max(1, len(a.patterns)), MaxPermissions+1)
	}
	return n
}

// resolve returns the scopes that s names and that have all of its fields.
// A ceiling's wildcard covers explicit scopes too, or nobody could grant them.
func (s shorthand) resolve(v Vocabulary, ceiling bool) ([]string, error) {
	scopes, err := Resolve(s.scope, v)
	if err != nil {
		return nil, err
	}
	if !ceiling && strings.HasSuffix(s.scope, "*") {
		first := scopes[0]
		scopes = slices.DeleteFunc(scopes, v.Explicit)
		if len(scopes) == 0 {
			return nil, fmt.Errorf("no wildcard includes %s: name it", first)
		}
	}
	for _, a := range s.fields {
		var known []string
		scopes = slices.DeleteFunc(scopes, func(scope string) bool {
			fields := v.FieldNames(scope)
			known = append(known, fields...)
			return !slices.Contains(fields, a.field)
		})
		if len(scopes) > 0 {
			continue
		}
		if len(known) == 0 {
			return nil, fmt.Errorf("%s has no fields to limit", s.scope)
		}
		return nil, fmt.Errorf("%s has no field %s; the nearest is %s", s.scope, a.field, Nearest(a.field, known))
	}
	return scopes, nil
}

// Resolve returns the scopes that a name, which may end in "*", stands for.
// If there are none, the error gives the nearest known name.
func Resolve(name string, v Vocabulary) ([]string, error) {
	all := v.ScopeNames()
	var scopes []string
	for _, scope := range all {
		if scopeCovers(name, scope) {
			scopes = append(scopes, scope)
		}
	}
	if len(scopes) == 0 {
		return nil, fmt.Errorf("there is no scope %.100s; the nearest is %s (`zanjir scopes` lists them)", name, Nearest(name, all))
	}
	return scopes, nil
}

// Nearest returns the known name that is most like name, or "" if none is known.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), 100)])
	best := ""
	least := 0
	for _, k := range known {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(k)); best == "" || d < least {
			best = k
			least = d
		}
	}
	return best
}
