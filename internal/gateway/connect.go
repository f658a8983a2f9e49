package gateway

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// sniffTimeout is how long a client that could have either kind of tunnel is given
// to speak first. One that waits for its server is not speaking HTTP.
const sniffTimeout = time.Second

// serveConnect opens a tunnel for any known token, since clients drop the body of
// a refused CONNECT: each request inside gets its own decision, and a readable
// answer. Only web.tunnel makes it opaque.
func (g *Gateway) serveConnect(w http.ResponseWriter, r *http.Request) {
	login := loginOf(r.Header).orOwn(r.Header)
	holder, err := g.Identity.Holder(r.Context(), login.token)
	if err != nil {
		g.refuse(w, err, true)
		return
	}
	if _, port, _ := net.SplitHostPort(r.URL.Host); port == "" || r.ProtoMajor != 1 {
		g.refuse(w, refusal.New(refusal.InvalidRequest, "CONNECT takes HOST:PORT, over HTTP/1.1"), true)
		return
	}
	// This proof serves only an opaque tunnel: in any other, each request brings its own.
	holder.PresentFor(r, login.token, &url.URL{Scheme: "https", Host: r.URL.Host})
	in := &inbound{w: w, r: r, holder: holder, step: login.step, proxyHeader: login.header, egress: g.currentEgress()}
	g.read(in)
	g.place(in)
	g.describe(in)
	call := in.call
	allow, ask, err := g.Authority.Holds(r.Context(), in.holder)
	if err != nil {
		g.refuse(w, err, true)
		return
	}

	claim, crowded := g.Quota.Admit(r.Context(), string(holder.Task))
	if crowded != nil {
		g.refuse(w, crowded, true)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		claim.Release()
		g.refuse(w, err, true)
		return
	}
	client := &bufferedConn{conn, buffered.Reader}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		claim.Release()
		_ = conn.Close()
		return
	}
	t := &tunnel{claim: claim, Conn: client, host: r.URL.Host, login: login, opener: r.Context()}
	// The request's own context has had its day: the connection is ours now.
	ctx := context.WithoutCancel(r.Context())
	live := t.watch(ctx, g.Authority, holder)

	held := append(allow[:len(allow):len(allow)], ask...)
	mayTunnel := call.Refusal == nil && held.Matches(catalog.WebTunnel, call.Fields) && holder.Proven(holder.Key) == nil
	if !mayTunnel || !live || reads(held, call.Fields) {
		wait := 30 * time.Second
		if mayTunnel {
			wait = sniffTimeout
		}
		switch secure, web, err := sniff(client, wait); {
		case web:
			g.intercepted.add(t.open(g, secure))
			return
		case err != nil && (!mayTunnel || !errors.Is(err, os.ErrDeadlineExceeded)):
			_ = t.Close()
			return
		}
	}
	defer t.Close()
	t.begin()
	if permit, err := g.permit(ctx, in); err == nil {
		splice(client, in.egress, call, permit)
	}
}

// reads reports whether a grant that may tunnel to a host could also do all that
// HTTP can there. The gateway then prefers to see, and record, each request.
func reads(held permission.Set, host permission.Fields) bool {
	return held.Matches(catalog.WebRead, host) && held.Matches(catalog.WebWrite, host)
}

// sniff tells from a client's first bytes whether it speaks TLS or plain HTTP.
func sniff(c *bufferedConn, wait time.Duration) (secure, web bool, err error) {
	_ = c.SetReadDeadline(time.Now().Add(wait))
	defer func() { _ = c.SetReadDeadline(time.Time{}) }()
	ahead, _ := c.reader.Peek(c.reader.Buffered())
	c.reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(bytes.Clone(ahead)), c.Conn), max(len(ahead), 64))
	if _, err := c.reader.Peek(1); err != nil {
		return false, false, err
	}
	first, _ := c.reader.Peek(c.reader.Buffered())
	const handshake = 0x16
	return first[0] == handshake, first[0] == handshake || requestLine.Match(first), nil
}

var requestLine = regexp.MustCompile(`^[A-Z]+ (/|https?://|\*)`)

// splice joins the client to its host until both are done, or the grant ends.
func splice(client *bufferedConn, e *egress, call catalog.Call, p *authority.Permit) {
	var o task.Outcome
	defer func() { p.Finish(o) }()
	upstream, err := e.dialTunnel(p.Context(), call.Upstream.Host)
	if err != nil {
		o.Error = refusal.NameOf(unanswered(p.Context(), call.Target, err))
		return
	}
	defer upstream.Close()
	noteAddresses(&o, upstream)
	defer context.AfterFunc(p.Context(), func() {
		_ = client.SetDeadline(longAgo)
		_ = upstream.Close()
	})()
	pass := func(to, from net.Conn) uint64 {
		n, err := copyPatiently(to, from)
		if err != nil || closeWrite(to) != nil {
			_ = client.Close()
			_ = upstream.Close()
		}
		return uint64(n)
	}
	var sending sync.WaitGroup
	sending.Go(func() { o.Sent = pass(upstream, client) })
	o.Status = http.StatusOK
	o.Received = pass(client, upstream)
	sending.Wait()
	o.Error = refusal.NameOf(context.Cause(p.Context()))
}
