package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// BenchmarkRun times `zanjir run -- true` in a git checkout, with its server running.
func BenchmarkRun(b *testing.B) {
	if !canConfine() {
		b.Skip("this system cannot confine a command")
	}
	for _, files := range []int{0, 100_000} {
		home := b.TempDir()
		folder := filepath.Join(home, "project")
		must.Do(b, exec.Command("git", "init", "-q", folder).Run())
		for i := range files {
			dir := filepath.Join(folder, fmt.Sprint(i/1000), fmt.Sprint(i/50))
			must.Do(b, os.MkdirAll(dir, 0o700))
			must.Do(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), nil, 0o600))
		}
		syscall.Sync() // Otherwise the kernel writes them while the clock runs.
		zanjir := func(b *testing.B, args ...string) {
			cmd := exec.Command("zanjir", args...)
			cmd.Dir, cmd.Env = folder, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
			if out, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
		}
		zanjir(b, "run", "--", "true")
		for _, flag := range []string{"--confine=true", "--confine=false"} {
			b.Run(fmt.Sprint("files=", files, "/", flag[2:]), func(b *testing.B) {
				for b.Loop() {
					zanjir(b, "run", flag, "--", "true")
				}
			})
		}
		zanjir(b, "stop")
	}
}

// The limit is that of the test's own user namespace.
func TestWhereConfinementIsImpossibleRunRefusesAndTheRestWorks(t *testing.T) {
	if !canConfine() {
		t.Skip("every other test shows this here")
	}
	w := start(t)
	w.zanjir(t, "tasks")
	forbidden := func(args ...string) (string, error) {
		cmd := exec.Command("unshare", append([]string{"-Ur", "sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces; exec zanjir "$@"`, "-"}, args...)...)
		cmd.Dir, cmd.Env = w.dir, w.env
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := forbidden("run", "--", "echo", "started"); err == nil || strings.Count(out, "\n") != 1 || !strings.Contains(out, "add --confine=false") {
		t.Errorf("a plain run: %v: %s", err, out)
	}
	if out, err := forbidden("run", "--confine=false", "--", "true"); err != nil {
		t.Errorf("with the flag: %v: %s", err, out)
	}
	if out, err := forbidden("demo", "--exit"); err != nil || !strings.Contains(out, "--confine=false") {
		t.Errorf("the demo: %v: %s", err, out)
	}
}

func TestAGrantThatWasNotConfinedIsMarked(t *testing.T) {
	w := start(t)
	w.zanjir(t, "run", "--confine=false", "--allow", "api.read", "--", "fetch", "GET", "https://api.test/a/b")
	task := decode[struct{ Tasks []struct{ ID string } }](t, w.zanjir(t, "tasks", "--json")).Tasks[0].ID
	w.zanjir(t, "evidence", task, "--output", "bundle")
	w.write(t, "keys", w.zanjir(t, "pubkey"))
	for _, args := range [][]string{{"trace", task}, {"why", "api.test"}, {"verify", "bundle", "--pubkey", "keys"}} {
		if out, _ := w.command(t, args...).CombinedOutput(); !strings.Contains(strings.ToLower(string(out)), "not confined") {
			t.Errorf("%s says:\n%s", args[0], out)
		}
	}
}
