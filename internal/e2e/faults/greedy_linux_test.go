package faults

import (
	"bytes"
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/home"
)

var full = flag.Bool("full", false, "hold the limits on time and memory, which need an idle machine and no race detector")

func needFull(t *testing.T) {
	if !*full {
		t.Skip("it measures time and memory, so it runs only with -full")
	}
}

// startSmall gives the server so many file descriptors.
func startSmall(t *testing.T, dir home.Dir, descriptors int) *process {
	return start(t, dir, "zanjir", testenv.Program(t, "sh"), "-c", fmt.Sprintf(`ulimit -n %d && exec "$0"`, descriptors))
}

// crowd opens as many hanging requests of the greedy task, and twice as many connections that say nothing.
func (s *siege) crowd(requests int) {
	for range requests {
		s.hold("GET /s/a/x HTTP/1.1\r\n\r\n")
	}
	must.Eventually(s.t, "the task to be refused", func() bool {
		return s.get(s.greedy.Token, "a/quick") == "429 rate_limited"
	})
	for range 2 * requests {
		s.dial()
	}
}

// revokeAfresh returns how long a revocation takes on a new connection.
func (s *siege) revokeAfresh(subject string) time.Duration {
	s.HTTP.CloseIdleConnections()
	began := time.Now()
	got(s.Revoke(s.t.Context(), zanjir.RevokeRequest{Subject: subject, Reason: "test"}))
	return time.Since(began)
}

func TestNeitherATaskNorStrangersCanTakeAllDescriptors(t *testing.T) {
	t.Parallel()
	s := besiege(t, func(dir home.Dir) *process { return startSmall(t, dir, 512) })
	s.crowd(300)
	s.HTTP.CloseIdleConnections()
	s.served()
	s.revokeAfresh(s.greedy.TaskID)
}

func TestADeadTokenIsRefusedBeforeItsBodyIsRead(t *testing.T) {
	s := newSiege(t)
	s.revokeAfresh(s.greedy.TaskID)
	before := s.level()
	for _, body := range []string{strings.Repeat("x", 8<<20), string(compressed(16<<20 - 100))} {
		for range 10 {
			conn := s.hold(formHead("quick-form", body, len(body)+1))
			go func() { _, _ = io.WriteString(conn, body) }()
			if answer := got(io.ReadAll(io.LimitReader(conn, 12))); string(answer) != "HTTP/1.1 403" {
				t.Fatalf("it gets %q", answer)
			}
		}
	}
	if held := s.level(); held.MiB > before.MiB+8 {
		t.Errorf("the server went from %+v to %+v", before, held)
	}
}

func compressed(size int) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	got(z.Write(append([]byte("pad="), bytes.Repeat([]byte("x"), size)...)))
	_ = z.Close()
	return b.Bytes()
}

func isGzip(body string) bool { return strings.HasPrefix(body, "\x1f\x8b") }

func formHead(path, body string, length int) string {
	head := fmt.Sprintf("POST /s/a/%s HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n", path, length)
	if isGzip(body) {
		head += "Content-Encoding: gzip\r\n"
	}
	return head + "\r\n"
}

// A flood is clients that each do one thing again and again, until ctx ends.
type flood struct {
	*siege
	ctx     context.Context
	running sync.WaitGroup
}

func (f *flood) repeat(clients int, do func()) {
	for range clients {
		f.running.Go(func() {
			for ; f.ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
				do()
			}
		})
	}
}

func (f *flood) send(clients int, token, method, path, body string) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	f.repeat(clients, func() {
		r := got(http.NewRequestWithContext(f.ctx, method, f.URL+path, strings.NewReader(body)))
		r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/x-www-form-urlencoded"}}
		if isGzip(body) {
			r.Header.Set("Content-Encoding", "gzip")
		}
		if resp, err := client.Do(r); err == nil {
			_ = resp.Body.Close()
		}
	})
}

// churn spawns and closes grants, each with a list of its own of 1,024 long permissions.
func (f *flood) churn(parent *zanjir.Issued) {
	var lists atomic.Int64
	f.repeat(8, func() {
		terms := zanjir.Terms{Actor: "child"}
		prefix := fmt.Sprint("a.read:to=", lists.Add(1), strings.Repeat("x", 900))
		for i := range 1024 {
			terms.Allow = append(terms.Allow, fmt.Sprint(prefix, i))
		}
		if child, err := f.As(parent.Token).Spawn(f.ctx, zanjir.GrantRequest{Terms: terms}); err == nil {
			_, _ = f.As(child.Token).CloseGrant(f.ctx, child.GrantID)
		}
	})
}

// nest declares steps below one another, for as long as it may.
func (f *flood) nest(g *zanjir.Issued) {
	f.repeat(1, func() {
		for step, err := (&zanjir.Declared{}), error(nil); err == nil; {
			step, err = f.As(g.Token).Step(f.ctx, zanjir.StepRequest{Name: "deeper", ParentStep: step.StepID})
		}
	})
}

func (p *process) peakMB() (mb int) {
	_, line, _ := strings.Cut(string(got(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))), "VmHWM:")
	got(fmt.Sscan(line, &mb))
	return mb / 1000
}

func TestAnOrdinaryTaskBesideEveryGreedyLoad(t *testing.T) {
	needFull(t)
	var before past
	s := besiege(t, func(dir home.Dir) *process {
		before.write(t, dir)
		return startSmall(t, dir, 4096)
	})
	var permissions, values []string
	for i := range 1024 {
		permissions = append(permissions, fmt.Sprintf("a.read:to=*@h%d.example", i))
		values = append(values, fmt.Sprintf("to=a@h%d.example", i))
	}
	costly, bulky, dead := s.open(permissions...), s.open("a.read"), s.open("a.read:to=a")
	s.revokeAfresh(dead.TaskID)
	for range 40 {
		s.callAndStall()
	}
	s.crowd(2150)

	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	f := &flood{siege: s, ctx: ctx}
	expanding := string(compressed(16<<20 - 100))
	const form = "/s/a/quick-form"
	f.send(8, costly.Token, "POST", form, strings.Join(values, "&"))
	f.send(40, bulky.Token, "POST", form, expanding)
	f.send(80, bulky.Token, "POST", "/s/a/form", "pad="+strings.Repeat("x", 16<<20-100))
	f.send(200, dead.Token, "POST", form, expanding)
	f.send(8, dead.Token, "POST", form, strings.Repeat("&to="+strings.Repeat("x", 900), 32))
	f.send(100, before.revoked.Token, "GET", "/v1/approvals", "")
	f.send(32, before.large.Token, "GET", "/s/proxy/quick", "")
	f.send(1, s.Credential, "GET", "/v1/tasks", "")
	f.churn(s.open("a.read"))
	f.nest(s.open("a.read"))
	f.running.Go(func() {
		began := time.Now()
		ended := got(s.Revoke(t.Context(), zanjir.RevokeRequest{Subject: fleet, Reason: "test"}))
		t.Logf("revoking a principal's %d tasks takes %s", len(ended.Tasks), time.Since(began))
	})

	var took []time.Duration
	var revoking time.Duration
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		began := time.Now()
		if answer := s.get(s.bystander.Token, "a/quick"); answer != "200" {
			t.Errorf("the ordinary task gets %s", answer)
		}
		took = append(took, time.Since(began))
		if deadline, _ := ctx.Deadline(); revoking == 0 && time.Until(deadline) < 2*time.Second {
			revoking = s.revokeAfresh(s.greedy.TaskID)
		}
	}
	f.running.Wait()
	slices.Sort(took)
	p99 := took[len(took)*99/100]
	peak := s.peakMB()
	t.Logf("%d ordinary requests with a p99 of %s and at most %s, a revocation in %s, and a peak of %d MB",
		len(took), p99, took[len(took)-1], revoking, peak)
	if p99 > 250*time.Millisecond || revoking == 0 || revoking > time.Second || peak > 500 {
		t.Error("the limits are 250 ms, 1 s and 500 MB")
	}
}
