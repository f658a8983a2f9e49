// These tests put the real server through crashes, failing disks and overload.
// Each ends with fsck.
package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// roles are what the test binary can be run as, in place of its tests.
var roles = map[string]func(){
	"zanjir":  func() { os.Exit(cli.Main([]string{"serve", "--listen", "127.0.0.1:0"})) },
	"command": func() { os.Exit(cli.Main(os.Args[1:])) },
	"busy":    busyServer,
	"gauged":  gaugedServer,
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv("FAULTS_ROLE")]; role != nil {
		role()
	}
	m.Run()
}

// got fails the test by way of a panic, which keeps a call to one line.
func got[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newHome(t *testing.T, config string) home.Dir {
	testenv.Slow(t)
	dir := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, "zanjir.yaml"), []byte(config), 0o600))
	return home.Dir(dir)
}

// A process is a server in a process of its own.
type process struct {
	*zanjir.Client
	t   *testing.T
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

// start returns once the server listens. A wrapper is a command to run it under.
func start(t *testing.T, dir home.Dir, role string, wrapper ...string) *process {
	t.Helper()
	args := append(wrapper, got(os.Executable()))
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "FAULTS_ROLE="+role, "ZANJIR_HOME="+string(dir), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	var log strings.Builder
	cmd.Stderr = &log
	p := &process{t: t, cmd: cmd, in: got(cmd.StdinPipe()), out: bufio.NewReader(got(cmd.StdoutPipe()))}
	must.Do(t, cmd.Start())
	t.Cleanup(func() {
		if p.kill(); t.Failed() || strings.Contains(log.String(), "DATA RACE") {
			t.Errorf("the server's log:\n%s", &log)
		}
	})
	p.Client = &zanjir.Client{HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: time.Minute}}
	must.Settle(t, time.Minute, func() string {
		if p.URL = got(dir.Running()); p.URL == "" {
			return "the server does not start"
		}
		return ""
	})
	p.Credential = ownerKey(dir)
	return p
}

func ownerKey(dir home.Dir) string {
	return strings.TrimSpace(string(got(os.ReadFile(dir.OwnerKey()))))
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) open(allow ...string) *zanjir.Issued {
	return got(p.OpenTask(p.t.Context(), zanjir.TaskRequest{Purpose: "faults", Terms: zanjir.Terms{Allow: allow}}))
}

// get returns a request's status and, if the gateway refused it, the code.
func (p *process) get(token, path string) string {
	resp, err := servertest.Get(p.t.Context(), p.HTTP, p.URL, token, path)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Zanjir-Error")))
}

// allowed returns the paths of the allowed actions on record.
func (p *process) allowed(q zanjir.ActionQuery) map[string]bool {
	paths := map[string]bool{}
	for q.Decision, q.Limit = "allow", 1000; ; {
		page := got(p.Actions(p.t.Context(), q))
		for _, a := range page.Actions {
			paths[a.Path] = true
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			return paths
		}
	}
}

// fsck checks a home whose server has ended, against a checkpoint if there is one.
func fsck(t *testing.T, dir home.Dir, checkpoint string) {
	t.Helper()
	report, err := server.Fsck(context.Background(), server.Options{Home: dir}, zanjir.FsckRequest{Checkpoint: checkpoint})
	if must.Do(t, err); len(report.Problems) > 0 {
		t.Fatalf("fsck found %s", got(json.MarshalIndent(report, "", " ")))
	}
}

// serve starts the server of a role. It ends with its standard input, so none outlives the tests.
func serve(o server.Options, each func(line string)) {
	o.Home, o.Listen = got(home.Default()), "127.0.0.1:0"
	got(server.Start(context.Background(), o))
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		each(in.Text())
	}
	os.Exit(1)
}
