package mask

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// maxHeld bounds a compressed body that is searched whole before any of it is passed on.
const maxHeld = 8 << 20

// usualHeld is how much memory such a body gets before its bytes have come.
const usualHeld = 64 << 10

var searchBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// openCompressed lets the upstream's own bytes through only once all of them have
// been decoded and found clean. Otherwise the agent gets what was masked,
// compressed again. So nothing rests on how far a decoder reads ahead.
func (b *body) openCompressed(c *coding) error {
	source := io.Reader(b.source)
	if length := b.resp.ContentLength; 0 <= length && length <= maxHeld {
		held := bytes.NewBuffer(make([]byte, 0, min(length, usualHeld)+bytes.MinRead))
		if _, err := held.ReadFrom(source); err != nil {
			return err
		}
		whole := held.Bytes()
		clean, err := b.search(c.decode(bytes.NewReader(whole)))
		if err != nil {
			return err
		}
		source = bytes.NewReader(whole)
		// A header of the format, or a frame that is skipped, may hold text that decodes to nothing.
		if clean && !b.masker.In(whole) {
			b.Reader = source
			return nil
		}
	}
	dropLength(b.resp)
	b.Reader = &encoder{coding: c, plain: b.filter(c.decode(source))}
	return nil
}

// search reads plain up to its first secret, and reports whether it has none.
func (b *body) search(plain io.Reader) (clean bool, err error) {
	plain = b.filter(plain)
	buf := searchBuffers.Get().(*[32 << 10]byte)
	defer searchBuffers.Put(buf)
	for err == nil && !b.inBody.Load() {
		// A little input may decode for a long time.
		if request := b.resp.Request; request != nil && request.Context().Err() != nil {
			return false, request.Context().Err()
		}
		_, err = plain.Read(buf[:])
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return !b.inBody.Load(), err
}

// An encoder compresses a stream, and flushes after each read so that no event waits for the next.
type encoder struct {
	coding *coding
	plain  io.Reader
	// compressor writes to ready.
	compressor compressor
	ready      bytes.Buffer
	err        error
}

func (e *encoder) Read(p []byte) (int, error) {
	if e.compressor == nil {
		e.compressor = e.coding.compress(&e.ready)
	}
	for e.ready.Len() == 0 && len(p) > 0 {
		if e.err != nil {
			return 0, e.err
		}
		var n int
		n, e.err = e.plain.Read(p)
		// Writes to a bytes.Buffer do not fail.
		_, _ = e.compressor.Write(p[:n])
		if errors.Is(e.err, io.EOF) {
			_ = e.compressor.Close()
		} else if n > 0 {
			_ = e.compressor.Flush()
		}
	}
	return e.ready.Read(p)
}
