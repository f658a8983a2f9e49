// Package pgtest runs PostgreSQL for tests and benchmarks, from the pg_ctl on
// PATH, on a spare loopback port. Neither a server nor its files outlive the
// process that started it, however that ends.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// A Server is one PostgreSQL.
type Server struct {
	// Address is its host and port.
	Address string

	dir, password string
	databases     atomic.Int64
	janitor       *exec.Cmd
	lifeline      io.Closer
}

// Start makes and starts a server. Each setting is a line of postgresql.conf.
func Start(settings ...string) (*Server, error) {
	return start(rand.Text(), func(s *Server) error { return s.create(settings) })
}

func start(password string, create func(*Server) error) (_ *Server, err error) {
	s := &Server{password: password}
	if s.dir, err = os.MkdirTemp("", "zanjir-postgres-"); err != nil {
		return nil, err
	}
	// The janitor's input ends when this process does.
	s.janitor = s.command("sh", "-c", `read -r _; pg_ctl stop -D data -m immediate; rm -rf "$0"`, s.dir)
	s.lifeline, _ = s.janitor.StdinPipe()
	if err := errors.Join(handOver(s.dir), s.janitor.Start()); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	if err := create(s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) create(settings []string) error {
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer spare.Close()
	s.Address = spare.Addr().String()
	// The folder keeps others from the file.
	if err := os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.password), 0o644); err != nil {
		return err
	}
	if err := s.run("initdb", "-D", "data", "-U", "zanjir", "--pwfile", "password", "--auth", "scram-sha-256",
		"--no-sync", "--locale", "C"); err != nil {
		return err
	}
	text := fmt.Sprintf("listen_addresses = '127.0.0.1'\nport = %d\nunix_socket_directories = ''\n",
		spare.Addr().(*net.TCPAddr).Port)
	for _, line := range settings {
		text += line + "\n"
	}
	if err := errors.Join(os.WriteFile(filepath.Join(s.dir, "data", "postgresql.auto.conf"), []byte(text), 0o600),
		spare.Close()); err != nil {
		return err
	}
	return s.Resume()
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = unprivileged()
	return cmd
}

func (s *Server) run(program string, args ...string) error {
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, log)
	}
	return nil
}

// Crash stops the server with no checkpoint, so that Resume must recover it.
func (s *Server) Crash() error { return s.run("pg_ctl", "stop", "-D", "data", "-m", "immediate") }

// Resume starts the server again, at the same address.
func (s *Server) Resume() error { return s.run("pg_ctl", "start", "-D", "data", "-l", "log") }

// PID returns the id of the server's first process.
func (s *Server) PID() (pid int, err error) {
	text, err := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
	if err == nil {
		_, err = fmt.Sscan(string(text), &pid)
	}
	return pid, err
}

// Close stops the server and removes its files.
func (s *Server) Close() {
	_ = s.lifeline.Close()
	_ = s.janitor.Wait()
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://zanjir:%s@%s/%s?sslmode=disable", s.password, s.Address, database)
}

// Create makes an empty database, and returns its URL.
func (s *Server) Create(ctx context.Context) (string, error) {
	name := fmt.Sprint("db", s.databases.Add(1))
	return s.url(name), Exec(ctx, s.url("postgres"), "CREATE DATABASE "+name)
}

// Exec runs statements in a database, on a connection of their own.
func Exec(ctx context.Context, url, statements string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}

// Tests crash only the server, never the machine, so nothing need reach the disk.
func startQuick() (*Server, error) { return Start("fsync = off", "max_connections = 300") }

var shared = sync.OnceValues(startQuick)

func need(t testing.TB, start func() (*Server, error)) *Server {
	t.Helper()
	testenv.Program(t, "pg_ctl")
	testenv.Program(t, "sh")
	s, err := start()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// New returns a server of the test's own, for one that stops it.
func New(t testing.TB) *Server {
	t.Helper()
	s := need(t, startQuick)
	t.Cleanup(s.Close)
	return s
}

// Database returns the URL of an empty database, on a server that the process's tests share.
func Database(t testing.TB) string {
	t.Helper()
	url, err := need(t, shared).Create(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return url
}
