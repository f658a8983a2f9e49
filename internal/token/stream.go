package token

import (
	"bytes"
	"io"
)

// Find returns the first key or token in text, or "".
func Find(text string) string {
	if i := index(text, length); i >= 0 {
		return text[i : i+length]
	}
	return ""
}

// Blank overwrites each key and token in b, after its prefix, with asterisks.
// It returns whether there was one, and where a tail begins that may be the start of another.
func Blank(b []byte) (found bool, undecided int) {
	for at := 0; ; at++ {
		i := bytes.IndexByte(b[at:], 'z')
		if i < 0 {
			return found, len(b)
		}
		at += i
		next := b[at:min(len(b), at+length)]
		switch {
		case len(next) > 1 && next[1] != 't' && next[1] != 'k', len(next) > 2 && next[2] != '_':
		case len(next) > 3 && !Plain(string(next[3:])):
		case len(next) < length:
			return found, at
		default:
			copy(next[3:], bytes.Repeat([]byte("*"), length))
			found = true
		}
	}
}

// A BlankReader blanks the keys and tokens in a stream. It holds back only what may be the start of one.
type BlankReader struct {
	io.ReadCloser
	// Found is called whenever it has blanked any.
	Found func()

	held, ready []byte
	err         error
}

func (r *BlankReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && len(p) > 0 {
		if r.err != nil {
			return 0, r.err
		}
		if len(p) <= length {
			r.ready = r.fill(make([]byte, 2*length))
		} else if out := r.fill(p); len(out) > 0 {
			return len(out), r.err
		}
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// fill reads once into b, after the held tail, and returns the part that is decided.
func (r *BlankReader) fill(b []byte) []byte {
	start := copy(b, r.held)
	var n int
	n, r.err = r.ReadCloser.Read(b[start:])
	b = b[:start+n]
	found, cut := Blank(b)
	if found {
		r.Found()
	}
	if r.err != nil {
		cut = len(b)
	}
	r.held = append(r.held[:0], b[cut:]...)
	return b[:cut]
}
