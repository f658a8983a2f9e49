package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/gateway"
)

const anyLoopbackPort = "127.0.0.1:0"

// listeners are the server's two addresses, with the URLs at which this host reaches them.
type listeners struct {
	listener, consoleListener net.Listener
	url, consoleURL           string
	certificate               *certificate
}

func listen(o Options, cleanup *closers) (*listeners, error) {
	cert, err := loadCertificate(o)
	if err != nil {
		return nil, err
	}
	l := &listeners{certificate: cert}
	if l.listener, l.url, err = bind(o.Listen, cert, cleanup); err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	if o.ConsoleListen != "" {
		if l.consoleListener, l.consoleURL, err = bind(o.ConsoleListen, cert, cleanup); err == nil {
			return l, nil
		} else if !o.ConsoleAnyPort || o.ConsoleURL != "" {
			// Links to a stated address would hand their codes to whatever has the port.
			return nil, fmt.Errorf("%w: choose another address with --console-listen", err)
		}
		o.Log.Warn("the console and the metrics move to a free port", "cause", err)
	}
	l.consoleListener, l.consoleURL, err = bind(anyLoopbackPort, cert, cleanup)
	return l, err
}

// bind listens until Close, and returns the URL at which this host reaches the listener.
func bind(address string, cert *certificate, cleanup *closers) (net.Listener, string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	cleanup.addFunc(func() { _ = listener.Close() })
	if cert.pair.Load() != nil {
		return cert.secure(listener), "https://" + dialable(listener.Addr()), nil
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
