package mask

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// The headers of a compressed answer wait for the first of these, or its end.
const (
	lookAheadBytes = 1 << 20
	lookAheadTime  = 100 * time.Millisecond
)

// ErrEchoed ends a compressed body whose secret came too late to send it decoded.
var ErrEchoed = errors.New("the compressed answer holds the credential, so it was cut short; " +
	"send Accept-Encoding: identity to get it masked")

// A piece is compressed bytes that decode to no secret, and then perhaps the end.
type piece struct {
	clean []byte
	err   error
}

// checked is a compressed body as a scanner lets it through.
type checked struct {
	pieces <-chan piece
	stop   func()
	ready  net.Buffers
	err    error
}

func (c *checked) take(p piece) {
	c.err = p.err
	if len(p.clean) > 0 {
		c.ready = append(c.ready, p.clean)
	}
}

func (c *checked) Read(p []byte) (int, error) {
	for len(c.ready) == 0 {
		if c.err != nil {
			return 0, c.err
		}
		next, open := <-c.pieces
		if !open {
			next.err = http.ErrBodyReadAfterClose
		}
		c.take(next)
	}
	n, _ := c.ready.Read(p) // its EOF is only that of what is ready
	return n, nil
}

// lookAhead chooses between the body as it is and the body decoded and masked.
func (b *body) lookAhead(c *coding) error {
	pieces := make(chan piece)
	stopped := make(chan struct{})
	s := &scanner{source: b.source, pieces: pieces, stopped: stopped}
	go s.run(c, b.masker)
	b.checked = &checked{pieces: pieces, stop: sync.OnceFunc(func() { close(stopped) })}

	timer := time.NewTimer(lookAheadTime)
	defer timer.Stop()
	for size := 0; size < lookAheadBytes && b.checked.err == nil; {
		select {
		case p := <-pieces:
			b.checked.take(p)
			size += len(p.clean)
		case <-timer.C:
			return nil
		}
	}
	switch err := b.checked.err; {
	case errors.Is(err, ErrEchoed):
		// The scanner has ended, so decoding starts over on all that it read.
		whole := io.MultiReader(&b.checked.ready, bytes.NewReader(s.held), readerFunc(s.readSource))
		b.plain = b.masker.Reader(&decoder{coding: c, in: bufio.NewReader(whole)})
		b.found.Store(true)
		b.resp.Header.Del("Content-Encoding")
		b.resp.Header.Del("Content-Length")
		b.resp.ContentLength = -1
	case err != io.EOF:
		return err
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
