// Package command runs a tool server that speaks MCP on its standard streams,
// and makes it look like one that speaks streamable HTTP.
//
// A process serves one grant, and ends with it. Its children end with it too.
// One that dies or hangs fails the calls that it has, and no others.
package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/token"
)

// exitTimeout is how long a process has to obey one request to exit, before the next and harder one.
const exitTimeout = 500 * time.Millisecond

// errClosed ends a process whose client has no more use for it. Only then may it finish its work.
var errClosed = errors.New("its session was closed")

// A Spec says how to start a process.
type Spec struct {
	Command, Environ []string
	Dir              string
	// Cell is nil for a process that is not confined.
	Cell *Cell
	// Stale reports whether a secret in Environ has been changed or removed.
	Stale func(context.Context) bool
	// NoRoots turns down the process's requests for the client's roots.
	NoRoots bool
	// Masker hides the secrets in Environ.
	Masker *credential.Masker
	// Life ends the process. Release is called when it is gone.
	Life    context.Context
	Release func()
	Log     *slog.Logger
}

// A Process is a running tool server, and an http.RoundTripper to it.
type Process struct {
	Spec
	// ctx ends when the process should, and its cause says why.
	ctx  context.Context
	stop context.CancelCauseFunc
	// gone is closed when the process and its children have been reaped.
	gone  chan struct{}
	input chan []byte
	noise tail

	routes
}

func start(spec Spec) (_ *Process, err error) {
	// These pipes are ours, since those of an exec.Cmd close at its exit, with output unread.
	var ours, theirs [3]*os.File
	defer func() {
		for i := range ours {
			_ = theirs[i].Close()
			if err != nil {
				_ = ours[i].Close()
			}
		}
	}()
	var failed [3]error
	theirs[0], ours[0], failed[0] = os.Pipe()
	ours[1], theirs[1], failed[1] = os.Pipe()
	ours[2], theirs[2], failed[2] = os.Pipe()
	if err := errors.Join(failed[:]...); err != nil {
		return nil, err
	}
	startChild := startConfined
	if spec.Cell == nil {
		startChild = startUnconfined
	}
	family, err := startChild(spec, theirs)
	if err != nil {
		return nil, err
	}
	spec.Log.Info("a tool server started", "pid", family.pid(), "confined", spec.Cell != nil)
	p := &Process{Spec: spec, gone: make(chan struct{}), input: make(chan []byte, 16)}
	p.ctx, p.stop = context.WithCancelCause(spec.Life)
	go p.write(ours[0])
	go p.watchSecrets()
	go p.supervise(family, ours[0], ours[1], ours[2])
	return p, nil
}

func (p *Process) supervise(family child, stdin, stdout, stderr *os.File) {
	defer close(p.gone)
	defer p.Release()
	exited := make(chan struct{})
	silent := make(chan struct{})
	logged := make(chan struct{})
	var state *os.ProcessState
	go func() {
		defer close(exited)
		state = family.wait()
	}()
	go func() { defer close(silent); p.read(stdout) }()
	go func() { defer close(logged); _, _ = io.Copy(&p.noise, p.Masker.Reader(stderr)) }()
	select {
	case <-exited:
	case <-silent:
	case <-p.ctx.Done():
	}
	_ = stdin.Close()
	if cause := context.Cause(p.ctx); cause == nil || errors.Is(cause, errClosed) {
		await(exited)
	}
	family.terminate()
	await(exited)
	family.kill()
	<-exited
	family.reap()
	// A child that has left the family may hold the pipes open for ever.
	await(silent)
	await(logged)
	_ = stdout.Close()
	_ = stderr.Close()
	if p.ctx.Err() == nil {
		p.Log.Warn("a tool server ended by itself", "status", state.String(), "output", token.Mask(p.noise.String()))
	}
	p.stop(fmt.Errorf("its process ended (%s), and the server's log has its last output", state))
}

// errStale ends a process that holds a secret which it would not be given now.
var errStale = errors.New("one of its secrets was changed or removed")

// current ends the process if it is stale, and reports whether it may still be used.
func (p *Process) current() bool {
	if p.ctx.Err() == nil && p.Stale(p.ctx) {
		p.stop(errStale)
	}
	return p.ctx.Err() == nil
}

// watchSecrets is for a process that nobody calls. Each call checks for itself.
func (p *Process) watchSecrets() {
	for ticks := time.Tick(time.Second); p.current(); {
		select {
		case <-ticks:
		case <-p.ctx.Done():
		}
	}
}

func await(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(exitTimeout):
	}
}

// write is alone in waiting for a process that does not read.
func (p *Process) write(stdin io.Writer) {
	for {
		select {
		case line := <-p.input:
			_, _ = stdin.Write(line) // If it fails, the process is ending.
		case <-p.ctx.Done():
			return
		}
	}
}

// offer sends a message of the gateway's own, unless the process has stopped reading.
func (p *Process) offer(message []byte) {
	select {
	case p.input <- mcp.Line(message):
	default:
	}
}

func (p *Process) read(stdout io.Reader) {
	for lines := bufio.NewReaderSize(stdout, 64<<10); ; {
		line, err := mcp.ReadLine(lines)
		if errors.Is(err, mcp.ErrTooLong) {
			// Its id may be in the part that was dropped, so no one call can be failed for it.
			p.stop(err)
		}
		if err != nil {
			return
		}
		switch m, err := mcp.Parse(line); {
		case err == nil && p.NoRoots && m.Method == "roots/list":
			p.offer(mcp.Error(m.ID, mcp.MethodNotFound, "zanjir: the service takes no roots from a client", nil))
		case err == nil && (m.Method != "" || m.Response()):
			p.deliver(m, line)
		default:
			// Many servers print a greeting where only messages belong.
			text, _ := p.Masker.String(string(line))
			_, _ = io.WriteString(&p.noise, text+"\n")
		}
	}
}

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-4<<10):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
