package task

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"sync"
)

// A gob stream describes its types once, and to learn them costs a decoder far more than a small task's state.
// So a snapshot's stream begins with a header of empty values. A decoder that has read the same header is used again.

// maxHeader is far more than a header takes.
const maxHeader = 64 << 10

// newEncoder writes the header to b, after its length.
func newEncoder(b *bytes.Buffer) (*gob.Encoder, error) {
	const lengthSize = 4
	b.Write(make([]byte, lengthSize))
	start := b.Len()
	encoder := gob.NewEncoder(b)
	if err := encoder.Encode(preface{}); err != nil {
		return nil, err
	}
	err := encoder.Encode(&State{})
	binary.BigEndian.PutUint32(b.Bytes()[start-lengthSize:], uint32(b.Len()-start))
	return encoder, err
}

// A decoder reads the values that follow one header.
type decoder struct {
	header []byte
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

var decoders sync.Pool

// newDecoder reads a header from r. The caller should release the decoder.
func newDecoder(r io.Reader) (*decoder, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil || size > maxHeader {
		return nil, errors.New("there is no header")
	}
	header := make([]byte, size)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, err
	}
	d, _ := decoders.Get().(*decoder)
	if d == nil || !bytes.Equal(d.header, header) {
		d = &decoder{header: header, source: unbuffered{bytes.NewReader(header)}}
		d.values = gob.NewDecoder(&d.source)
		if !d.decode(&preface{}) || !d.decode(&State{}) {
			return nil, errors.New("the header is damaged")
		}
	}
	d.source.Reader = r
	return d, nil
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
