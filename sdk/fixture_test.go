package sdk_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// The test binary is also the zanjir command.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "run" || os.Args[1] == "mcp") {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

const config = `services:
  api:
    url: "https://api.test"
    upstream: %[1]q
    routes: [{match: "GET /items/{item}", scope: api.read}, {match: "POST /items/{item}", scope: api.write}]
  model:
    url: "https://model.test"
    upstream: %[1]q
    routes:
      - {match: "POST /v1/responses", scope: model.call, effect: read, fields: {item: body.model}}
      - {match: "POST /v1/messages", scope: model.call, effect: read, fields: {item: body.model}}
  plain: {url: "http://plain.test", upstream: %[1]q, routes: [{match: "GET /items/{item}", scope: plain.read}]}
  tools:
    mcp: {url: "%[1]s/mcp"}
    tools: {echo: {scope: tools.echo, fields: {item: args.item}}}
profiles:
  narrow: {allow: [model.call, "api.read:item=ruled"]}
  bound: {params: [item], allow: ["api.read:item={item}"]}
  launched: {subagents: {ruled: narrow}}
network: {allow_private: [127.0.0.1/32]}
approval_wait: 1ms
`

func upstream(t *testing.T) string {
	type arguments struct {
		Item string `json:"item"`
	}
	tools := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
	echo := func(_ context.Context, _ *mcp.CallToolRequest, a arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: a.Item}}}, nil, nil
	}
	mcp.AddTool(tools, &mcp.Tool{Name: "echo"}, echo)
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	mux.Handle("/items/302", http.RedirectHandler("/items/moved", http.StatusFound))
	mux.HandleFunc("/items/307", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("to"), http.StatusTemporaryRedirect)
	})
	mux.HandleFunc("/items/body", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	mux.HandleFunc("/v1/responses", scriptedModel)
	mux.HandleFunc("/items/403", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Zanjir-Attribution")) })
	s := httptest.NewServer(mux)
	t.Cleanup(s.Close)
	return s.URL
}

// A project is a user's folder, with a server by http and another by https.
type project struct {
	*testing.T
	dir    string
	env    []string
	server *servertest.Server
	// program is the zanjir command.
	program string
}

func newProject(t *testing.T) *project {
	t.Parallel()
	p := &project{T: t, dir: t.TempDir()}
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey)
	p.must(err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})
	p.write("tls.pem", string(certificate)+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	// As Notepad would save it.
	p.write("ca.pem", "\ufeff"+strings.ReplaceAll(string(certificate)+"# Főtanúsítvány\n", "\n", "\r\n"))

	services := fmt.Sprintf(config, upstream(t))
	p.server = servertest.New(t, services)
	secure := servertest.New(t, services, func(o *server.Options) {
		o.TLSCert = p.path("tls.pem")
		o.TLSKey = p.path("tls.pem")
	})
	// For the tests to read the record with, where `zanjir run` has taken ZANJIR_KEY away.
	p.write("record.key", p.server.Owner.Credential)
	self, err := os.Executable()
	p.must(err)
	p.program = self
	p.env = []string{
		"PROGRAM=" + self, "OPENAI_AGENTS_DISABLE_TRACING=1", "LANGSMITH_TRACING=false",
		"OPENAI_BASE_URL=https://model.test/v1", "OPENAI_API_KEY=unused",
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "TMPDIR=" + p.dir, "GORACE=atexit_sleep_ms=0",
		"ZANJIR_URL=" + p.server.URL, "ZANJIR_KEY=" + p.server.Owner.Credential,
		"TLS_URL=" + secure.URL, "TLS_KEY=" + secure.Owner.Credential, "TLS_CA=" + p.path("ca.pem"),
	}
	return p
}

func (p *project) subtest(name string, body func(*project)) {
	p.Run(name, func(t *testing.T) {
		sub := *p
		sub.T = t
		body(&sub)
	})
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, text string) {
	p.Helper()
	p.must(os.WriteFile(p.path(name), []byte(text), 0o600))
}

// take copies files and folders of an SDK into a folder of the project.
func (p *project) take(sdk, into string, names ...string) {
	p.Helper()
	p.must(os.MkdirAll(p.path(into), 0o700))
	for _, name := range names {
		from := filepath.Join(sdk, name)
		to := filepath.Join(p.dir, into, name)
		if data, err := os.ReadFile(from); err == nil {
			p.must(os.WriteFile(to, data, 0o600))
		} else {
			p.must(os.CopyFS(to, os.DirFS(from)))
		}
	}
}

// run returns the standard output of a command that must succeed.
func (p *project) run(folder string, args ...string) string {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), 5*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = p.path(folder)
	cmd.Env = p.env
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%q: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

// launch is run, for a command that `zanjir run` starts as the actor planner.
func (p *project) launch(allow []string, command ...string) string {
	p.Helper()
	args := []string{p.program, "run", "--confine=false", "--purpose", "test", "--as", "planner"}
	args = append(args, "--profile", "launched")
	for _, permission := range allow {
		args = append(args, "--allow", permission)
	}
	return p.run(".", slices.Concat(args, []string{"--"}, command)...)
}

// research runs an example as its comment says to, on two pages on loopback.
func (p *project) research(example ...string) {
	p.Helper()
	pages := []string{upstream(p.T), upstream(p.T)}
	out := p.launch([]string{"web.read"}, append(example, pages...)...)
	for i, page := range pages {
		host := strings.TrimPrefix(page, "http://")
		stray := strings.TrimPrefix(pages[1-i], "http://")
		for _, want := range []string{
			fmt.Sprintf("reader of %s: read %s: 200\n", host, page),
			fmt.Sprintf("reader of %s: denied %s: needs web.read:host=%s", host, pages[1-i], stray),
		} {
			if !strings.Contains(out, want) {
				p.Errorf("no %q in:\n%s", want, out)
			}
		}
		allowed := p.server.Actions(zanjir.ActionQuery{Target: host, Decision: "allow"})
		if len(allowed) != 1 || allowed[0].Actor != "reader of "+host {
			p.Errorf("the record for %s: %+v", host, allowed)
		}
	}
}
