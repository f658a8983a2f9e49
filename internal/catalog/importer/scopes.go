package importer

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
	readOnly  = regexp.MustCompile(`(?i)(^|[^a-z])read([-_.]?only)?($|[^a-z])`)
	// preamble matches a segment that comes before an API's own names.
	preamble = regexp.MustCompile(`^(api|rest|v?\d+(\.\d+)*([a-z]+\d*)?)$`)
	// changes matches the path of a GET that is named for a change, as in /auth.revoke.
	changes = regexp.MustCompile(`(?i)[/.:](add|cancel|close|create|delete|disable|enable|log_?out|open|publish|push|remove|request|reset|revoke|send|set|uninstall|update)/?$`)
)

// nameScopes gives each operation its scope. Operations share one only if the
// description lets the same scopes of its own do both or, where it gives none,
// if they have one tag and both read or both write.
func nameScopes(service string, operations []*operation) {
	reach := map[string]int{}
	for _, op := range operations {
		if !op.reads() {
			// The service's own token may be wider than the scope that the description asks for.
			op.needs = slices.DeleteFunc(slices.Clone(op.needs), allReadOnly)
		}
		for i, set := range op.needs {
			// Slack's word for no scope.
			set = slices.DeleteFunc(slices.Sorted(slices.Values(set)), func(s string) bool { return s == "" || s == "none" })
			op.needs[i] = slices.Compact(set)
			reach[key(op.needs[i])]++
		}
	}
	names := map[string]string{}
	taken := map[string]bool{}
	name := func(op *operation, meaning, wanted string) {
		wanted = service + "." + strings.TrimPrefix(wanted, service+".")
		for n := 1; names[meaning] == ""; n++ {
			if candidate := numbered(wanted, n); !taken[candidate] {
				names[meaning] = candidate
				taken[candidate] = true
			}
		}
		op.scope = names[meaning]
	}
	// The API's own scopes have first call on their names.
	for _, op := range operations {
		if set := narrowest(op.needs, reach); set != nil {
			name(op, "own "+key(set), joinNames(set))
		}
	}
	for _, op := range operations {
		if op.scope == "" {
			scope := strings.TrimPrefix(op.group()+"."+op.access(), ".")
			name(op, "tag "+scope, scope)
		}
	}
}

func allReadOnly(set []string) bool {
	return !slices.ContainsFunc(set, func(scope string) bool { return !readOnly.MatchString(scope) })
}

func key(set []string) string { return strings.Join(set, " ") }

func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	return fmt.Sprintf("%s_%d", name, n)
}

// narrowest picks among sets that each suffice: a read-only one, then the one
// that admits the fewest operations, then the shortest.
func narrowest(needs [][]string, reach map[string]int) []string {
	needs = slices.DeleteFunc(slices.Clone(needs), func(set []string) bool { return len(set) == 0 })
	if len(needs) == 0 {
		return nil
	}
	writes := func(set []string) int {
		return len(slices.DeleteFunc(slices.Clone(set), readOnly.MatchString))
	}
	return slices.MinFunc(needs, func(a, b []string) int {
		return cmp.Or(min(writes(a), 1)-min(writes(b), 1), reach[key(a)]-reach[key(b)], len(key(a))-len(key(b)))
	})
}

// joinNames names scopes that are needed together, giving once what they share:
// im:read and mpim:read become im-mpim.read.
func joinNames(set []string) string {
	var names [][]string
	for _, scope := range set {
		names = append(names, strings.Split(ownName(scope), "."))
	}
	shared := func(word func([]string) string) bool {
		return !slices.ContainsFunc(names, func(n []string) bool { return len(n) < 2 || word(n) != word(names[0]) })
	}
	var start, end string
	for shared(func(n []string) string { return n[0] }) {
		start += names[0][0] + "."
		for i, n := range names {
			names[i] = n[1:]
		}
	}
	for shared(func(n []string) string { return n[len(n)-1] }) {
		end = "." + names[0][len(names[0])-1] + end
		for i, n := range names {
			names[i] = n[:len(n)-1]
		}
	}
	middles := make([]string, len(names))
	for i, n := range names {
		middles[i] = strings.Join(n, ".")
	}
	return start + strings.Join(middles, "-") + end
}

// ownName spells an API's scope in the letters that a scope here may have. Of a URL it keeps the end.
func ownName(scope string) string {
	if u, err := url.Parse(scope); err == nil && u.Host != "" {
		path := strings.Trim(u.Path, "/")
		scope = cmp.Or(strings.TrimPrefix(path, "auth/"), u.Host)
	}
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(scope, "."), "."), "scope")
}

// group is the operation's tag or, without one, the first name in its path.
func (op *operation) group() string {
	for _, name := range slices.Concat([]string{op.tag}, op.segments()) {
		if group := strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "_"), "_."); group != "" && !strings.Contains(name, "{") {
			return group
		}
	}
	return ""
}

// segments returns those of the path, from the first that is the API's own.
func (op *operation) segments() []string {
	segments := strings.FieldsFunc(strings.ToLower(op.path), func(r rune) bool { return r == '/' })
	for len(segments) > 0 && preamble.MatchString(segments[0]) {
		segments = segments[1:]
	}
	return segments
}

func (op *operation) access() string {
	switch {
	case op.connects:
		return "connect"
	case op.reads():
		return "read"
	}
	return "write"
}

func (op *operation) reads() bool { return op.safe() && !op.connects && !changes.MatchString(op.path) }

func (op *operation) safe() bool {
	return op.method == "GET" || op.method == "HEAD" || op.method == "OPTIONS"
}
