package command

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/mcp"
)

// maxUnsent bounds the messages that wait for a client to open a stream.
const maxUnsent = 1 << 20

// A stream is one open HTTP request, which messages from the process are routed to.
type stream struct {
	// id is the client's, and wire is the one that the process knows. A GET has neither.
	id, wire json.RawMessage
	key      string
	progress string
	// subscribed says that the stream is for its own subscription's notifications alone.
	subscribed bool

	messages chan message
	// closed is closed when the stream leaves the routes.
	closed chan struct{}
}

type message struct {
	mcp.Message
	text []byte
}

// routes find the HTTP request for each message of a process, which has one output for all.
type routes struct {
	mu sync.Mutex
	// streams are in the order of their opening.
	streams []*stream
	// unsent are for the next stream that can carry them.
	unsent     [][]byte
	unsentSize int
	// abandoned says that an answer may yet come to a request that has no stream.
	abandoned bool
	aliases   int
	// served says that the process has given a result.
	served bool
	used   time.Time
}

// open adds the stream of a request, or of a GET, and returns the messages that waited for one.
func (r *routes) open(m mcp.Message) (_ *stream, unsent [][]byte) {
	s := &stream{id: m.ID, wire: m.ID, subscribed: m.Method == mcp.Listen, messages: make(chan message), closed: make(chan struct{})}
	if token := m.Get("params", "_meta", "progressToken"); token != nil {
		s.progress = mcp.Key(token)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.ID != nil {
		// Clients that share a process may share an id. None may get another's answer.
		for s.key = mcp.Key(s.wire); r.abandoned && string(s.wire) == string(s.id) || r.byKey(s.key) != nil; s.key = mcp.Key(s.wire) {
			r.aliases++
			s.wire = mcp.Marshal(fmt.Sprint("zanjir-", r.aliases))
		}
	}
	r.streams = append(r.streams, s)
	r.used = time.Now()
	if !s.subscribed {
		unsent = r.unsent
		r.unsent = nil
		r.unsentSize = 0
	}
	return s, unsent
}

// close removes a stream, and reports whether its request is left unanswered.
func (r *routes) close(s *stream, answered bool) (abandoned bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.streams, s)
	if i < 0 {
		return false
	}
	close(s.closed)
	r.streams = slices.Delete(r.streams, i, i+1)
	r.used = time.Now()
	abandoned = s.id != nil && !answered
	r.abandoned = r.abandoned || abandoned
	return abandoned
}

func (r *routes) newest(match func(*stream) bool) *stream {
	for _, s := range slices.Backward(r.streams) {
		if match(s) {
			return s
		}
	}
	return nil
}

func (r *routes) byKey(key string) *stream {
	return r.newest(func(s *stream) bool { return s.key == key })
}

// named returns the stream of the request that a client knows by an id.
func (r *routes) named(id json.RawMessage) *stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.newest(func(s *stream) bool { return s.id != nil && mcp.Key(s.id) == mcp.Key(id) })
}

// route returns the stream for a message of the process, or nil if there is none.
func (r *routes) route(m mcp.Message, text []byte) *stream {
	subscription := m.Get("params", "_meta", mcp.SubscriptionKey)
	progress := m.Get("params", "progressToken")
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case m.Method == "":
		r.served = r.served || m.Get("result") != nil
		return r.byKey(mcp.Key(m.ID))
	case subscription != nil:
		return r.byKey(mcp.Key(subscription))
	case progress != nil:
		return r.newest(func(s *stream) bool { return s.progress == mcp.Key(progress) })
	}
	// Nothing says which call the rest belong to. Any stream gets them to the client.
	call := r.newest(func(s *stream) bool { return s.id != nil && !s.subscribed })
	get := r.newest(func(s *stream) bool { return s.id == nil })
	news := strings.HasSuffix(m.Method, "/list_changed") || strings.HasSuffix(m.Method, "/updated")
	if get != nil && (news || call == nil) {
		return get
	}
	if call == nil && (news || m.Request()) && r.unsentSize+len(text) <= maxUnsent {
		r.unsent = append(r.unsent, text)
		r.unsentSize = r.unsentSize + len(text)
	}
	return call
}

// deliver waits for the client to take a message, so a slow client slows only its own process.
func (p *Process) deliver(m mcp.Message, text []byte) {
	for s := p.route(m, text); s != nil; s = p.route(m, text) {
		select {
		case s.messages <- message{m, s.restore(m, text)}:
			if m.Method == "" {
				p.close(s, true)
			}
			return
		case <-s.closed:
		case <-p.ctx.Done():
			return
		}
	}
}

// restore puts the client's own id in place of an alias.
func (s *stream) restore(m mcp.Message, text []byte) []byte {
	if string(s.wire) == string(s.id) {
		return text
	}
	o := m.Object
	if m.Method == "" {
		o = o.With(s.id, "id")
	}
	for _, part := range []string{"params", "result"} {
		if s.subscribed && o.Get(part, "_meta", mcp.SubscriptionKey) != nil {
			o = o.With(s.id, part, "_meta", mcp.SubscriptionKey)
		}
	}
	return o.JSON()
}

// state reports whether no request is open, whether any has had a result, and when the last began or ended.
func (r *routes) state() (idle, served bool, used time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.streams) == 0, r.served, r.used
}
