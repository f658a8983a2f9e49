// Package otlp_test reads the traces of `zanjir events --otlp` with the OpenTelemetry
// Collector's own code. It is a module of its own, to keep that out of zanjir's dependencies.
package otlp_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const traceID, spanID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A collector keeps the spans that it is sent, unless it is down.
type collector struct {
	mu    sync.Mutex
	down  bool
	spans []ptrace.Span
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
	if c.down || err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("X-Team") != "a b" {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	for _, span := range traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
		c.spans = append(c.spans, span)
	}
}

func TestTheCollectorReadsATaskAsOneTrace(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "zanjir")
	build := exec.Command("go", "build", "-o", program, "./cmd/zanjir")
	build.Dir = "../../.."
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	command := func(token string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env = []string{"HOME=" + dir, "ZANJIR_HOME=" + dir, "ZANJIR_TOKEN=" + token, "OTEL_EXPORTER_OTLP_HEADERS=X-Team=a%20b"}
		return cmd
	}
	zanjir := func(token string, args ...string) (answer map[string]any) {
		t.Helper()
		cmd := command(token, args...)
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		check(t, err)
		_ = json.Unmarshal(out, &answer)
		return answer
	}

	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	config := "services: {api: {url: 'https://api.test', upstream: '" + upstream.URL +
		"', routes: [{match: 'GET /{x}', scope: api.read}, {match: 'POST /{x}', scope: api.write}]}}"
	check(t, os.WriteFile(filepath.Join(dir, "zanjir.yaml"), []byte(config), 0o600))
	server := command("", "serve", "--listen", "127.0.0.1:0", "--console-listen", "127.0.0.1:0")
	check(t, server.Start())
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}()
	for deadline := time.Now().Add(time.Minute); command("", "status").Run() != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server did not start")
		}
	}
	status, err := command("", "status").Output()
	check(t, err)
	fields := strings.Fields(string(status))
	gateway := fields[slices.IndexFunc(fields, func(f string) bool { return strings.HasPrefix(f, "http://") })]

	root := zanjir("", "run", "--purpose", "report", "--as", "planner", "--allow", "api.*", "--json")
	reader := zanjir(root["token"].(string), "spawn", "--as", "reader", "--allow", "api.read", "--json")
	for _, method := range []string{"GET", "POST"} {
		req, err := http.NewRequest(method, gateway+"/s/api/notes", nil)
		check(t, err)
		req.Header = http.Header{
			"Zanjir-Token": {reader["token"].(string)}, "Zanjir-Step": {"collect"}, "Traceparent": {"00-" + traceID + "-" + spanID + "-01"},
		}
		resp, err := new(http.Transport).RoundTrip(req)
		check(t, err)
		check(t, resp.Body.Close())
	}

	c := &collector{down: true}
	receiver := httptest.NewServer(c)
	defer receiver.Close()
	events := []string{"events", "--otlp", receiver.URL, "--cursor-file", filepath.Join(dir, "cursor")}
	for deadline := time.Now().Add(time.Minute); command("", events...).Run() == nil; {
		if time.Now().After(deadline) {
			t.Fatal("sending to a receiver that is down never fails")
		}
	}
	c.mu.Lock()
	c.down = false
	c.mu.Unlock()
	zanjir("", events...)
	zanjir("", "close", root["task_id"].(string))
	for deadline := time.Now().Add(time.Minute); len(c.taken()) < 5 && time.Now().Before(deadline); {
		zanjir("", events...)
	}
	zanjir("", events...)
	checkSpans(t, c.taken())
}

func (c *collector) taken() []ptrace.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

func checkSpans(t *testing.T, spans []ptrace.Span) {
	names := map[pcommon.SpanID]string{{}: "nothing"}
	for _, span := range spans {
		names[span.SpanID()] = span.Name()
	}
	var got []string
	for _, span := range spans {
		line := span.Name() + " under " + names[span.ParentSpanID()]
		for _, key := range []string{"server.address", "http.response.status_code", "error.type", "gen_ai.agent.name"} {
			if value, ok := span.Attributes().Get(key); ok {
				line += " " + value.AsString()
			}
		}
		for _, link := range span.Links().All() {
			if link.TraceID().String() == traceID && link.SpanID().String() == spanID {
				line += " linked"
			}
		}
		if span.TraceID() != spans[0].TraceID() || span.EndTimestamp() < span.StartTimestamp() {
			t.Errorf("%s is in another trace, or ends before it starts", span.Name())
		}
		got = append(got, line)
	}
	slices.Sort(got)
	want := []string{
		"GET under collect api.test 404 404 linked",
		"POST under collect api.test scope_not_granted linked",
		"collect under invoke_agent reader",
		"invoke_agent planner under nothing planner",
		"invoke_agent reader under invoke_agent planner reader",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
}
