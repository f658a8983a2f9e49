package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/launch"
)

// programs are put on PATH, each as a copy of the test binary.
var programs = map[string]func(){
	"zanjir": func() {
		defaultListen = "127.0.0.1:0"
		if address := os.Getenv("TEST_LISTEN"); address != "" {
			defaultListen = address
		}
		confineByDefault = os.Getenv("TEST_CONFINE") != "false"
		os.Exit(Main(os.Args[1:]))
	},
	"fetch":        fetch,
	"notes-server": notesServer,
	"browser":      func() { _, _ = http.Get(os.Args[1]) }, //nolint:bodyclose // It exits.
}

func TestMain(m *testing.M) { testscript.Main(m, programs) }

// canConfine decides whether the tests' commands are confined, unless they say.
var canConfine = sync.OnceValue(func() bool { return launch.CanConfine("/", &zanjir.Environment{}) == nil })

// fetch is a Go program that knows nothing of zanjir: fetch METHOD URL…
func fetch() {
	for _, url := range os.Args[2:] {
		req, err := http.NewRequest(os.Args[1], url, nil)
		if err != nil {
			panic(err)
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			panic(err)
		}
		body, _ := io.ReadAll(resp.Body)
		fmt.Println(resp.StatusCode, string(body))
	}
}

const upstreamSecret = "planted-upstream-secret"

const testConfig = `services:
  api:
    url: https://api.test
    upstream: %[1]s/api
    credential: {bearer: "env:API_SECRET"}
    placeholder_env: [API_TOKEN]
    routes:
      - {match: "GET /{kind}/{name}", scope: api.read}
      - {match: "POST /{kind}/{name}", scope: api.write}
  npm:
    url: https://npm.test
    upstream: %[1]s/npm
    credential: {bearer: "env:API_SECRET"}
    routes: [{match: "GET /{package}", scope: npm.read}]
  git:
    url: https://git.test
    upstream: %[1]s/git
    credential: {basic: {user: robot, password: "env:API_SECRET"}}
    routes: [{match: "* /{repo}/{rest...}", scope: git.fetch}]
network:
  ca_file: %[2]q
`

// A world is a scratch home whose services lead to an HTTPS mock on loopback.
type world struct {
	dir string
	env []string
	mux *http.ServeMux

	mu           sync.Mutex
	attributions []string // of each request that the mock accepted
}

func newWorld(t *testing.T, dir string) *world {
	testenv.Slow(t)
	w := &world{dir: dir, mux: http.NewServeMux()}
	w.mux.HandleFunc("/api/", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, "hello\nZanjir-Attribution: %s", r.Header.Get("Zanjir-Attribution"))
	})
	mock := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != upstreamSecret && r.Header.Get("Authorization") != "Bearer "+upstreamSecret {
			http.Error(rw, "wrong credential", http.StatusUnauthorized)
			return
		}
		w.mu.Lock()
		w.attributions = append(w.attributions, r.Header.Get("Zanjir-Attribution"))
		w.mu.Unlock()
		w.mux.ServeHTTP(rw, r)
	}))
	t.Cleanup(mock.Close)
	ca := w.write(t, "mock.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mock.Certificate().Raw})))
	config := w.write(t, "home/zanjir.yaml", fmt.Sprintf(testConfig, mock.URL, ca))
	w.env = []string{
		"ZANJIR_HOME=" + filepath.Dir(config), "HOME=" + dir, "TMPDIR=" + dir, "API_SECRET=" + upstreamSecret,
		"PATH=" + os.Getenv("PATH"), "SYSTEMROOT=" + os.Getenv("SYSTEMROOT"), "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR"),
		fmt.Sprint("TEST_CONFINE=", canConfine()),
	}
	return w
}

// start returns a world whose server, once a command has started it, ends with the test.
func start(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t, t.TempDir())
	t.Cleanup(w.stop)
	return w
}

func (w *world) stop() {
	cmd := exec.Command("zanjir", "stop")
	cmd.Env = w.env
	_ = cmd.Run()
}

func (w *world) write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(w.dir, name)
	must.Do(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must.Do(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w *world) command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "zanjir", args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.dir, append([]string{}, w.env...), time.Second
	return cmd
}

// zanjir runs a command that must succeed, and returns its standard output.
func (w *world) zanjir(t *testing.T, args ...string) string {
	t.Helper()
	return succeed(t, w.command(t, args...))
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	must.Do(t, json.Unmarshal([]byte(text), &v))
	return v
}

// TestTranscripts runs testdata/*.txtar, each with a home and a server of its own.
func TestTranscripts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			w := newWorld(t, env.WorkDir)
			env.Vars = append(env.Vars, w.env...)
			env.Defer(w.stop)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// capture NAME PATTERN sets a variable from standard output: to the pattern's last group.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
				if match == nil {
					ts.Fatalf("no match for %s", args[1])
				}
				ts.Setenv(args[0], match[len(match)-1])
			},
			// exits N COMMAND… requires that exit status.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); err == nil || !strings.HasSuffix(err.Error(), "exit status "+args[0]) {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
