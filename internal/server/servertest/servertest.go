// Package servertest runs the real server in a test's own process, on loopback
// and in a scratch home.
package servertest

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/server"
)

// A Server is closed when its test ends, and its ledger must then pass fsck.
type Server struct {
	URL   string
	Home  home.Dir
	Owner *zanjir.Client
	// Node is replaced by Restart.
	Node *server.Server
	// Faults makes the server's commits fail.
	Faults *ledgertest.Faults
	// Damaged is set by a test that spoils the ledger or its key on purpose.
	Damaged bool

	t       testing.TB
	options server.Options
	// passed is added to every clock, and misset to the node's alone.
	passed, misset atomic.Int64
	frozen         atomic.Pointer[time.Time]
	log            logBuffer
}

// New starts a server whose zanjir.yaml is config. Each adjust may change its options.
// The test skips under -short.
func New(t testing.TB, config string, adjust ...func(*server.Options)) *Server {
	t.Helper()
	testenv.Slow(t)
	s := &Server{t: t, Home: home.Dir(t.TempDir()), Faults: &ledgertest.Faults{}}
	s.options = server.Options{
		Home: s.Home, Listen: "127.0.0.1:0", Version: "test",
		Log:       slog.New(slog.NewTextHandler(&s.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Now:       s.now,
		WrapStore: func(store ledger.Store) ledger.Store { return s.Faults.Wrap(advancedStore{store, &s.passed}) },
	}
	s.WriteConfig(config)
	for _, f := range adjust {
		f(&s.options)
	}
	if s.options.Database == "" && os.Getenv("ZANJIR_TEST_STORE") == "postgres" {
		OnPostgres(t)(&s.options)
	}
	s.start()
	t.Cleanup(func() {
		s.must(s.Node.Close())
		if !s.Damaged {
			s.fsck()
		}
		if t.Failed() {
			t.Logf("the server's log:\n%s", s.Log())
		}
	})
	return s
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) fsck() {
	report, err := server.Fsck(context.Background(), s.options, zanjir.FsckRequest{})
	if err != nil {
		s.t.Errorf("fsck: %v", err)
	} else if len(report.Problems) > 0 {
		s.t.Errorf("fsck found:\n%s", strings.Join(report.Problems, "\n"))
	}
}

func (s *Server) start() {
	s.t.Helper()
	node, err := server.Start(s.t.Context(), s.options)
	s.must(err)
	key, _ := os.ReadFile(s.Home.OwnerKey())
	s.Node = node
	s.URL = node.URL()
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	s.t.Cleanup(transport.CloseIdleConnections)
	s.Owner = &zanjir.Client{URL: s.URL, Credential: strings.TrimSpace(string(key)), HTTP: &http.Client{Transport: transport}}
}

// WriteConfig replaces zanjir.yaml, without a reload.
func (s *Server) WriteConfig(config string) {
	s.t.Helper()
	s.must(os.WriteFile(filepath.Join(string(s.Home), "zanjir.yaml"), []byte(config), 0o600))
}

// Restart closes the server and starts it again on the same home. URL and Owner change.
func (s *Server) Restart() {
	s.t.Helper()
	s.must(s.Node.Close())
	s.start()
}

// Advance lets time pass, by the server's clock and by its database's.
func (s *Server) Advance(d time.Duration) { s.passed.Add(int64(d)) }

// Freeze stops the server's own clock, so that a slow machine spends none of a rate's second.
func (s *Server) Freeze() (thaw func()) {
	s.frozen.Store(new(time.Now()))
	return func() { s.frozen.Store(nil) }
}

func (s *Server) now() time.Time {
	now := time.Now()
	if frozen := s.frozen.Load(); frozen != nil {
		now = *frozen
	}
	return now.Add(time.Duration(s.passed.Load() + s.misset.Load()))
}

// Misset puts the server's own clock ahead by d. With 0 it is right again.
func (s *Server) Misset(d time.Duration) { s.misset.Store(int64(d)) }

// Log returns all that the server has logged.
func (s *Server) Log() string {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// Open opens a task of the owner with the given permissions.
func (s *Server) Open(allow ...string) *zanjir.Issued {
	s.t.Helper()
	root, err := s.Owner.OpenTask(s.t.Context(), zanjir.TaskRequest{Purpose: s.t.Name(), Terms: zanjir.Terms{Actor: "planner", Allow: allow}})
	s.must(err)
	return root
}

// Spawn issues a child of parent with the given permissions.
func (s *Server) Spawn(parent *zanjir.Issued, actor string, allow ...string) *zanjir.Issued {
	s.t.Helper()
	child, err := s.Owner.As(parent.Token).Spawn(s.t.Context(), zanjir.GrantRequest{Terms: zanjir.Terms{Actor: actor, Allow: allow}})
	s.must(err)
	return child
}

// Actions returns all the actions that match q.
func (s *Server) Actions(q zanjir.ActionQuery) (all []zanjir.Action) {
	s.t.Helper()
	for {
		page, err := s.Owner.Actions(s.t.Context(), q)
		s.must(err)
		all = append(all, page.Actions...)
		q.Cursor = page.Next
		if page.Next == "" {
			return all
		}
	}
}
