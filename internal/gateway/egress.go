package gateway

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	socks "golang.org/x/net/proxy"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/gateway/lean"
)

// egress is a configuration, with the ways out that its network settings make.
type egress struct {
	config *config.Config
	guard  *guard
	// The two keep their connections apart, so that web.* never rides one that
	// a service made to a private address.
	services, web *lean.Transport
}

func newEgress(c *config.Config, own []net.Addr, idle int) *egress {
	secure := &tls.Config{RootCAs: c.Network.RootCAs}
	e := &egress{config: c, guard: &guard{allowed: c.Network.AllowPrivate, own: own}}
	transport := func(d *net.Dialer) *lean.Transport {
		d.Timeout = timeouts.dial
		t := &http.Transport{
			DialContext: d.DialContext, TLSClientConfig: secure.Clone(), TLSHandshakeTimeout: d.Timeout,
			ForceAttemptHTTP2: true, DisableCompression: true,
			MaxIdleConns: idle, MaxIdleConnsPerHost: 256, IdleConnTimeout: timeouts.idleUpstream,
			MaxResponseHeaderBytes: 1 << 20, ReadBufferSize: 16 << 10,
		}
		// Never the environment's proxy, which may be this gateway.
		if c.Network.Proxy != nil {
			t.Proxy = http.ProxyURL(c.Network.Proxy)
		}
		return lean.New(t)
	}
	e.services = transport(&net.Dialer{})
	if c.Network.Proxy == nil {
		e.web = transport(&net.Dialer{Control: e.guard.control})
	} else {
		// Only the onward proxy is dialled, and the operator chose it.
		e.web = transport(&net.Dialer{})
	}
	return e
}

// currentEgress returns the egress of the configuration in force, and makes it on first use.
// Requests under way keep the one that they began with.
func (g *Gateway) currentEgress() *egress {
	for {
		last := g.lastEgress.Load()
		c := g.Config()
		if last.config == c {
			return last
		}
		if g.lastEgress.CompareAndSwap(last, newEgress(c, g.Listeners, g.Quota.IdleUpstreams())) {
			last.closeIdle()
			// A connection that is being made or reset just now falls idle a moment later.
			time.AfterFunc(time.Second, last.closeIdle)
		}
	}
}

// Reloaded closes the idle connections that were made under an earlier configuration.
func (g *Gateway) Reloaded() { g.currentEgress() }

func (e *egress) closeIdle() {
	e.services.CloseIdleConnections()
	e.web.CloseIdleConnections()
}

// dialTunnel connects to a web host, through the onward proxy if there is one.
func (e *egress) dialTunnel(ctx context.Context, address string) (net.Conn, error) {
	proxy := e.config.Network.Proxy
	if proxy == nil {
		return e.web.DialContext(ctx, "tcp", address)
	}
	if strings.HasPrefix(proxy.Scheme, "socks5") {
		dialer, err := socks.FromURL(proxy, &net.Dialer{Timeout: timeouts.dial})
		if err != nil {
			return nil, err
		}
		return dialer.(socks.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := e.web.DialContext(ctx, "tcp", hostPort(proxy))
	if err != nil {
		return nil, err
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{RootCAs: e.web.TLSClientConfig.RootCAs, ServerName: proxy.Hostname()})
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		req.SetBasicAuth(proxy.User.Username(), password)
		req.Header = http.Header{"Proxy-Authorization": req.Header["Authorization"]}
	}
	tunnel := &bufferedConn{conn, bufio.NewReader(conn)}
	if err = req.Write(conn); err == nil {
		var resp *http.Response
		if resp, err = http.ReadResponse(tunnel.reader, req); err == nil && resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("the onward proxy answered %s", resp.Status)
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return tunnel, nil
}

func hostPort(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}
