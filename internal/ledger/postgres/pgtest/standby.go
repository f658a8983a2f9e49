package pgtest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// Standby returns a copy of s that follows it, and makes every later commit of s wait for that copy.
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	standby := need(t, func() (*Server, error) { return start(s.password, s.copyInto) })
	t.Cleanup(standby.Close)
	if err := Exec(t.Context(), s.url("postgres"), "ALTER SYSTEM SET synchronous_standby_names = '*'"); err != nil {
		t.Fatal(err)
	}
	// Unlike a reload, a restart is in force when it returns.
	if err := s.run("pg_ctl", "restart", "-D", "data", "-l", "log"); err != nil {
		t.Fatal(err)
	}
	return standby
}

func (s *Server) copyInto(standby *Server) error {
	err := standby.run("pg_basebackup", "-d", s.url("postgres"), "-D", "data", "-R", "--no-sync", "--checkpoint", "fast")
	if err != nil {
		return err
	}
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	standby.Address = spare.Addr().String()
	if err := spare.Close(); err != nil {
		return err
	}
	path := filepath.Join(standby.dir, "data", "postgresql.auto.conf")
	settings, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	settings = fmt.Appendf(settings, "port = %d\nwal_retrieve_retry_interval = 100\n", spare.Addr().(*net.TCPAddr).Port)
	if err := os.WriteFile(path, settings, 0o600); err != nil {
		return err
	}
	return standby.Resume()
}

// Promote makes a standby take writes.
func (s *Server) Promote() error { return s.run("pg_ctl", "promote", "-D", "data") }
