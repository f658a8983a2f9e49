package demo

import (
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/home"
)

const (
	calendarHost = "external.example.gov"
	docsHost     = "docs.example.com"
	searchHost   = "search.example.com"
)

const configuration = `services:
  calendar:
    url: https://` + calendarHost + `/v1
    upstream: %[1]s/` + calendarHost + `
    credential: {bearer: "secret:office-token"}
    routes:
      - {match: "GET /calendars/{calendar}/events", scope: calendar.read}
      - {match: "GET /calendars/{calendar}/changes", scope: calendar.read}
      - {match: "POST /calendars/{calendar}/events", scope: calendar.write}
  docs:
    url: https://` + docsHost + `
    upstream: %[1]s/` + docsHost + `
    credential: {bearer: "secret:office-token"}
    routes:
      - {match: "GET /changes", scope: docs.read}
      - {match: "GET /pages/{page}", scope: docs.read}
      - {match: "PUT /pages/{page}", scope: docs.write}
  search:
    url: https://` + searchHost + `
    upstream: %[1]s/` + searchHost + `
    routes: [{match: "POST /query", scope: search.query}]
    hop: {actor: search-proxy, allow: [calendar.read]}
network:
  ca_file: %[2]q
`

// An upstream stands for all the hosts, each under its name. The calendar and
// the docs answer only to a secret that no agent is given.
type upstream struct {
	server *httptest.Server
	secret string
	// gateway is where the search host sends its own requests.
	gateway atomic.Pointer[string]
	// events go to whoever streams the docs host's changes.
	events   chan string
	requests sync.Map // host to the last one that it received
}

func startUpstream() *upstream {
	u := &upstream{secret: rand.Text(), events: make(chan string, 1)}
	u.server = httptest.NewTLSServer(u)
	return u
}

func (u *upstream) stop() {
	u.server.CloseClientConnections()
	u.server.Close()
}

// configure writes a home whose services lead here.
func (u *upstream) configure(dir home.Dir) error {
	ca := filepath.Join(string(dir), "upstream-ca.pem")
	return errors.Join(
		dir.Create(),
		os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: u.server.Certificate().Raw}), 0o600),
		os.WriteFile(filepath.Join(string(dir), "zanjir.yaml"), fmt.Appendf(nil, configuration, u.server.URL, ca), 0o600),
	)
}

func (u *upstream) publish(event string) { u.events <- event }

func (u *upstream) lastRequest(host string) *http.Request {
	last, _ := u.requests.LoadOrStore(host, &http.Request{})
	return last.(*http.Request)
}

func (u *upstream) lastAttribution(host string) string {
	return u.lastRequest(host).Header.Get("Zanjir-Attribution")
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	u.requests.Store(host, r.Clone(r.Context()))
	if host == searchHost {
		u.search(w, r)
		return
	}
	if r.Header.Get("Authorization") != "Bearer "+u.secret {
		http.Error(w, "wrong credential", http.StatusUnauthorized)
		return
	}
	if !strings.HasSuffix(path, "changes") {
		fmt.Fprintln(w, "{}")
		return
	}
	var events chan string
	if host == docsHost {
		events = u.events
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, ": connected\n\n")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case event := <-events:
			fmt.Fprintf(w, "data: %s\n\n", event)
		case <-r.Context().Done():
			return
		}
	}
}

// search is a tool proxy. It holds no secret, and reads the calendar with the token that came with the call.
func (u *upstream) search(w http.ResponseWriter, call *http.Request) {
	req, _ := http.NewRequestWithContext(call.Context(), "GET", *u.gateway.Load()+"/s/calendar/calendars/team/events", nil)
	req.Header.Set("Zanjir-Token", call.Header.Get("Zanjir-Token"))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer resp.Body.Close()
	w.WriteHeader(resp.StatusCode)
}
