package gateway_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/gateway"
)

func TestSecondPartWaitsForTheFirst(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		next := make(chan struct{})
		f.handler = func(w http.ResponseWriter, r *http.Request) {
			out, push := io.Writer(w), func() error { return nil }
			switch r.URL.RawQuery {
			case "events":
				w.Header().Set("Content-Type", "text/event-stream")
			case "length":
				w.Header().Set("Content-Length", "18")
			case "gzip":
				w.Header().Set("Content-Encoding", "gzip")
				z := gzip.NewWriter(w)
				defer z.Close()
				out, push = z, z.Flush
			}
			_, _ = io.WriteString(out, firstEvent)
			_ = push()
			flush(w)
			await(r, next)
			_, _ = io.WriteString(out, "data: 2\n\n")
		}
		for _, kind := range []string{"events", "chunks", "length", "gzip"} {
			body := io.Reader(f.begin(f.request("GET", "/x?"+kind, nil)).Body)
			if kind == "gzip" {
				body = must.Get(gzip.NewReader(body))
			}
			f.expect(body, firstEvent)
			next <- struct{}{}
			equal(t, kind, string(must.Get(io.ReadAll(body))), "data: 2\n\n")
		}
	})
}

func TestStreamOutlastsEveryTimeout(t *testing.T) {
	const timeout = 2 * time.Second
	restore := gateway.ShortenTimeouts(timeout)
	var all []*fixture
	for _, d := range doors {
		all = append(all, start(t, setup{door: d, handler: func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "late" {
				time.Sleep(timeout * 5 / 4)
			}
			_ = http.NewResponseController(w).EnableFullDuplex()
			flush(w)
			_, _ = io.Copy(w, r.Body)
		}}))
	}
	restore()
	t.Parallel()
	var running sync.WaitGroup
	for _, f := range all {
		running.Go(func() { f.passes(f.send("GET", "/x?late", "")) })
		running.Go(func() {
			slow := io.MultiReader(strings.NewReader("a"), pause(timeout*5/4), strings.NewReader("z"))
			equal(t, string(f.door), f.read(f.begin(f.request("PUT", "/x", slow, "Content-Type", "text/plain"))).text, "az")
		})
	}
	running.Wait()
}

type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

// peakHeap reports how far the heap grew during run.
func peakHeap(run func()) uint64 {
	heap := func() uint64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	runtime.GC()
	before, done := heap(), make(chan struct{})
	go func() {
		defer close(done)
		run()
	}()
	for peak := before; ; peak = max(peak, heap()) {
		select {
		case <-done:
			return peak - before
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestLargeBodiesTakeFlatMemory(t *testing.T) {
	for d, size := range map[door]int64{proxy1: 500e6, proxy2: 100e6, baseURL: 100e6} {
		t.Run(string(d), func(t *testing.T) {
			f := start(t, setup{door: d, handler: func(w http.ResponseWriter, r *http.Request) {
				if r.Method == "GET" {
					_, _ = io.Copy(w, pattern(size))
				} else {
					_, _ = io.WriteString(w, digest(r.Body))
				}
			}})
			want := digest(pattern(size))
			grown := peakHeap(func() {
				download := f.begin(f.request("GET", "/x", nil))
				equal(t, "download", digest(download.Body), want)
				upload := f.read(f.begin(f.request("PUT", "/x", pattern(size))))
				equal(t, "upload", upload.text, want)
				equal(t, "counted", fmt.Sprint(f.outcome(download).Received, f.outcome(upload.Response).Sent), fmt.Sprint(size, size))
			})
			if t.Logf("the heap grew by %d KB", grown/1e3); grown > 50e6 {
				t.Error("that is not flat")
			}
		})
	}
}

type watched struct {
	io.Reader
	read atomic.Bool
}

func (w *watched) Read(p []byte) (int, error) {
	w.read.Store(true)
	return w.Reader.Read(p)
}

func TestExpectContinue(t *testing.T) {
	const size = 2 << 20
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, digest(r.Body)) }}, func(t *testing.T, f *fixture) {
		put := func() (a answer, continued int64, read bool) {
			var count atomic.Int64
			body := &watched{Reader: pattern(size)}
			r := f.request("PUT", "/x", body, "Expect", "100-continue")
			r.ContentLength = size
			a = f.read(f.begin(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{Got100Continue: func() { count.Add(1) }}))))
			return a, count.Load(), body.read.Load()
		}
		a, continued, _ := put()
		equal(t, "allowed", fmt.Sprint(f.passes(a).text, continued), fmt.Sprint(digest(pattern(size)), 1))
		f.as("api.read")
		a, continued, read := put()
		f.denied(a, 403, "scope_not_granted")
		equal(t, "continued, body sent", fmt.Sprint(continued, read), "0 false")
	})
}

func TestAnswerDuringUpload(t *testing.T) {
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		switch r.URL.RawQuery {
		case "refuse":
			w.Header().Set("Content-Length", "7")
			w.WriteHeader(413)
			_, _ = io.WriteString(w, "too big")
			flush(w)
		case "echo":
			for b := make([]byte, 4); ; flush(w) {
				if _, err := io.ReadFull(r.Body, b); err != nil {
					return
				}
				_, _ = w.Write(b)
			}
		}
	}}, func(t *testing.T, f *fixture) {
		upload := func(query string) (*http.Response, io.WriteCloser) {
			body, more := io.Pipe()
			t.Cleanup(func() { _ = more.Close() })
			go func() { _, _ = io.WriteString(more, "ping") }()
			return f.begin(f.request("PUT", "/x?"+query, body, "Content-Type", "text/plain")), more
		}
		resp, more := upload("echo")
		f.expect(resp.Body, "ping")
		must.Get(io.WriteString(more, "pong"))
		f.expect(resp.Body, "pong")
		must.Get(0, more.Close())
		equal(t, "rest", f.read(resp).text, "")

		resp, more = upload("refuse")
		f.expect(resp.Body, "too big")
		equal(t, "outcome", f.outcome(resp).Status, 413)
		_ = more.Close()
		f.passes(f.send("POST", "/x", ""))

		f.as("api.read")
		resp, _ = upload("denied")
		equal(t, "a denial during the upload", resp.StatusCode, 403)
	})
}

// As when a gRPC server ends a two-way stream whose client is silent.
func TestUpstreamEndsBeforeASilentUpload(t *testing.T) {
	eachDoor(t, setup{upstream: "h2", handler: func(w http.ResponseWriter, _ *http.Request) {
		flush(w)
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	}}, func(t *testing.T, f *fixture) {
		body, more := io.Pipe()
		defer more.Close()
		resp := f.begin(f.request("POST", "/x", body, "Content-Type", "application/grpc"))
		equal(t, "end", ends(t, "the answer", resp.Body), nil)
		equal(t, "trailer and error", resp.Trailer.Get("Grpc-Status")+f.outcome(resp).Error, "0")
	})
}

// The rest of a body must never be taken for the next request, nor break it.
func TestConnectionAfterAnEarlyAnswer(t *testing.T) {
	eachDoor(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Content-Length", "0")
		flush(w)
	}}, func(t *testing.T, f *fixture) {
		w, head := f.raw()
		a := f.passes(w.say("%sContent-Type: text/plain\nTransfer-Encoding: chunked\n\n2\nab\n", head("PUT", "/x")).answer())
		f.outcome(a.Response)
		equal(t, "the client is told that the connection ends", a.Close, true)
		_, _ = io.WriteString(w, "0\r\n\r\n")
		_ = ends(t, "the connection", w)
		equal(t, "the server panicked", strings.Contains(f.Log(), "panic"), false)
	}, proxy1, proxyHTTP, baseURL)
}

func TestWebSocket(t *testing.T) {
	eachDoor(t, setup{handler: streams}, func(t *testing.T, f *fixture) {
		conn, resp := f.socket()
		equal(t, "credential", f.last().Header.Get("Authorization"), "Bearer "+apiSecret)
		// The last ends as the secret begins.
		for _, frame := range []string{"one", strings.Repeat("x", 20000), apiSecret[:5]} {
			equal(t, "echo", f.exchange(conn, frame), frame)
		}
		equal(t, "echoed credential", f.exchange(conn, "who am I?"), "Bearer "+stars)
		equal(t, "outcome while open", f.action(resp).Outcome, nil)
		must.Get(0, conn.Close(websocket.StatusNormalClosure, ""))
		if o := f.outcome(resp); o.Status != 101 || o.Sent < 20000 || o.Received < 20000 || o.Error != "" || !o.Masked {
			t.Errorf("%+v", o)
		}
	})
}

func TestWebSocketNeedsWebWrite(t *testing.T) {
	t.Parallel()
	f := start(t, setup{network: allowLoopback})
	f.as("web.read:host=" + f.mockHost())
	f.denied(f.send("GET", f.mock.URL, "", "Connection", "Upgrade", "Upgrade", "websocket"), 403, "scope_not_granted")
}

func TestBrokenStreamIsNotPassedAsWhole(t *testing.T) {
	eachDoor(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		if streams(w, r); r.URL.RawQuery == "break" {
			_, _ = io.WriteString(w, "part")
			flush(w)
			panic(http.ErrAbortHandler)
		}
	}}, func(t *testing.T, f *fixture) {
		resp := f.begin(f.request("GET", "/x?break", nil))
		equal(t, "ends cleanly", ends(t, "the answer", resp.Body) == nil, false)
		equal(t, "outcome", f.outcome(resp).Error, "upstream_failed")

		resp = f.events()
		must.Get(0, resp.Body.Close())
		equal(t, "outcome", f.outcome(resp).Error, "client_gone")
		f.eventually("the upstream to be let go", func() bool { return f.last().Context().Err() != nil })
	})
}
