// Package jsonwalk reads JSON in place. Decoding into Go values would drop
// repeated keys, reorder members and round numbers, and a gateway must see a
// text as its receiver will.
package jsonwalk

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is the text of one JSON value, with no space around it. The empty Value is a missing one.
type Value []byte

const space = " \t\r\n"

var isSpace = [256]bool{' ': true, '\t': true, '\r': true, '\n': true}

// Trim returns text as a Value, without checking it.
func Trim(text []byte) Value {
	if len(text) > 0 && text[0] > ' ' && text[len(text)-1] > ' ' {
		return text
	}
	return bytes.Trim(text, space)
}

// Same reports whether two texts are one value but for their spacing and escapes.
func Same(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, errX := jsontext.AppendFormat(nil, a, jsontext.AllowInvalidUTF8(true))
	y, errY := jsontext.AppendFormat(nil, b, jsontext.AllowInvalidUTF8(true))
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func (v Value) begins(c byte) bool { return len(v) > 0 && v[0] == c }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return v.begins('{') }

// IsList reports whether v is a list.
func (v Value) IsList() bool { return v.begins('[') }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.begins('"') }

// IsNone reports whether v is missing or null.
func (v Value) IsNone() bool { return len(v) == 0 || string(v) == "null" }

// Text returns a string's text. It is exact unless v is no string, or had to be repaired to be Unicode.
func (v Value) Text() (text string, exact bool) {
	if !v.IsString() {
		return "", false
	}
	if inner, plain := v.plain(); plain {
		return string(inner), true
	}
	unquoted, err := jsontext.AppendUnquote(make([]byte, 0, 64), v)
	return string(unquoted), err == nil
}

// plain returns what stands between a string's quotes, if that is its text in ASCII, as most keys are.
func (v Value) plain() ([]byte, bool) {
	if len(v) < 2 || v[len(v)-1] != '"' {
		return nil, false
	}
	inner := v[1 : len(v)-1]
	for _, c := range inner {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return nil, false
		}
	}
	return inner, true
}

// Is reports whether v is a string with this text.
func (v Value) Is(text string) bool {
	if !v.IsString() {
		return false
	}
	if inner, plain := v.plain(); plain {
		return string(inner) == text
	}
	return v.Unquote() == text
}

// Unquote is Text for a caller who accepts repairs.
func (v Value) Unquote() string {
	text, _ := v.Text()
	return text
}

// Items yields the items of a list.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.IsList() {
			return
		}
		item, rest := cut(v[1:])
		for len(item) > 0 && yield(item) {
			item, rest = cut(rest)
		}
	}
}

// Members yields each key of an object with its value, repeats included. Of a
// text that is cut short or otherwise invalid, it yields what looks like members.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for key, value := range v.members {
			if !yield(key.Unquote(), value) {
				return
			}
		}
	}
}

func (v Value) members(yield func(key, value Value) bool) {
	if !v.IsObject() {
		return
	}
	for rest := v[1:]; ; {
		var key, value Value
		key, rest = cut(rest)
		value, rest = cut(rest)
		if !key.IsString() || len(value) == 0 || !yield(key, value) {
			return
		}
	}
}

// Get returns the first value at a path of keys.
func (v Value) Get(path ...string) Value {
	if len(path) == 0 {
		return v
	}
	for key, value := range v.members {
		if key.Is(path[0]) {
			return value.Get(path[1:]...)
		}
	}
	return nil
}

// between marks the bytes that stand between values, and afterScalar those that end a number or a literal.
var (
	between     = [256]bool{',': true, ':': true, ' ': true, '\t': true, '\r': true, '\n': true}
	afterScalar = [256]bool{',': true, '}': true, ']': true, ' ': true, '\t': true, '\r': true, '\n': true}
)

// cut returns the next value, which is empty if text or its container ends first.
// It checks nothing, so it passes strings, most of a large text, at the speed of a search.
func cut(text []byte) (value, rest Value) {
	for len(text) > 0 && between[text[0]] {
		text = text[1:]
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i = closingQuote(text, i)
			if i < 0 {
				return nil, nil
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0:
			end := max(0, slices.IndexFunc(text, func(c byte) bool { return afterScalar[c] }))
			return text[:end:end], text[end:]
		case c == '}' || c == ']':
			depth--
		}
		if depth == 0 {
			return text[: i+1 : i+1], text[i+1:]
		}
	}
	return nil, nil
}

// closingQuote returns where the string that opens at i ends, or -1.
func closingQuote(text []byte, i int) int {
	for {
		next := bytes.IndexByte(text[i+1:], '"')
		if next < 0 {
			return -1
		}
		i += 1 + next
		// The opening quote ends this count.
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}
