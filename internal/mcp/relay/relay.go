// Package relay joins an MCP client on standard streams to the MCP door.
//
// It decides nothing: each line goes to the door as it is, sound or not. It
// does for the client what streamable HTTP asks of one: it keeps the session,
// repeats parts of messages in headers, and listens for the server's own messages.
// Every request gets one response, unless the client cancels it.
package relay

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/mcp"
)

// linger is how long the requests under way may take once the input has ended.
const linger = 5 * time.Second

// A Relay serves one client.
type Relay struct {
	// URL is the door's, with the service.
	URL  string
	HTTP *http.Client
	// Header is sent with every request.
	Header http.Header
	// Notice reports a failure that no response can carry, or that ends the session.
	Notice func(format string, args ...any)

	session session
	mirrors mcp.Mirrors
	// calls maps the key of each request under way to its *call.
	calls sync.Map

	writing sync.Mutex
	out     io.Writer
}

type call struct {
	cancel    func()
	stateless bool
}

// Run relays until in or ctx ends, and then ends the session.
func (r *Relay) Run(ctx context.Context, in io.Reader, out io.Writer) error {
	r.out = out
	ctx, cancel := context.WithCancel(ctx)
	defer r.leave(context.WithoutCancel(ctx))
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- r.read(ctx, cancel, in) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (r *Relay) read(ctx context.Context, cancel func(), in io.Reader) error {
	var open sync.WaitGroup
	for lines := bufio.NewReaderSize(in, 64<<10); ; {
		line, err := mcp.ReadLine(lines)
		m, _ := mcp.Parse(line)
		switch {
		case errors.Is(err, mcp.ErrTooLong):
			r.write(mcp.Error(m.ID, mcp.InvalidRequest, "zanjir: too_large: "+err.Error(), nil))
		case err == io.EOF:
			defer time.AfterFunc(linger, cancel).Stop()
			open.Wait()
			return nil
		case err != nil:
			return err
		case m.Method == mcp.Initialize:
			// What follows needs the session, but may be the answer to a ping that comes first.
			begun := make(chan struct{})
			open.Go(func() { r.initialize(ctx, m, line, sync.OnceFunc(func() { close(begun) })) })
			<-begun
		case m.Method == mcp.Listen:
			go r.request(ctx, m, line)()
		case m.Request():
			open.Go(r.request(ctx, m, line))
		case m.Method == mcp.Cancelled && r.cancel(m.Get("params", "requestId")):
		default:
			// In order, since a server may refuse what overtakes notifications/initialized.
			r.exchange(ctx, m, line)
			if m.Method == mcp.Initialized {
				go r.listen(ctx, r.session.get())
			}
		}
	}
}

// request makes a request known to cancel, and returns what sends it.
func (r *Relay) request(ctx context.Context, m mcp.Message, line []byte) func() {
	ctx, cancel := context.WithCancel(ctx)
	key := mcp.Key(m.ID)
	c := &call{cancel, mcp.Stateless(m.Text("params", "_meta", mcp.VersionKey))}
	r.calls.Store(key, c)
	return func() {
		defer cancel()
		defer r.calls.CompareAndDelete(key, c)
		r.exchange(ctx, m, line)
	}
}

// cancel hangs up on a request, and reports whether the server needs no other word of that.
func (r *Relay) cancel(id json.RawMessage) bool {
	if c, ok := r.calls.Load(mcp.Key(id)); ok {
		c.(*call).cancel()
		return c.(*call).stateless
	}
	return false
}

func (r *Relay) write(message []byte) {
	r.writing.Lock()
	defer r.writing.Unlock()
	_, _ = r.out.Write(mcp.Line(message)) // A client that has gone ends the input too.
}
