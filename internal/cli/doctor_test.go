//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/cli/doctor"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// examine runs doctor, and checks its exit status and how some findings begin.
func (w *world) examine(t *testing.T, status int, want map[string]string) {
	t.Helper()
	cmd := w.command(t, "doctor", "--json")
	out, _ := cmd.Output()
	got := map[string]string{}
	for _, c := range decode[struct{ Checks []doctor.Check }](t, string(out)).Checks {
		got[c.Name] = string(c.State) + " " + strings.ReplaceAll(c.Detail, w.dir, "")
	}
	for name, start := range want {
		if !strings.HasPrefix(got[name], start) {
			t.Errorf("%s: %q, want %q", name, got[name], start)
		}
	}
	if cmd.ProcessState.ExitCode() != status {
		t.Errorf("%v, want %d: %s", cmd.ProcessState, status, out)
	}
}

// only leaves zanjir and these programs on the world's PATH.
func (w *world) only(t *testing.T, programs ...string) {
	bin := t.TempDir()
	for _, name := range append(programs, "zanjir") {
		must.Do(t, os.Symlink(testenv.Program(t, name), filepath.Join(bin, name)))
	}
	w.env = append(w.env, "PATH="+bin)
}

func TestDoctorFindsThatClientsGoThrough(t *testing.T) {
	w := start(t)
	want := map[string]string{"home": "skipped", "NO_PROXY": "warn with --confine=false, requests to these hosts go unrecorded: localhost"}
	for _, c := range []client{requests, {command: []string{"python3"}, probe: []string{"-c", "import httpx, pip"}},
		{command: []string{"node"}, probe: []string{"--use-env-proxy", "-e", "0"}}, {command: []string{"npm"}}, {command: []string{"curl"}}, {command: []string{"git"}}, {command: []string{"wget"}}} {
		c.require(t)
	}
	for name := range strings.SplitSeq("curl,git,wget,python urllib.request,python requests,python httpx,pip,node fetch,node https,npm", ",") {
		want[name] = "ok goes through the gateway"
	}
	if canConfine() {
		for _, name := range []string{"java", "chromium"} {
			t.Run(name, func(t *testing.T) {
				testenv.Program(t, name)
				want[name] = "ok goes through the gateway"
			})
		}
	}
	fresh := filepath.Join(w.dir, "fresh")
	w.env = append(w.env, "ZANJIR_HOME="+fresh, "ZANJIR_MASTER_KEY_FILE="+fresh, "NO_PROXY=localhost")
	w.examine(t, 0, want)
	if _, err := os.Stat(fresh); err == nil {
		t.Error("doctor made a home or a master key")
	}
}

func TestDoctorFindsThatClientsGoRound(t *testing.T) {
	w := start(t)
	w.only(t, "curl", "git", "wget")
	w.write(t, ".gitconfig", "[http]\nproxy =\n")
	w.write(t, ".curlrc", "cacert = "+filepath.Join(w.dir, "mock.pem")+"\n")
	git := "warn goes round the gateway, unrecorded: unset http.proxy"
	if canConfine() {
		git = "ok goes through the gateway"
	}
	w.examine(t, 0, map[string]string{
		"git": git, "curl": "warn did not get through", "wget": "ok", "npm": "skipped not installed",
	})
	if !canConfine() {
		return
	}
	// Where user namespaces are forbidden, doctor tries the clients unconfined.
	cmd := w.command(t, "doctor")
	cmd.Path = testenv.Program(t, "unshare")
	cmd.Args = []string{"unshare", "-Ur", "/bin/sh", "-c", "echo 0 >/proc/sys/user/max_user_namespaces; exec zanjir doctor"}
	if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), "goes round the gateway, unrecorded: unset http.proxy") {
		t.Errorf("unconfined: %s", out)
	}
}

func TestDoctorFindsWhatIsWrongWithAHome(t *testing.T) {
	w := start(t)
	w.only(t)
	w.zanjir(t, "tasks")
	w.examine(t, 0, map[string]string{"home": "ok", "configuration": "ok services: 3", "master key": "ok", "owner key": "ok", "server": "ok", "CA": "ok valid until"})
	if out := w.zanjir(t, "tasks", "--json"); strings.Contains(out, "tsk_") {
		t.Errorf("doctor left tasks in the record: %s", out)
	}

	must.Do(t, os.Chmod(filepath.Join(w.dir, "home/master.key"), 0o644))
	broken := w.write(t, "home/services/broken.yaml", "colour: red\n")
	key, err := os.ReadFile(filepath.Join(w.dir, "home/owner.key"))
	must.Do(t, err)
	w.write(t, "home/owner.key", "zk_wrong")
	w.examine(t, 1, map[string]string{"master key": "fail /home/master.key is open to other users", "configuration": "fail", "server": "fail unauthenticated"})

	w.write(t, "home/owner.key", string(key))
	must.Do(t, os.Remove(broken))
	w.zanjir(t, "stop")
	w.write(t, "home/master.key", strings.Repeat("ab", 32))
	w.examine(t, 1, map[string]string{"server": "fail the server did not start: the master key in /home/master.key does not match"})
}
