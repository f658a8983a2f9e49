package jsonwalk

import (
	"bytes"
	"errors"
	"iter"
)

// The errors of Parse and Read.
var (
	ErrInvalid = errors.New("it is not one valid JSON value")
	ErrTooDeep = errors.New("it nests too deep")
)

// Parse checks that text is one value that nests at most maxDepth deep.
// It allows repeated keys and strings that are not Unicode: see RepeatedKey and Text.
func Parse(text []byte, maxDepth int) (Value, error) {
	c := Cursor{text: Trim(text), maxDepth: maxDepth}
	return c.finish()
}

// A Document is a value that has been checked.
type Document struct {
	Value Value
	// Members is that of Value. It passes over the text again only if there are very many.
	Members iter.Seq2[string, Value]
}

// maxKept bounds the members that a Document holds, so that they are small beside their text.
const maxKept = 256

type member struct {
	key   string
	value Value
}

// Read is Parse for a large text that is to be searched too, in the same pass. look, unless it is
// nil, gets a Cursor at the value. If the text proves invalid, what look has seen means nothing.
func Read(text []byte, maxDepth int, look func(*Cursor)) (Document, error) {
	c := &Cursor{text: Trim(text), maxDepth: maxDepth, keeps: true}
	if look != nil {
		look(c)
	}
	v, err := c.finish()
	if err != nil || len(c.kept) == maxKept {
		return Document{v, v.Members()}, err
	}
	return Document{v, func(yield func(string, Value) bool) {
		for _, m := range c.kept {
			if !yield(m.key, m.value) {
				return
			}
		}
	}}, nil
}

// A Cursor stands at a value, and checks the text as it moves past it. It only moves forward.
// After an error it stands at the end of the text, where each value is missing.
type Cursor struct {
	text            []byte
	at              int
	depth, maxDepth int
	err             error
	// kept has the first members of the outermost object, if the Cursor keeps them.
	keeps bool
	kept  []member
}

// IsObject reports whether the Cursor stands at an object.
func (c *Cursor) IsObject() bool { return c.peek() == '{' }

// IsList reports whether it stands at a list.
func (c *Cursor) IsList() bool { return c.peek() == '[' }

// IsNull reports whether it stands at null.
func (c *Cursor) IsNull() bool { return c.peek() == 'n' }

// Value moves past any value, and returns it.
func (c *Cursor) Value() Value {
	switch c.peek() {
	case '{':
		return c.Object(nil)
	case '[':
		return c.List(nil)
	case '"':
		return c.take(stringLength(c.text[c.at:]))
	case 't':
		return c.literal("true")
	case 'f':
		return c.literal("false")
	case 'n':
		return c.literal("null")
	default:
		return c.take(numberLength(c.text[c.at:]))
	}
}

// Object is Value for an object. It calls visit at the value of each member, which visit may move past.
func (c *Cursor) Object(visit func(key Value)) Value {
	start := c.at
	for more := c.enter('{', '}'); more; more = c.next('}') {
		key := c.take(stringLength(c.text[c.at:]))
		c.expect(':')
		from := c.at
		if visit != nil && c.err == nil {
			visit(key)
		}
		value := c.settle(from)
		if c.keeps && c.depth == 1 && len(c.kept) < maxKept {
			c.kept = append(c.kept, member{key.Unquote(), value})
		}
	}
	return c.since(start)
}

// List is Value for a list. It calls visit at each item, which visit may move past.
func (c *Cursor) List(visit func()) Value {
	start := c.at
	for more := c.enter('[', ']'); more; more = c.next(']') {
		from := c.at
		if visit != nil {
			visit()
		}
		c.settle(from)
	}
	return c.since(start)
}

// enter moves into an object or a list, and reports whether anything is in it.
func (c *Cursor) enter(opening, closing byte) bool {
	c.expect(opening)
	c.depth++
	if c.depth > c.maxDepth {
		c.fail(ErrTooDeep)
	}
	return !c.leave(closing) && c.err == nil
}

// next moves to the next member or item, if there is one, and otherwise out.
func (c *Cursor) next(closing byte) bool {
	c.skipSpace()
	if c.leave(closing) {
		return false
	}
	c.expect(',')
	return c.err == nil
}

func (c *Cursor) leave(closing byte) bool {
	if c.peek() != closing {
		return false
	}
	c.at++
	c.depth--
	return true
}

// settle returns the value that begins at from, and moves past it unless that has been done.
func (c *Cursor) settle(from int) Value {
	if c.at == from {
		c.Value()
	}
	return c.since(from)
}

func (c *Cursor) finish() (Value, error) {
	v := c.settle(0)
	if c.at < len(c.text) {
		c.fail(ErrInvalid)
		return nil, c.err
	}
	return v, c.err
}

// peek returns the next byte, or 0 at the end.
func (c *Cursor) peek() byte {
	if c.at < len(c.text) {
		return c.text[c.at]
	}
	return 0
}

func (c *Cursor) skipSpace() {
	for isSpace[c.peek()] {
		c.at++
	}
}

// expect moves past a mark, and the space around it.
func (c *Cursor) expect(mark byte) {
	c.skipSpace()
	if c.peek() != mark {
		c.fail(ErrInvalid)
		return
	}
	c.at++
	c.skipSpace()
}

func (c *Cursor) literal(word string) Value {
	if !bytes.HasPrefix(c.text[c.at:], []byte(word)) {
		return c.take(0)
	}
	return c.take(len(word))
}

// take moves past a value of the given length. A length of 0 means that no valid value stands here.
func (c *Cursor) take(length int) Value {
	if length == 0 {
		c.fail(ErrInvalid)
	}
	c.at += length
	return c.since(c.at - length)
}

func (c *Cursor) since(start int) Value {
	if c.err != nil {
		return nil
	}
	return c.text[start:c.at:c.at]
}

// fail keeps the first error.
func (c *Cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.at = len(c.text)
}
