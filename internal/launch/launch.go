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
	"strings"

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
	// Dir, Env and Streams are at first this process's own.
	Dir     string
	Env     []string
	Streams [3]*os.File

	path string
	args []string
	// files is a temporary folder that ends with the launch.
	files string
	cell  *cell
	watch *watch
	// closers are called, last first, when the command has ended.
	closers []func()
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
	return newCommand(path, args), nil
}

func newCommand(path string, args []string) *Command {
	streams := [3]*os.File{os.Stdin, os.Stdout, os.Stderr}
	return &Command{Notice: silent, Env: os.Environ(), Streams: streams, path: path, args: args}
}

func silent(string, ...any) {}

// Run runs the command at one step of the grant whose token the client holds.
// It returns the exit status, which is 128+N for a command that signal N ended.
func (c *Command) Run(ctx context.Context, grant *zanjir.Client, step string) (int, error) {
	signals := make(chan os.Signal, 8)
	defer signal.Stop(signals)
	if c.AtEnd != nil {
		defer c.AtEnd()
	}
	defer c.Close()
	// Under nohup, a signal that we ignore must stay ignored for the command.
	for _, s := range slices.DeleteFunc(slices.Clone(forwarded), signal.Ignored) {
		signal.Notify(signals, s)
	}
	p, err := c.Start(ctx, grant, step)
	if err != nil {
		return 0, err
	}
	status, err := wait(p, signals)
	c.Close()
	if c.cell != nil {
		signalled := 128 < status && status <= 128+64
		c.explain(status != 0 && !signalled)
	}
	return status, err
}

// Start is for a caller that waits for the command itself, and then calls Close.
func (c *Command) Start(ctx context.Context, grant *zanjir.Client, step string) (Process, error) {
	needs, err := c.needs(ctx, grant)
	if err != nil {
		return nil, err
	}
	server, err := url.Parse(grant.URL)
	if err != nil {
		return nil, err
	}
	relay := NewRelay(server, tlsConfig(grant))
	relay.watch = c.watch
	address := server.Host
	proxy := &url.URL{Scheme: "http", User: url.UserPassword(step, grant.Credential), Host: server.Host}
	var p Process = &direct{&exec.Cmd{Dir: c.Dir, Stdin: c.Streams[0], Stdout: c.Streams[1], Stderr: c.Streams[2]}}
	switch port := confine.Around(); {
	case c.cell != nil:
		if err := c.connectCell(ctx, grant, relay, proxy.User); err != nil {
			return nil, err
		}
		p = c.cell
		server = &url.URL{Scheme: "http", Host: confine.GatewayAddress(c.cell.port)}
		proxy.Host = confine.ProxyAddress(c.cell.port)
	case port != 0 && server.Host == confine.GatewayAddress(port):
		proxy.Host = confine.ProxyAddress(port)
	case server.Scheme == "https" || c.watch != nil:
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, fmt.Errorf("opening a local proxy for %s: %w", server, err)
		}
		c.closers = append(c.closers, func() { _ = listener.Close() })
		go relay.Serve(listener)
		proxy.Host = listener.Addr().String()
		if c.watch != nil {
			// So that the API, and the doors that are no proxy, are told of processes too.
			server = &url.URL{Scheme: "http", Host: proxy.Host}
		}
	}
	env, err := c.environment(needs, server, proxy)
	if err != nil {
		return nil, err
	}
	if c.cell == nil && server.Host != address && !environ(c.Env).launched() {
		env.bypassProxyFor(address)
	}
	args := replaceToken(c.args, environ(c.Env).get("ZANJIR_TOKEN"), grant.Credential)
	c.approveKeys(env)
	if err := c.startWatched(p, args, env); err != nil {
		return nil, startError(err)
	}
	return p, nil
}

// needs returns what the server tells a launcher, and makes the launch's files, unless Confine has.
func (c *Command) needs(ctx context.Context, grant *zanjir.Client) (*zanjir.Environment, error) {
	if c.cell != nil {
		return c.cell.Needs, nil
	}
	needs, err := grant.Environment(ctx)
	if err != nil {
		return nil, err
	}
	return needs, c.makeFiles(needs)
}

func (c *Command) makeFiles(needs *zanjir.Environment) (err error) {
	if c.files, err = os.MkdirTemp("", dirPrefix); err != nil {
		return err
	}
	return environ(c.Env).writeRoots(c.files, needs.CA, c.firstNotice())
}

// firstNotice is for what only the outermost launch says.
func (c *Command) firstNotice() func(string, ...any) {
	if environ(c.Env).launched() {
		return silent
	}
	return c.Notice
}

func (c *Command) connectCell(ctx context.Context, grant *zanjir.Client, relay *Relay, login *url.Userinfo) error {
	holds := c.cell.Holds
	if holds == nil {
		self, err := grant.Self(ctx)
		if err != nil {
			return err
		}
		holds = slices.Concat(self.Grant.Allow, self.Grant.Ask)
	}
	n := &network{cell: c.cell, relay: relay, login: login}
	c.closers = append(c.closers, n.close)
	return n.open(slices.Concat(c.cell.Needs.Hosts, holds))
}

// environment returns the command's. The proxy's user and password are the step and the token.
func (c *Command) environment(needs *zanjir.Environment, server, proxy *url.URL) (environ, error) {
	own, _ := proxy.User.Password()
	env := environ(replaceToken(c.Env, environ(c.Env).get("ZANJIR_TOKEN"), own))
	env.hideKeyCopies(c.Notice)
	if c.cell == nil {
		err := env.enter(c.files, needs, server, proxy, c.firstNotice())
		return env, err
	}
	env.unset(bypassVariables...) // Those hosts could not be reached at all.
	// What is passed by name is the user's to give, whatever else reads it.
	kept := *needs
	passed := func(name string) bool { return slices.Contains(c.cell.Env, name) }
	kept.Hidden = slices.DeleteFunc(slices.Clone(needs.Hidden), passed)
	kept.Placeholders = slices.DeleteFunc(slices.Clone(needs.Placeholders), passed)
	env.hide(&kept)
	c.cell.dropped = env.withhold(own, c.cell.Env, c.cell.Stored)
	if len(c.cell.dropped) > 0 {
		c.Notice("withheld from the command: %s (pass one with --env NAME)", strings.Join(c.cell.dropped, ", "))
	}
	env.fetchGitOverHTTPS(needs.GitHosts)
	err := env.enter(c.files, &kept, server, proxy, silent)
	return env, err
}

// Close gives up what Confine and Start have made. It ends a confined command that still runs.
func (c *Command) Close() {
	if c.watch != nil {
		c.watch.release()
	}
	if c.cell != nil {
		c.cell.close()
	}
	for _, closer := range slices.Backward(c.closers) {
		closer()
	}
	c.closers = nil
	_ = os.RemoveAll(c.files)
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
