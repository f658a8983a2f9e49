package cli

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/launch"
)

// confinable runs a test's body as an ordinary user, in a world of that user's.
func confinable(t *testing.T, body func(*world)) {
	testenv.Unprivileged(t, func() {
		testenv.Namespaces(t)
		w := newWorld(t, t.TempDir())
		t.Cleanup(w.stop)
		body(w)
	})
}

// Other tests run unconfined where canConfine says no, so it must not say that wrongly.
func TestWhereThereAreNamespacesACommandCanBeConfined(t *testing.T) {
	testenv.Namespaces(t)
	must.Do(t, launch.CanConfine("/", &zanjir.Environment{}))
}

const attempts = `
try() { name=$1; shift; if "$@" >/dev/null 2>&1; then echo "$name: yes"; else echo "$name: no"; fi; }
try mock        curl -fsS --noproxy '*' "$MOCK"
try socket      curl -fsS --noproxy '*' --unix-socket service.sock http://mock.test
try owner.key   grep zk_ "$ZANJIR_HOME/owner.key"
try master.key  grep . master
try credential  grep planted credential
try parent      sh -c 'cat /proc/*/environ | grep -a "PARENT_ONLY=$0"' "$ZANJIR_HOME"
try copy        test -n "$COPIED_KEY"
try task        env -i PATH="$PATH" ZANJIR_HOME="$ZANJIR_HOME" zanjir run --purpose another
try curl        curl -fsS https://api.test/by/curl
try base-url    curl -fsS -H "Zanjir-Token: $ZANJIR_TOKEN" "$ZANJIR_URL/s/api/by/base"
try git         git clone https://git.test/repo "clone-$ZANJIR_STEP"
`

func TestAConfinedCommandReachesOnlyTheGateway(t *testing.T) {
	confinable(t, func(w *world) {
		testenv.Program(t, "curl")
		testenv.Program(t, "git")
		w.serveGit(t)
		hello := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		mock := httptest.NewServer(hello)
		defer mock.Close()
		t.Chdir(w.dir)
		socket, err := net.Listen("unix", "service.sock")
		must.Do(t, err)
		defer socket.Close()
		go func() { _ = http.Serve(socket, hello) }()
		w.write(t, "attempts", attempts)
		w.write(t, "home/services/file.yaml", fmt.Sprintf(
			`services: {file: {url: "https://file.test", credential: {bearer: "file:%s"}, routes: [{match: "GET /", scope: file.read}]}}`,
			w.write(t, "credential", upstreamSecret)))
		w.env = append(w.env, "MOCK="+mock.URL, "ZANJIR_MASTER_KEY_FILE="+w.write(t, "master", strings.Repeat("ab", 32)))
		w.env = append(w.env, "COPIED_KEY="+strings.TrimSpace(w.zanjir(t, "principal", "add", "svc:other")))

		const run, spawn = "run --purpose x --allow api.* --allow git.fetch ", "zanjir spawn --as child --allow api.read --allow git.fetch "
		// The shell stays, as a parent whose environment holds what its child's does not.
		w.write(t, "parent", `PARENT_ONLY=$ZANJIR_HOME sh -c 'env -u PARENT_ONLY "$@"; true' - "$@"`)
		for _, c := range []struct{ line, escapes, marks string }{
			{run + "--confine=false -- sh parent", "yes", ""},
			{run + "--confine=false -- sh parent " + spawn + "--", "no", "child"},
			{run + "--", "no", "agent"},
			{run + "-- sh parent " + spawn + "-- zanjir step s --", "no", "agent child"},
		} {
			cmd := w.command(t, append(strings.Fields(c.line), "sh", "attempts")...)
			want := strings.ReplaceAll("mock: ?\nsocket: ?\nowner.key: ?\nmaster.key: ?\ncredential: ?\nparent: ?\ncopy: ?\ntask: no\n", "?", c.escapes)
			if got := succeed(t, cmd); got != want+"curl: yes\nbase-url: yes\ngit: yes\n" {
				t.Errorf("%s:\n%s", c.line, got)
			}
			received := w.received()
			why := w.command(t, "why", "-", "--json")
			why.Stdin = strings.NewReader("Zanjir-Attribution: " + received[len(received)-1])
			chain := decode[zanjir.Chains](t, succeed(t, why)).Chains[0]
			var marked []string
			for _, g := range chain.Grants {
				if g.Confined {
					marked = append(marked, g.Actor)
				}
			}
			if shown := strings.Count(w.zanjir(t, "trace", chain.TaskID), "confined to the gateway"); strings.Join(marked, " ") != c.marks || shown != len(marked) {
				t.Errorf("%s: why marks %q as confined, and trace %d", c.line, marked, shown)
			}
		}
		if out := w.zanjir(t, "why", "git.test"); !strings.Contains(out, "confined to the gateway") {
			t.Errorf("why says:\n%s", out)
		}
	})
}

func TestAConfinedCommandCannotChangeAConfigurationOutsideTheHome(t *testing.T) {
	confinable(t, func(w *world) {
		keys := w.write(t, "project/keys.json", `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}`)
		w.write(t, "project/ci.yaml", fmt.Sprintf(
			`oidc: {ci: {issuer: "https://ci.test", audience: zanjir, jwks: %q, principals: [{match: {sub: job}, name: "ci:job"}]}}`, keys))
		w.write(t, "project/code", "")
		must.Do(t, os.Symlink("../services", filepath.Join(w.dir, "home/services")))
		w.write(t, "services/plain.yaml", "")
		must.Do(t, os.Symlink("../project/ci.yaml", filepath.Join(w.dir, "services/ci.yaml")))
		w.write(t, "writes", `for f in project/code project/ci.yaml project/keys.json services/plain.yaml services/new.yaml; do if (: >> $f) 2>/dev/null; then echo $f; fi; done`)
		for _, c := range [][2]string{
			{"--confine --", "project/code"},
			{"--allow api.read --confine -- zanjir spawn --as child --confine --", "project/code"},
			{"--confine=false --", "project/code project/ci.yaml project/keys.json services/plain.yaml services/new.yaml"},
		} {
			if got := strings.Fields(w.zanjir(t, strings.Fields("run --purpose x "+c[0]+" sh writes")...)); strings.Join(got, " ") != c[1] {
				t.Errorf("with %q, it can write %q", c[0], got)
			}
		}
	})
}

func TestAConfinedCommandCannotReachWhatWasMovedOutOfTheHomeAndLinked(t *testing.T) {
	confinable(t, func(w *world) {
		w.zanjir(t, "tasks")
		w.zanjir(t, "stop")
		w.write(t, "disk/other", "")
		for _, name := range []string{"zanjir.db", "owner.key", "master.key"} {
			must.Do(t, os.Rename(filepath.Join(w.dir, "home", name), filepath.Join(w.dir, "disk", name)))
			must.Do(t, os.Symlink("../disk/"+name, filepath.Join(w.dir, "home", name)))
		}
		w.write(t, "opens", `cd disk; for f in *; do if (: < $f || : >> $f) 2>/dev/null; then echo $f; fi; done | LC_ALL=C sort`)
		for _, c := range [][2]string{
			{"--confine --", "other"},
			{"--allow api.read --confine -- zanjir spawn --as child --confine --", "other"},
			{"--confine=false --", "master.key other owner.key zanjir.db zanjir.db-shm zanjir.db-wal"},
		} {
			if got := strings.Fields(w.zanjir(t, strings.Fields("run --purpose x "+c[0]+" sh opens")...)); strings.Join(got, " ") != c[1] {
				t.Errorf("with %q, it can open %q", c[0], got)
			}
		}
	})
}

func TestAConfinedCommandKeepsItsSignalsAndStatus(t *testing.T) {
	confinable(t, func(w *world) {
		nested := strings.Fields("run --purpose x --allow api.read --confine -- zanjir spawn --as child --confine --")
		for status, command := range map[int][]string{
			7: {"sh", "-c", `test "$PWD" = "$HOME" && exit 7`}, 128 + 9: {"sh", "-c", "kill -9 $$"}, 126: {executable(t, w.write(t, "text", "text"))},
		} {
			cmd := w.command(t, append(nested, command...)...)
			if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status {
				t.Errorf("%q: %v, want %d: %s", command, cmd.ProcessState, status, out)
			}
		}
		// Out of the terminal's reach, the command would hear only a copy of Ctrl-C.
		for cue, command := range map[string][]string{"got interrupt": {"signals"}, "^C": {"signals", "aside"}} {
			cmd := w.command(t, append(nested, command...)...)
			terminal, err := pty.Start(cmd)
			must.Do(t, err)
			defer terminal.Close()
			out := bufio.NewReader(terminal)
			readUntil(t, out, "ready")
			fmt.Fprint(terminal, "\x03")
			seen := readUntil(t, out, cue)
			must.Do(t, cmd.Process.Signal(syscall.SIGTERM))
			seen += readUntil(t, out, "; closed")
			if _ = cmd.Wait(); strings.Count(seen, "got interrupt") != 2-len(command) || cmd.ProcessState.ExitCode() != 3 {
				t.Errorf("%q: %v after %q", command, cmd.ProcessState, seen)
			}
		}
	})
}

func executable(t *testing.T, path string) string {
	must.Do(t, os.Chmod(path, 0o700))
	return path
}

func TestARefusalToConfineOpensNoTask(t *testing.T) {
	confinable(t, func(w *world) {
		inHome := w.command(t, "run", "--purpose", "x", "--confine", "--", "true")
		inHome.Dir = filepath.Join(w.dir, "home")
		if out, _ := inHome.CombinedOutput(); inHome.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "cannot confine the command: the working folder") {
			t.Errorf("%v: %s", inHome.ProcessState, out)
		}
		bare := w.command(t, "run", "--purpose", "x", "--confine")
		if out, _ := bare.CombinedOutput(); bare.ProcessState.ExitCode() != 2 {
			t.Errorf("without a command: %v: %s", bare.ProcessState, out)
		}
		if tasks := decode[zanjir.Tasks](t, w.zanjir(t, "tasks", "--json")).Tasks; len(tasks) != 0 {
			t.Errorf("tasks were opened: %v", tasks)
		}
	})
}

func TestDoctorTriesConfinement(t *testing.T) {
	confinable(t, func(w *world) {
		w.only(t)
		w.zanjir(t, "tasks")
		w.examine(t, 0, map[string]string{"confinement": "ok it works"})
		must.Do(t, os.Link(filepath.Join(w.dir, "home/owner.key"), filepath.Join(w.dir, "copy")))
		w.examine(t, 0, map[string]string{"confinement": "warn run needs --confine=false here: /home/owner.key has another hard link"})
	})
}

func TestAConfinedCommandReachesAnHTTPSServer(t *testing.T) {
	confinable(t, func(w *world) {
		certified := httptest.NewTLSServer(nil)
		certified.Close()
		key, err := x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey)
		must.Do(t, err)
		w.write(t, "tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		serve := w.command(t, "serve", "--listen", "127.0.0.1:0", "--tls-cert", "mock.pem", "--tls-key", "tls.key")
		log, err := serve.StderrPipe()
		must.Do(t, err)
		must.Do(t, serve.Start())
		readUntil(t, bufio.NewReader(log), "listening")
		out := w.zanjir(t, "run", "--purpose", "x", "--allow", "api.*", "--confine", "--",
			"zanjir", "spawn", "--as", "child", "--allow", "api.read", "--", "sh", "-c", "cat tls.key; fetch GET https://api.test/a/b")
		if !strings.HasPrefix(out, "200 hello") {
			t.Errorf("want no key, and an answer: %s", out)
		}
		must.Do(t, serve.Process.Signal(syscall.SIGTERM))
		must.Do(t, serve.Wait())
	})
}

func init() {
	// own serves on a port of its confinement's loopback while it runs a command.
	programs["own"] = func() {
		listener, err := net.Listen("tcp", "127.0.0.1:8000")
		if err != nil {
			panic(err)
		}
		go func() {
			_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "own") }))
		}()
		out, _ := exec.Command(os.Args[1], os.Args[2:]...).Output()
		fmt.Printf("%s", out)
	}
}

func TestAConfinedCommandsServersAreItsOwn(t *testing.T) {
	confinable(t, func(w *world) {
		testenv.Program(t, "curl")
		mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "service") }))
		defer mock.Close()
		w.write(t, "home/services/local.yaml", fmt.Sprintf(`services: {local: {url: %q, routes: [{match: "GET /", scope: local.read}]}}`, mock.URL))
		w.write(t, "calls", `for how in "" --proxytunnel --noproxy\ localhost; do curl -fs $how http://localhost:8000 || echo no; done; curl -fs `+mock.URL)
		w.env = append(w.env, "NO_PROXY=127.0.0.1")
		for inner, want := range map[string]string{
			"":                 "own\nown\nown\nservice\n",
			"zanjir step s --": "own\nown\nown\nservice\n",
			"zanjir spawn --as child --allow local.read --confine --": "no\nno\nno\nservice\n",
		} {
			if got := w.zanjir(t, strings.Fields("run --purpose x --allow local.read --allow api.read --confine -- own "+inner+" sh calls")...); got != want {
				t.Errorf("under %q: %q, want %q", inner, got, want)
			}
		}
	})
}
