package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Namespaces skips a test where the kernel does not let this user make
// namespaces. No installation mends that, so it never fails.
func Namespaces(t testing.TB) {
	t.Helper()
	if out, err := exec.Command(Program(t, "unshare"), "-Urnmpf", "--mount-proc", "true").CombinedOutput(); err != nil {
		t.Skipf("needs unprivileged user namespaces: %v: %s", err, out)
	}
}

// Unprivileged runs the body of a top-level test as an ordinary user. Under root,
// that is in a new process of the user nobody.
func Unprivileged(t *testing.T, body func()) {
	t.Helper()
	Slow(t)
	if os.Geteuid() != 0 {
		body()
		return
	}
	t.Parallel()
	const nobody = 65534
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Neither this program's folder nor t.TempDir is open to another user.
	dir, err := os.MkdirTemp("", "unprivileged")
	check(err)
	defer os.RemoveAll(dir)
	program, err := os.ReadFile("/proc/self/exe")
	check(err)
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "test"), "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	// A process forked while the file is open for writing would keep it from being run.
	syscall.ForkLock.RLock()
	err = os.WriteFile(cmd.Path, program, 0o755)
	syscall.ForkLock.RUnlock()
	check(err)
	if err := os.Chown(cmd.Path, nobody, nobody); err != nil {
		Missing(t, "needs the user nobody, which some containers lack: %v", err)
	}
	check(os.Chown(dir, nobody, nobody))
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir, "GOCOVERDIR="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	switch out, err := cmd.CombinedOutput(); {
	case err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("as nobody:\n%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("as nobody: %v\n%s", err, out)
	}
}
