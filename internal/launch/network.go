package launch

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/launch/confine"
)

// A network is the launcher's side of a cell's. It accepts every connection that
// leaves the cell, straight from its client, and carries it to the gateway.
type network struct {
	cell  *cell
	relay *Relay
	// login is the step and the token, for a connection that brings none.
	login *url.Userinfo
	names *resolver
	// hostPorts maps each loopback address that stands for the host's own to the name that the grant knows it by.
	hostPorts map[string]string
	listeners []io.Closer
}

// loopbackHost finds a port on the loopback, in a permission or as a service's host.
var loopbackHost = regexp.MustCompile(`(?:^|[=|])((localhost|127(?:\.\d+){3}|\[::1\]):(\d+))(?:$|[,|])`)

// open listens in the cell. The ports of the host's loopback that some text names lead there.
func (n *network) open(texts []string) error {
	n.names = newResolver()
	gateway := confine.GatewayAddress(n.cell.port)
	n.hostPorts = map[string]string{}
	for _, text := range texts {
		for _, found := range loopbackHost.FindAllStringSubmatch(strings.ReplaceAll(text, "|", "||"), -1) {
			address := strings.Replace(found[1], "localhost", "127.0.0.1", 1)
			if address != gateway && n.hostPorts[address] == "" {
				n.hostPorts[address] = found[1]
			}
		}
	}
	queries, err := n.cell.ListenPacket(confine.ResolverAddress)
	if err != nil {
		return err
	}
	n.listeners = append(n.listeners, queries)
	go n.names.serve(queries)
	err = errors.Join(
		n.listen(gateway, n.relay.carry),
		n.listen(confine.ProxyAddress(n.cell.port), n.proxy),
		n.listen(confine.CaptureAddress.String(), n.captured),
	)
	for address, host := range n.hostPorts {
		// No server can be at an address that cannot be listened on.
		_ = n.listen(address, func(client net.Conn) { n.tunnel(client, host) })
	}
	for _, listener := range n.cell.published {
		go accept(listener, n.inbound)
	}
	return err
}

func (n *network) listen(address string, serve func(net.Conn)) error {
	listener, err := n.cell.Listen(address)
	if err != nil {
		return err
	}
	n.listeners = append(n.listeners, listener)
	go accept(listener, serve)
	return nil
}

func (n *network) close() {
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
}

// maxConnections bounds what one listener of a cell's makes its launcher hold. Further ones wait.
const maxConnections = 2048

func accept(listener net.Listener, serve func(net.Conn)) {
	turns := make(chan struct{}, maxConnections)
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // as when descriptors have run out
			continue
		}
		turns <- struct{}{}
		go func() {
			serve(client)
			_ = client.Close()
			<-turns
		}()
	}
}

// captured serves a client that knows of no proxy.
func (n *network) captured(client net.Conn) {
	to, err := confine.Destination(client)
	if err != nil {
		return
	}
	host := cmp.Or(n.names.nameOf(to.Addr()), to.Addr().String())
	n.tunnel(client, net.JoinHostPort(host, strconv.Itoa(int(to.Port()))))
}

// tunnel asks the gateway for what the client would have, had it known of the proxy.
func (n *network) tunnel(client net.Conn, address string) {
	server, err := n.relay.Dial(client)
	if err != nil {
		return
	}
	defer server.Close()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	n.authorize(request)
	if request.Write(server) != nil {
		return
	}
	answers := bufio.NewReader(server)
	if answer, err := http.ReadResponse(answers, request); err == nil && answer.StatusCode == http.StatusOK {
		join(client, peeked{server, answers})
	}
}

// A peeked connection has been read from, and nothing of it is lost.
type peeked struct {
	net.Conn
	reader *bufio.Reader
}

func (p peeked) Read(data []byte) (int, error) { return p.reader.Read(data) }
func (p peeked) CloseWrite() error             { return closeWrite(p.Conn) }

func closeWrite(conn net.Conn) error { return conn.(interface{ CloseWrite() error }).CloseWrite() }

// join copies both ways until the server hangs up.
func join(client, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, client)
		_ = closeWrite(server)
	}()
	_, _ = io.Copy(client, server)
}

// publish takes the ports on the host's loopback, so that one which is in use is refused before the start.
func (c *cell) publish() error {
	for _, port := range c.Publish {
		if port == c.port {
			return fmt.Errorf("--publish %d: that is the gateway's port", port)
		}
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err != nil {
			return fmt.Errorf("--publish %d: %w", port, errors.Unwrap(err))
		}
		c.published = append(c.published, listener)
	}
	return nil
}

// inbound carries a connection from the host to the command's server.
func (n *network) inbound(client net.Conn) {
	_, port, _ := net.SplitHostPort(client.LocalAddr().String())
	if own := n.dialOwn("localhost", port); own != nil {
		defer own.Close()
		join(client, own)
	}
}
