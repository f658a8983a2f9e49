package cli

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

const (
	strictURLLib = `
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://api.test/by/urllib", context=context).read())`
	strictRequests = `
import ssl, requests
class Strict(requests.adapters.HTTPAdapter):
    def proxy_manager_for(self, proxy, **options):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return super().proxy_manager_for(proxy, ssl_context=context, **options)
session = requests.Session()
session.mount("https://", Strict())
print(session.get("https://api.test/by/requests").text)`
)

type client struct {
	name, scope, prints string
	command             []string
	// probe must succeed for the installed program to be one that the test is about.
	probe []string
}

var (
	urllib   = client{"urllib", "api.read", "hello", []string{"python3", "-c", strictURLLib}, nil}
	requests = client{"requests", "api.read", "hello", []string{"python3", "-c", strictRequests}, []string{"-c", "import requests"}}
)

func TestUnmodifiedClients(t *testing.T) {
	t.Parallel()
	for _, c := range []client{
		{"curl", "api.read", "hello", []string{"curl", "-sS", "https://api.test/by/curl"}, nil},
		{"wget", "api.read", "hello", []string{"wget", "--tries=1", "-O-", "https://api.test/by/wget"}, nil},
		{"go", "api.read", "200 hello", []string{"fetch", "GET", "https://api.test/by/go"}, nil},
		{"git", "git.fetch", "", []string{"git", "clone", "https://git.test/repo", "clone"}, nil},
		{"npm", "npm.read", "1.2.3", []string{"npm", "view", "widget", "version"}, nil},
		{"node", "api.read", "hello", []string{"node", "-e", `fetch("https://api.test/by/node").then(r => r.text()).then(console.log)`},
			[]string{"-e", `process.exit(parseInt(process.versions.node) >= 24 ? 0 : 1)`}},
		urllib, requests,
	} {
		t.Run(c.name, func(t *testing.T) {
			w := start(t)
			c.require(t)
			switch c.name {
			case "git":
				w.serveGit(t)
			case "npm":
				w.serveNPM(t)
			}
			w.attributes(t, c)
			if c.name == "urllib" || c.name == "requests" {
				w.zanjir(t, "stop") // The CA is then read from the store, not made.
				w.attributes(t, c)
			}
		})
	}
}

func (c client) require(t *testing.T) {
	path := testenv.Program(t, c.command[0])
	if c.probe != nil && exec.Command(path, c.probe...).Run() != nil {
		testenv.Missing(t, "needs a %s for which %q succeeds", c.command[0], c.probe)
	}
}

func (w *world) serveGit(t *testing.T) {
	root := filepath.Join(w.dir, "repos")
	w.write(t, "repos/repo/file", "content")
	for _, args := range [][]string{{"init"}, {"add", "."}, {"-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "first"}} {
		cmd := exec.Command("git", args...)
		cmd.Dir, cmd.Env = filepath.Join(root, "repo"), w.env
		succeed(t, cmd)
	}
	w.mux.Handle("/git/", &cgi.Handler{
		Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"},
	})
}

func (w *world) serveNPM(t *testing.T) {
	// npm's own settings, in a file and in variables, must not lead it round the gateway.
	astray := w.decoy(t)
	w.write(t, ".npmrc", "registry=https://npm.test/\nupdate-notifier=false\nfetch-retries=0\ncafile=mock.pem\nhttps-proxy="+astray+"\n")
	w.env = append(w.env, "NPM_CONFIG_HTTPS_PROXY="+astray)
	w.mux.HandleFunc("/npm/widget", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprint(rw, `{"name":"widget","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"widget","version":"1.2.3"}}}`)
	})
}

// attributes runs a client two grants down, and checks that each request that
// the mock received leads back to it, and that it made no other.
func (w *world) attributes(t *testing.T, c client) {
	t.Helper()
	name := fmt.Sprintf("svc:%s-%d", c.name, len(w.received()))
	key := strings.TrimSpace(w.zanjir(t, "principal", "add", name, "--allow", "*"))
	before := len(w.received())
	cmd := w.command(t, append([]string{
		"run", "--purpose", "try " + c.name, "--as", "planner", "--allow", c.scope, "--allow", "api.write", "--",
		"zanjir", "spawn", "--as", "worker", "--allow", c.scope, "--",
		"zanjir", "step", "call", "--",
	}, c.command...)...)
	cmd.Env = append(cmd.Env, "ZANJIR_KEY="+key)
	if out := succeed(t, cmd); !strings.Contains(out, c.prints) || strings.Contains(out, upstreamSecret) {
		t.Fatalf("printed %q, want %q", out, c.prints)
	}

	task := decode[zanjir.Tasks](t, w.zanjir(t, "tasks", "--principal", name, "--json")).Tasks[0]
	received := w.received()[before:]
	if len(received) == 0 || task.Allowed != uint64(len(received)) || task.Denied != 0 {
		t.Fatalf("the mock received %d requests, and the record says:\n%s", len(received), w.zanjir(t, "log"))
	}
	for _, attribution := range received {
		why := w.command(t, "why", "-", "--json")
		why.Stdin = strings.NewReader("Zanjir-Attribution: " + attribution + "\r\n")
		chains := decode[zanjir.Chains](t, succeed(t, why)).Chains
		if len(chains) != 1 {
			t.Fatalf("%d chains for %s", len(chains), attribution)
		}
		chain := chains[0]
		var steps []string
		for _, step := range chain.Steps {
			steps = append(steps, step.Name)
		}
		got := fmt.Sprint(chain.Principal, chain.TaskID, steps, chain.Targets[0].Scope)
		if want := fmt.Sprint(name, task.ID, []string{"planner", "worker", "call"}, c.scope); got != want {
			t.Errorf("why says %s, want %s", got, want)
		}
		if step := chain.Steps[len(chain.Steps)-1].ID; !strings.Contains(attribution, `step="`+step+`"`) {
			t.Errorf("why ends at %s, but the mock was told %s", step, attribution)
		}
	}
}

func (w *world) received() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]string{}, w.attributions...)
}
