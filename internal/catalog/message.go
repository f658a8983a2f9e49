package catalog

import (
	"cmp"
	"errors"
	"regexp"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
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

	params, meta, result jsonwalk.Value
}

// Request reports whether the message awaits a response.
func (m *Message) Request() bool { return m.ID != "" && m.Method != "" }

// Meta returns the text at a path in params._meta, or "" if there is none. An
// object on the way may be written as a string.
func (m *Message) Meta(path ...string) string {
	v := m.meta
	for _, key := range path {
		if inner, err := jsonwalk.Parse([]byte(v.Unquote()), maxDepth); err == nil {
			v = inner
		}
		v, _ = member(v, key)
	}
	return v.Unquote()
}

// HasMeta reports whether a key of params._meta passes a test.
func (m *Message) HasMeta(test func(key string) bool) bool {
	for key := range m.meta.Members() {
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

// maxUnrecorded bounds a message that is no action.
const maxUnrecorded = 64 << 10

// ReadMessage finds the scope and fields of a message to a tool server.
func (c *Catalog) ReadMessage(s *Service, raw []byte) *Message {
	m := &Message{Call: Call{Service: s, Target: s.Target}}
	v, err := jsonwalk.Parse(raw, maxDepth)
	switch {
	case int64(len(raw)) > c.BodyLimit:
		m.Refuse(mcp.InvalidRequest, c.bodyTooLarge())
	case errors.Is(err, jsonwalk.ErrTooDeep):
		m.Refuse(mcp.InvalidRequest, refusal.New(refusal.TooLarge, "a message nests at most %d deep: flatten it", maxDepth))
	case err != nil || !utf8.Valid(raw):
		m.Refuse(mcp.ParseError, notJSON("message", raw))
	case v.IsList():
		m.Refuse(mcp.InvalidRequest, invalid("a batch is not served, as each call gets its own decision: send one message at a time"))
	default:
		m.Refuse(mcp.InvalidRequest, m.envelope(v))
		if repeat, found := v.RepeatedKey(maxDepth); found {
			m.Refuse(mcp.InvalidRequest, ambiguous("the key %.60q is in one object twice, and servers differ on which counts: send it once", repeat.Key))
		}
	}
	if m.Refusal == nil {
		m.classify()
		m.Fields.Sort()
	}
	// A ping goes no further, and a response only if the server has asked for it.
	if m.Scope == "" && m.Method != "" && m.Method != mcp.Ping && len(raw) > maxUnrecorded {
		m.Refuse(mcp.InvalidRequest, refusal.New(refusal.TooLarge,
			"%s is not recorded, and so is limited to %d KiB: send less", m.Method, maxUnrecorded>>10))
	}
	return m
}

var requestID = regexp.MustCompile(`^("|-?[0-9]+$)`)

func (m *Message) envelope(v jsonwalk.Value) (refused *refusal.Error) {
	get := func(in jsonwalk.Value, key string) jsonwalk.Value {
		value, why := member(in, key)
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
	if requestID.Match(id) {
		m.ID = string(id)
	}
	m.Method = method.Unquote()
	switch {
	case refused != nil:
		return refused
	case version.Unquote() != "2.0":
		return invalid(`a message is an object that holds "jsonrpc": "2.0"`)
	case id != nil && m.ID == "":
		return invalid("a message's id is a string or a whole number")
	case method == nil && (id == nil || (result == nil) == (failure == nil) || m.params != nil),
		method != nil && (m.Method == "" || result != nil || failure != nil):
		return invalid("a message has the name of a method or, with an id, one of result and error")
	case !isObjectOrNone(m.params) || !isObjectOrNone(m.meta):
		return invalid("params is an object, and so is its _meta")
	}
	return nil
}

func isObjectOrNone(v jsonwalk.Value) bool { return v.IsNone() || v.IsObject() }

// member returns the value of a key, or "" if there is none. It refuses an object
// in which some server would take another value for it.
func member(v jsonwalk.Value, key string) (value jsonwalk.Value, _ *refusal.Error) {
	loose := looseKey(key)
	for other, item := range v.Members() {
		if other == key && value == nil {
			value = item
		} else if looseKey(other) == loose {
			return nil, ambiguous("the key %s is repeated or spelled another way, and servers differ on which counts: send it once, as %[1]s", key)
		}
	}
	return value, nil
}
