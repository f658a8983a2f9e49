package task

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"io"
	"sync"
)

// A gob stream begins by describing its types, which takes more room and time than a small task's state.
// So a snapshot leaves that header out, and a decoder reads it from here, once.

// gobHeader is made as the program starts, since gob numbers types in the order in which it meets them.
var gobHeader = func() []byte {
	var header bytes.Buffer
	newEncoder(&header)
	return header.Bytes()
}()

// newEncoder writes the header to b.
func newEncoder(b *bytes.Buffer) *gob.Encoder {
	encoder := gob.NewEncoder(b)
	for _, empty := range []any{preface{}, &State{}} {
		if err := encoder.Encode(empty); err != nil {
			panic(fmt.Sprintf("a state has a field that gob cannot encode: %v", err))
		}
	}
	return encoder
}

// A decoder reads the values that follow the header.
type decoder struct {
	source unbuffered
	values *gob.Decoder
	failed bool
}

// unbuffered is an io.ByteReader, so that gob reads no further than each value's end.
type unbuffered struct{ io.Reader }

func (u *unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(u.Reader, b[:])
	return b[0], err
}

var decoders = sync.Pool{New: func() any {
	d := &decoder{source: unbuffered{bytes.NewReader(gobHeader)}}
	d.values = gob.NewDecoder(&d.source)
	d.decode(&preface{})
	d.decode(&State{})
	return d
}}

// newDecoder returns a decoder of r. The caller should release it.
func newDecoder(r io.Reader) *decoder {
	d := decoders.Get().(*decoder)
	d.source.Reader = r
	return d
}

// decode reports whether it could read the next value into v.
func (d *decoder) decode(v any) bool {
	d.failed = d.failed || d.values.Decode(v) != nil
	return !d.failed
}

func (d *decoder) release() {
	if !d.failed {
		d.source.Reader = nil
		decoders.Put(d)
	}
}
