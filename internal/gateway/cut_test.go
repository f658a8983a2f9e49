package gateway_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestRevocationCutsAllThatIsOpen(t *testing.T) {
	eachDoor(t, setup{handler: streams, network: allowLoopback}, func(t *testing.T, f *fixture) {
		host := listen(t, greeter)
		tunnel := "web.tunnel:host=" + host
		type open struct {
			socket                *websocket.Conn
			upgraded, events      *http.Response
			unused, idle, spliced *wire
		}
		openAll := func(grant *zanjir.Issued) (o open) {
			f.client = f.clientOf(grant.Token)
			o.socket, o.upgraded = f.socket()
			o.events = f.events()
			o.unused = f.connect(serviceHost+":443", grant.Token)
			o.idle = f.connect(serviceHost+":443", grant.Token).secure(serviceHost)
			o.spliced = f.connect(host, grant.Token)
			f.expect(o.spliced, "hello")
			return o
		}
		root := f.Open("api.*", tunnel)
		grandchild := f.Spawn(f.Spawn(root, "child", "api.read", "api.write", tunnel), "grandchild", "api.read", tunnel)
		doomed, upstream := openAll(grandchild), f.last()
		other := openAll(f.Open("api.read", tunnel))

		f.revoke(root.TaskID)
		began := time.Now()
		_ = ends(t, "the WebSocket", websocket.NetConn(f.context(), doomed.socket, websocket.MessageText))
		equal(t, "the event stream ends as if whole", ends(t, "the event stream", doomed.events.Body) == nil, false)
		for _, w := range []*wire{doomed.unused, doomed.idle, doomed.spliced} {
			_ = ends(t, "a tunnel", w)
		}
		t.Logf("all cut after %v", time.Since(began))
		f.eventually("the upstream to be let go", func() bool { return upstream.Context().Err() != nil })
		equal(t, "outcomes", fmt.Sprintln(f.outcome(doomed.upgraded).Error, f.outcome(doomed.events).Error, f.latest(grandchild).Outcome.Error), "revoked revoked revoked\n")

		equal(t, "the other WebSocket", f.exchange(other.socket, "still"), "still")
		f.expect(other.spliced.say("still"), "still")
		equal(t, "the other tunnel", other.idle.say("GET /v1/x HTTP/1.1\nHost: api.example\n\n").answer().Header.Get("Zanjir-Action") != "", true)
		equal(t, "the other stream's outcome", f.action(other.events).Outcome, nil)
	})
}

func TestRevocationSparesAnotherGrantOnTheConnection(t *testing.T) {
	eachDoor(t, setup{handler: streams}, func(t *testing.T, f *fixture) {
		first, second := f.Spawn(f.root, "first", "api.read"), f.Spawn(f.root, "second", "api.read")
		dials := f.countDials(first.Token)
		doomed, spared := f.events(), f.events("Zanjir-Token", second.Token)
		f.revoke(first.GrantID)
		_ = ends(t, "the revoked stream", doomed.Body)
		time.Sleep(200 * time.Millisecond)
		f.passes(f.send("GET", "/x", "", "Zanjir-Token", second.Token))
		equal(t, "the other stream's outcome", f.action(spared).Outcome, nil)
		equal(t, "connections", dials.Load(), 1)
	}, proxy2)
}

func TestWaitingRequestIsToldOfRevocation(t *testing.T) {
	eachDoor(t, setup{handler: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}, func(t *testing.T, f *fixture) {
		revoked := make(chan struct{})
		defer func() { <-revoked }()
		go func() {
			defer close(revoked)
			f.eventually("the request", func() bool { return len(f.seen()) == 1 })
			f.revoke(f.root.TaskID)
		}()
		// On a busy machine the cut may come before the answer.
		if resp, err := f.client.Do(f.request("GET", "/x", nil)); err == nil {
			equal(t, "answer", resp.Header.Get("Zanjir-Error"), "revoked")
		}
		equal(t, "outcome", f.latest(f.root).Outcome.Error, "revoked")
	})
}

func TestExpiryCutsAStream(t *testing.T) {
	eachDoor(t, setup{handler: streams}, func(t *testing.T, f *fixture) {
		// Each try has more time to begin, for a busy machine.
		for life := 200 * time.Millisecond; ; life *= 2 {
			grant := f.as("api.read")
			f.Advance(grant.ExpiresAt.Sub(f.Node.Ledger().Now().UTC()) - life)
			resp, err := f.client.Do(f.request("GET", "/events", nil))
			if (err != nil || resp.StatusCode != 200) && life < forever/4 {
				continue
			}
			equal(t, "ends as if whole", ends(t, "the stream", must.Get(resp, err).Body) == nil, false)
			equal(t, "outcome", f.outcome(resp).Error, "expired")
			f.client = f.clientOf(grant.Token)
			f.denied(f.send("GET", "/x", ""), 403, "expired")
			return
		}
	})
}

// stalling is a connection whose process stops, as under SIGSTOP.
type stalling struct {
	net.Conn
	stopped *atomic.Bool
	resumed <-chan struct{}
}

func (s stalling) Read(p []byte) (int, error) {
	if s.stopped.Load() {
		<-s.resumed
	}
	return s.Conn.Read(p)
}

func TestClientThatStoppedReadingIsCut(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		var written atomic.Int64
		f.handler = func(w http.ResponseWriter, _ *http.Request) {
			for range 10000 {
				if _, err := w.Write(block()); err != nil {
					return
				}
				written.Add(1)
			}
		}
		for _, wholeProcess := range []bool{false, true} {
			var stopped atomic.Bool
			grant := f.Open("api.read")
			transport := f.transport(grant.Token)
			if wholeProcess {
				// So that it is the socket that fills, not the stream's window.
				transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 30}
			}
			transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
				conn, err := net.Dial(network, address)
				return stalling{conn, &stopped, t.Context().Done()}, err
			}
			f.client = f.clientOn(transport, grant.Token)
			resp := f.begin(f.request("GET", "/x", nil))
			stopped.Store(wholeProcess)
			for before := int64(-1); before != written.Load(); time.Sleep(100 * time.Millisecond) {
				before = written.Load()
			}
			f.revoke(grant.TaskID)
			equal(t, "outcome", f.outcome(resp).Error, "revoked")
		}
	})
}

func TestClientThatStoppedSendingIsCut(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		w, head := f.raw()
		w.say("%sContent-Type: text/plain\nContent-Length: 100000\n\n%s", head("PUT", "/x"), strings.Repeat("a", 50000))
		// This body is being read for its fields, so there is no action yet.
		undecided, _ := f.raw()
		undecided.say("%sContent-Type: application/json\nContent-Length: 100\nExpect: 100-continue\n\n", head("POST", events))
		equal(t, "status", undecided.response("POST").StatusCode, 100)
		f.eventually("the request", func() bool { return len(f.seen()) == 1 })
		f.revoke(f.root.TaskID)
		_ = ends(t, "the connection", w)
		_ = ends(t, "the connection of the undecided request", undecided)
		equal(t, "its record", f.latest(f.root).Reason, "revoked")
	}, proxy1, proxyHTTP, baseURL)
}

func TestFollowerThatNeverReads(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for range 20 {
		f.passes(f.send("GET", "/"+strings.Repeat("a", 30000), ""))
	}
	// The answers come to far more than the sockets hold.
	follower := f.dial()
	for range 100 {
		follower.say("GET /v1/actions?limit=1000 HTTP/1.1\nHost: zanjir\nAuthorization: Bearer %s\n\n", f.Owner.Credential)
	}
	equal(t, "the follower's first answer", follower.response("GET").StatusCode, 200)
	for range 100 {
		f.passes(f.send("GET", "/x", ""))
	}
	f.revoke(f.root.TaskID)
	f.denied(f.send("GET", "/x", "", "Zanjir-Token", f.root.Token), 403, "revoked")
}

func TestNothingIsLeftBehind(t *testing.T) {
	for _, d := range doors {
		t.Run(string(d), func(t *testing.T) {
			f := start(t, setup{door: d, network: allowLoopback, handler: func(w http.ResponseWriter, r *http.Request) {
				if streams(w, r); r.URL.RawQuery == "gzip" {
					w.Header().Set("Content-Encoding", "gzip")
					_, _ = io.Copy(must.Get(gzip.NewWriterLevel(w, gzip.NoCompression)), pattern(1<<30))
				}
			}})
			host := listen(t, greeter)
			before := runtime.NumGoroutine()
			for i := range 6 {
				grant := f.Open("api.read", "web.tunnel:host="+host)
				transport := f.transport(grant.Token)
				f.client = f.clientOn(transport, grant.Token)
				f.send("DELETE", "/x", "body")
				socket, _ := f.socket()
				left := []io.Closer{
					f.events().Body, f.begin(f.request("GET", "/flood", nil)).Body, f.begin(f.request("GET", "/x?gzip", nil)).Body,
					f.connect(host, grant.Token), f.connect(serviceHost+":443", grant.Token), f.connect(serviceHost+":443", grant.Token).secure(serviceHost),
				}
				if i%2 == 0 {
					f.revoke(grant.TaskID)
				}
				_ = socket.CloseNow()
				for _, c := range left {
					_ = c.Close()
				}
				f.eventually("the streams to end", func() bool {
					transport.CloseIdleConnections()
					return must.Get(f.Owner.Status(t.Context())).Streams == 0
				})
			}
			f.eventually("connections and goroutines to return to their level", func() bool {
				// A reload lets go of the idle connections upstream.
				must.Get(0, f.Node.Reload())
				return f.open.Load() == 0 && runtime.NumGoroutine() <= before+2
			})
		})
	}
}
