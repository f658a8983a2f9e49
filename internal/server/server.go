// Package server reads the configuration, wires the parts, and starts and stops them.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/gateway"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/server/alert"
	"github.com/zanjir/zanjir/internal/server/api"
	"github.com/zanjir/zanjir/internal/server/metrics"
)

// Options configure a Server.
type Options struct {
	Home home.Dir
	// Database is the URL of a PostgreSQL database, or "" for the one in Home.
	Database string
	// Listen may have the port 0.
	Listen string
	// ConsoleListen is for the console and the metrics. A free port on loopback
	// serves if it is empty or, with ConsoleAnyPort and no ConsoleURL, if it is taken.
	ConsoleListen  string
	ConsoleAnyPort bool
	// ConsoleURL is where browsers reach the console, if not at its listener.
	ConsoleURL string
	// TLSCert and TLSKey, if set, name the PEM files that put both listeners behind TLS.
	TLSCert, TLSKey string
	// Drain is how long Close lets open requests run on.
	Drain   time.Duration
	Version string
	Log     *slog.Logger

	// Now and WrapStore, if set, stand between the server and its clock or its disk.
	Now       func() time.Time
	WrapStore func(ledger.Store) ledger.Store
}

// A Server is one running node.
type Server struct {
	options Options
	started time.Time
	url     string
	owner   string

	catalog   atomic.Pointer[catalog.Catalog]
	reloading sync.Mutex
	ca        storedCA

	certificate     atomic.Pointer[tls.Certificate]
	consoleListener net.Listener
	consoleURL      string
	// consoleMux serves the console's listener. Routes are added before the serve stage.
	consoleMux http.ServeMux

	listener  net.Listener
	store     ledger.Store
	ledger    *ledger.Ledger
	vault     *vault.Vault
	notary    *notary.Notary
	authority *authority.Authority
	query     *query.Reader
	identity  *identity.Authenticator
	api       *api.API
	gateway   *gateway.Gateway
	metrics   *metrics.Metrics

	stopping chan struct{}
	stop     func()
	closers  []func() error
	close    func() error
}

// Start returns a server that is listening. If anything is wrong, it says what
// and leaves nothing running.
func Start(ctx context.Context, o Options) (*Server, error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	s := &Server{options: o, started: o.Now(), stopping: make(chan struct{}), metrics: metrics.New()}
	s.stop = sync.OnceFunc(func() { close(s.stopping) })
	s.close = sync.OnceValue(func() (err error) {
		s.stop()
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
	// What can fail without touching the database comes first.
	for _, stage := range []func(context.Context) error{s.claimHome, s.listen, s.openLedger, s.openSecrets, s.startNotary, s.wire, s.wireMCP, s.wireIdentity, s.wireConsole, s.join, s.exposeMetrics, s.serve} {
		if err := stage(ctx); err != nil {
			_ = s.close()
			return nil, err
		}
	}
	o.Log.Info("listening", "url", s.url, "console", s.consoleURL, "home", string(o.Home), "store", s.store.String(), "catalog", s.catalog.Load().Version)
	return s, nil
}

// onClose adds a step to Close, which takes them last first.
func (s *Server) onClose(closer func() error) { s.closers = append(s.closers, closer) }

func (s *Server) claimHome(context.Context) error {
	c, err := catalog.Load(string(s.options.Home))
	if err != nil {
		return err
	}
	s.catalog.Store(c)
	unlock, err := s.options.Home.Lock()
	if err == nil {
		s.onClose(func() error { unlock(); return nil })
	}
	return err
}

func (s *Server) openSecrets(ctx context.Context) (err error) {
	if s.vault, err = vault.Open(ctx, s.ledger, s.options.Home.MasterKey()); err != nil {
		return err
	}
	return s.ca.open(ctx, s)
}

func (s *Server) wire(ctx context.Context) (err error) {
	log := s.options.Log
	s.authority = authority.New(s.ledger, s.vault, s.catalog.Load)
	s.onClose(func() error { s.authority.Close(); return nil })
	s.query = query.New(s.ledger, s.catalog.Load)
	s.identity = identity.New(s.ledger, log)
	if err := cmp.Or(s.ensureOwner(ctx), s.authority.RecordCatalog(ctx, s.catalog.Load())); err != nil {
		return err
	}
	s.api = api.New(api.Options{Authority: s.authority, Query: s.query, Identity: s.identity, Node: s, Log: log})
	s.api.EvidenceRoutes(s.notary)
	secrets := credential.NewResolver(s.vault, os.Environ())
	secrets.Now = s.options.Now
	s.onClose(secrets.Close)
	hook := alert.New(alert.Options{
		Catalog: s.catalog.Load, Secrets: secrets, Transport: func() http.RoundTripper { return s.gateway.Transport() }, Log: log,
	})
	s.authority.Announce = hook.Announce
	s.onClose(func() error { hook.Close(); return nil })
	s.gateway, err = gateway.New(gateway.Options{
		Authority:   s.authority,
		Identity:    s.identity,
		Credentials: secrets,
		CA:          s.ca.Load,
		Signer:      s.notary.Signer,
		Listeners:   []net.Addr{s.listener.Addr(), s.consoleListener.Addr()},
		Rest:        s.api,
		Log:         log,
	}, s.catalog.Load())
	return err
}

// URL returns the address at which local clients reach the server.
func (s *Server) URL() string { return s.url }

// Ledger returns the server's ledger.
func (s *Server) Ledger() *ledger.Ledger { return s.ledger }

// Store returns what the ledger writes to, for tests that look or act behind its back.
func (s *Server) Store() ledger.Store { return s.store }

// Stop asks whoever started the server to close it.
func (s *Server) Stop() { s.stop() }

// Stopping is closed by Stop and by Close.
func (s *Server) Stopping() <-chan struct{} { return s.stopping }

// Close drains the server, cuts what is left, and records its outcomes.
func (s *Server) Close() error { return s.close() }
