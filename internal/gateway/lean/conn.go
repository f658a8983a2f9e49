package lean

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

type conn struct {
	owner *Transport
	at    origin
	// stream is socket, or TLS over it.
	socket, stream net.Conn
	limit          io.LimitedReader
	in             *bufio.Reader
	expiry         *time.Timer
}

func newConn(t *Transport, at origin, socket, stream net.Conn) *conn {
	c := &conn{owner: t, at: at, socket: socket, stream: stream, limit: io.LimitedReader{R: stream}}
	c.in = bufio.NewReader(&c.limit)
	return c
}

func (c *conn) close() { _ = c.socket.Close() }

// exchange takes over c, until the answer's body ends or is closed.
func (c *conn) exchange(r *http.Request) (*http.Response, error) {
	// AfterFunc closes from another goroutine, which the write would outrun.
	if cause := context.Cause(r.Context()); cause != nil {
		c.close()
		return nil, cause
	}
	b := &body{conn: c, ctx: r.Context(), stop: context.AfterFunc(r.Context(), c.close)}
	resp, err := c.ask(r)
	if err != nil {
		b.end(false)
		return nil, cmp.Or(context.Cause(b.ctx), err)
	}
	c.limit.N = math.MaxInt64
	b.reusable = !resp.Close && !r.Close && resp.StatusCode != http.StatusSwitchingProtocols
	if resp.Body == http.NoBody {
		b.end(true)
	} else {
		b.from = resp.Body
		resp.Body = b
	}
	return resp, nil
}

// writers are shared, since a connection spends nearly all of its time waiting.
var writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

// write sends a request's head and body together.
func (c *conn) write(r *http.Request) error {
	out := writers.Get().(*bufio.Writer)
	defer writers.Put(out)
	out.Reset(c.stream)
	defer out.Reset(nil)
	// Given a bufio.Writer, net/http would flush the head by itself.
	type unflushed struct{ *bufio.Writer }
	if err := r.Write(unflushed{out}); err != nil {
		return err
	}
	return out.Flush()
}

// ask returns the final answer's head. Informational answers count towards its limit.
func (c *conn) ask(r *http.Request) (*http.Response, error) {
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: c.socket})
	}
	c.limit.N = c.owner.MaxResponseHeaderBytes
	if err := c.write(r); err != nil {
		return nil, err
	}
	for {
		resp, err := http.ReadResponse(c.in, r)
		if err != nil && c.limit.N == 0 {
			return nil, errors.New("its headers are too long")
		} else if err != nil || resp.StatusCode/100 != 1 || resp.StatusCode == http.StatusSwitchingProtocols {
			return resp, err
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil && trace.Got1xxResponse != nil {
			if err := trace.Got1xxResponse(resp.StatusCode, textproto.MIMEHeader(resp.Header)); err != nil {
				return nil, err
			}
		}
	}
}

// drained reports whether no buffer, ours or that of TLS, holds more than the answer.
func (c *conn) drained() bool {
	if c.stream == c.socket {
		return c.in.Buffered() == 0
	}
	err := c.socket.SetReadDeadline(time.Unix(1, 0))
	_, nothing := c.in.Peek(1)
	return cmp.Or(err, c.socket.SetReadDeadline(time.Time{})) == nil && errors.Is(nothing, os.ErrDeadlineExceeded)
}

// A body gives its connection back at its end. It may be closed during a Read.
type body struct {
	from     io.Reader
	conn     *conn
	ctx      context.Context
	stop     func() bool
	reusable bool
	ended    atomic.Bool
	err      error
}

func (b *body) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.from.Read(p)
	if b.err != nil {
		b.end(b.err == io.EOF)
		if b.err != io.EOF {
			b.err = cmp.Or(context.Cause(b.ctx), b.err)
		}
	}
	return n, b.err
}

func (b *body) Close() error {
	b.end(false)
	return nil
}

func (b *body) end(whole bool) {
	switch {
	case b.ended.Swap(true):
	case b.stop() && whole && b.reusable && b.conn.drained():
		b.conn.owner.keep(b.conn)
	default:
		b.conn.close()
	}
}
