package suggest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Up to few values are listed. Up to many are, unless they have something in common.
const few, many = 3, 16

// A family is the uses that one held permission admitted, and that have the same fields.
type family struct {
	*History
	under permission.Permission
	// ask says that they passed only with an approval.
	ask bool
	// notes takes a line for each pattern that stands for many values.
	notes map[string]bool
}

// learn returns the permissions that admit some rows of values, all within f.under.
// The rows agree on each column that is not free.
func (f family) learn(rows []permission.Fields, free []int) permission.Set {
	column := -1
	parts := map[string][]permission.Fields(nil)
	for _, c := range free {
		byValue := map[string][]permission.Fields{}
		for _, row := range rows {
			byValue[row[c].Values[0].Text] = append(byValue[row[c].Values[0].Text], row)
		}
		if !f.varied(rows, c, len(byValue)) {
			return f.split(byValue, free, c)
		} else if parts == nil || len(byValue) < len(parts) {
			column = c
			parts = byValue
		}
	}
	p := permission.Permission{Scope: f.under.Scope}
	var varied []string
	for c, field := range rows[0] {
		pattern := permission.Pattern{Field: field.Name, Text: field.Values[0].Text}
		limits := true
		if slices.Contains(free, c) {
			pattern, limits = widen(rows, c)
			varied = append(varied, field.Name)
		}
		p.Patterns = append(p.Patterns, f.within(pattern, limits)...)
	}
	if varied == nil {
		return permission.Set{p}
	}
	if f.turnedDown(p.Scope, f.ask, func(q request) bool { return q.admittedBy(p) }) {
		return f.split(parts, free, column)
	}
	f.notes[fmt.Sprintf("%s stands for %d requests that differed in %s", p, len(rows), strings.Join(varied, " and "))] = true
	return permission.Set{p}
}

// varied reports whether a column with n different values calls for a pattern.
func (f family) varied(rows []permission.Fields, column, n int) bool {
	// However many hosts were reached, that is no reason to reach another.
	if rows[0][column].Name == "host" || n <= few {
		return false
	}
	p, ok := widen(rows, column)
	if p.Op == permission.AtMost {
		// A number may be an id, unless somebody has bounded it.
		bounded := func(held permission.Pattern) bool { return held.Field == p.Field && held.Op == p.Op }
		return slices.ContainsFunc(f.under.Patterns, bounded)
	}
	if ok && p.Text != "/" {
		return true
	}
	// However many things were changed by their ids, that is no reason to change another.
	notID := func(row permission.Fields) bool { return !idLike.MatchString(row[column].Values[0].Text) }
	return n > many && (f.config.Effect(f.under.Scope) == catalog.Read || slices.ContainsFunc(rows, notID))
}

// idLike matches one word with a digit in it, as PROJ-101 is.
var idLike = regexp.MustCompile(`^[\w.:-]*\d[\w.:-]*$`)

func (f family) split(parts map[string][]permission.Fields, free []int, column int) (set permission.Set) {
	free = slices.DeleteFunc(slices.Clone(free), func(c int) bool { return c == column })
	for _, value := range sortedKeys(parts) {
		set = append(set, f.learn(parts[value], free)...)
	}
	return set
}

// within returns a pattern if a profile can spell it and it is no wider than
// what was held, and otherwise the pattern that was held, if any.
func (f family) within(pattern permission.Pattern, limits bool) []permission.Pattern {
	held := permission.Permission{Scope: f.under.Scope}
	if i := slices.IndexFunc(f.under.Patterns, func(p permission.Pattern) bool { return p.Field == pattern.Field }); i >= 0 {
		held.Patterns = f.under.Patterns[i : i+1]
	}
	p := permission.Permission{Scope: held.Scope, Patterns: []permission.Pattern{pattern}}
	if limits && held.Covers(p) && f.loads(p) {
		return p.Patterns
	} else if limits && pattern.Op == permission.Exact {
		f.notes[fmt.Sprintf("%s keeps the limit that it had on %s, if any: a profile cannot name a value that was seen", held.Scope, pattern.Field)] = true
	}
	return held.Patterns
}

// loads reports whether today's configuration would read p as it is.
func (h *History) loads(p permission.Permission) bool {
	// A parameter was tried as it was put in.
	p.Patterns = slices.DeleteFunc(slices.Clone(p.Patterns), func(p permission.Pattern) bool {
		_, isParam := paramIn(p)
		return isParam
	})
	text := p.String()
	set, err := permission.Expand([]string{text}, h.config)
	return err == nil && set[0].String() == text && !strings.ContainsAny(text, "\uFFFD\x00")
}

var number = regexp.MustCompile(`^\d+(\.\d+)?$`)

// widen returns a pattern that matches each value in a column: a bound, a
// folder or a mail domain. A start that values share by chance is not one.
func widen(rows []permission.Fields, column int) (_ permission.Pattern, ok bool) {
	name := rows[0][column].Name
	first := rows[0][column].Values[0].Text
	matches := func(p permission.Pattern, row permission.Fields) bool {
		return admits(permission.Permission{Patterns: []permission.Pattern{p}}, "", row[column:column+1])
	}
	bound := permission.Pattern{Field: name, Op: permission.AtMost, Text: "0"}
	start := first
	for _, row := range rows {
		value := row[column].Values[0].Text
		if number.MatchString(value) && !matches(bound, row) {
			if p, err := permission.Parse("s:" + name + "<=" + value); err == nil {
				bound = p.Patterns[0]
			}
		}
		for !strings.HasPrefix(value, start) {
			start = start[:len(start)-1]
		}
	}
	for _, p := range []permission.Pattern{
		bound,
		{Field: name, Op: permission.Prefix, Text: start[:strings.LastIndexByte(start, '/')+1]},
		{Field: name, Op: permission.Suffix, Text: strings.TrimPrefix(first, strings.SplitN(first, "@", 2)[0])},
	} {
		if p.Text != "" && !slices.ContainsFunc(rows, func(row permission.Fields) bool { return !matches(p, row) }) {
			return p, true
		}
	}
	return permission.Pattern{Field: name}, false
}

// compact spells a set with alternatives, joining the permissions that differ in one field alone.
func compact(set permission.Set) []string {
	type line struct {
		scope  string
		limits []string
	}
	var lines []line
	widest := 0
	for _, p := range set {
		l := line{scope: p.Scope}
		for _, pattern := range p.Patterns {
			l.limits = append(l.limits, pattern.String())
		}
		lines = append(lines, l)
		widest = max(widest, len(l.limits))
	}
	for column := widest - 1; column >= 0; column-- {
		var joined []line
		index := map[string]int{}
		for _, l := range lines {
			if column < len(l.limits) {
				field, text, _ := strings.Cut(l.limits[column], "=")
				key := fmt.Sprintf("%s %s %q %q", l.scope, field, l.limits[:column], l.limits[column+1:])
				if i, ok := index[key]; ok && !strings.HasSuffix(field, "<") {
					joined[i].limits[column] += "|" + text
					continue
				}
				index[key] = len(joined)
			}
			joined = append(joined, l)
		}
		lines = joined
	}
	texts := make([]string, len(lines))
	for i, l := range lines {
		texts[i] = l.scope
		if l.limits != nil {
			texts[i] += ":" + strings.Join(l.limits, ",")
		}
	}
	return texts
}
