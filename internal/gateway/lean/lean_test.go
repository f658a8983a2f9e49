//go:build unix

package lean

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func ok(body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

func transport(t *testing.T, s *httptest.Server) *Transport {
	lean := New(&http.Transport{
		DialContext: new(net.Dialer).DialContext, TLSClientConfig: &tls.Config{}, TLSHandshakeTimeout: time.Minute, ForceAttemptHTTP2: true,
		MaxIdleConns: 8, MaxIdleConnsPerHost: 8, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 8192,
	})
	if s.TLS != nil {
		lean.TLSClientConfig.RootCAs = s.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	}
	t.Cleanup(lean.CloseIdleConnections)
	t.Cleanup(s.Close)
	return lean
}

func get(lean *Transport, url string) string {
	resp, err := (&http.Client{Transport: lean, Timeout: time.Minute}).Get(url)
	if err != nil {
		return "failed"
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return "broken"
	}
	return string(body)
}

// Each server's first connection misbehaves, and its later ones answer "fresh".
func TestNoRequestGetsAnothersBytes(t *testing.T) {
	large := strings.Repeat("x", 12_000)
	for name, test := range map[string]struct {
		// answers are written one for each request, and late once the first has been read.
		answers      []string
		late         string
		first, again string
	}{
		"well behaved":              {answers: []string{ok("a"), ok("b")}, first: "a", again: "b"},
		"an answer too many":        {answers: []string{ok("a") + ok("stray"), ok("b")}, first: "a", again: "fresh"},
		"the same, past the buffer": {answers: []string{ok(large) + ok("stray"), ok("b")}, first: large, again: "fresh"},
		"an answer while idle":      {answers: []string{ok("a"), ok("b")}, late: ok("stray"), first: "a", again: "fresh"},
		"closed as it is used":      {answers: []string{ok("a"), ""}, first: "a", again: "failed"},
		"closed in mid-answer":      {answers: []string{ok("a"), "HTTP/1.1 2"}, first: "a", again: "failed"},
		"a body cut short":          {answers: []string{strings.TrimSuffix(ok("abc"), "c")}, first: "broken", again: "fresh"},
		"told to close":             {answers: []string{strings.Replace(ok("a"), "OK", "OK\r\nConnection: close", 1), ok("b")}, first: "a", again: "fresh"},
		"endless headers":           {answers: []string{strings.Repeat("HTTP/1.1 103 Hint\r\n\r\n", 1000) + ok("a")}, first: "failed", again: "fresh"},
	} {
		for scheme, start := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "https": httptest.NewTLSServer} {
			t.Run(name+"/"+scheme, func(t *testing.T) {
				var used atomic.Bool
				hijacked := make(chan net.Conn, 1)
				s := start(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if used.Swap(true) {
						_, _ = io.WriteString(w, "fresh")
						return
					}
					conn, _, _ := http.NewResponseController(w).Hijack()
					defer conn.Close()
					hijacked <- conn
					for i, answer := range test.answers {
						if i > 0 {
							_, _ = http.ReadRequest(bufio.NewReader(conn))
						}
						_, _ = io.WriteString(conn, answer)
					}
				}))
				lean := transport(t, s)
				lean.http1[origin{scheme, s.Listener.Addr().String()}] = true
				if got := get(lean, s.URL); got != test.first {
					t.Errorf("first: got %.20q, want %.20q", got, test.first)
				}
				if test.late != "" {
					_, _ = io.WriteString(<-hijacked, test.late)
					time.Sleep(50 * time.Millisecond)
				}
				if got := get(lean, s.URL); got != test.again {
					t.Errorf("again: got %.20q, want %.20q", got, test.again)
				}
			})
		}
	}
}

func TestOnlyHostsWithoutHTTP2AreTakenOver(t *testing.T) {
	for proto, idle := range map[string]int{"HTTP/2.0": 0, "HTTP/1.1": 1} {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }))
		s.EnableHTTP2 = idle == 0
		s.StartTLS()
		lean := transport(t, s)
		if got := get(lean, s.URL) + get(lean, s.URL) + get(lean, s.URL); got != strings.Repeat(proto, 3) || lean.count != idle {
			t.Errorf("got %s and %d idle connections, want %s and %d", got, lean.count, proto, idle)
		}
		lean.CloseIdleConnections()
		if lean.TLSClientConfig.RootCAs = x509.NewCertPool(); get(lean, s.URL) != "failed" {
			t.Errorf("%s: a certificate was taken on trust", proto)
		}
	}
}

// A revocation cancels the context, perhaps between the decision and the write.
func TestACancelledRequestIsNotSent(t *testing.T) {
	var sent atomic.Int64
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/cut" {
			sent.Add(1)
		}
	}))
	lean, revoked := transport(t, s), errors.New("revoked")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(revoked)
	get(lean, s.URL)
	for range 50 {
		get(lean, s.URL) // leaves an idle connection
		r, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/cut", nil)
		resp, err := lean.RoundTrip(r)
		if err == nil {
			_ = resp.Body.Close()
		}
		if !errors.Is(err, revoked) {
			t.Fatalf("it ends with %v", err)
		}
	}
	if s.Close(); sent.Load() != 0 {
		t.Errorf("%d were sent", sent.Load())
	}
}

func TestARequestThatWasWrittenIsNeverSentAgain(t *testing.T) {
	const idle = 5
	for _, kind := range []string{"GET", "POST", "POST small", "GET ordinary", "OPTIONS ordinary", "POST ordinary"} {
		t.Run(kind, func(t *testing.T) {
			method, way, _ := strings.Cut(kind, " ")
			var dropped atomic.Int64
			var together sync.WaitGroup
			together.Add(idle)
			s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case "/drop":
					dropped.Add(1)
					panic(http.ErrAbortHandler)
				case "/warm":
					together.Done()
					together.Wait()
				}
			}))
			lean := transport(t, s)
			send := func(path string) error {
				r, _ := http.NewRequest(method, s.URL+path, nil)
				r.Header.Set("Idempotency-Key", "1")
				roundTrip := lean.RoundTrip
				switch way {
				case "small":
					giveBody(r, "text")
				case "ordinary":
					roundTrip = lean.sendOnce
				}
				resp, err := roundTrip(r)
				if err != nil {
					return err
				}
				return resp.Body.Close()
			}
			var warming sync.WaitGroup
			for range idle {
				warming.Go(func() { _ = send("/warm") })
			}
			warming.Wait()
			if err := send("/drop"); err == nil || dropped.Load() != 1 {
				t.Errorf("it was sent %d times, and ended with %v", dropped.Load(), err)
			}
		})
	}
}

func giveBody(r *http.Request, text string) {
	r.Body = InMemory{io.NopCloser(strings.NewReader(text))}
	r.ContentLength = int64(len(text))
}

func TestOnlyASmallBodyIsTakenOver(t *testing.T) {
	for size, idle := range map[int]int{1: 1, smallBody: 1, smallBody + 1: 0} {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = w.Write(must.Get(io.ReadAll(r.Body)))
		}))
		lean := transport(t, s)
		for _, letter := range []string{"a", "b"} {
			text := strings.Repeat(letter, size)
			r := must.Get(http.NewRequest(http.MethodPost, s.URL, nil))
			giveBody(r, text)
			resp := must.Get(lean.RoundTrip(r))
			echo := string(must.Get(io.ReadAll(resp.Body)))
			must.Do(t, resp.Body.Close())
			if echo != text || lean.count != idle {
				t.Errorf("of %d bytes, %d came back, and %d connections are kept", size, len(echo), lean.count)
			}
		}
	}
}

func TestAConnectionThatClosedWhileIdleFailsNoRequest(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	lean := transport(t, s)
	for range 20 {
		if got := get(lean, s.URL); got != "ok" {
			t.Fatalf("got %s", got)
		}
		s.CloseClientConnections()
		for _, c := range lean.idle[origin{"http", s.Listener.Addr().String()}] {
			must.Eventually(t, "the close to arrive", func() bool { return !quiet(c.socket) })
		}
	}
}
