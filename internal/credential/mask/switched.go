package mask

import (
	"io"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/credential"
)

// remembered is how much of the past a switched connection searches with each read.
const remembered = 2048

// switched is the upstream's side of a connection after a 101. A frame may end
// in anything and must not wait for the next, so nothing is held back: of a
// secret that two reads divide, only the second part is masked.
type switched struct {
	io.ReadWriteCloser
	masker *credential.Masker
	found  *atomic.Bool
	past   string
}

func (s *switched) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	text, found := s.masker.String(s.past + string(p[:n]))
	if found {
		copy(p, text[len(s.past):])
		s.found.Store(true)
	}
	s.past = text[max(0, len(text)-remembered):]
	return n, err
}
