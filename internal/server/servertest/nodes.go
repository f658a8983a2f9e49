package servertest

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/server"
)

// OnPostgres is an option of New that gives the server a database of its own in
// PostgreSQL. ZANJIR_TEST_STORE=postgres gives it to every server.
func OnPostgres(t testing.TB) func(*server.Options) {
	t.Helper()
	url := pgtest.Database(t)
	return func(o *server.Options) { o.Database = url }
}

// Join starts another node on the database of s, with a copy of its configuration and keys.
func (s *Server) Join(adjust ...func(*server.Options)) *Server {
	s.t.Helper()
	return New(s.t, "", func(o *server.Options) {
		for _, name := range []string{"zanjir.yaml", "master.key", "owner.key"} {
			data, err := os.ReadFile(filepath.Join(string(s.Home), name))
			s.must(err)
			s.must(os.WriteFile(filepath.Join(string(o.Home), name), data, 0o600))
		}
		o.Database = s.options.Database
		for _, f := range adjust {
			f(o)
		}
	})
}

// An advancedStore is one whose clock, if it has one, is ahead by passed.
type advancedStore struct {
	ledger.Store
	passed *atomic.Int64
}

type advancedCluster struct {
	ledger.Cluster
	passed *atomic.Int64
}

func (s advancedStore) Cluster() ledger.Cluster {
	if !s.Shared() {
		return nil
	}
	return advancedCluster{s.Store.Cluster(), s.passed}
}

func (c advancedCluster) Now() time.Time { return c.Cluster.Now().Add(time.Duration(c.passed.Load())) }

// WithClock returns a store whose clock, if it has one, is ahead by d.
func WithClock(store ledger.Store, d time.Duration) ledger.Store {
	passed := new(atomic.Int64)
	passed.Store(int64(d))
	return advancedStore{store, passed}
}
