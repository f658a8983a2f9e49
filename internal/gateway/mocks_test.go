package gateway_test

import (
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"path"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func flush(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() }

// streams serves /socket, which echoes frames, /events, which says one thing and
// falls silent, and /flood, which never stops.
func streams(w http.ResponseWriter, r *http.Request) {
	switch path.Base(r.URL.Path) {
	case "socket":
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		for {
			kind, frame, err := conn.Read(r.Context())
			if string(frame) == "who am I?" {
				frame = []byte(r.Header.Get("Authorization"))
			}
			if err != nil || conn.Write(r.Context(), kind, frame) != nil {
				return
			}
		}
	case "events":
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, firstEvent)
		flush(w)
		<-r.Context().Done()
	case "flood":
		_, _ = io.Copy(w, pattern(1<<30))
	}
}

const firstEvent = "data: 1\n\n"

func (f *fixture) expect(r io.Reader, want string) {
	f.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != want {
		f.t.Fatalf("read %q, want %q: %v", got, want, err)
	}
}

func (f *fixture) events(headers ...string) *http.Response {
	f.t.Helper()
	resp := f.begin(f.request("GET", "/events", nil, headers...))
	f.expect(resp.Body, firstEvent)
	return resp
}

// socket opens a WebSocket, with the Connection header that Firefox sends.
func (f *fixture) socket() (*websocket.Conn, *http.Response) {
	f.t.Helper()
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		// Go's own client falls back from HTTP/2 only for a bare Upgrade token.
		if f.door != proxy2 {
			r.Header.Set("Connection", "keep-alive, Upgrade")
		}
		return f.client.Transport.RoundTrip(r)
	})}
	conn, resp, err := websocket.Dial(f.context(), f.url("/socket"), &websocket.DialOptions{HTTPClient: client, CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = conn.CloseNow() })
	return conn, resp
}

func (f *fixture) exchange(conn *websocket.Conn, frame string) string {
	f.t.Helper()
	must.Get(0, conn.Write(f.context(), websocket.MessageText, []byte(frame)))
	_, got, err := conn.Read(f.context())
	if err != nil {
		f.t.Fatal(err)
	}
	return string(got)
}

// block has a length that no buffer shares, so that a lost or repeated read shows in the hash.
var block = sync.OnceValue(func() []byte {
	b := make([]byte, 65521)
	must.Get(rand.NewChaCha8([32]byte{}).Read(b))
	return b
})

type cycle struct{ at int }

func (c *cycle) Read(p []byte) (int, error) {
	n := copy(p, block()[c.at:])
	c.at = (c.at + n) % len(block())
	return n, nil
}

func pattern(size int64) io.Reader { return io.LimitReader(&cycle{}, size) }

func digest(r io.Reader) string {
	h := crc32.NewIEEE()
	n, err := io.Copy(h, r)
	return fmt.Sprint(n, h.Sum32(), err)
}

// listen serves TCP on loopback, and returns its address.
func listen(t *testing.T, serve func(net.Conn)) string {
	l := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

// greeter speaks first, as SSH does, echoes, and has the last word.
func greeter(conn net.Conn) {
	_, _ = io.WriteString(conn, "hello")
	_, _ = io.Copy(conn, conn)
	_, _ = io.WriteString(conn, "bye")
}
