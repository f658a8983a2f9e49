package faults

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// A kill leaves the page cache intact, so only the system calls show what a power cut would.
func TestTheRecordIsFlushedBeforeTheUpstreamWrite(t *testing.T) {
	const clients, each = 4, 15
	trace, dir := filepath.Join(t.TempDir(), "trace"), newHome(t, servertest.Upstream(t, nil))
	p := start(t, dir, "zanjir", testenv.Program(t, "strace"), "-f", "-y", "-s", "8192", "-o", trace, "-e", "trace=write,pwrite64,fsync,fdatasync")
	// Killing strace would leave the server running.
	stop := sync.OnceFunc(func() {
		_, _ = p.Stop(context.Background())
		must.Do(t, p.cmd.Wait())
	})
	defer stop()
	var load sync.WaitGroup
	for client := range clients {
		token := p.open("a.read").Token
		load.Go(func() {
			for i := range each {
				p.get(token, fmt.Sprintf("a/marker-%d-%02d", client, i))
			}
		})
	}
	load.Wait()
	stop()

	marker, sent := regexp.MustCompile(`marker-\d-\d\d`), 0
	written, flushed := map[string]bool{}, map[string]bool{}
	// A call that another thread's interrupts takes two lines. It takes effect at the second.
	atEnd := map[string]func(){}
	for line := range strings.Lines(string(got(os.ReadFile(trace)))) {
		thread, call, _ := strings.Cut(strings.TrimSpace(line), " ")
		call = strings.TrimSpace(call)
		markers := marker.FindAllString(call, -1)
		switch toLog := strings.Contains(call, "zanjir.db-wal>"); {
		case toLog && strings.HasPrefix(call, "pwrite64("):
			atEnd[thread] = func() {
				for _, m := range markers {
					written[m] = true
				}
			}
		case toLog && strings.Contains(call, "sync("):
			before := maps.Clone(written)
			atEnd[thread] = func() { maps.Copy(flushed, before) }
		case strings.HasPrefix(call, "write(") && strings.Contains(call, `"GET /marker-`):
			if sent++; !flushed[markers[0]] {
				t.Errorf("%s went upstream before its record was flushed (written: %v)", markers[0], written[markers[0]])
			}
		}
		if do := atEnd[thread]; do != nil && !strings.HasSuffix(call, "<unfinished ...>") {
			do()
			delete(atEnd, thread)
		}
	}
	if sent != clients*each {
		t.Errorf("the trace shows %d requests upstream, want %d", sent, clients*each)
	}
	fsck(t, dir, "")
}
