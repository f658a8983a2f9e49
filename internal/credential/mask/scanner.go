package mask

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/zanjir/zanjir/internal/credential"
)

const (
	readSize = 16 << 10
	// maxHeld bounds input that decodes to nothing, such as padding.
	maxHeld = 4 << 20
)

// scratch takes more than a zstd block, so a read that does not fill it has emptied the decoder.
type scratch [160 << 10]byte

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// A mark says that the input up to in stands for no more than the output up to out.
type mark struct{ in, out int64 }

// A scanner is the input of a decoder whose output is searched and dropped. It
// passes its bytes on up to the last mark whose output is known to be clean.
type scanner struct {
	source    io.Reader
	sourceErr error
	pieces    chan<- piece
	stopped   <-chan struct{}
	decoder   decoder

	// held is the input after the first sent bytes. The decoder has read next of it.
	held  []byte
	next  int
	sent  int64
	marks []mark
	// marked is where in the input the last mark is.
	marked int64
	// decoded counts the output, and clean the part that cannot belong to a secret.
	decoded, clean int64
}

func (s *scanner) run(c *coding, m *credential.Masker) {
	defer close(s.pieces)
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	s.decoder = decoder{coding: c, in: s}
	search := m.Reader(readerFunc(s.decode))
	for {
		n, err := search.Read(buf[:])
		s.clean += int64(n)
		switch {
		case search.Masked():
			s.send(piece{err: ErrEchoed})
		case err == io.EOF:
			s.send(piece{s.held, err})
		case err != nil && s.sourceErr != nil && s.sourceErr != io.EOF:
			// A decoder may have replaced it with its own.
			s.send(piece{err: s.sourceErr})
		case err != nil:
			s.send(piece{err: err})
		default:
			continue
		}
		return
	}
}

func (s *scanner) send(p piece) bool {
	select {
	case s.pieces <- p:
		return true
	case <-s.stopped:
		return false
	}
}

func (s *scanner) decode(p []byte) (int, error) {
	select {
	case <-s.stopped:
		// A little input may decode for a long time.
		return 0, http.ErrBodyReadAfterClose
	default:
	}
	n, err := s.decoder.Read(p)
	s.decoded += int64(n)
	switch {
	case s.decoder.stream == nil:
		s.mark(0)
	case 0 < n && n < len(p):
		s.mark(s.decoder.coding.slack(s.held[:s.next]))
	}
	return n, err
}

func (s *scanner) mark(slack int) {
	s.marked = max(s.marked, s.sent+int64(s.next-slack))
	s.marks = append(s.marks, mark{s.marked, s.decoded})
	// Of the marks that are clean, only the last matters.
	for len(s.marks) > 1 && s.marks[1].out <= s.clean {
		s.marks = s.marks[1:]
	}
}

// fill passes on what is clean, before it waits for more input.
func (s *scanner) fill(oneByte bool) error {
	if s.decoder.coding.idle(s.held[s.marked-s.sent:s.next], oneByte) {
		s.mark(0)
	}
	n := 0
	for len(s.marks) > 0 && s.marks[0].out <= s.clean {
		n = max(n, int(s.marks[0].in-s.sent))
		s.marks = s.marks[1:]
	}
	// With nothing to wait for, the rest goes with the verdict on the whole.
	if s.sourceErr == io.EOF {
		return io.EOF
	}
	if n > 0 {
		if !s.send(piece{clean: s.held[:n]}) {
			return http.ErrBodyReadAfterClose
		}
		s.held = s.held[n:]
		s.next = s.next - n
		s.sent = s.sent + int64(n)
	}
	if len(s.held) > maxHeld {
		s.sourceErr = errors.New("more than 4 MiB in a row of the compressed answer decode to nothing")
	}
	if cap(s.held)-len(s.held) < readSize/4 {
		s.held = slices.Grow(s.held, readSize)
	}
	n, err := s.readSource(s.held[len(s.held):cap(s.held)])
	s.held = s.held[:len(s.held)+n]
	if n > 0 {
		return nil
	}
	return err
}

// readSource repeats the source's last word without asking it again.
func (s *scanner) readSource(p []byte) (n int, err error) {
	if s.sourceErr == nil {
		n, s.sourceErr = s.source.Read(p)
	}
	return n, s.sourceErr
}

func (s *scanner) Peek(n int) ([]byte, error) {
	for len(s.held)-s.next < n {
		if err := s.fill(false); err != nil {
			return nil, err
		}
	}
	return s.held[s.next : s.next+n], nil
}

func (s *scanner) ReadByte() (byte, error) {
	for s.next == len(s.held) {
		if err := s.fill(true); err != nil {
			return 0, err
		}
	}
	s.next++
	return s.held[s.next-1], nil
}

func (s *scanner) Read(p []byte) (int, error) {
	if _, err := s.Peek(1); err != nil {
		return 0, err
	}
	n := copy(p, s.held[s.next:])
	s.next += n
	return n, nil
}
