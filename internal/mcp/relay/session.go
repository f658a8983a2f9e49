package relay

import (
	"context"
	"net/http"
	"sync"

	"github.com/zanjir/zanjir/internal/mcp"
)

// A state is what each request repeats of initialize's answer. A stateless client has none.
type state struct{ id, version string }

type session struct {
	mu sync.Mutex
	state
	// again repeats the client's own handshake.
	again func() bool
	// renewing lets one request begin a new session for all that found the old one gone.
	renewing sync.Mutex
}

func (s *session) get() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

func (s *session) set(to state, again func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = to
	if again != nil {
		s.again = again
	}
}

// initialize sends the client's own, and calls begun once other messages can follow.
func (r *Relay) initialize(ctx context.Context, m mcp.Message, line []byte, begun func()) {
	defer begun()
	again := func() bool { return r.repeat(ctx, line) }
	resp, err := r.send(ctx, http.MethodPost, state{}, nil, line)
	if err == nil {
		s := state{id: resp.Header.Get(mcp.SessionHeader)}
		r.session.set(s, again)
		begun()
		err = r.receive(ctx, s, resp, func(response mcp.Message) {
			s.version = response.Text("result", "protocolVersion")
			r.session.set(s, nil)
			if why := response.Text("error", "message"); why != "" {
				r.Notice("initialize failed: %s", why)
			}
			r.answer(m, response)
		}, true)
	}
	if err != nil && ctx.Err() == nil {
		r.Notice("initialize failed: %v", err)
	}
	r.fail(ctx, m, err)
}

// renew replaces a session that the server has lost, as a client on standard
// streams cannot know to. It reports whether there is now another.
func (r *Relay) renew(lost state) bool {
	s := &r.session
	s.renewing.Lock()
	defer s.renewing.Unlock()
	s.mu.Lock()
	renewed := s.id != lost.id
	again := s.again
	s.mu.Unlock()
	return renewed || again()
}

func (r *Relay) repeat(ctx context.Context, initialize []byte) bool {
	resp, err := r.send(ctx, http.MethodPost, state{}, nil, initialize)
	if err != nil {
		return false
	}
	s := state{id: resp.Header.Get(mcp.SessionHeader)}
	if r.receive(ctx, s, resp, func(m mcp.Message) { s.version = m.Text("result", "protocolVersion") }, true) != nil || s.version == "" {
		return false
	}
	if resp, err = r.send(ctx, http.MethodPost, s, nil, mcp.Notification(mcp.Initialized).JSON()); err != nil {
		return false
	}
	_ = resp.Body.Close()
	r.session.set(s, nil)
	r.Notice("the tool server has lost the session, so a new one has begun")
	go r.listen(ctx, s)
	return true
}

// listen passes on the server's own messages, for as long as it offers a stream of them.
func (r *Relay) listen(ctx context.Context, s state) {
	for at := new(place); s.id != ""; {
		if _, err := r.resume(ctx, s, at, nil); err != nil {
			return
		}
	}
}

// leave ends the session or, without one, the process that served the client, if there is one.
func (r *Relay) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, linger)
	defer cancel()
	if resp, err := r.send(ctx, http.MethodDelete, r.session.get(), nil, nil); err == nil {
		_ = resp.Body.Close()
	}
}
