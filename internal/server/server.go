// Package server reads the configuration, wires the parts, and starts and stops them.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/server/metrics"
	"github.com/zanjir/zanjir/internal/task"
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
	// OnDemand says that a command has started the server, and no person or supervisor.
	OnDemand bool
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
	*listeners
	*storage
	*core

	options Options
	started time.Time
	owner   string

	config    *atomic.Pointer[config.Config]
	reloading sync.Mutex
	// adding keeps the trial of a service and its writing together.
	adding sync.Mutex

	stopping chan struct{}
	stop     func()
	close    func() error
}

// Start returns a server that is listening. If anything is wrong, it says what
// and leaves nothing running.
func Start(ctx context.Context, o Options) (_ *Server, err error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	if o.Now == nil {
		o.Now = time.Now
	}
	started := o.Now()
	cleanup := &closers{}
	defer func() {
		if err != nil {
			_ = cleanup.close()
		}
	}()

	// What can fail without touching the database comes first.
	inForce, err := loadConfig(o.Home)
	if err != nil {
		return nil, err
	}
	unlock, err := o.Home.Lock()
	if err != nil {
		return nil, err
	}
	cleanup.addFunc(unlock)
	listeners, err := listen(o, newQuota(o, inForce), cleanup)
	if err != nil {
		return nil, err
	}

	meters := metrics.New()
	storage, err := openStorage(ctx, o, meters, cleanup)
	if err != nil {
		return nil, err
	}
	if err := addStored(ctx, o.Home, storage, inForce); err != nil {
		return nil, err
	}
	// The gateway passes on what is for no door. The API that takes it is mounted last, since it calls the Server.
	rest := http.NewServeMux()
	core, err := newCore(ctx, o, coreParts{listeners, storage, inForce, meters, rest}, cleanup)
	if err != nil {
		return nil, err
	}
	owner, err := core.ownerKey.ensure(ctx, core.admin)
	if err != nil {
		return nil, err
	}
	if err := o.checkRulesPresent(ctx, storage.ledger, inForce.Load()); err != nil {
		return nil, err
	}
	stopping := make(chan struct{})
	s := &Server{
		listeners: listeners, storage: storage, core: core,
		options: o, started: started, owner: owner, config: inForce,
		stopping: stopping, stop: sync.OnceFunc(func() { close(stopping) }), close: sync.OnceValue(cleanup.close),
	}

	if err := s.admin.RecordCatalog(ctx, inForce.Load()); err != nil {
		return nil, err
	}
	// One task that cannot be read must not keep the server from starting.
	_ = s.applyRules(ctx)
	api, console, err := s.handlers(ctx, meters)
	if err != nil {
		return nil, err
	}
	rest.Handle("/", api)
	cleanup.background(ctx, s.authority.Sweep)
	if err := s.join(ctx, cleanup); err != nil {
		return nil, err
	}
	if err := s.serve(console, cleanup); err != nil {
		return nil, err
	}
	o.Log.Info("listening", "url", s.url, "console", s.consoleURL, "home", string(o.Home),
		"store", s.store.String(), "catalog", inForce.Load().Version)
	return s, nil
}

func loadConfig(dir home.Dir) (*atomic.Pointer[config.Config], error) {
	c, err := config.Load(string(dir))
	if err != nil {
		return nil, err
	}
	inForce := &atomic.Pointer[config.Config]{}
	inForce.Store(c)
	return inForce, nil
}

// addStored completes the configuration in force with what the database has.
func addStored(ctx context.Context, dir home.Dir, from *storage, inForce *atomic.Pointer[config.Config]) error {
	stored, err := readStored(ctx, from.vault)
	if err != nil || stored.Revision == 0 {
		return err
	}
	c, err := config.LoadWith(string(dir), stored)
	if err == nil {
		inForce.Store(c)
	}
	return err
}

// checkRulesPresent refuses a home that has lost its zanjir.yaml, if the ledger knows logins. With no
// rules under oidc, the node would revoke all their tasks, on every node.
func (o Options) checkRulesPresent(ctx context.Context, l *ledger.Ledger, c *config.Config) error {
	path := filepath.Join(string(o.Home), "zanjir.yaml")
	if len(c.OIDC) > 0 || sizeOf(path) >= 0 {
		return nil
	}
	var provider string
	err := l.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		for _, p := range s.System.Principals {
			provider = max(provider, p.Provider)
		}
	})
	if err != nil || provider == "" {
		return err
	}
	return fmt.Errorf("%s is missing, and without its rules under oidc.%s this node would revoke their tasks: "+
		"put the file back, or make it an empty one to go without them", path, provider)
}

// closers are the steps of Close. Each constructor adds those of its part, and they are taken last first.
type closers struct{ steps []func() error }

func (c *closers) add(step func() error) { c.steps = append(c.steps, step) }

func (c *closers) addFunc(step func()) {
	c.add(func() error {
		step()
		return nil
	})
}

// background runs work until its turn comes to be closed, and then waits for it.
func (c *closers) background(ctx context.Context, work func(context.Context)) {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	c.addFunc(func() {
		stop()
		running.Wait()
	})
}

func (c *closers) close() (err error) {
	for _, step := range slices.Backward(c.steps) {
		err = errors.Join(err, step())
	}
	return err
}

// URL returns the address at which local clients reach the server.
func (s *Server) URL() string { return s.url }

// Ledger returns the server's ledger.
func (s *Server) Ledger() *ledger.Ledger { return s.ledger }

// Store returns what the ledger writes to, for tests that look or act behind its back.
func (s *Server) Store() ledger.Store { return s.store }

// Notary returns the holder of the server's signing key.
func (s *Server) Notary() *notary.Notary { return s.notary }

// Authority returns the server's authority, for a benchmark that goes round the doors.
func (s *Server) Authority() *authority.Authority { return s.authority }

// Identity returns the server's authenticator.
func (s *Server) Identity() *identity.Authenticator { return s.identity }

// Stop asks whoever started the server to close it.
func (s *Server) Stop() { s.stop() }

// Stopping is closed by Stop and by Close.
func (s *Server) Stopping() <-chan struct{} { return s.stopping }

// Close drains the server, cuts what is left, and records its outcomes.
func (s *Server) Close() error {
	s.stop()
	return s.close()
}
