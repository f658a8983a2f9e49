// Package launch starts a command under a grant.
//
// The command's environment leads ordinary HTTP clients through the gateway with
// the grant's token, and holds no principal's key and no variable that a
// credential is read from. Its terminal, signals and exit status are as they
// would be without us. Launches nest: an inner one replaces what an outer one
// set, and adds nothing to it. After [Command.Confine], the gateway is also the
// only way out.
package launch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/launch/confine"
)

// A Command is a program that was found and can be started.
type Command struct {
	// Notice is told what the user should know about the environment.
	Notice func(format string, args ...any)
	// AtEnd, if set, is called when Run is over, however it went. Signals are
	// still held then, so that a second Ctrl-C cannot leave the grant alive.
	AtEnd func()

	path string
	args []string
	cell *confine.Cell
}

// A StartError is a command that could not be started.
type StartError struct {
	// Status is what a shell would exit with: 127 if not found, or else 126.
	Status int
	Err    error
}

func (e *StartError) Error() string { return "cannot start the command: " + e.Err.Error() }
func (e *StartError) Unwrap() error { return e.Err }

func startError(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &StartError{127, err}
	}
	return &StartError{126, err}
}

// Find looks a program up, so that a misspelt one fails before any grant is issued.
func Find(args []string) (*Command, error) {
	path, err := exec.LookPath(args[0])
	if err != nil {
		return nil, startError(err)
	}
	return &Command{Notice: func(string, ...any) {}, path: path, args: args}, nil
}

// Run runs the command at one step of the grant whose token the client holds.
// It returns the exit status, which is 128+N for a command that signal N ended.
func (c *Command) Run(ctx context.Context, grant *zanjir.Client, step string) (int, error) {
	signals := make(chan os.Signal, 8)
	defer signal.Stop(signals)
	if c.AtEnd != nil {
		defer c.AtEnd()
	}
	needs, err := grant.Environment(ctx)
	if err != nil {
		return 0, err
	}
	server, err := url.Parse(grant.URL)
	if err != nil {
		return 0, err
	}
	proxy := &url.URL{Scheme: "http", User: url.UserPassword(step, grant.Credential), Host: server.Host}
	switch port := confine.Around(); {
	case c.cell != nil:
		defer c.cell.Close()
		go NewRelay(server, tlsConfig(grant)).Serve(c.cell.Gateway)
		port = cellPort(server)
		server = &url.URL{Scheme: "http", Host: confine.GatewayAddress(port)}
		proxy.Host = confine.ProxyAddress(port)
	case port != 0 && server.Host == confine.GatewayAddress(port):
		proxy.Host = confine.ProxyAddress(port)
	case server.Scheme == "https":
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return 0, fmt.Errorf("opening a local proxy for %s: %w", server, err)
		}
		defer listener.Close()
		go NewRelay(server, tlsConfig(grant)).Serve(listener)
		proxy.Host = listener.Addr().String()
	}

	// Under nohup, a signal that we ignore must stay ignored for the command.
	for _, s := range slices.DeleteFunc(slices.Clone(forwarded), signal.Ignored) {
		signal.Notify(signals, s)
	}
	dir, err := os.MkdirTemp("", dirPrefix)
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	env := environ(os.Environ())
	notice := c.Notice
	if env.launched() {
		notice = func(string, ...any) {} // The outer launch has said it.
	}
	var p process = c.cell
	if c.cell == nil {
		p = &direct{}
	} else {
		env.unset(bypassVariables...) // Those hosts could not be reached at all.
	}
	env.hideKeyCopies(c.Notice)
	if err := env.enter(dir, needs, server, proxy, notice); err != nil {
		return 0, err
	}
	if c.cell != nil {
		env.hideOtherTokens(grant.Credential, c.Notice)
	}
	if err := p.Start(c.path, c.args, env); err != nil {
		return 0, startError(err)
	}
	return wait(p, signals)
}

// tlsConfig returns what the client trusts its server by, or nil for the system's roots.
func tlsConfig(c *zanjir.Client) *tls.Config {
	if c.HTTP != nil {
		if t, ok := c.HTTP.Transport.(*http.Transport); ok {
			return t.TLSClientConfig
		}
	}
	return nil
}
