package authority_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// A world is the real server, with one upstream that keeps what it receives.
type world struct {
	*servertest.Server
	t      *testing.T
	client *http.Client

	mu       sync.Mutex
	received []*http.Request
}

const services = `
services:
  repo:
    url: https://repo.example
    upstream: %[1]s
    routes:
      - {match: "GET /{repo}", scope: repo.read}
      - {match: "POST /{repo}", scope: repo.write, fields: {note: body.note}}
  mail:
    url: https://mail.example
    upstream: %[1]s
    routes:
      - {match: "GET /send", scope: mail.send, fields: {to: query.to}}
      - {match: "GET /stream", scope: mail.stream}
network: {allow_private: [127.0.0.0/8]}
profiles:
  reader: {allow: ["repo.read:repo=api"], budget: ["*=2"], ttl: 15m}
  twin: {full_authority: "it only retries"}
`

func newWorld(t *testing.T, more ...string) *world {
	w := &world{t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	upstream := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.received = append(w.received, r)
		w.mu.Unlock()
		if _, _ = io.Copy(rw, r.Body); r.URL.Path == "/stream" {
			_ = http.NewResponseController(rw).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(upstream.Close)
	w.Server = servertest.New(t, fmt.Sprintf(services, upstream.URL)+strings.Join(more, "\n"))
	t.Cleanup(w.client.CloseIdleConnections)
	return w
}

func (w *world) seen() []*http.Request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]*http.Request{}, w.received...)
}

// start sends "METHOD /SERVICE/PATH [BODY]" through the base-URL door.
func (w *world) start(token, request string, header ...string) (*http.Response, error) {
	parts := append(strings.SplitN(request, " ", 3), "")
	req, err := http.NewRequest(parts[0], w.URL+"/s"+parts[1], strings.NewReader(parts[2]))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := w.client.Do(req)
	if err != nil {
		return nil, err
	}
	if err := zanjir.ResponseError(resp); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

func (w *world) send(token, request string, header ...string) error {
	resp, err := w.start(token, request, header...)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

// stream opens an answer that never ends, and returns what reports its end: true if it was cut.
func (w *world) stream(token string) <-chan bool {
	w.t.Helper()
	resp, err := w.start(token, "GET /mail/stream")
	w.want("", err)
	w.t.Cleanup(func() { _ = resp.Body.Close() })
	ended := make(chan bool, 1)
	go func() {
		_, err := io.Copy(io.Discard, resp.Body)
		ended <- err != nil
	}()
	return ended
}

func code(err error) string {
	if e, ok := errors.AsType[*zanjir.Error](err); ok {
		return e.Code
	} else if err != nil {
		return err.Error()
	}
	return ""
}

// want ends the test unless err has the code and mentions each text. "" is success.
func (w *world) want(wanted string, err error, mentions ...string) (refused zanjir.Error) {
	w.t.Helper()
	if code(err) != wanted {
		w.t.Fatalf("got %v, want %q", err, wanted)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			w.t.Errorf("%q does not mention %q", err, text)
		}
	}
	if e, ok := errors.AsType[*zanjir.Error](err); ok {
		refused = *e
	}
	return refused
}

func errOf[T any](_ T, err error) error { return err }

func allow(permissions ...string) zanjir.Terms {
	return zanjir.Terms{Actor: "actor", Allow: permissions}
}

func (w *world) open(c *zanjir.Client, terms zanjir.Terms) (*zanjir.Issued, error) {
	return c.OpenTask(w.t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: terms})
}

func (w *world) spawn(parent *zanjir.Issued, terms zanjir.Terms) (*zanjir.Issued, error) {
	return w.Owner.As(parent.Token).Spawn(w.t.Context(), zanjir.GrantRequest{Terms: terms})
}

func (w *world) revoke(c *zanjir.Client, subject string) (*zanjir.Ended, error) {
	return c.Revoke(w.t.Context(), zanjir.RevokeRequest{Subject: subject, Reason: "test"})
}

func (w *world) principal(name, role string, ceiling ...string) *zanjir.Client {
	return w.Owner.As(must.Get(w.Owner.AddPrincipal(w.t.Context(), zanjir.PrincipalRequest{Name: name, Role: role, Allow: ceiling})).Key)
}

func (w *world) trace(subject string) *zanjir.Trace {
	return must.Get(w.Owner.Trace(w.t.Context(), zanjir.TraceQuery{Subject: subject}))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
