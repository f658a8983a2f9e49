package gateway

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/credential/mask"
)

const (
	// grace is how long a cut request has to tell its client why.
	grace = 40 * time.Millisecond
	// stalled is how long an HTTP/2 connection has to take the reset of a cut stream.
	stalled = time.Second
)

// A reply is the client's side of a permitted request. It lets go of the client
// when the grant ends, even one that has stopped reading or sending.
type reply struct {
	http.ResponseWriter
	in     *http.Request
	live   context.Context
	masker *credential.Masker
	masked atomic.Bool
	// uploaded says that the request's body has been read to its end.
	uploaded atomic.Bool
	// waits says that the answer's next part may be long in coming.
	waits   bool
	backlog backlog

	stop     func() bool
	mu       sync.Mutex
	finished bool
	hijacked net.Conn
}

func newReply(live context.Context, in *inbound) *reply {
	r := &reply{ResponseWriter: in.w, in: in.r, live: live}
	r.backlog.claim = in.claim
	r.backlog.cut = live.Done()
	r.backlog.model = in.model
	r.stop = context.AfterFunc(live, func() { time.AfterFunc(grace, r.cut) })
	return r
}

func (r *reply) uploading() bool { return r.in.ContentLength != 0 && !r.uploaded.Load() }

func (r *reply) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hijacked != nil {
		_ = r.hijacked.SetDeadline(longAgo)
	} else if !r.finished {
		control := http.NewResponseController(r.ResponseWriter)
		_ = control.SetReadDeadline(longAgo)
		_ = control.SetWriteDeadline(longAgo)
		time.AfterFunc(stalled, r.abandon)
	}
}

// abandon closes a tunnel whose socket is so full that no reset can be written to it.
func (r *reply) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t, ok := r.in.Context().Value(tunnelKey{}).(*tunnel); ok && !r.finished {
		_ = t.Close()
	}
}

// done must be called before the handler returns, after which the connection is another request's.
func (r *reply) done() {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
	if r.in.ProtoMajor == 1 && r.hijacked == nil && r.uploading() {
		// The connection will close, but net/http would first wait for the rest of the body.
		_ = http.NewResponseController(r.ResponseWriter).SetReadDeadline(time.Now().Add(grace))
	}
}

func (r *reply) WriteHeader(status int) {
	h := r.Header()
	switch {
	case status == http.StatusContinue:
		return // The client had its own when the body was first read.
	case status < http.StatusOK:
		dropOwnHeaders(h)
		if r.masker != nil && mask.Header(h, r.masker) {
			r.masked.Store(true)
		}
	default:
		if r.in.ProtoMajor == 1 && r.uploading() {
			// The answer may end first, and net/http cannot then find the next request.
			h.Set("Connection", "close")
		}
		// net/http would make these up.
		for _, name := range []string{"Content-Type", "Date"} {
			if _, ok := h[name]; !ok {
				h[name] = nil
			}
		}
	}
	r.ResponseWriter.WriteHeader(status)
}

// Write sends each part of a body of known length at once, as ReverseProxy does only for other bodies.
func (r *reply) Write(p []byte) (int, error) {
	r.backlog.passed.Store(true)
	n, err := r.ResponseWriter.Write(p)
	if r.waits && err == nil {
		err = http.NewResponseController(r.ResponseWriter).Flush()
	}
	return n, err
}

func (r *reply) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	conn, buffered, err := http.NewResponseController(r.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	r.hijacked = conn
	return &bufferedConn{conn, buffered.Reader}, buffered, nil
}

func (r *reply) Unwrap() http.ResponseWriter { return r.ResponseWriter }
