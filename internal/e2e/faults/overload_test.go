package faults

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

var tunnels = flag.Int("tunnels", 200, "how many idle tunnels are opened")

// A level is what a server holds. Descriptors is 0 where they cannot be listed.
type level struct{ Goroutines, Descriptors, MiB int }

// gaugedServer answers each line with its level.
func gaugedServer() {
	serve(server.Options{}, func(string) {
		// A pool is emptied by the second collection.
		runtime.GC()
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		descriptors, _ := os.ReadDir("/dev/fd")
		_ = json.NewEncoder(os.Stdout).Encode(level{runtime.NumGoroutine(), len(descriptors), int((m.HeapAlloc + m.StackInuse) >> 20)})
	})
}

func (p *process) level() (l level) {
	got(io.WriteString(p.in, "\n"))
	must.Do(p.t, json.Unmarshal(got(p.out.ReadBytes('\n')), &l))
	return l
}

// A siege is one task that holds on to all it can, beside another that must be served.
type siege struct {
	*process
	greedy, bystander *zanjir.Issued
	// silent is the address of a host that accepts connections and says nothing.
	silent string
	conns  []net.Conn
	// arrived counts the requests and connections that have reached an upstream.
	arrived atomic.Int64
}

func newSiege(t *testing.T) *siege {
	t.Parallel()
	return besiege(t, func(dir home.Dir) *process { return start(t, dir, "gauged") })
}

// withTools adds a tool proxy and a tool server to what servertest.Upstream returns.
func withTools(config string) string {
	return config + fmt.Sprintf(`  proxy:
    url: https://proxy.test
    %[1]s
    routes: [{match: "GET /{name}", scope: proxy.call}]
    hop: {actor: proxy, allow: [a.read]}
  tools:
    mcp: {url: "https://tools.test/mcp"}
    %[1]s/rpc
`, regexp.MustCompile("upstream: .*").FindString(config))
}

func besiege(t *testing.T, launch func(home.Dir) *process) *siege {
	s := &siege{}
	host := got(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = host.Close() })
	go func() {
		for conn, err := host.Accept(); err == nil; conn, err = host.Accept() {
			s.arrived.Add(1)
			go func() { _, _ = conn.Read(make([]byte, 1)); _ = conn.Close() }()
		}
	}()
	config := servertest.Upstream(t, func(w http.ResponseWriter, r *http.Request) {
		quick := strings.HasPrefix(r.URL.Path, "/quick")
		if !quick {
			s.arrived.Add(1)
		}
		if _, _ = io.Copy(io.Discard, r.Body); quick {
			return
		}
		if r.URL.Path == "/rpc" {
			answerAsATool(w)
			return
		}
		for chunk := make([]byte, 32<<10); r.URL.Path == "/endless"; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
		<-r.Context().Done()
	})
	config = strings.Replace(config, "routes: [", `routes: [{match: "POST /quick-form", scope: a.read, fields: {to: body.to}}, `+
		`{match: "POST /form", scope: a.read, fields: {to: body.to}}, `, 1)
	dir := newHome(t, withTools(config)+"network: {allow_private: [127.0.0.1/32]}\n"+fmt.Sprintf("limits: {connections: %d}\n", max(2048, 2**tunnels)))
	t.Cleanup(func() { fsck(t, dir, "") })
	s.process, s.silent = launch(dir), host.Addr().String()
	s.greedy, s.bystander = s.open("a.read", "tools.*", "web.tunnel:host="+s.silent), s.open("a.read", "tools.*")
	s.served()
	return s
}

func (s *siege) served() {
	s.t.Helper()
	began := time.Now()
	for range 20 {
		if answer := s.get(s.bystander.Token, "a/quick"); answer != "200" {
			s.t.Fatalf("another task gets %s", answer)
		}
	}
	s.t.Logf("another task's request takes %s", time.Since(began)/20)
}

// dial opens a connection that stays open.
func (s *siege) dial() *net.TCPConn {
	conn := got(net.Dial("tcp", strings.TrimPrefix(s.URL, "http://")))
	s.t.Cleanup(func() { _ = conn.Close() })
	s.conns = append(s.conns, conn)
	return conn.(*net.TCPConn)
}

// begin sends the beginning of a request of the greedy task.
func (s *siege) begin(conn net.Conn, text string) {
	got(io.WriteString(conn, strings.Replace(text, "\r\n", "\r\nHost: zanjir\r\nZanjir-Token: "+s.greedy.Token+"\r\n", 1)))
}

// hold is begin on a new connection, which takes little of an answer.
func (s *siege) hold(text string) net.Conn {
	conn := s.dial()
	_ = conn.SetReadBuffer(4096)
	s.begin(conn, text)
	return conn
}

func (s *siege) tunnel(host string) {
	conn := s.hold("CONNECT " + host + " HTTP/1.1\r\n\r\n")
	if line := got(bufio.NewReaderSize(conn, 64).ReadString('\n')); !strings.Contains(line, " 200 ") {
		s.t.Fatalf("CONNECT gets %q", line)
	}
}

func (s *siege) returnsTo(before level) {
	s.t.Helper()
	// The margin is for idle connections, the store's readers, and the journal in memory.
	// The runtime also keeps a little of each goroutine that it ever had at once.
	must.Settle(s.t, time.Minute, func() string {
		if now := s.level(); now.Goroutines > before.Goroutines+15 || now.Descriptors > before.Descriptors+15 || now.MiB > before.MiB+8+*tunnels/1000 {
			return fmt.Sprintf("the server held %+v before, and still holds %+v", before, now)
		}
		return ""
	})
	s.served()
}

func TestWhatOneTaskHoldsOpenLeavesOthersServedAndIsGivenBack(t *testing.T) {
	for name, kind := range map[string]struct {
		count   int
		arrives bool
		open    func(*siege)
	}{
		"slow headers": {100, false, func(s *siege) { s.hold("GET /s/a/x HTTP/1.1\r\nX-Slow: a") }},
		"slow API body": {100, false, func(s *siege) {
			s.hold("POST /v1/steps HTTP/1.1\r\nAuthorization: Bearer " + s.greedy.Token + "\r\nContent-Length: 99\r\n\r\n{")
		}},
		"slow upload": {100, true, func(s *siege) {
			s.hold("POST /s/a/x HTTP/1.1\r\nContent-Type: image/png\r\nContent-Length: 99999\r\n\r\n" + strings.Repeat("x", 9999))
		}},
		"slow form":        {100, false, func(s *siege) { s.hold("POST /s/a/x HTTP/1.1\r\nContent-Length: 99\r\n\r\nsome") }},
		"slow download":    {25, true, func(s *siege) { s.hold("GET /s/a/endless HTTP/1.1\r\n\r\n") }},
		"hanging upstream": {100, true, func(s *siege) { s.hold("GET /s/a/x HTTP/1.1\r\n\r\n") }},
		"opaque tunnels":   {*tunnels, true, func(s *siege) { s.tunnel(s.silent) }},
		"unused tunnels":   {*tunnels, false, func(s *siege) { s.tunnel("a.test:443") }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiege(t)
			before := s.level()
			for _, revoke := range []bool{false, true} {
				s.arrived.Store(0)
				for range kind.count {
					kind.open(s)
				}
				must.Settle(t, time.Minute, func() string {
					if held := s.level(); kind.arrives && s.arrived.Load() < int64(kind.count) || held.Goroutines < kind.count {
						return fmt.Sprintf("%d of %d have arrived, and the server holds %+v", s.arrived.Load(), kind.count, held)
					}
					return ""
				})
				if s.served(); revoke {
					got(s.Revoke(t.Context(), zanjir.RevokeRequest{Subject: s.greedy.TaskID, Reason: "test"}))
					must.Settle(t, time.Minute, func() string {
						if n := got(s.Status(t.Context())).Streams; n > 0 {
							return fmt.Sprintf("%d streams outlast the revocation", n)
						}
						return ""
					})
				}
				for _, conn := range s.conns {
					_ = conn.Close()
				}
				s.returnsTo(before)
			}
		})
	}
}

// A form is read whole before it is decided on, at its client's pace.
func TestStalledBodiesOfOneTaskTakeBoundedMemory(t *testing.T) {
	const bodies, size = 80, 2 << 20
	s := newSiege(t)
	before := s.level()
	var sending sync.WaitGroup
	finish := make(chan struct{})
	for range bodies {
		conn := s.hold(fmt.Sprintf("POST /s/a/quick-form HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n", size+1))
		sending.Go(func() {
			_, _ = io.WriteString(conn, strings.Repeat("x", size))
			<-finish
			_, _ = io.WriteString(conn, "x")
		})
	}
	must.Settle(t, time.Minute, func() string {
		if held := s.level(); held.MiB < before.MiB+8*size>>20 {
			return fmt.Sprintf("the server holds only %+v", held)
		}
		return ""
	})
	s.served()
	form := got(http.NewRequest("POST", s.URL+"/s/a/quick-form", strings.NewReader(strings.Repeat("x", size))))
	form.Header = http.Header{"Zanjir-Token": {s.bystander.Token}, "Content-Type": {"application/x-www-form-urlencoded"}}
	if resp := got(s.HTTP.Do(form)); resp.Body.Close() != nil || resp.StatusCode != 200 {
		t.Errorf("another task's form gets %s", resp.Status)
	}
	if held := s.level(); held.MiB > before.MiB+bodies*size>>21 {
		t.Errorf("the server went from %+v to %+v", before, held)
	}
	// None was refused for having to wait.
	var answers sync.WaitGroup
	for _, conn := range s.conns {
		answers.Go(func() {
			defer conn.Close()
			if resp, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || resp.StatusCode != 200 {
				t.Errorf("got %v, %v", resp, err)
			}
		})
	}
	close(finish)
	sending.Wait()
	answers.Wait()
}

func TestARevokedAgentInATightLoopFillsNothing(t *testing.T) {
	const clients, each = 8, 500
	s := newSiege(t)
	got(s.Revoke(t.Context(), zanjir.RevokeRequest{Subject: s.greedy.TaskID, Reason: "test"}))
	before, began := s.level(), time.Now()
	var loop sync.WaitGroup
	for range clients {
		loop.Go(func() {
			for i := range each {
				if answer := s.get(s.greedy.Token, fmt.Sprint("a/", i)); answer != "403 revoked" {
					t.Errorf("the revoked agent gets %s", answer)
					return
				}
			}
		})
	}
	s.served()
	loop.Wait()
	allowance := 100 * uint64(time.Since(began).Seconds()+2)
	must.Settle(t, time.Minute, func() string {
		trace := got(s.Trace(t.Context(), zanjir.TraceQuery{Subject: s.greedy.TaskID}))
		counted := trace.Grants[0].Unlisted
		if listed := trace.Tasks[0].Denied - counted; listed > allowance || listed+counted != clients*each {
			return fmt.Sprintf("of %d refusals, %d are listed (at most %d may be) and %d counted", clients*each, listed, allowance, counted)
		}
		return ""
	})
	if s.HTTP.CloseIdleConnections(); s.arrived.Load() > 0 {
		t.Error("a revoked request went upstream")
	}
	s.returnsTo(before)
}

func TestAFollowerThatNeverReadsHoldsNothingUp(t *testing.T) {
	s := newSiege(t)
	// This makes a page far more than a socket's buffers take.
	for range 120 {
		s.get(s.bystander.Token, "a/quick"+strings.Repeat("x", 50_000))
	}
	got(s.Checkpoint(t.Context()))
	before := s.level()
	for range 3 {
		conn := s.hold("GET /v1/events?limit=1000 HTTP/1.1\r\nAuthorization: Bearer " + s.Credential + "\r\n\r\n")
		if status := got(bufio.NewReaderSize(conn, 16).ReadString('\n')); !strings.Contains(status, " 200 ") {
			t.Fatalf("the follower gets %q", status)
		}
	}
	got(s.Checkpoint(t.Context()))
	s.served()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.returnsTo(before)
}
