package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A tunnel is a client's connection after CONNECT.
type tunnel struct {
	net.Conn
	host  string
	login proxyLogin
	// opener is the context of the CONNECT, for its values.
	opener context.Context
	claim  *quota.Claim

	mu      sync.Mutex
	release func()
	// active counts the requests under way, which may be other grants'.
	active int
	// orphaned says that the grant which opened the tunnel has ended.
	orphaned bool
}

// watch closes the tunnel when its grant ends, as soon as no request is using
// it. A tunnel that is opened after the end is not live, and stays to carry the refusal.
func (t *tunnel) watch(ctx context.Context, a *authority.Authority, h identity.Holder) (live bool) {
	ctx, release, err := a.Watch(ctx, h)
	if err != nil {
		return false
	}
	t.release = release
	context.AfterFunc(ctx, func() {
		t.mu.Lock()
		t.orphaned = true
		t.mu.Unlock()
		t.closeIfIdle()
	})
	return true
}

func (t *tunnel) closeIfIdle() {
	t.mu.Lock()
	idle := t.orphaned && t.active == 0
	t.mu.Unlock()
	if idle {
		_ = t.Close()
	}
}

func (t *tunnel) begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active++
}

func (t *tunnel) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active--
	if t.orphaned {
		// The last answer is flushed only after its handler returns.
		time.AfterFunc(grace, t.closeIfIdle)
	}
}

func (t *tunnel) Close() error {
	t.claim.Release()
	if t.release != nil {
		t.release()
	}
	return t.Conn.Close()
}

// open returns the connection on which the tunnel's requests arrive.
func (t *tunnel) open(g *Gateway, secure bool) net.Conn {
	if !secure {
		return t
	}
	return tls.Server(t, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		// Each tunnel has its own configuration, so no ticket could be used again.
		SessionTicketsDisabled: true,
		// The name that the client checks is served even if it is not the
		// tunnel's, so that the client can read why it is refused.
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName != "" {
				return g.CA().Leaf(strings.ToLower(hello.ServerName))
			}
			host, _, _ := net.SplitHostPort(t.host)
			return g.CA().Leaf(strings.TrimSuffix(strings.ToLower(host), "."))
		},
	})
}

type tunnelKey struct{}

func (g *Gateway) serveIntercepted(w http.ResponseWriter, r *http.Request) {
	t := r.Context().Value(tunnelKey{}).(*tunnel)
	t.begin()
	defer t.end()
	scheme := "http"
	names := []string{r.Host}
	if r.TLS != nil {
		scheme = "https"
		if r.TLS.ServerName != "" {
			_, port, _ := net.SplitHostPort(t.host)
			names = append(names, net.JoinHostPort(r.TLS.ServerName, port))
		}
	}
	var doorRefusal *refusal.Error
	want, _ := catalog.Target(scheme, t.host)
	for _, name := range names {
		if got, _ := catalog.Target(scheme, name); got != want {
			doorRefusal = refusal.New(refusal.AmbiguousRequest, "the tunnel is to %.100s, but the TLS server name or the Host header says %.100q: they must agree", t.host, name)
		}
	}
	if r.Method == http.MethodConnect {
		doorRefusal = refusal.New(refusal.AmbiguousRequest, "a tunnel cannot be opened inside a tunnel")
	}
	r.URL.Scheme = scheme
	r.URL.Host = t.host
	g.serveProxied(w, r, t.login, doorRefusal)
}

// intercepted is the listener of the server that answers inside tunnels.
type intercepted struct {
	server *http.Server
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newIntercepted(server *http.Server) *intercepted {
	l := &intercepted{server: server, conns: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if secure, ok := c.(*tls.Conn); ok {
			c = secure.NetConn()
		}
		return context.WithValue(identity.WithReportsOf(ctx, c.(*tunnel).opener), tunnelKey{}, c)
	}
	go func() { _ = server.Serve(l) }()
	return l
}

func (l *intercepted) add(c net.Conn) {
	select {
	case l.conns <- c:
	case <-l.closed:
		_ = c.Close()
	}
}

func (l *intercepted) shutdown(ctx context.Context) {
	_ = l.server.Shutdown(ctx)
	_ = l.server.Close()
}

func (l *intercepted) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *intercepted) Close() error {
	l.close()
	return nil
}

func (*intercepted) Addr() net.Addr { return &net.TCPAddr{} }
