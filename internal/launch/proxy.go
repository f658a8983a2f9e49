package launch

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/launch/confine"
	"github.com/zanjir/zanjir/internal/token"
)

// proxy is the proxy that the command's clients are given. A connection that asks
// for a loopback port on which the command itself listens goes there, and any other
// to the gateway, byte for byte. NO_PROXY could not do this, since the grant may
// reach the host's loopback.
func (n *network) proxy(conn net.Conn) {
	client := peeked{conn, bufio.NewReaderSize(conn, 16<<10)}
	head := peekHead(client.reader)
	if own := n.dialNamed(client, head); own != nil {
		defer own.Close()
		serveOwn(client, own)
		return
	}
	if first, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head))); err != nil || hasLogin(first) {
		n.relay.carry(client)
		return
	}
	n.logIn(client)
}

func hasLogin(r *http.Request) bool {
	_, password, _ := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth()
	_, ok := token.Hint(password)
	return ok
}

func (n *network) authorize(r *http.Request) {
	password, _ := n.login.Password()
	r.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(n.login.Username()+":"+password)))
}

// logIn serves a client that has dropped or mangled the proxy's password, as Chromium does.
func (n *network) logIn(client peeked) {
	server, err := n.relay.Dial(client)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer func() { _ = closeWrite(server) }()
		for {
			request, err := http.ReadRequest(client.reader)
			if err != nil {
				return
			}
			if !hasLogin(request) {
				n.authorize(request)
			}
			if request.Header["User-Agent"] == nil {
				request.Header.Set("User-Agent", "") // or Go would send its own
			}
			if request.WriteProxy(server) != nil {
				return
			}
			if request.Method == http.MethodConnect || request.Header.Get("Upgrade") != "" {
				_, _ = io.Copy(server, client)
				return
			}
		}
	}()
	_, _ = io.Copy(client, server)
}

// peekHead returns a request's line and headers, or as much as fits, and leaves them unread.
func peekHead(r *bufio.Reader) string {
	for {
		_, err := r.Peek(r.Buffered() + 1)
		seen, _ := r.Peek(r.Buffered())
		if err != nil || bytes.Contains(seen, []byte("\n\r\n")) || bytes.Contains(seen, []byte("\n\n")) {
			return string(seen)
		}
	}
}

// dialNamed connects to the server in the cell that a client's first request names, if there is one.
func (n *network) dialNamed(client peeked, head string) net.Conn {
	method, rest, _ := strings.Cut(head, " ")
	target, _, _ := strings.Cut(rest, " ")
	if method == http.MethodConnect {
		target = "http://" + target
	}
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "http" {
		return nil
	}
	if u.Host == confine.GatewayAddress(n.cell.port) { // The client has ignored NO_PROXY.
		server, _ := n.relay.Dial(client)
		return server
	}
	return n.dialOwn(u.Hostname(), cmp.Or(u.Port(), "80"))
}

// dialOwn returns nil unless the command listens at this host and port.
func (n *network) dialOwn(name, port string) net.Conn {
	hosts := []string{name}
	if isLocalhost(name) {
		hosts = []string{"127.0.0.1", "::1"}
	}
	for _, host := range hosts {
		ip, err := netip.ParseAddr(host)
		address := net.JoinHostPort(host, port)
		if err != nil || !ip.IsLoopback() && !ip.IsUnspecified() || n.hostPorts[address] != "" {
			continue
		}
		if conn, err := n.cell.Dial(address); err == nil {
			return conn
		}
	}
	return nil
}

// serveOwn carries one request or tunnel, since the next may be for another host.
func serveOwn(client peeked, own net.Conn) {
	request, err := http.ReadRequest(client.reader)
	if err != nil {
		return
	}
	if request.Method == http.MethodConnect {
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		join(client, own)
		return
	}
	request.Header.Del("Proxy-Authorization")
	request.Header.Del("Proxy-Connection")
	upgrade := request.Header.Get("Upgrade") != ""
	if !upgrade {
		request.Header.Set("Connection", "close")
	}
	go func() {
		if request.Write(own) == nil && upgrade {
			_, _ = io.Copy(own, client)
		} else {
			_, _ = client.reader.ReadByte() // Wait for the client to hang up.
		}
		_ = closeWrite(own)
	}()
	_, _ = io.Copy(client, own)
}
