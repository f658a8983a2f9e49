package sdk_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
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
	if len(os.Args) > 1 && os.Args[1] == "run" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

const config = `services:
  api:   {url: "https://api.test", upstream: %[1]q, routes: [{match: "GET /items/{item}", scope: api.read}]}
  plain: {url: "http://plain.test", upstream: %[1]q, routes: [{match: "GET /items/{item}", scope: plain.read}]}
  tools:
    mcp: {url: "%[1]s/mcp"}
    tools: {echo: {scope: tools.echo, fields: {item: args.item}}}
network: {allow_private: [127.0.0.1/32]}
`

func upstream(t *testing.T) string {
	type arguments struct {
		Item string `json:"item"`
	}
	tools := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, a arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: a.Item}}}, nil, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	mux.Handle("/items/302", http.RedirectHandler("/items/moved", http.StatusFound))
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
}

func newProject(t *testing.T) *project {
	t.Parallel()
	p := &project{T: t, dir: t.TempDir()}
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey)
	p.must(err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})
	p.must(os.WriteFile(p.path("tls.pem"), append(certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	// As Notepad would save it.
	p.must(os.WriteFile(p.path("ca.pem"), []byte("\ufeff"+strings.ReplaceAll(string(certificate)+"# Főtanúsítvány\n", "\n", "\r\n")), 0o600))

	services := fmt.Sprintf(config, upstream(t))
	p.server = servertest.New(t, services)
	secure := servertest.New(t, services, func(o *server.Options) { o.TLSCert, o.TLSKey = p.path("tls.pem"), p.path("tls.pem") })
	p.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "TMPDIR=" + p.dir, "GORACE=atexit_sleep_ms=0",
		"ZANJIR_URL=" + p.server.URL, "ZANJIR_KEY=" + p.server.Owner.Credential,
		"TLS_URL=" + secure.URL, "TLS_KEY=" + secure.Owner.Credential, "TLS_CA=" + p.path("ca.pem"),
	}
	return p
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

// take copies files and folders of an SDK into a folder of the project.
func (p *project) take(sdk, into string, names ...string) {
	p.Helper()
	p.must(os.MkdirAll(p.path(into), 0o700))
	for _, name := range names {
		from, to := filepath.Join(sdk, name), filepath.Join(p.dir, into, name)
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
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = p.path(folder), p.env, &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		p.Fatalf("%q: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

// research runs an example as its comment says to, on two pages on loopback.
func (p *project) research(example ...string) {
	p.Helper()
	self, err := os.Executable()
	p.must(err)
	pages := []string{upstream(p.T), upstream(p.T)}
	args := append([]string{self, "run", "--purpose", "research", "--as", "planner", "--allow", "web.read", "--"}, example...)
	out := p.run(".", append(args, pages...)...)
	for i, page := range pages {
		host, stray := strings.TrimPrefix(page, "http://"), strings.TrimPrefix(pages[1-i], "http://")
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
