package catalog

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A Message is what the catalog makes of one JSON-RPC message from an MCP
// client. It is filled as far as is known even when it is refused.
type Message struct {
	// Call has a Scope if the message is an action. Its Path is the tool, the prompt or the resource.
	Call
	// ID is the id as it was written, or "" if there is none.
	ID string
	// Method is "" in a response.
	Method string
	// Arguments are those of a tool or a prompt, as they were written.
	Arguments string
	// Code is the JSON-RPC error that goes with Refusal, or 0 if the message is sound.
	Code int

	params, meta, result jsonValue
}

// Request reports whether the message awaits a response.
func (m *Message) Request() bool { return m.ID != "" && m.Method != "" }

// Meta returns the text at a path in params._meta, or "" if there is none. An
// object on the way may be written as a string.
func (m *Message) Meta(path ...string) string {
	v := m.meta
	for _, key := range path {
		if v.isString() && json.Valid([]byte(v.unquote())) {
			v = jsonValue(strings.Trim(v.unquote(), jsonSpace))
		}
		v, _ = v.member(key)
	}
	if !v.isString() {
		return ""
	}
	return v.unquote()
}

// HasMeta reports whether a key of params._meta passes a test.
func (m *Message) HasMeta(test func(key string) bool) bool {
	for key := range m.meta.members() {
		if test(key) {
			return true
		}
	}
	return false
}

// Refuse gives the message a refusal, unless it has one.
func (m *Message) Refuse(code int, why *refusal.Error) {
	if m.Refusal == nil && why != nil {
		m.Code = code
		m.Refusal = why
	}
}

// ReadMessage finds the scope and fields of a message to a tool server.
func (c *Catalog) ReadMessage(s *Service, raw []byte) *Message {
	m := &Message{Call: Call{Service: s, Target: s.Target}}
	v := jsonValue(strings.Trim(string(raw), jsonSpace))
	switch _, depth := extent(string(v)); {
	case int64(len(raw)) > c.BodyLimit:
		m.Refuse(mcp.InvalidRequest, c.bodyTooLarge())
	case depth > maxDepth:
		m.Refuse(mcp.InvalidRequest, refusal.New(refusal.TooLarge, "a message nests at most %d deep: flatten it", maxDepth))
	case !json.Valid(raw) || !utf8.Valid(raw):
		m.Refuse(mcp.ParseError, invalid("the message is not one valid JSON value in UTF-8: correct it"))
	case v[0] == '[':
		m.Refuse(mcp.InvalidRequest, invalid("a batch is not served, as each call gets its own decision: send one message at a time"))
	default:
		m.Refuse(mcp.InvalidRequest, m.envelope(v))
		if key, found := duplicateKey(string(v)); found {
			m.Refuse(mcp.InvalidRequest, ambiguous("the key %.60q is in one object twice, and servers differ on which counts: send it once", key))
		}
	}
	if m.Refusal == nil {
		m.classify()
		m.Fields.Sort()
	}
	return m
}

var requestID = regexp.MustCompile(`^("|-?[0-9]+$)`)

func (m *Message) envelope(v jsonValue) (refused *refusal.Error) {
	get := func(in jsonValue, key string) jsonValue {
		value, why := in.member(key)
		refused = cmp.Or(refused, why)
		return value
	}
	id := get(v, "id")
	method := get(v, "method")
	result := get(v, "result")
	failure := get(v, "error")
	version := get(v, "jsonrpc")
	m.params = get(v, "params")
	m.result = result
	m.meta = get(m.params, "_meta")
	if requestID.MatchString(string(id)) {
		m.ID = string(id)
	}
	if method.isString() {
		m.Method = method.unquote()
	}
	switch {
	case refused != nil:
		return refused
	case !version.isString() || version.unquote() != "2.0":
		return invalid(`a message is an object that holds "jsonrpc": "2.0"`)
	case id != "" && m.ID == "":
		return invalid("a message's id is a string or a whole number")
	case method == "" && (id == "" || (result == "") == (failure == "") || m.params != ""),
		method != "" && (m.Method == "" || result != "" || failure != ""):
		return invalid("a message has the name of a method or, with an id, one of result and error")
	case !m.params.isObjectOrNone() || !m.meta.isObjectOrNone():
		return invalid("params is an object, and so is its _meta")
	}
	return nil
}

func (v jsonValue) isString() bool       { return strings.HasPrefix(string(v), `"`) }
func (v jsonValue) isObjectOrNone() bool { return v == "" || v == "null" || v[0] == '{' }

// member returns the value of a key, or "" if there is none. It refuses an object
// in which some server would take another value for it.
func (v jsonValue) member(key string) (value jsonValue, _ *refusal.Error) {
	folded := foldKey(key)
	for other, item := range v.members() {
		if other == key && value == "" {
			value = item
		} else if foldKey(other) == folded {
			return "", ambiguous("the key %s is repeated or spelled another way, and servers differ on which counts: send it once, as %[1]s", key)
		}
	}
	return value, nil
}

// duplicateKey finds a key that one object of a valid JSON text has twice.
func duplicateKey(text string) (string, bool) {
	var open []map[string]struct{}
	var last jsonValue
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			n, _ := extent(text[i:])
			last = jsonValue(text[i : i+n])
			i += n - 1
		case '{':
			open = append(open, nil)
		case '}':
			open = open[:len(open)-1]
		case ':':
			key := last.unquote()
			seen := &open[len(open)-1]
			if _, ok := (*seen)[key]; ok {
				return key, true
			} else if *seen == nil {
				*seen = map[string]struct{}{}
			}
			(*seen)[key] = struct{}{}
		}
	}
	return "", false
}
