// Package demo tells zanjir's story with the real parts, offline.
//
// Nothing in it is staged but the agents' intentions. The server is the real
// one, each command shown is run as a process of this program, and what follows
// a command is that command's output. A step that goes otherwise than told is
// an error.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/server"
)

// acts are the story, in order.
var acts = []struct {
	title string
	play  func(*stage, context.Context) error
}{
	{"An operator stores a credential and adds a principal", (*stage).setUp},
	{"That principal has a routine task running", (*stage).startRoutine},
	{"Its reporting agent starts another, and the planner delegates", (*stage).startReport},
	{"The host's owner asks who has been calling", (*stage).askWhy},
	{"What else did that task do?", (*stage).trace},
	{"Stop that task, in mid-stream", (*stage).revoke},
	{"The principal's other task carries on", (*stage).carryOn},
	{"Keep every task from that host, until it is understood", (*stage).block},
	{"The host's owner checks the story, without trusting the operator", (*stage).prove},
	{"Someone edits the evidence", (*stage).tamper},
}

// A stage is what the acts share.
type stage struct {
	out      io.Writer
	self     string   // this program
	dir      string   // where commands run
	env      []string // of the operator's commands
	confined bool     // whether this system can confine the agents
	owner    *zanjir.Client
	upstream *upstream
	started  []*process

	agentKey        string
	routine, report *process
	reportTask      string
}

// Run plays the story to out, and leaves nothing behind. With stay, the console
// is then open until whole ends.
func Run(whole context.Context, out io.Writer, version string, stay bool) (err error) {
	ctx, cancel := context.WithTimeout(whole, 2*time.Minute)
	defer cancel()
	s := &stage{out: out}
	if s.self, err = os.Executable(); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "zanjir-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s.dir = scratch
	// The user's own server, keys and proxy settings have no part in this.
	for _, name := range []string{"ZANJIR_MASTER_KEY_FILE", "ZANJIR_CA", "NO_PROXY", "no_proxy", "npm_config_noproxy", "NPM_CONFIG_NOPROXY"} {
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	dir := home.Dir(filepath.Join(scratch, "home"))
	s.env = append(launch.Plain(), "ZANJIR_HOME="+string(dir), "TMPDIR="+scratch)
	s.confined = launch.CanConfine(scratch, &zanjir.Environment{}) == nil

	s.upstream = startUpstream()
	defer s.upstream.stop()
	if err := s.upstream.configure(dir); err != nil {
		return err
	}
	gateway, err := server.Start(ctx, server.Options{Home: dir, Listen: "127.0.0.1:0", Drain: time.Second, Version: version, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gateway.Close()) }()
	defer s.endProcesses()
	s.upstream.gateway.Store(new(gateway.URL()))
	key, err := os.ReadFile(dir.OwnerKey())
	if err != nil {
		return err
	}
	s.owner = &zanjir.Client{URL: gateway.URL(), Credential: strings.TrimSpace(string(key))}
	s.env = append(s.env, "ZANJIR_KEY="+s.owner.Credential)

	fmt.Fprintf(out, "A gateway is running at %s, in a scratch home.\nHere %s, %s and %s are served over TLS on loopback.\n", gateway.URL(), calendarHost, docsHost, searchHost)
	for i, act := range acts {
		if _, err := fmt.Fprintf(out, "\n── %d. %s\n", i+1, act.title); err != nil {
			return err
		}
		if err := act.play(s, ctx); err != nil {
			return fmt.Errorf("act %d of the demo did not go as told: %w", i+1, errors.Join(ctx.Err(), err))
		}
	}
	fmt.Fprint(out, "\nNow wrap a command of your own:\n\n  zanjir run --allow web.read:host=example.com -- curl https://example.com\n")
	if !stay {
		return nil
	}
	return s.encore(whole, dir, gateway.Stopping())
}
