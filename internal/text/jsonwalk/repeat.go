package jsonwalk

import "bytes"

// A Repeat is the second occurrence of a key in one object.
type Repeat struct {
	Key string
	// Offset is where it ends.
	Offset int64
}

// deepest bounds the stack that a value of unchecked depth can take.
const deepest = 10_000

// RepeatedKey finds the first key that an object has twice, within so many levels of a valid value.
func (v Value) RepeatedKey(levels int) (first Repeat, found bool) {
	c := &Cursor{text: v, maxDepth: deepest}
	var search func()
	search = func() {
		switch {
		case found || c.depth >= levels:
		case c.IsList():
			c.List(search)
		case c.IsObject():
			seen := map[string]bool{}
			c.Object(func(quoted Value) {
				key := quoted.Unquote()
				if seen[key] && !found {
					first = Repeat{key, int64(bytes.LastIndexByte(v[:c.at], '"') + 1)}
					found = true
				}
				seen[key] = true
				search()
			})
		}
	}
	c.skipSpace()
	search()
	return first, found
}
