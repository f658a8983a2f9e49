package task

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// A codec writes or reads the fields of a Body, so that one list of fields
// serves both directions. A field is its number in one byte and then its value;
// a field with its zero value is left out.
type codec struct {
	reading bool
	out     []byte
	in      string
	damaged bool
}

// has writes the field's number if it is set, or reads it if it comes next.
func (c *codec) has(number byte, set bool) bool {
	switch {
	case !c.reading && set:
		c.out = append(c.out, number)
	case c.reading && c.in != "" && c.in[0] == number:
		c.in = c.in[1:]
	default:
		return false
	}
	return true
}

func (c *codec) uvarint(n *uint64) {
	if !c.reading {
		c.out = binary.AppendUvarint(c.out, *n)
		return
	}
	var size int
	*n, size = uvarint(c.in)
	if size == 0 {
		c.damaged = true
	}
	c.in = c.in[size:]
}

// uvarint is binary.Uvarint for a string. The size is 0 if there is none.
func uvarint(s string) (n uint64, size int) {
	for i := range min(len(s), binary.MaxVarintLen64) {
		n |= uint64(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			return n, i + 1
		}
	}
	return 0, 0
}

// length codes a count of things that take a byte or more each.
func (c *codec) length(n int) int {
	count := uint64(n)
	c.uvarint(&count)
	if c.reading && count > uint64(len(c.in)) {
		c.damaged = true
		return 0
	}
	return int(count)
}

func (c *codec) bytes(s *string) {
	n := c.length(len(*s))
	if c.reading {
		*s = c.in[:n]
		c.in = c.in[n:]
	} else {
		c.out = append(c.out, *s...)
	}
}

// unicode is bytes for text. JSON cannot carry what is not UTF-8, so one stray
// byte in an entry would leave its task with no bundle that verifies.
func (c *codec) unicode(s *string) {
	if !c.reading && !utf8.ValidString(*s) {
		s = new(strings.ToValidUTF8(*s, "\ufffd"))
	}
	c.bytes(s)
}

func list[S ~[]T, T any](c *codec, items *S, each func(*codec, *T)) {
	if n := c.length(len(*items)); c.reading && n > 0 {
		*items = make(S, n)
	}
	for i := range *items {
		each(c, &(*items)[i])
	}
}

func (c *codec) number(number byte, n *uint64) {
	if c.has(number, *n != 0) {
		c.uvarint(n)
	}
}

func (c *codec) numbers(number byte, s *[]uint64) {
	if c.has(number, len(*s) > 0) {
		list(c, s, (*codec).uvarint)
	}
}

func (c *codec) time(number byte, t *Time) {
	n := uint64(*t)
	c.number(number, &n)
	if c.reading {
		*t = Time(n)
	}
}

func (c *codec) flag(number byte, set *bool) {
	if c.has(number, *set) && c.reading {
		*set = true
	}
}

func (c *codec) text(number byte, s *string) {
	if c.has(number, *s != "") {
		c.unicode(s)
	}
}

func (c *codec) texts(number byte, s *[]string) {
	if c.has(number, len(*s) > 0) {
		list(c, s, (*codec).unicode)
	}
}

func (c *codec) hash(number byte, h *Hash) {
	switch {
	case !c.has(number, *h != Hash{}):
	case c.reading:
		var s string
		c.bytes(&s)
		c.damaged = c.damaged || len(s) != len(h)
		copy(h[:], s)
	default:
		c.length(len(h))
		c.out = append(c.out, h[:]...)
	}
}

func (c *codec) values(number byte, fields *permission.Fields) {
	if c.has(number, len(*fields) > 0) {
		list(c, fields, func(c *codec, f *permission.Field) {
			c.unicode(&f.Name)
			list(c, &f.Values, (*codec).value)
		})
	}
}

// value codes one of three forms, each behind its own byte.
func (c *codec) value(v *permission.Value) {
	switch {
	case c.has(0, v.Absent):
		if c.reading {
			v.Absent = true
		}
	case c.has(1, v.SHA256 == ""):
		c.unicode(&v.Text)
	case c.has(2, true):
		c.unicode(&v.Text)
		c.uvarint(&v.Length)
		c.unicode(&v.SHA256)
	default:
		c.damaged = true
	}
}
