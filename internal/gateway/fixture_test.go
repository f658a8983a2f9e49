package gateway_test

import (
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// The service's host is only a name: its requests go to a mock on loopback.
const (
	serviceHost = "api.example"
	apiSecret   = "sk-live-4f9a1c77e02b"
	// forever is how long a test waits for what should be prompt.
	forever = 20 * time.Second
)

var stars = strings.Repeat("*", len(apiSecret))

type door string

const (
	proxy1    door = "proxy HTTP1"
	proxy2    door = "proxy HTTP2"
	proxyHTTP door = "proxy without TLS"
	baseURL   door = "base URL"
)

var doors = []door{proxy1, proxy2, proxyHTTP, baseURL}

// A setup varies the fixture. By default the upstream speaks the client's protocol.
type setup struct {
	door door
	// upstream is "http", "h1" or "h2".
	upstream            string
	credential, service string
	network             string
	handler             http.HandlerFunc
}

// A fixture is the real server, one mock upstream, and a task that holds all of the service api.
type fixture struct {
	*servertest.Server
	setup
	t      *testing.T
	mock   *httptest.Server
	root   *zanjir.Issued
	client *http.Client

	dialled, open atomic.Int64
	mu            sync.Mutex
	requests      []*http.Request
}

const config = `
services:
  api:
    url: %s
    upstream: %s/v1
    credential: %s
    %s
    routes:
      - {match: "GET /{path...}", scope: api.read}
      - {match: "* /{path...}", scope: api.write}
      - {match: "GET /socket", scope: api.read, websocket: true, effect: read}
      - match: POST /calendars/{calendar}/events
        scope: api.invite
        fields: {attendee: "body.attendees[].email", notify: query.notify, room: body.room}
network:
  ca_file: upstream.pem
  %s
`

const allowLoopback = `allow_private: ["127.0.0.1/32"]`

func start(t *testing.T, s setup) *fixture {
	t.Helper()
	s.door = cmp.Or(s.door, proxy1)
	s.upstream = cmp.Or(s.upstream, map[door]string{proxy2: "h2", proxyHTTP: "http"}[s.door], "h1")
	f := &fixture{setup: s, t: t}
	f.startMock()
	f.Server = servertest.New(t, "")
	must.Get(0, os.WriteFile(filepath.Join(string(f.Home), "upstream.pem"), mockRoot(), 0o600))
	f.WriteConfig(fmt.Sprintf(config, f.origin()+"/v1", f.mock.URL, cmp.Or(s.credential, `{bearer: "secret:api-key"}`), s.service, s.network))
	must.Get(0, f.Node.Reload())
	must.Get(f.Owner.SetSecret(t.Context(), "api-key", apiSecret))
	f.root = f.Open("api.*")
	f.client = f.clientOf(f.root.Token)
	return f
}

// mockRoot is the one certificate that all of httptest's servers have.
var mockRoot = sync.OnceValue(func() []byte {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
})

func (f *fixture) startMock() {
	f.mock = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.requests = append(f.requests, r.Clone(r.Context()))
		f.mu.Unlock()
		if f.handler != nil {
			f.handler(w, r)
		} else if body, err := io.ReadAll(r.Body); err == nil {
			_, _ = w.Write(body)
		}
	}))
	f.mock.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.mock.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			f.dialled.Add(1)
			f.open.Add(1)
		case http.StateClosed, http.StateHijacked:
			f.open.Add(-1)
		}
	}
	if f.mock.EnableHTTP2 = f.upstream == "h2"; f.upstream == "http" {
		f.mock.Start()
	} else {
		f.mock.StartTLS()
	}
	f.t.Cleanup(f.mock.Close)
	f.t.Cleanup(f.mock.CloseClientConnections)
}

// eachDoor runs a test on each of the doors given, or on all.
func eachDoor(t *testing.T, s setup, test func(*testing.T, *fixture), only ...door) {
	t.Parallel()
	for _, d := range doors {
		if only == nil || slices.Contains(only, d) {
			t.Run(string(d), func(t *testing.T) {
				t.Parallel()
				s := s
				s.door = d
				test(t, start(t, s))
			})
		}
	}
}

func (f *fixture) origin() string {
	if f.door == proxyHTTP {
		return "http://" + serviceHost
	}
	return "https://" + serviceHost
}

// url is where the door's client finds a path of the service.
func (f *fixture) url(path string) string {
	if f.door == baseURL {
		return f.URL + "/s/api" + path
	}
	return f.origin() + "/v1" + path
}

func (f *fixture) mockHost() string { return f.mock.Listener.Addr().String() }

func (f *fixture) transport(token string) *http.Transport {
	t := must.Get(f.Owner.Transport(f.t.Context()))
	proxy := must.Get(t.Proxy(nil))
	proxy.User = url.UserPassword("zanjir", token)
	if t.Proxy = http.ProxyURL(proxy); f.door == baseURL {
		t.Proxy = nil
	}
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true)
	t.Protocols.SetHTTP2(f.door == proxy2)
	t.DisableCompression, t.ExpectContinueTimeout = true, 2*forever
	f.t.Cleanup(t.CloseIdleConnections)
	return t
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// clientOf returns a client that presents token as the door asks.
func (f *fixture) clientOf(token string) *http.Client { return f.clientOn(f.transport(token), token) }

func (f *fixture) clientOn(t *http.Transport, token string) *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if f.door == baseURL && token != "" && r.Header.Get("Zanjir-Token") == "" {
				r.Header.Set("Zanjir-Token", token)
			}
			resp, err := t.RoundTrip(r)
			if err == nil && r.URL.Scheme == "https" && r.Header.Get("Upgrade") == "" && (resp.ProtoMajor == 2) != (f.door == proxy2) {
				f.t.Errorf("the answer came in %s", resp.Proto)
			}
			return resp, err
		}),
	}
}

// as gives the fixture's client a new task with these permissions.
func (f *fixture) as(allow ...string) *zanjir.Issued {
	grant := f.Open(allow...)
	f.client = f.clientOf(grant.Token)
	return grant
}

func (f *fixture) context() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), 4*forever)
	f.t.Cleanup(cancel)
	return ctx
}
