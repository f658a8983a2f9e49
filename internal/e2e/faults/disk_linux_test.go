package faults

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// limitFiles makes the kernel fail every write past an offset, as a full disk
// would. Unlike a small file system, that needs no privilege.
func (p *process) limitFiles(size uint64) {
	must.Do(p.t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestAFullDiskRefusesEverythingAndThenRecovers(t *testing.T) {
	for _, role := range []string{"zanjir", "busy"} {
		t.Run(role, func(t *testing.T) {
			var seen sync.Map
			var calls atomic.Int64
			dir := newHome(t, servertest.Upstream(t, func(_ http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				seen.Store(r.URL.Path, true)
			}))
			p := start(t, dir, role)
			go func() { _, _ = io.Copy(io.Discard, p.out) }()
			g, other := p.open("a.read"), p.open("a.read")

			// The disk fills in the middle of some write.
			p.limitFiles(1<<20 + 1234)
			for i := 0; p.get(g.Token, fmt.Sprint("a/", i, strings.Repeat("x", 3000))) == "200"; i++ {
				if i > 5000 {
					t.Fatal("the disk does not fill")
				}
			}
			p.limitFiles(0)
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

			p.limitFiles(unix.RLIM_INFINITY)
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
