// Package mcp reads and writes the Model Context Protocol as one who passes it on.
//
// A message is never decoded into Go values and encoded again: what is not
// changed keeps its text, its order and its precision. Nothing here decides.
// What a client may do is read, strictly, by package catalog.
package mcp

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// An Object is a JSON object whose values are as they were written.
type Object []Member

// A Member is one key of an Object, with its value.
type Member struct {
	Key   string
	Value json.RawMessage
}

// ParseObject divides an object into its members, whose values are parts of text.
// Of a text that is not valid JSON, it returns what looks like members.
func ParseObject(text []byte) (o Object) {
	for key, value := range jsonwalk.Trim(text).Members() {
		o = append(o, Member{key, json.RawMessage(value)})
	}
	return o
}

// Get returns the value at a path of keys, or nil if there is none.
func (o Object) Get(path ...string) json.RawMessage {
	i := o.index(path[0])
	switch {
	case i < 0:
		return nil
	case len(path) == 1:
		return o[i].Value
	}
	return o.Object(path[0]).Get(path[1:]...)
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Key == key })
}

// Object returns the object at a path, which is empty if there is none.
func (o Object) Object(path ...string) Object {
	return ParseObject(o.Get(path...))
}

// Text returns the string at a path, or "" if there is none.
func (o Object) Text(path ...string) string { return jsonwalk.Value(o.Get(path...)).Unquote() }

// With returns a copy of o that has value at a path. A nil value removes the key.
func (o Object) With(value json.RawMessage, path ...string) Object {
	if len(path) > 1 {
		value = o.Object(path[0]).With(value, path[1:]...).JSON()
	}
	o = slices.Clone(o)
	switch i := o.index(path[0]); {
	case i >= 0 && value == nil:
		return slices.Delete(o, i, i+1)
	case i >= 0:
		o[i].Value = value
	case value != nil:
		o = append(o, Member{path[0], value})
	}
	return o
}

// JSON returns the text of o.
func (o Object) JSON() []byte {
	text := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, Marshal(m.Key)...), ':'), m.Value...)
	}
	return append(text, '}')
}

// Marshal encodes a value that is known to have an encoding.
func Marshal(v any) json.RawMessage {
	var text bytes.Buffer
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	_ = e.Encode(v)
	return bytes.TrimSpace(text.Bytes())
}

// Ambiguous returns the first of some keys that o has twice or in another case, or "". Readers differ on such a key.
func (o Object) Ambiguous(keys ...string) string {
	for _, key := range keys {
		first := o.index(key)
		for i, m := range o {
			if i != first && strings.EqualFold(m.Key, key) {
				return key
			}
		}
	}
	return ""
}
