package servertest

import (
	"os"
	"path/filepath"
	"testing"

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
