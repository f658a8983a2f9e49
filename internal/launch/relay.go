package launch

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"
)

// A Relay carries a command's connections to the server: out of a cell, or over
// TLS, which many clients cannot speak to a proxy. It adds no token, so another
// local user gains nothing by connecting.
type Relay struct {
	dial func() (net.Conn, error)
	// watch, if set, reports the process behind each connection.
	watch *watch
}

// NewRelay returns a relay to a server. A nil config trusts the system's roots.
func NewRelay(server *url.URL, config *tls.Config) *Relay {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	dial := dialer.Dial
	port := "80"
	if server.Scheme == "https" {
		config = cmp.Or(config, &tls.Config{}).Clone()
		config.NextProtos = []string{"http/1.1"}
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).Dial
		port = "443"
	}
	address := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), port))
	return &Relay{dial: func() (net.Conn, error) { return dial("tcp", address) }}
}

// Dial returns a connection to the server on behalf of a client that was just accepted.
// What is written to it must begin with an HTTP request. It has a CloseWrite method.
func (r *Relay) Dial(client net.Conn) (net.Conn, error) {
	server, err := r.dial()
	if err != nil || r.watch == nil {
		return server, err
	}
	return r.watch.report(client, server), nil
}

// Serve carries each of the listener's connections, until the listener is closed.
func (r *Relay) Serve(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go r.carry(client)
	}
}

func (r *Relay) carry(client net.Conn) {
	defer client.Close()
	conn, err := r.Dial(client)
	if err != nil {
		fmt.Fprintf(client, "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\ncannot reach the zanjir server: %v\n", err)
		return
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, client)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
	}()
	// When the server hangs up, as at a revocation, so do we.
	_, _ = io.Copy(client, conn)
}
