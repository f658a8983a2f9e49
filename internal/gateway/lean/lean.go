// Package lean sends the commonest requests to an HTTP/1.1 server, those with no body
// or a small one, from its caller's own goroutine. http.Transport hands each
// request to two more, which costs the gateway about as much as its record does.
//
// Everything else goes to the http.Transport, whose settings hold for both. A
// connection is used again only if its answer was read whole and nothing has
// come since, so no request can get bytes that were meant for another.
//
// Either way, a request is never sent again once any of it may have been written.
package lean

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// maxHosts bounds what is remembered about HTTPS hosts.
const maxHosts = 4096

// maxIdle ends a connection before common servers do, at 5 s, since a request
// that crosses the server's close cannot be sent again.
const maxIdle = 4 * time.Second

// A Transport is an http.RoundTripper.
type Transport struct {
	*http.Transport
	proxy func(*http.Request) (*url.URL, error)

	mu    sync.Mutex
	idle  map[origin][]*conn
	count int
	http1 map[origin]bool
}

type origin struct{ scheme, host string }

// New returns a Transport in front of t, which must have DialContext and TLSClientConfig.
func New(t *http.Transport) *Transport {
	front := &Transport{Transport: t, proxy: t.Proxy, idle: map[origin][]*conn{}, http1: map[origin]bool{}}
	t.Proxy = front.proxyUnlessWritten
	return front
}

// InMemory marks a request's body that can be read without a wait.
type InMemory struct{ io.ReadCloser }

// smallBody fits a socket's buffer, so it can be written to a server that answers without reading it.
const smallBody = 8 << 10

// simple reports whether a request can be written whole before its answer is read, and leaves its connection to HTTP.
func simple(r *http.Request) bool {
	_, inMemory := r.Body.(InMemory)
	small := inMemory && r.ContentLength > 0 && r.ContentLength <= smallBody
	return (r.Body == nil || small) && r.Header["Upgrade"] == nil && r.Method != http.MethodConnect
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !canPeek || t.proxy != nil || !simple(r) {
		return t.sendOnce(r)
	}
	at := origin{r.URL.Scheme, r.URL.Host}
	c, http1 := t.take(at)
	if !http1 {
		return t.learn(r, at)
	}
	if c == nil {
		var err error
		if c, err = t.dial(r, at); err != nil {
			return nil, err
		}
	}
	return c.exchange(r)
}

// learn notes a host that answers in HTTP/1.1 although HTTP/2 was offered.
func (t *Transport) learn(r *http.Request, at origin) (*http.Response, error) {
	resp, err := t.sendOnce(r)
	if err == nil && resp.ProtoMajor == 1 {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.http1) >= maxHosts {
			clear(t.http1)
		}
		t.http1[at] = true
	}
	return resp, err
}

// take returns an idle connection or nil, and whether the host is known to speak HTTP/1.1.
func (t *Transport) take(at origin) (_ *conn, http1 bool) {
	for {
		t.mu.Lock()
		list := t.idle[at]
		if len(list) == 0 {
			defer t.mu.Unlock()
			return nil, at.scheme == "http" || t.http1[at]
		}
		c := list[len(list)-1]
		t.remove(c, len(list)-1)
		t.mu.Unlock()
		if c.expiry.Stop() && quiet(c.socket) {
			return c, true
		}
		c.close()
	}
}

func (t *Transport) remove(c *conn, i int) {
	t.count--
	t.idle[c.at] = slices.Delete(t.idle[c.at], i, i+1)
	if len(t.idle[c.at]) == 0 {
		delete(t.idle, c.at)
	}
}

func (t *Transport) keep(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count >= t.MaxIdleConns || len(t.idle[c.at]) >= t.MaxIdleConnsPerHost {
		c.close()
		return
	}
	t.idle[c.at] = append(t.idle[c.at], c)
	t.count++
	idle := min(t.IdleConnTimeout, maxIdle)
	if c.expiry == nil {
		c.expiry = time.AfterFunc(idle, func() { t.drop(c) })
	} else {
		c.expiry.Reset(idle)
	}
}

func (t *Transport) drop(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.Index(t.idle[c.at], c); i >= 0 {
		t.remove(c, i)
		c.close()
	}
}

// CloseIdleConnections closes those of both kinds.
func (t *Transport) CloseIdleConnections() {
	t.Transport.CloseIdleConnections()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, list := range t.idle {
		for _, c := range list {
			c.expiry.Stop()
			c.close()
		}
	}
	t.idle = map[origin][]*conn{}
	t.count = 0
}

func (t *Transport) dial(r *http.Request, at origin) (*conn, error) {
	port := r.URL.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[at.scheme]
	}
	socket, err := t.DialContext(r.Context(), "tcp", net.JoinHostPort(r.URL.Hostname(), port))
	if err != nil {
		return nil, err
	} else if at.scheme == "http" {
		return newConn(t, at, socket, socket), nil
	}
	secure := tls.Client(socket, &tls.Config{RootCAs: t.TLSClientConfig.RootCAs, ServerName: r.URL.Hostname()})
	ctx, cancel := context.WithTimeout(r.Context(), t.TLSHandshakeTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return newConn(t, at, socket, secure), nil
}
