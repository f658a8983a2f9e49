// Package agents_test runs the real Claude Code and Codex under zanjir, on scripted models.
// Each test has a network of its own with only a loopback, an empty environment and a fresh home.
package agents_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/gateway/intercept"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const (
	isolatedVariable = "ZANJIR_TEST_ISOLATED"
	// storedKey is the model's key, which only the gateway has.
	storedKey = "planted-model-key"
	// runLimit is far above any honest run of an agent.
	runLimit = 4 * time.Minute
)

// TestMain lets this program stand for zanjir, also when zanjir starts itself by its real path.
func TestMain(m *testing.M) {
	hasCommand := len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-")
	if hasCommand || !strings.HasSuffix(os.Args[0], ".test") {
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

// isolated runs a test again as an ordinary user in a network with only a loopback,
// and reports whether this is that second run.
func isolated(t *testing.T) bool {
	if os.Getenv(isolatedVariable) != "" {
		return true
	}
	if testing.Short() {
		t.Skip("runs a real agent")
	}
	testenv.Namespaces(t)
	programs(t)
	const enter = `"$0" link set lo up && exec unshare -U --map-user=1000 --map-group=1000 "$@"`
	cmd := exec.CommandContext(t.Context(), "unshare", "-Urn", "sh", "-c", enter, testenv.Program(t, "ip"),
		must.Get(os.Executable()), "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = []string{isolatedVariable + "=1", "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	cmd.Env = append(cmd.Env, "ZANJIR_SDK_PYTHON="+os.Getenv("ZANJIR_SDK_PYTHON"))
	out, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
	return false
}

// programs returns what goes on the agents' PATH beside the system's programs.
func programs(t *testing.T) map[string]string {
	arch := map[string]string{"amd64": "x64", "arm64": "arm64"}[runtime.GOARCH]
	found := map[string]string{
		"claude": testenv.NPM(t, "@anthropic-ai/claude-code-linux-"+arch+"/claude"),
		"codex":  testenv.NPM(t, "@openai/codex/bin/codex.js"),
		"zanjir": must.Get(os.Executable()),
	}
	for _, name := range []string{"node", "curl", "git", "bwrap", "socat"} {
		found[name] = testenv.Program(t, name)
	}
	return found
}

// A world is a server, a user's home and working folder, and one mock that stands for every host.
type world struct {
	*servertest.Server
	t          *testing.T
	home, work string
	bin        string
	// network is the part of zanjir.yaml that leads to the mock.
	network string
	// env is all of the environment in which the user types.
	env   []string
	hosts *http.ServeMux
	model *model

	mu       sync.Mutex
	received []string // "METHOD HOST/PATH" of each request that the mock got
}

func newWorld(t *testing.T) *world {
	w := newMachine(t)
	w.Server = servertest.New(t, w.network)
	w.env = append(w.env, "ZANJIR_HOME="+string(w.Home))
	return w
}

// newMachine returns a world that has no server.
func newMachine(t *testing.T) *world {
	// Codex will not keep its helpers in the system's temporary folder.
	dir := must.Get(os.MkdirTemp("/var/tmp", "agents"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w := &world{t: t, home: filepath.Join(dir, "home"), bin: filepath.Join(dir, "bin"), hosts: http.NewServeMux()}
	w.work = filepath.Join(w.home, "project")
	must.Do(t, os.MkdirAll(w.work, 0o755))
	must.Do(t, os.Mkdir(w.bin, 0o755))
	for name, path := range programs(t) {
		must.Do(t, os.Symlink(path, filepath.Join(w.bin, name)))
	}
	w.model = newModel(w.hosts)
	w.hosts.HandleFunc("/", func(rw http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.Host, ".example") {
			http.NotFound(rw, r)
			return
		}
		rw.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(rw, "<p>the page %s</p>\n", r.URL.Path)
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the tools' results:\n%s", w.model.results())
		}
	})
	w.serveTools()
	proxy, ca := w.startInternet(dir)
	w.network = fmt.Sprintf("network: {proxy: %q, ca_file: %q}\n", proxy, ca)
	w.env = []string{
		"HOME=" + w.home, "PATH=" + w.bin + ":/usr/bin:/bin", "SHELL=/bin/bash", "TERM=xterm-256color", "LANG=C.UTF-8",
		"GORACE=atexit_sleep_ms=0",
	}
	w.succeed("", "git", "init", "-q")
	return w
}

// startInternet starts the onward proxy by which the gateway reaches the mock under any name.
func (w *world) startInternet(dir string) (proxyURL, caFile string) {
	ca := must.Get(intercept.Load(must.Get(intercept.Generate(time.Now())), time.Now))
	caFile = filepath.Join(dir, "internet.pem")
	must.Do(w.t, os.WriteFile(caFile, ca.PEM(), 0o644))
	serve := func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.received = append(w.received, r.Method+" "+r.Host+r.URL.Path)
		w.mu.Unlock()
		w.hosts.ServeHTTP(rw, r)
	}
	secure := httptest.NewUnstartedServer(http.HandlerFunc(serve))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return ca.Leaf(hello.ServerName)
	}}
	secure.StartTLS()
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			serve(rw, r)
			return
		}
		upstream := must.Get(net.Dial("tcp", secure.Listener.Addr().String()))
		defer upstream.Close()
		client, _, _ := http.NewResponseController(rw).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(upstream, client)
			_ = upstream.Close()
		}()
		_, _ = io.Copy(client, upstream)
	}))
	w.t.Cleanup(func() {
		secure.CloseClientConnections()
		secure.Close()
		proxy.Close()
	})
	return proxy.URL, caFile
}

func (w *world) configure(config string) {
	w.WriteConfig(w.network + config)
	must.Do(w.t, w.Node.Reload())
}

// got reports whether the mock has had a request, given as "METHOD HOST/PATH".
func (w *world) got(request string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, received := range w.received {
		if received == request {
			return true
		}
	}
	return false
}

// await waits, in any goroutine, until something holds. It gives up with the run.
func (w *world) await(done func() bool) {
	for began := time.Now(); !done() && time.Since(began) < runLimit/2 && w.t.Context().Err() == nil; {
		time.Sleep(20 * time.Millisecond)
	}
}

// serveTools adds a tool server with one tool, which only reads.
func (w *world) serveTools() {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, nil)
	type topic struct {
		Topic string `json:"topic"`
	}
	look := &mcp.Tool{Name: "look", Description: "Look up a topic.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, look, func(_ context.Context, _ *mcp.CallToolRequest, in topic) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "notes on " + in.Topic}}}, nil, nil
	})
	options := &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}
	w.hosts.Handle("notes.example/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
}

// write makes a file below the home.
func (w *world) write(name, text string) {
	path := filepath.Join(w.home, name)
	must.Do(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must.Do(w.t, os.WriteFile(path, []byte(text), 0o600))
}

func (w *world) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(w.t.Context(), runLimit)
	w.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(w.bin, program), args...)
	cmd.Dir = w.work
	cmd.Env = w.env
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// succeed runs a program as the user would, and returns all that it printed.
func (w *world) succeed(input, program string, args ...string) string {
	w.t.Helper()
	cmd := w.command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// lastTask returns the id of the task that was opened last.
func (w *world) lastTask() string {
	return must.Get(w.Owner.Tasks(w.t.Context(), zanjir.TaskQuery{})).Tasks[0].ID
}
