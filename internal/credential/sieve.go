package credential

import (
	"bytes"
	"encoding/binary"
)

// A sieve finds any of some texts in a long body while it reads little of it.
//
// A text of n bytes holds a gram, four bytes in a row, at each of n-3 places. So it cannot lie between
// two grams of the body that are n-3 apart, and only those grams are looked up. The body is
// searched only around one that some text has.
type sieve struct {
	texts [][]byte
	// stride is the distance between the grams that are looked up. It is 0 if a text is shorter than a gram.
	stride int
	// grams has a bit for the hash of each gram that begins within a text's first stride bytes.
	grams [1 << hashBits / 64]uint64
}

const (
	gramSize = 4
	hashBits = 15
	// maxStride keeps most bits of a sieve clear.
	maxStride = 64
)

func newSieve(texts [][]byte) *sieve {
	s := &sieve{texts: texts, stride: maxStride}
	for _, text := range texts {
		s.stride = min(s.stride, max(0, len(text)-gramSize+1))
	}
	for _, text := range texts {
		for i := range s.stride {
			hash := hashGram(text[i:])
			s.grams[hash/64] |= 1 << (hash % 64)
		}
	}
	return s
}

func hashGram(b []byte) uint32 {
	const golden = 0x9e3779b1
	return binary.LittleEndian.Uint32(b) * golden >> (32 - hashBits)
}

type span struct{ start, end int }

// find returns every place of every text. They may overlap.
func (s *sieve) find(b []byte) (spans []span) {
	if s.stride == 0 {
		return s.search(nil, b, 0, len(b))
	}
	for i := 0; i+gramSize <= len(b); i += s.stride {
		if hash := hashGram(b[i:]); s.grams[hash/64]&(1<<(hash%64)) != 0 {
			spans = s.search(spans, b, max(0, i-s.stride+1), i)
		}
	}
	return spans
}

// search appends the places that begin from first to last.
func (s *sieve) search(spans []span, b []byte, first, last int) []span {
	for _, text := range s.texts {
		window := b[:min(len(b), last+len(text))]
		for from := first; ; from++ {
			i := bytes.Index(window[from:], text)
			if i < 0 {
				break
			}
			from += i
			spans = append(spans, span{from, from + len(text)})
		}
	}
	return spans
}
