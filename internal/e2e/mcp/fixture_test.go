package mcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/mcp/relay"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"

	// The service's host is only a name: its requests go to a mock on loopback.
	serviceURL = "https://tools.example/mcp"
	apiSecret  = "sk-live-4f9a1c77e02b"
	// forever is how long a test waits for what should be prompt.
	forever = 30 * time.Second
)

// A setup varies the fixture. By default it is the MCP door, to a server at a URL, in a session.
type setup struct {
	// unconfined is for a test that needs a command's process id.
	unconfined bool
	// door is "door", "proxy", "base" or "stdio", and upstream is "url" or "command".
	door, upstream, version string
	// service adds a setting, and rest adds to the configuration's end.
	service, rest string
	// handler stands in for the tool server.
	handler http.HandlerFunc
}

const toolScopes = `
    tools:
      write: {scope: tools.write, fields: {to: args.to}}
      echo: &read {scope: tools.read}
      fail: *read
      big: *read
      die: *read
      hang: *read
      grow: *read
      grown: *read
      fork: *read
      consult: *read
      roots: *read
      fetch: {scope: tools.fetch}
`

type fixture struct {
	*servertest.Server
	setup
	t *testing.T
	// name is the service that clients call.
	name   string
	config string
	root   *zanjir.Issued
	mock   *httptest.Server
	events chan string

	server atomic.Pointer[sdk.StreamableHTTPHandler]
	// reached counts the requests that the mock has had.
	reached atomic.Int64
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.400s, want %.400s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.600s", part, text)
		}
	}
}

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(forever):
		t.Fatalf("still waiting for %s", what)
		panic("unreachable")
	}
}

var canConfine = sync.OnceValue(func() bool { return launch.CanConfine("/", &zanjir.Environment{}) == nil })

func start(t *testing.T, s setup) *fixture {
	t.Helper()
	s.door, s.upstream, s.version = cmp.Or(s.door, "door"), cmp.Or(s.upstream, "url"), cmp.Or(s.version, legacy)
	f := &fixture{setup: s, t: t, name: "tools", events: make(chan string, 16)}
	f.restartUpstream()
	f.mock = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.reached.Add(1); r.Header.Get("Authorization") != "Bearer "+apiSecret {
			http.Error(w, "wrong credential", http.StatusUnauthorized)
		} else if s.handler != nil {
			s.handler(w, r)
		} else {
			f.server.Load().ServeHTTP(w, r)
		}
	}))
	t.Cleanup(f.mock.Close)
	where := fmt.Sprintf("{url: %q, timeout: 10m}\n    upstream: %s/rpc/\n    credential: {bearer: \"secret:api-key\"}", serviceURL, f.mock.URL)
	if s.upstream == "command" {
		where = fmt.Sprintf(`{command: [%q], env: {PLAY: tools, API_KEY: "secret:api-key", GORACE: atexit_sleep_ms=0}, confine: %t, timeout: 10m}`,
			must.Get(os.Executable()), !s.unconfined && canConfine())
	}
	f.config = "services:\n  tools:\n    mcp: " + where + "\n    " + s.service + toolScopes + strings.ReplaceAll(s.rest, "MOCK", f.mock.URL)
	f.Server = servertest.New(t, f.config)
	must.Get(f.Owner.SetSecret(t.Context(), "api-key", apiSecret))
	f.root = f.Open("tools.*")
	return f
}

// retime changes how long the tool server may be silent.
func (f *fixture) retime(timeout string) {
	f.WriteConfig(strings.Replace(f.config, "timeout: 10m", "timeout: "+timeout, 1))
	must.Get(0, f.Node.Reload())
}

// restartUpstream makes the server at the URL forget its sessions.
func (f *fixture) restartUpstream() {
	server := toolServer(f.events)
	f.server.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{Stateless: f.version == modern, PropagateRequestCancellation: true}))
}

// everyWay runs a test on each door, upstream and era, or on those that have all the words given.
func everyWay(t *testing.T, s setup, test func(*testing.T, *fixture), only ...string) {
	t.Parallel()
	for _, way := range [][2]string{{"door", "url"}, {"door", "command"}, {"stdio", "url"}, {"stdio", "command"}, {"proxy", "url"}, {"base", "url"}} {
		for _, version := range []string{legacy, modern} {
			words := []string{way[0], way[1], version}
			if slices.ContainsFunc(only, func(word string) bool { return !slices.Contains(words, word) }) {
				continue
			}
			t.Run(strings.Join(words, " "), func(t *testing.T) {
				t.Parallel()
				s := s
				s.door, s.upstream, s.version = way[0], way[1], version
				test(t, start(t, s))
			})
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// endpoint returns the door's URL, and a client that presents a grant's token there.
func (f *fixture) endpoint(g *zanjir.Issued) (string, *http.Client) {
	url, transport := f.URL+"/mcp/"+f.name, &http.Transport{DisableCompression: true}
	switch f.door {
	case "proxy":
		url, transport = serviceURL, must.Get(f.Owner.As(g.Token).Transport(f.t.Context()))
	case "base":
		url = f.URL + "/s/tools"
	}
	f.t.Cleanup(transport.CloseIdleConnections)
	return url, &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		if r = r.Clone(r.Context()); f.door != "proxy" {
			r.Header.Set("Authorization", "Bearer "+g.Token)
		}
		return transport.RoundTrip(r)
	})}
}

// pipes returns the two ends of a relay. Closing the first waits until it has left.
func (f *fixture) pipes(g *zanjir.Issued) (io.WriteCloser, io.ReadCloser) {
	url, client := f.endpoint(g)
	stdin, toRelay, err := os.Pipe()
	fromRelay, stdout := io.Pipe()
	must.Get(0, err)
	var running sync.WaitGroup
	running.Go(func() {
		defer stdout.Close()
		defer stdin.Close()
		r := &relay.Relay{URL: url, HTTP: client, Notice: func(string, ...any) {}}
		if err := r.Run(f.t.Context(), stdin, stdout); err != nil {
			f.t.Error(err)
		}
	})
	f.t.Cleanup(func() { _, _ = toRelay.Close(), fromRelay.Close(); running.Wait() })
	return toRelay, fromRelay
}

// A session is the official SDK's client, connected under a grant.
type session struct {
	*sdk.ClientSession
	t *testing.T
	// news has the notifications that have come.
	news chan string
}

func (f *fixture) context() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), 4*forever)
	f.t.Cleanup(cancel)
	return ctx
}

func (f *fixture) dial(g *zanjir.Issued, options *sdk.ClientOptions) (*session, error) {
	s := &session{t: f.t, news: make(chan string, 16)}
	options = cmp.Or(options, &sdk.ClientOptions{})
	options.ProgressNotificationHandler = func(context.Context, *sdk.ProgressNotificationClientRequest) { s.news <- "progress" }
	url, client := f.endpoint(g)
	var transport sdk.Transport = &sdk.StreamableClientTransport{Endpoint: url, HTTPClient: client}
	if f.door == "stdio" {
		w, r := f.pipes(g)
		transport = &sdk.IOTransport{Reader: r, Writer: w}
	}
	var err error
	s.ClientSession, err = sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, options).
		Connect(f.context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: f.version})
	if err == nil {
		f.t.Cleanup(func() { _ = s.Close() })
		equal(f.t, "revision", s.InitializeResult().ProtocolVersion, f.version)
	}
	return s, err
}

func (f *fixture) connect(g *zanjir.Issued) *session {
	f.t.Helper()
	s, err := f.dial(g, nil)
	if err != nil {
		f.t.Fatal(err)
	}
	return s
}

// call returns a tool's text, which begins "isError" or "error" if it is either.
func (s *session) call(tool, arguments string, meta ...any) string {
	params := &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(cmp.Or(arguments, "{}")), Meta: sdk.Meta{}}
	for pair := range slices.Chunk(meta, 2) {
		params.Meta[pair[0].(string)] = pair[1]
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*forever)
	defer cancel()
	result, err := s.CallTool(ctx, params)
	if err != nil {
		return "error: " + err.Error()
	}
	var all string
	if result.IsError {
		all = "isError: "
	}
	for _, content := range result.Content {
		all += content.(*sdk.TextContent).Text
	}
	return all
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %.400s", err, text)
	}
	return v
}

// An answer is all that a POST got: its messages, and the last of them.
type answer struct {
	*http.Response
	mcp.Message
	texts []string
}

// post sends a message as it is written, with headers as pairs of name and value.
func (f *fixture) post(g *zanjir.Issued, message string, header ...string) answer {
	f.t.Helper()
	return f.send(g, "POST", message, header...)
}

func (f *fixture) send(g *zanjir.Issued, method, message string, header ...string) (a answer) {
	f.t.Helper()
	url, client := f.endpoint(g)
	req := must.Get(http.NewRequestWithContext(f.context(), method, url, strings.NewReader(message)))
	req.Header = http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.JSON + ", " + mcp.EventStream}}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	a.Response = must.Get(client.Do(req))
	defer a.Body.Close()
	if mcp.MediaType(a.Header) != mcp.EventStream {
		a.texts = []string{string(must.Get(io.ReadAll(a.Body)))}
	}
	for events := mcp.NewEvents(a.Body); ; {
		e, err := events.Next()
		if err != nil {
			a.Message, _ = mcp.Parse([]byte(a.last()))
			return a
		} else if len(e.Data) > 0 {
			a.texts = append(a.texts, string(e.Data))
		}
	}
}

func (a answer) last() string { return strings.Join(a.texts[max(0, len(a.texts)-1):], "") }

// verdict is an answer's status and, if it has them, its JSON-RPC error and zanjir's.
func (a answer) verdict() string {
	return strings.Join(strings.Fields(fmt.Sprintf("%d %s %s", a.StatusCode, a.Get("error", "code"), a.Header.Get("Zanjir-Error"))), " ")
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + legacy + `","capabilities":{},"clientInfo":{"name":"raw","version":"1"}}}`

// begin returns the header of a new session.
func (f *fixture) begin(g *zanjir.Issued) []string {
	f.t.Helper()
	a := f.post(g, initialize)
	header := []string{mcp.SessionHeader, a.Header.Get(mcp.SessionHeader)}
	if a.StatusCode != 200 || header[1] == "" {
		f.t.Fatalf("initialize got %s: %s", a.Status, a.last())
	}
	equal(f.t, "initialized", f.post(g, `{"jsonrpc":"2.0","method":"notifications/initialized"}`, header...).verdict(), "202")
	return header
}

func callOf(id any, tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%v,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool, arguments)
}

// record returns a task's actions, once all that were allowed have their outcomes.
func (f *fixture) record(g *zanjir.Issued) (actions []zanjir.Action) {
	f.t.Helper()
	must.Eventually(f.t, "the outcomes", func() bool {
		actions = f.Actions(zanjir.ActionQuery{Task: g.TaskID})
		return !slices.ContainsFunc(actions, func(a zanjir.Action) bool { return a.Decision == "allow" && a.Outcome == nil })
	})
	return actions
}

// story is record in a line for each action.
func (f *fixture) story(g *zanjir.Issued) (lines []string) {
	f.t.Helper()
	for _, a := range f.record(g) {
		line := fmt.Sprint(a.Method, " ", a.Path, " ", a.Decision, " ", a.Reason, " ", cmp.Or(a.Outcome, &zanjir.Outcome{}).Error)
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines
}

func (f *fixture) revoke(subject string) {
	must.Get(f.Owner.Revoke(f.t.Context(), zanjir.RevokeRequest{Subject: subject, Reason: "test"}))
}
