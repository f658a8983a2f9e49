package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/gateway"
	"github.com/zanjir/zanjir/internal/gateway/quota"
)

const anyLoopbackPort = "127.0.0.1:0"

// listeners are the server's two addresses, with the URLs at which this host reaches them.
type listeners struct {
	listener, consoleListener net.Listener
	url, consoleURL           string
	certificate               *certificate
	quota                     *quota.Node
}

func newQuota(o Options, inForce *atomic.Pointer[config.Config]) *quota.Node {
	return quota.New(quota.Options{
		Limits: func() quota.Limits {
			c := inForce.Load()
			return quota.Limits{Connections: c.Connections, Memory: c.Memory}
		},
		Descriptors: quota.Descriptors(), Patience: 30 * time.Second, Log: o.Log,
	})
}

func listen(o Options, shares *quota.Node, cleanup *closers) (*listeners, error) {
	cert, err := loadCertificate(o)
	if err != nil {
		return nil, err
	}
	l := &listeners{certificate: cert, quota: shares}
	if l.listener, l.url, err = l.bind(o.Listen, cleanup); err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	if o.ConsoleListen != "" {
		if l.consoleListener, l.consoleURL, err = l.bind(o.ConsoleListen, cleanup); err == nil {
			return l, nil
		} else if !o.ConsoleAnyPort || o.ConsoleURL != "" {
			// Links to a stated address would hand their codes to whatever has the port.
			return nil, fmt.Errorf("%w: choose another address with --console-listen", err)
		}
		o.Log.Warn("the console and the metrics move to a free port", "cause", err)
	}
	l.consoleListener, l.consoleURL, err = l.bind(anyLoopbackPort, cleanup)
	return l, err
}

// bind listens until Close, and returns the URL at which this host reaches the listener.
func (l *listeners) bind(address string, cleanup *closers) (net.Listener, string, error) {
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	listener := l.quota.Listen(tcp.(*net.TCPListener))
	cleanup.addFunc(func() { _ = listener.Close() })
	if l.certificate.pair.Load() != nil {
		return l.certificate.secure(listener), "https://" + dialable(listener.Addr()), nil
	}
	return listener, "http://" + dialable(listener.Addr()), nil
}

// dialable returns the address at which this host reaches a listener.
func dialable(listener net.Addr) string {
	address := *listener.(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// ConsoleURL returns the address at which this host reaches the console and the metrics.
func (s *Server) ConsoleURL() string { return s.consoleURL }

func (s *Server) accept(listener net.Listener, h http.Handler) *http.Server {
	server := gateway.NewServer(h, s.options.Log)
	doorContext := server.ConnContext
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return quota.WithConn(doorContext(ctx, conn), conn)
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.options.Log.Error("cannot accept connections", "cause", err)
			s.Stop()
		}
	}()
	return server
}

func (s *Server) serve(console http.Handler, cleanup *closers) error {
	s.watch(cleanup)
	// This listener outlasts the drain, so that a probe can watch it.
	cleanup.add(s.accept(s.consoleListener, console).Close)

	front := s.accept(s.listener, s.gateway)
	cleanup.addFunc(func() {
		s.options.Log.Info("draining", "streams", s.authority.Streams(), "limit", s.options.Drain.String())
		// Even with no drain, the answer to the call that stops the server gets out.
		ctx, cancel := context.WithTimeout(context.Background(), max(s.options.Drain, 100*time.Millisecond))
		defer cancel()
		var draining sync.WaitGroup
		draining.Go(func() { _ = front.Shutdown(ctx) })
		draining.Go(func() { s.gateway.Shutdown(ctx) })
		draining.Wait()
		_ = front.Close()
		s.authority.Drain(ctx)
		s.gateway.Close()
	})
	if err := s.certificate.announce(); err != nil {
		return err
	}
	return s.options.Home.Announce(s.url)
}
