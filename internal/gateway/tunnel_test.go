package gateway_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestOpaqueTunnel(t *testing.T) {
	t.Parallel()
	f := start(t, setup{network: allowLoopback})
	host := listen(t, greeter)
	// With web.* the gateway first listens for HTTP.
	for _, scope := range []string{"web.tunnel", "web.*"} {
		grant := f.Open(scope + ":host=" + host)
		w := f.connect(host, grant.Token)
		f.expect(w, "hello")
		f.expect(w.say("ping"), "ping")
		must.Get(0, w.Conn.(*net.TCPConn).CloseWrite())
		equal(t, "after a half-close", string(must.Get(io.ReadAll(w))), "bye")
		a := f.latest(grant)
		equal(t, "record", fmt.Sprintln(a.Scope, a.Method, a.Target, a.Outcome.Sent, a.Outcome.Received, a.Outcome.Error), fmt.Sprintln("web.tunnel", "CONNECT", host, 4, 12, ""))

		eager := f.dial().say("CONNECT %s HTTP/1.1\nHost: %[1]s\nProxy-Authorization: %s\n\nearly", host, basic("zanjir", grant.Token))
		eager.response("CONNECT")
		f.expect(eager, "helloearly")
	}
}

func TestOpaqueTunnelOutlastsItsHostsHalfClose(t *testing.T) {
	t.Parallel()
	f := start(t, setup{network: allowLoopback})
	heard := make(chan string, 1)
	host := listen(t, func(conn net.Conn) {
		_ = conn.(*net.TCPConn).CloseWrite()
		text, _ := io.ReadAll(conn)
		heard <- string(text)
	})
	w := f.connect(host, f.Open("web.tunnel:host="+host).Token)
	equal(t, "end", ends(t, "the host's side", w), nil)
	must.Get(0, w.say("more").Close())
	equal(t, "the host heard", <-heard, "more")
}

func TestTLSIsReadUnlessOnlyATunnelWouldDo(t *testing.T) {
	t.Parallel()
	f := start(t, setup{network: allowLoopback})
	// No tunnel goes to the host of a service's upstream.
	f.startMock()
	grant := f.as("web.*:host=" + f.mockHost())
	f.passes(f.send("GET", f.mock.URL, ""))
	equal(t, "scope", f.latest(grant).Scope, "web.read")

	transport := f.transport(f.Open("web.tunnel:host=" + f.mockHost()).Token)
	transport.TLSClientConfig = f.mock.Client().Transport.(*http.Transport).TLSClientConfig
	f.client = f.clientOn(transport, "")
	equal(t, "the mock's own TLS", f.send("POST", f.mock.URL, "private").text, "private")
	equal(t, "attribution", f.last().Header.Get("Zanjir-Attribution"), "")
}

func TestNoOpaqueTunnelWithoutItsScopeOrToAService(t *testing.T) {
	t.Parallel()
	f := start(t, setup{network: allowLoopback})
	web := listen(t, func(net.Conn) { t.Error("dialled") })
	grant := f.Open("web.read:host="+web, "web.tunnel:host="+serviceHost, "web.tunnel:host="+f.mockHost())
	for host, reason := range map[string]string{web: "scope_not_granted", f.mockHost(): "no_route", serviceHost + ":443": "no_route"} {
		_ = ends(t, "the tunnel", f.connect(host, grant.Token).say("SSH-2.0-test\n"))
		equal(t, host, f.latest(grant).Reason, reason)
	}
	equal(t, "upstream connections", f.dialled.Load(), 0)
}

// Node's fetch tunnels even for http URLs.
func TestPlainHTTPInsideTunnel(t *testing.T) {
	t.Parallel()
	f := start(t, setup{door: proxyHTTP})
	w := f.connect(serviceHost+":80", f.Open("api.read").Token)
	f.passes(w.say("GET /v1/x HTTP/1.1\nHost: api.example\n\n").answer())
	equal(t, "credential", f.last().Header.Get("Authorization"), "Bearer "+apiSecret)
	f.denied(w.say("DELETE /v1/x HTTP/1.1\nHost: api.example\n\n").answer(), 403, "scope_not_granted")
	f.denied(w.say("GET /v1/x HTTP/1.1\nHost: other.example\n\n").answer(), 400, "ambiguous_request")
	// The gateway does not answer in the upstream's name.
	equal(t, "OPTIONS * is refused", w.say("OPTIONS * HTTP/1.1\nHost: api.example\n\n").answer().Header.Get("Zanjir-Error") != "", true)
}

// onward is a proxy to loopback that wants a password. It notes each request line's method and target.
func onward(t *testing.T, secure bool) (address *url.URL, lines chan string) {
	lines = make(chan string, 16)
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != basic("corp", "onward-password") || r.URL.Hostname() != "127.0.0.1" {
			w.WriteHeader(407)
			return
		}
		if lines <- r.Method + " " + r.RequestURI; r.Method != "CONNECT" {
			(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}).ServeHTTP(w, r)
			return
		}
		far := must.Get(net.Dial("tcp", r.Host))
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			_ = far.(*net.TCPConn).CloseWrite()
		}()
		_, _ = io.Copy(near, far)
	}))
	if secure {
		proxy.StartTLS()
	} else {
		proxy.Start()
	}
	t.Cleanup(proxy.Close)
	address = must.Get(url.Parse(proxy.URL))
	address.User = url.UserPassword("corp", "onward-password")
	return address, lines
}

func TestOnwardProxy(t *testing.T) {
	t.Parallel()
	for _, secure := range []bool{false, true} {
		for _, d := range []door{proxy2, proxyHTTP} {
			address, lines := onward(t, secure)
			f := start(t, setup{door: d, network: allowLoopback + "\n  proxy: " + address.String()})
			host := listen(t, greeter)
			grant := f.as("api.read", "web.read:host="+f.mockHost(), "web.tunnel:host="+host)
			for _, target := range []string{"/x", f.mock.URL + "/v1/x"} {
				f.passes(f.send("GET", target, ""))
				equal(t, "line", <-lines, map[door]string{proxy2: "CONNECT " + f.mockHost(), proxyHTTP: "GET " + f.mock.URL + "/v1/x"}[d])
				equal(t, "Proxy-Authorization", f.last().Header.Get("Proxy-Authorization"), "")
			}
			w := f.connect(host, grant.Token)
			f.expect(w, "hello")
			equal(t, "line", <-lines, "CONNECT "+host)
			must.Get(0, w.Conn.(*net.TCPConn).CloseWrite())
			equal(t, "after a half-close", string(must.Get(io.ReadAll(w))), "bye")
		}
	}
}

func TestOnwardProxyKeepsTheGuardAndItsPassword(t *testing.T) {
	t.Parallel()
	for _, d := range []door{proxy1, proxyHTTP} {
		address, _ := onward(t, false)
		address.User = url.UserPassword("corp", "stale-password")
		f := start(t, setup{door: d, network: "proxy: " + address.String()})
		f.as("api.read", "web.read:host="+f.mockHost())
		f.denied(f.send("GET", f.mock.URL, ""), 403, "private_address")
		// A 407 would tell the agent that its own token is wrong.
		a := f.send("GET", "/x", "")
		f.refused(a, 502, "upstream_failed")
		equal(t, "shows the password", strings.Contains(a.text+f.Log(), "stale-password"), false)
	}
}

// socks5 is a proxy that takes anyone to an IPv4 address, and says where to.
func socks5(targets chan<- string) func(net.Conn) {
	return func(client net.Conn) {
		greeting := make([]byte, 3)
		request := make([]byte, 10)
		_, _ = io.ReadFull(client, greeting)
		_, _ = client.Write([]byte{5, 0})
		if _, err := io.ReadFull(client, request); err != nil || greeting[0] != 5 {
			return
		}
		target := netip.AddrPortFrom(netip.AddrFrom4([4]byte(request[4:8])), binary.BigEndian.Uint16(request[8:])).String()
		targets <- target
		upstream := must.Get(net.Dial("tcp", target))
		defer upstream.Close()
		_, _ = client.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	}
}

func TestOnwardSOCKSProxy(t *testing.T) {
	t.Parallel()
	targets := make(chan string, 2)
	f := start(t, setup{network: allowLoopback + "\n  proxy: socks5://" + listen(t, socks5(targets))})
	host := listen(t, greeter)
	grant := f.as("api.read", "web.tunnel:host="+host)
	f.passes(f.send("GET", "/x", ""))
	equal(t, "a request", <-targets, f.mockHost())
	f.expect(f.connect(host, grant.Token), "hello")
	equal(t, "a tunnel", <-targets, host)
}
