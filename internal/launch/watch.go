package launch

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/http"
	"os"
	"sync"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/launch/confine"
	"github.com/zanjir/zanjir/internal/launch/lineage"
)

// A watch tells the gateway which process opened each of a command's connections.
// Its key shows that a report is the launcher's, and the command never gets it.
type watch struct {
	key string
	// started is closed once the command has started, or has failed to. tracer is then set, if it has.
	started chan struct{}
	begin   sync.Once
	tracer  *lineage.Tracer
}

// Watch makes the launch report its command's processes, if that can be done here. It comes
// after Confine, and returns the Launcher for the grant's terms, or "".
func (c *Command) Watch() string {
	// The cell around an unconfined command has a launcher that sees it already.
	if c.cell == nil && confine.Around() != 0 || !lineage.Available() {
		return ""
	}
	c.watch = &watch{key: rand.Text(), started: make(chan struct{})}
	hash := sha256.Sum256([]byte(c.watch.key))
	return hex.EncodeToString(hash[:])
}

// AsLauncher returns a client whose requests the gateway knows to be from none of the command's processes.
func (c *Command) AsLauncher(grant *zanjir.Client) *zanjir.Client {
	if c.watch == nil {
		return grant
	}
	client := *cmp.Or(grant.HTTP, http.DefaultClient)
	report := agent.Report{Key: c.watch.key, Own: true}
	client.Transport = reporting{cmp.Or(client.Transport, http.DefaultTransport), report.Encode()}
	own := *grant
	own.HTTP = &client
	return &own
}

type reporting struct {
	http.RoundTripper
	report string
}

func (t reporting) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(agent.ReportHeader, t.report)
	return t.RoundTripper.RoundTrip(r)
}

// startWatched starts the command, and then lets its connections be traced.
func (c *Command) startWatched(p Process, args, env []string) (err error) {
	w := c.watch
	if w == nil {
		return p.Start(c.path, args, env)
	}
	defer w.release()
	var sockets *os.File
	if c.cell != nil {
		if sockets, err = c.cell.Sockets(); err != nil {
			return err
		}
	} else if sockets, err = lineage.OpenSockets(); err != nil {
		return err
	}
	c.closers = append(c.closers, func() { _ = sockets.Close() })
	if err := p.Start(c.path, args, env); err != nil {
		return err
	}
	w.tracer = lineage.New(p.Pid(), sockets)
	return nil
}

func (w *watch) release() { w.begin.Do(func() { close(w.started) }) }

// report returns server, which adds to its first request what is known of the client's process.
func (w *watch) report(client, server net.Conn) net.Conn {
	<-w.started
	if w.tracer == nil {
		return server
	}
	report := w.tracer.Trace(client)
	report.Key = w.key
	report.Address = client.LocalAddr().String()
	return &reportedConn{Conn: server, header: agent.ReportHeader + ": " + report.Encode() + "\r\n"}
}

// A reportedConn adds a header after the first line that is written, if that is a request's.
type reportedConn struct {
	net.Conn
	// header is empty once the first line has passed, and tail is the end of that line so far.
	header string
	tail   []byte
}

func (c *reportedConn) Write(p []byte) (int, error) {
	if c.header == "" {
		return c.Conn.Write(p)
	}
	const version = " HTTP/1.1\r"
	line, rest, whole := bytes.Cut(p, []byte("\n"))
	c.tail = append(c.tail, line...)
	c.tail = c.tail[max(0, len(c.tail)-len(version)):]
	if !whole {
		return c.Conn.Write(p)
	}
	header := c.header
	c.header = ""
	if !bytes.Contains(c.tail, []byte(" HTTP/1.")) {
		return c.Conn.Write(p)
	}
	if _, err := c.Conn.Write(bytes.Join([][]byte{line, []byte("\n" + header), rest}, nil)); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c *reportedConn) CloseWrite() error { return closeWrite(c.Conn) }
