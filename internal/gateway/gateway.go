// Package gateway holds the doors: the forward proxy, the base URL and MCP.
//
// A door only finds the token and the URL that the agent means. From there every
// request takes the one pipeline in pipeline.go, which classifies it, places it
// on a grant and a step, and asks the authority. It is forwarded only with a
// Permit. No token goes upstream, no secret comes back, and all else passes unchanged.
//
// A request to a tool server is classified by the message in it. There alone
// something passes without a Permit: what neither calls a tool nor reads a
// resource or a prompt, in the recorded session of a live grant that holds part of the service.
package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/gateway/intercept"
	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/mcp/command"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// Options are the parts that a Gateway is made of.
type Options struct {
	Config      func() *config.Config
	Authority   *authority.Authority
	Identity    *identity.Authenticator
	Credentials *credential.Resolver
	Quota       *quota.Node
	CA          func() *intercept.CA
	Signer      func() *attest.Signer
	// Listeners are the server's own addresses, which web.* never reaches.
	Listeners []net.Addr
	// URL is the server's own, for a tool proxy that is a command.
	URL string
	// SessionKey binds MCP sessions to their tasks. All nodes have the same.
	SessionKey []byte
	// Shared says that other nodes may serve the same tasks.
	Shared bool
	// Rest serves the requests that are for no door.
	Rest http.Handler
	Log  *slog.Logger
}

// A Gateway is an http.Handler for all of the server's listen address.
type Gateway struct {
	Options
	node        string
	lastEgress  atomic.Pointer[egress]
	intercepted *intercepted
	commands    command.Pool
	pending     pendingCalls
	// awaited has the requests of tool servers that a client may answer, and
	// sessionless has the grants whose talk with one outside any session is on record.
	awaited, sessionless shortlist
	// mirrors maps the name of a tool server to its *mcp.Mirrors.
	mirrors sync.Map
	// draining ends when Shutdown begins.
	draining context.Context
	drain    func()
}

// New returns a Gateway that enforces the configuration in force.
func New(o Options) *Gateway {
	g := &Gateway{Options: o, node: NodeName(o.Listeners[0])}
	g.draining, g.drain = context.WithCancel(context.Background())
	g.lastEgress.Store(newEgress(o.Config(), o.Listeners, o.Quota.IdleUpstreams()))
	g.intercepted = newIntercepted(NewServer(http.HandlerFunc(g.serveIntercepted), o.Log))
	return g
}

// Transport reaches an address that the operator chose, under the network settings in force.
func (g *Gateway) Transport() http.RoundTripper { return g.currentEgress().services }

// Shutdown lets intercepted requests finish until ctx ends, and then cuts them.
func (g *Gateway) Shutdown(ctx context.Context) {
	g.drain()
	g.intercepted.shutdown(ctx)
	g.currentEgress().closeIdle()
}

// Close ends the tool servers that run as commands, and waits until they are gone.
func (g *Gateway) Close() { g.commands.Close() }

// maxHeader is the limit on a request's line and headers together.
const maxHeader = 64 << 10

// timeouts bound only what comes before a request, and between requests.
var timeouts = struct{ dial, header, idle, idleUpstream time.Duration }{
	dial: 15 * time.Second, header: 30 * time.Second, idle: 5 * time.Minute, idleUpstream: 90 * time.Second,
}

// NewServer returns a server fit for a door. It has no time-out on a request or
// an answer: only a grant's end cuts a stream.
func NewServer(h http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if headerSize(r) > maxHeader {
				problem.Write(w, problem.From(refusal.New(refusal.TooLarge, "a request's URL and headers are limited to %d KiB", maxHeader>>10), log))
				return
			}
			h.ServeHTTP(w, identity.TakeReports(r))
		}),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context { return identity.WithConnection(ctx) },
		// Up to here the refusal names the limit; beyond, net/http answers 431 itself.
		MaxHeaderBytes:    4 * maxHeader,
		ReadHeaderTimeout: timeouts.header,
		IdleTimeout:       timeouts.idle,
		// Inside a tunnel, it would answer in the upstream's name.
		DisableGeneralOptionsHandler: true,
		// It reports clients that hang up or mistrust the CA, as often as they like.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

func headerSize(r *http.Request) int {
	size := len(r.RequestURI)
	for name, values := range r.Header {
		for _, v := range values {
			size += len(name) + len(v) + len(": \r\n")
		}
	}
	return size
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodConnect:
		g.serveConnect(w, r)
	case r.URL.IsAbs() && !addressedToSelf(r):
		g.serveProxied(w, r, loginOf(r.Header), nil)
	case strings.HasPrefix(r.URL.Path, basePrefix):
		g.serveBase(w, r)
	case strings.HasPrefix(r.URL.Path, mcpPrefix):
		g.serveMCPDoor(w, r)
	default:
		g.Rest.ServeHTTP(w, r)
	}
}

// addressedToSelf reports whether a proxied request names the very address that
// it arrived at, as it does from a client that ignores the port in NO_PROXY.
func addressedToSelf(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return ok && r.URL.Scheme == "http" && (r.URL.Host == local.String() || identity.RelayedAt(r.Context(), r.URL.Host))
}

// refuse answers with a problem document. At the proxy, a stranger gets 407.
func (g *Gateway) refuse(w http.ResponseWriter, err error, atProxy bool) {
	p := problem.From(err, g.Log)
	if atProxy && p.Status == http.StatusUnauthorized {
		p.Status = http.StatusProxyAuthRequired
		p.Title = http.StatusText(http.StatusProxyAuthRequired)
	}
	problem.Write(w, p)
}
