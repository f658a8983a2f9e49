package permission

import (
	"cmp"
	"strings"
	"unicode"
)

// An Op is the way in which a pattern compares its text with a value.
type Op uint8

// The four patterns: f=text, f=text*, f=*text and f<=number.
const (
	Exact Op = iota
	Prefix
	Suffix
	AtMost
)

// A Pattern limits one field.
type Pattern struct {
	Field string
	Op    Op
	Text  string
}

func (p Pattern) matches(value string) bool {
	switch p.Op {
	case Exact:
		return value == p.Text
	case Prefix:
		return strings.HasPrefix(value, p.Text) && !climbs(value)
	case Suffix:
		head, ok := strings.CutSuffix(value, p.Text)
		return ok && !strings.ContainsFunc(head, separates)
	default:
		n, ok := canonicalNumber(value)
		return ok && compareNumbers(n, p.Text) <= 0
	}
}

func (p Pattern) covers(q Pattern) bool {
	switch {
	case q.Op == Exact:
		return p.matches(q.Text)
	case q.Op != p.Op:
		return false
	case p.Op == Prefix:
		// Neither matches a value that climbs, so q's text need not be tested for it.
		return strings.HasPrefix(q.Text, p.Text)
	default:
		return p.matches(q.Text)
	}
}

var escaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `|`, `\|`, `*`, `\*`)

// Escape returns the pattern text that matches value and nothing else.
func Escape(value string) string { return escaper.Replace(value) }

func (p Pattern) String() string {
	switch text := Escape(p.Text); p.Op {
	case Prefix:
		return p.Field + "=" + text + "*"
	case Suffix:
		return p.Field + "=*" + text
	case AtMost:
		return p.Field + "<=" + text
	default:
		return p.Field + "=" + text
	}
}

// climbs reports whether value has a ".." path segment. A backslash counts as
// a separator because it is one to servers on Windows.
func climbs(value string) bool {
	if !strings.Contains(value, "..") {
		return false
	}
	for segment := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment == ".." {
			return true
		}
	}
	return false
}

// separates reports whether r could part one address from another in a list.
func separates(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }

// canonicalNumber drops the zeros that do not change a decimal number.
func canonicalNumber(s string) (string, bool) {
	whole, fraction, dotted := strings.Cut(s, ".")
	if !digits(whole) || dotted && !digits(fraction) {
		return "", false
	}
	if dotted {
		s = strings.TrimSuffix(strings.TrimRight(s, "0"), ".")
	}
	zeros := len(whole) - len(strings.TrimLeft(whole, "0"))
	return s[min(zeros, len(whole)-1):], true
}

func digits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// compareNumbers orders two canonical numbers exactly, at any length.
func compareNumbers(a, b string) int {
	aWhole, aFraction, _ := strings.Cut(a, ".")
	bWhole, bFraction, _ := strings.Cut(b, ".")
	return cmp.Or(cmp.Compare(len(aWhole), len(bWhole)), cmp.Compare(aWhole, bWhole), cmp.Compare(aFraction, bFraction))
}
