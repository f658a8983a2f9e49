package confine

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// serveProxy is the proxy that the command's clients are given. A connection
// that asks for a loopback port on which the command itself listens goes there,
// and any other to the gateway, byte for byte. NO_PROXY could not do this, since
// a service's address may be on the host's loopback.
func serveProxy(listener net.Listener, gateway string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			from := bufio.NewReader(client)
			if own := dialOwn(firstLine(from)); own != nil {
				serveOwn(client, from, own)
			} else if server, err := net.Dial("tcp", gateway); err == nil {
				join(client, from, server)
			}
		}()
	}
}

// firstLine returns the request line, or as much as fits, and leaves it unread.
func firstLine(r *bufio.Reader) string {
	for {
		_, err := r.Peek(r.Buffered() + 1)
		seen, _ := r.Peek(r.Buffered())
		if line, _, whole := bytes.Cut(seen, []byte("\n")); whole || err != nil {
			return string(line)
		}
	}
}

// dialOwn connects to the server in the cell that a request line names, if there is one.
func dialOwn(line string) net.Conn {
	method, rest, _ := strings.Cut(line, " ")
	target, _, _ := strings.Cut(rest, " ")
	if method == http.MethodConnect {
		target = "http://" + target
	}
	u, err := url.Parse(target)
	if err != nil || u.Scheme != "http" {
		return nil
	}
	hosts := []string{u.Hostname()}
	if u.Hostname() == "localhost" {
		hosts = []string{"127.0.0.1", "::1"}
	}
	for _, host := range hosts {
		if ip, err := netip.ParseAddr(host); err == nil && (ip.IsLoopback() || ip.IsUnspecified()) {
			if conn, err := net.Dial("tcp", net.JoinHostPort(host, cmp.Or(u.Port(), "80"))); err == nil {
				return conn
			}
		}
	}
	return nil
}

// serveOwn carries one request or tunnel, since the next may be for another host.
func serveOwn(client net.Conn, from *bufio.Reader, own net.Conn) {
	defer own.Close()
	request, err := http.ReadRequest(from)
	if err != nil {
		return
	}
	if request.Method == http.MethodConnect {
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		join(client, from, own)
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
			_, _ = io.Copy(own, from)
		} else {
			_, _ = from.ReadByte() // Wait for the client to hang up.
		}
		_ = own.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, own)
}

// join copies both ways until the server hangs up.
func join(client net.Conn, from io.Reader, server net.Conn) {
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, from)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
