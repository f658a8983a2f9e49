// Package plain keeps untrusted text as text.
//
// Purposes, step names and paths are written by agents. Whatever they hold,
// what these functions return cannot move a cursor, reorder or forge a line,
// end a label, or start a formula or a command. Nothing is dropped: what cannot
// be shown is spelled as an escape.
package plain

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// shown reports whether r may reach a screen as itself. Persian words and emoji
// need the two joiners, which neither move nor hide their neighbours.
func shown(r rune) bool { return unicode.IsGraphic(r) || r == '\u200c' || r == '\u200d' }

// Line returns s for one line of a terminal. Controls, line breaks, direction
// marks and bytes that are not UTF-8 are spelled as in Go: \n, \x1b, \u202e.
func Line(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if shown(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Paragraph is [Line] for a message of several lines. All but the first are
// indented, so that none can pass for the start of another message.
func Paragraph(s string) string {
	lines := strings.Split(strings.TrimRight(s, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = Line(strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "  "))
	}
	return strings.Join(lines, "\n  ")
}

// JSON returns an encoded document with the same value, in which the controls
// that JSON lets a string hold raw are escaped too.
func JSON(document string) string {
	var b strings.Builder
	for _, r := range document {
		if r < ' ' || shown(r) { // Below a space, only the document's own layout is raw.
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// Graphviz reads backslash codes and HTML entities even in a quoted label.
var dot = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`, `<`, `&lt;`, `>`, `&gt;`)

// DOT returns s for use between the quotes of a Graphviz label.
func DOT(s string) string { return dot.Replace(Line(s)) }

// Mermaid returns s for use between the quotes of a Mermaid label. Mermaid finds
// HTML, Markdown, directives, icons and formulas there, so all but a few
// punctuation marks become entity codes.
func Mermaid(s string) string {
	var b strings.Builder
	s = Line(s)
	for i, r := range s {
		// Inside a word, as in an id, an underscore means nothing to Markdown.
		inWord := r == '_' && 0 < i && i < len(s)-1 && alphanumeric(rune(s[i-1])) && alphanumeric(rune(s[i+1]))
		if inWord || r >= utf8.RuneSelf || alphanumeric(r) || strings.ContainsRune(" .,-/=", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}

// Cell returns s for a CSV writer. What a spreadsheet would take for a formula
// gets a leading apostrophe.
func Cell(s string) string {
	s = Line(s)
	if first, _ := utf8.DecodeRuneInString(strings.TrimSpace(s)); strings.ContainsRune("=+-@＝＋－＠", first) {
		return "'" + s
	}
	return s
}

// Shell returns s as one word of a POSIX shell, fit to print and to paste.
func Shell(s string) string {
	special := func(r rune) bool { return !alphanumeric(r) && !strings.ContainsRune("_-.,:/=@+%", r) }
	if s != "" && s[0] != '=' && !strings.ContainsFunc(s, special) {
		return s
	}
	if Line(s) == s {
		return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
	}
	// A shell too old for $'…' sees ordinary quotes, so no quote may be inside.
	var b strings.Builder
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '\'' || c == '\\' {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
