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

// relay carries each of the listener's connections to the server: out of a cell,
// or over TLS, which many clients cannot speak to a proxy. It adds no credential,
// so another local user gains nothing by connecting.
func relay(listener net.Listener, server *url.URL, config *tls.Config) {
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
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			conn, err := dial("tcp", address)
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
		}()
	}
}
