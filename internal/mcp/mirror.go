package mcp

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// ParamPrefix begins the name of a header that repeats an argument of a tool.
const ParamPrefix = "Mcp-Param-"

// maxMirrored bounds the tools whose marks are kept, since a server may list new ones for ever.
const maxMirrored = 10_000

// Mirrors knows which arguments of each tool a server wants repeated in headers. The zero value is ready for use.
type Mirrors struct {
	mu     sync.Mutex
	byTool map[string][]mirror
}

type mirror struct {
	header string
	path   []string
}

// Learn reads the x-mcp-header marks in a list of tools.
func (all *Mirrors) Learn(tools json.RawMessage) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for text := range jsonwalk.Value(tools).Items() {
		tool := ParseObject(text)
		if all.byTool == nil || len(all.byTool) >= maxMirrored {
			all.byTool = map[string][]mirror{}
		}
		all.byTool[tool.Text("name")] = marked(tool.Object("inputSchema"), nil)
	}
}

func marked(schema Object, path []string) (found []mirror) {
	if name := schema.Text("x-mcp-header"); path != nil && httpguts.ValidHeaderFieldName(name) {
		found = append(found, mirror{ParamPrefix + name, path})
	}
	for _, property := range schema.Object("properties") {
		found = append(found, marked(ParseObject(property.Value), append(slices.Clip(path), property.Key))...)
	}
	return found
}

func (all *Mirrors) of(tool string) []mirror {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byTool[tool]
}

// Headers returns those that a message of a stateless revision must have, or nil for any other.
func (all *Mirrors) Headers(m Message) http.Header {
	params := m.Object.Object("params")
	version := params.Text("_meta", VersionKey)
	if version == "" {
		return nil
	}
	h := http.Header{VersionHeader: {EncodeHeader(version)}, MethodHeader: {EncodeHeader(m.Method)}}
	if key := NameParam(m.Method); key != "" {
		h.Set(NameHeader, EncodeHeader(params.Text(key)))
	}
	if m.Method != CallTool {
		return h
	}
	for _, mirror := range all.of(params.Text("name")) {
		if value := params.Object("arguments").Get(mirror.path...); value != nil && string(value) != "null" {
			text := string(value)
			_ = json.Unmarshal(value, &text) // A number or a boolean stays as it was written.
			h.Set(mirror.header, EncodeHeader(text))
		}
	}
	return h
}

// Mismatch returns the name of a header that begins with ParamPrefix and does not say what
// a call's arguments say, or "". A header stands for the argument that the tool marks.
// If no mark is known, it stands for those of its own name and, if there are none, for any.
func (all *Mirrors) Mismatch(h http.Header, tool, arguments string) string {
	members := sync.OnceValue(func() []argument { return flatten(arguments) })
	for name, values := range h {
		if !strings.HasPrefix(name, ParamPrefix) {
			continue
		}
		text, ok := DecodeHeader(values[0])
		if !ok || len(values) > 1 || !repeats(words(name), text, all.of(tool), members()) {
			return name
		}
	}
	return ""
}

func repeats(header, text string, marks []mirror, members []argument) bool {
	agrees := func(a argument) bool { return spells(text, a.value) }
	meant := func(a argument) bool { return a.header == header }
	if i := slices.IndexFunc(marks, func(m mirror) bool { return words(m.header) == header }); i >= 0 {
		meant = func(a argument) bool { return slices.Equal(a.path, marks[i].path) }
	} else if !slices.ContainsFunc(members, meant) {
		return slices.ContainsFunc(members, agrees)
	}
	differs := func(a argument) bool { return meant(a) && !agrees(a) }
	return slices.ContainsFunc(members, meant) && !slices.ContainsFunc(members, differs)
}

// An argument is a member of a call's arguments, or of an object among them.
type argument struct {
	path []string
	// header is the words of the one that is named after it.
	header string
	value  jsonwalk.Value
}

// maxArguments and maxNesting bound the work of comparing headers with a call.
const (
	maxArguments = 4096
	maxNesting   = 8
)

// flatten returns all of a call's arguments, or none if they are too many.
func flatten(arguments string) []argument {
	all := []argument{{value: jsonwalk.Value(arguments)}}
	for i := 0; i < len(all) && len(all[i].path) < maxNesting; i++ {
		for key, value := range all[i].value.Members() {
			if len(all) > maxArguments {
				return nil
			}
			all = append(all, argument{append(slices.Clip(all[i].path), key), words(ParamPrefix + key), value})
		}
	}
	return all[1:]
}

var separators = strings.NewReplacer("-", "", "_", "")

// words returns what is left of a name once it has no case and no separators.
func words(name string) string { return strings.ToLower(separators.Replace(name)) }

// spells reports whether a header's text stands for a string, a number or a boolean.
func spells(text string, v jsonwalk.Value) bool {
	const longestEscape = len(`\u0000`)
	switch {
	case len(v) > longestEscape*len(text)+32:
		return false
	case v.IsString():
		return v.Unquote() == text
	case v.IsNone() || v.IsObject() || v.IsList():
		return false
	}
	// 42.0 is 42, but only where a float is exact.
	number, err := strconv.ParseFloat(string(v), 64)
	exact := err == nil && max(number, -number) < 1<<53
	return string(v) == text || exact && strconv.FormatFloat(number, 'f', -1, 64) == text
}
