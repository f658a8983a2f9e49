package faults

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const smallDiskVariable = "FAULTS_SMALL_DISK"

// onSmallDisk runs the test again in a mount namespace of its own. There it returns the folder of a tmpfs, and here "".
func onSmallDisk(t *testing.T) string {
	if dir := os.Getenv(smallDiskVariable); dir != "" {
		must.Do(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4m,mode=700"))
		return dir
	}
	testenv.Slow(t)
	cmd := exec.Command(got(os.Executable()), "-test.v", "-test.run", "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), smallDiskVariable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		testenv.Missing(t, "needs user namespaces: %v", err)
	}
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("%v: %s", err, out)
	}
	return ""
}

// takeUp writes a file until the disk has no room for it.
func takeUp(t *testing.T, path string) {
	f := got(os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	defer f.Close()
	for {
		if _, err := f.Write(make([]byte, 4096)); errors.Is(err, unix.ENOSPC) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestAFullDiskRefusesEverythingAndThenRecovers(t *testing.T) {
	for _, role := range []string{"zanjir", "busy"} {
		t.Run(role, func(t *testing.T) {
			disk := onSmallDisk(t)
			if disk == "" {
				return
			}
			var seen sync.Map
			var calls atomic.Int64
			config := servertest.Upstream(t, func(_ http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				seen.Store(r.URL.Path, true)
			})
			dir := home.Dir(disk)
			must.Do(t, os.WriteFile(filepath.Join(disk, "zanjir.yaml"), []byte(config), 0o600))
			p := start(t, dir, role)
			go func() { _, _ = io.Copy(io.Discard, p.out) }()
			g, other := p.open("a.read"), p.open("a.read")

			// The disk fills in the middle of some write.
			ballast := filepath.Join(disk, "ballast")
			takeUp(t, ballast)
			must.Do(t, os.Truncate(ballast, got(os.Stat(ballast)).Size()-300<<10))
			for i := 0; p.get(g.Token, fmt.Sprint("a/", i, rand.Text(), strings.Repeat("x", 3000))) == "200"; i++ {
				if i > 5000 {
					t.Fatal("the disk does not fill")
				}
			}
			// A shorter write may still fit into what the failed one left.
			takeUp(t, ballast)
			for i := 0; p.get(other.Token, fmt.Sprint("a/short", i)) == "200"; i++ {
				if i > 5000 {
					t.Fatal("the disk does not fill")
				}
			}
			before, began := calls.Load(), time.Now()
			for range 50 {
				if answer := p.get(other.Token, "a/refused"); answer != "503 ledger_unavailable" {
					t.Fatalf("on a full disk: %s", answer)
				}
			}
			t.Logf("a refusal takes %s", time.Since(began)/50)
			if _, err := p.Revoke(t.Context(), zanjir.RevokeRequest{Subject: g.TaskID, Reason: "test"}); !strings.HasPrefix(fmt.Sprint(err), "ledger_unavailable") {
				t.Errorf("a revocation on a full disk: %v", err)
			}
			if recorded := p.allowed(zanjir.ActionQuery{}); calls.Load() != before || int64(len(recorded)) != before {
				t.Errorf("the upstream has had %d calls, then %d, and %d records can be read", before, calls.Load(), len(recorded))
			}

			must.Do(t, os.Remove(ballast))
			if answer := p.get(g.Token, "a/again"); answer != "200" {
				t.Errorf("with room again: %s", answer)
			}
			checkpoint := got(p.Checkpoint(t.Context()))
			p.kill()
			fsck(t, dir, checkpoint.Note)
			recorded := start(t, dir, "zanjir").allowed(zanjir.ActionQuery{})
			for path := range seen.Range {
				if !recorded[path.(string)] {
					t.Errorf("%.20s has no record", path)
				}
			}
		})
	}
}
