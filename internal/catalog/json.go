package catalog

import (
	"encoding/json"
	"iter"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// maxDepth bounds the nesting of a body that is read.
const maxDepth = 64

// A jsonValue is the text of one valid JSON value, without space around it.
// It is walked in place, since decoding would drop repeated keys and round numbers.
type jsonValue string

const jsonSpace = " \t\r\n"

// extent returns the length of the value that text begins with, and how deep it
// nests. It stops early past maxDepth, and at the end of text that is not JSON.
func extent(text string) (length, deepest int) {
	depth := 0
	for i := 0; i < len(text) && deepest <= maxDepth; i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		default:
			if depth == 0 {
				if end := strings.IndexAny(text, ",}]"+jsonSpace); end >= 0 {
					return end, 0
				}
				return len(text), 0
			}
		}
		if depth == 0 {
			return i + 1, deepest
		}
	}
	return len(text), deepest
}

// items yields the items of a list, or the keys and values of an object in turn.
func (v jsonValue) items() iter.Seq[jsonValue] {
	return func(yield func(jsonValue) bool) {
		for rest := string(v[1 : len(v)-1]); ; {
			rest = strings.TrimLeft(rest, ",:"+jsonSpace)
			if rest == "" {
				return
			}
			n, _ := extent(rest)
			if !yield(jsonValue(rest[:n])) {
				return
			}
			rest = rest[n:]
		}
	}
}

// members yields each key of an object with its value, repeats included.
func (v jsonValue) members() iter.Seq2[string, jsonValue] {
	return func(yield func(string, jsonValue) bool) {
		if !strings.HasPrefix(string(v), "{") {
			return
		}
		var key jsonValue
		for item := range v.items() {
			if key == "" {
				key = item
				continue
			}
			if !yield(key.unquote(), item) {
				return
			}
			key = ""
		}
	}
}

func (v jsonValue) unquote() string {
	if !strings.Contains(string(v), `\`) {
		return string(v[1 : len(v)-1])
	}
	var text string
	_ = json.Unmarshal([]byte(v), &text) // v is a valid string
	return text
}

// escapes matches a surrogate pair, a lone surrogate as its one group, or another escape.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// text returns a string's text, unless decoding it had to repair it.
func (v jsonValue) text() (string, bool) {
	text := v.unquote()
	if !strings.ContainsRune(text, utf8.RuneError) {
		return text, true
	}
	return text, utf8.ValidString(string(v)) && escapes.ReplaceAllString(string(v), "$1") == escapes.ReplaceAllString(string(v), "")
}

// inJSON finds a field in a JSON body.
func (s *selector) inJSON(v jsonValue) (f finding, refused *refusal.Error) {
	refused = s.walk(&f, v, s.steps)
	if len(f.values) == 1 && f.values[0].Absent {
		f.values = nil
	}
	return f, refused
}

// walk gives at least one value for v, so that an item which lacks the field is
// not hidden by one that has it.
func (s *selector) walk(f *finding, v jsonValue, steps []string) *refusal.Error {
	listed := len(steps) > 0 && steps[0] == each
	switch {
	case v == "" || v == "null":
	case v[0] == '[' && (listed || len(steps) == 0):
		if listed {
			steps = steps[1:]
		}
		before := len(f.values)
		for item := range v.items() {
			if refused := s.walk(f, item, steps); refused != nil {
				return refused
			}
		}
		if len(f.values) > before {
			return nil
		}
	case listed:
		// Many APIs take one item in place of a list of one.
		return s.walk(f, v, steps[1:])
	case v[0] == '{' && len(steps) > 0:
		var next jsonValue
		folded := foldKey(steps[0])
		for key, value := range v.members() {
			if key == steps[0] && next == "" {
				next = value
			} else if foldKey(key) == folded {
				return respelled(s)
			}
		}
		return s.walk(f, next, steps[1:])
	case v[0] == '{' || len(steps) > 0:
		f.misshapen = true
	case v[0] == '"':
		text, ok := v.text()
		if !ok {
			return notText(s)
		}
		return f.add(s, permission.Value{Text: text})
	default:
		return f.add(s, permission.Value{Text: string(v)})
	}
	return f.add(s, permission.Value{Absent: true})
}
