package quota

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"sync"
)

const (
	// maxSockets bounds the clients' connections, however many descriptors there are.
	maxSockets = 1 << 16
	// maxStrangers bounds those on which no request has been admitted yet.
	maxStrangers = 4096
)

// sockets are the clients' connections. Claims can pin only seven eighths of them, so
// a newcomer always gets in, in place of one on which nothing is under way.
type sockets struct {
	limit int64

	mu   sync.Mutex
	open int64
	// These hold the sockets that are not pinned, oldest first. The idle ones have been pinned before.
	strangers, idle list.List
}

type socket struct {
	*net.TCPConn
	all *sockets

	// The lock of all guards these. in and at are its place while it is not pinned.
	pins   int
	in     *list.List
	at     *list.Element
	closed bool
}

type listener struct {
	*net.TCPListener
	node *Node
}

// Listen puts the connections of l on the node's account. Its server's ConnContext must call WithConn.
func (n *Node) Listen(l *net.TCPListener) net.Listener { return listener{l, n} }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	s := &socket{TCPConn: conn, all: &l.node.sockets}
	if surplus := s.all.add(s); surplus != nil {
		_ = surplus.Close()
		if l.node.firstLately("") {
			l.node.options.Log.Warn("closing the oldest idle connections, to make room for new ones")
		}
	}
	return s, nil
}

// add returns the socket that must make room for s, if any must.
func (all *sockets) add(s *socket) (surplus *socket) {
	all.mu.Lock()
	defer all.mu.Unlock()
	// The longer list gives way, so that a flood of either kind displaces only its own.
	from := &all.strangers
	crowded := from.Len() >= maxStrangers
	if !crowded && all.idle.Len() > from.Len() {
		from = &all.idle
	}
	if (crowded || all.open >= all.limit) && from.Len() > 0 {
		surplus = from.Front().Value.(*socket)
		surplus.forget()
	}
	all.open++
	s.enlist(&all.strangers)
	return surplus
}

func (s *socket) enlist(in *list.List) {
	s.in = in
	s.at = in.PushBack(s)
}

func (s *socket) unlist() {
	if s.in != nil {
		s.in.Remove(s.at)
		s.in = nil
	}
}

func (s *socket) forget() {
	if !s.closed {
		s.closed = true
		s.unlist()
		s.all.open--
	}
}

func (s *socket) Close() error {
	s.all.mu.Lock()
	s.forget()
	s.all.mu.Unlock()
	return s.TCPConn.Close()
}

type socketKey struct{}

// WithConn lets a claim find the connection that its request came by.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, socketKey{}, conn)
}

// pin returns nil for a request inside a tunnel, whose socket the tunnel's own claim has pinned.
func (all *sockets) pin(ctx context.Context) *socket {
	s, ok := ctx.Value(socketKey{}).(*socket)
	if !ok {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s.pins++
	s.unlist()
	return s
}

func (all *sockets) unpin(s *socket) {
	if s == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s.pins--
	if s.pins == 0 && !s.closed {
		s.enlist(&all.idle)
	}
}
