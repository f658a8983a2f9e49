package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

var readerKills = flag.Int("reader-kills", 8, "how often the feed's reader is killed")

func feedReader(t *testing.T, s *servertest.Server, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "zanjir", append([]string{"events"}, args...)...)
	cmd.Env = append(os.Environ(), "ZANJIR_HOME="+string(s.Home), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func appendTo(t *testing.T, path string) *os.File {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must.Do(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func contents(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func awaitFile(t *testing.T, path string, ready func(string) bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ready(contents(path)); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s holds %.300q", path, contents(path))
		}
	}
}

// feedFrom returns the ids that the server has after a cursor.
func feedFrom(t *testing.T, s *servertest.Server, cursor string) (ids []string) {
	for more := true; more; {
		page, err := s.Owner.Events(t.Context(), zanjir.EventQuery{Cursor: cursor, Limit: 1000})
		must.Do(t, err)
		for _, e := range page.Events {
			ids = append(ids, e.ID)
		}
		cursor, more = page.Next, page.More
	}
	return ids
}

func TestAReaderKilledAgainAndAgainEndsWithEveryEntry(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := servertest.New(t, servertest.Upstream(t, nil))
	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	for range 3 {
		token := s.Open("a.read").Token
		traffic.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				_, _ = servertest.Get(t.Context(), s.Owner.HTTP, s.URL, token, fmt.Sprint("a/", i))
				if time.Sleep(5 * time.Millisecond); i%40 == 0 {
					_, _ = s.Owner.Checkpoint(t.Context())
					_ = s.Node.Store().Compact(t.Context(), true)
				}
			}
		})
	}
	cursorFile, output := filepath.Join(t.TempDir(), "cursor"), filepath.Join(t.TempDir(), "output")
	type life struct{ cursor, printed string }
	var lives []life
	random := rand.New(rand.NewPCG(4, 5))
	for i := range *readerKills + 1 {
		cursor, before := strings.TrimSpace(contents(cursorFile)), len(contents(output))
		reader := feedReader(t, s, "--cursor-file", cursorFile, fmt.Sprint("--follow=", i < *readerKills))
		if reader.Stdout = appendTo(t, output); i == *readerKills {
			stop()
			traffic.Wait()
			must.Do(t, reader.Run())
		} else {
			must.Do(t, reader.Start())
			// Half of the kills aim between a page and its cursor.
			awaitFile(t, output, func(text string) bool { return len(text) > before+1 })
			time.Sleep(time.Duration(i%2*random.IntN(300)) * time.Millisecond)
			must.Do(t, reader.Process.Kill())
			_ = reader.Wait()
		}
		lives = append(lives, life{cursor, contents(output)[before:]})
	}

	seen, repeats := map[string]string{}, 0
	for i, l := range lives {
		want := feedFrom(t, s, l.cursor)
		for line := range strings.Lines(strings.TrimPrefix(l.printed, "\n")) {
			var e zanjir.Event
			if json.Unmarshal([]byte(line), &e) != nil && !strings.HasSuffix(line, "\n") {
				break // It was killed within this line.
			} else if len(want) == 0 || e.ID != want[0] {
				t.Fatalf("reader %d, from %q, printed %s where %q comes", i, l.cursor, line, want[:min(1, len(want))])
			} else if earlier, ok := seen[e.ID]; ok {
				if repeats++; earlier != strings.TrimSpace(line) {
					t.Fatalf("%s came again as %s", earlier, line)
				}
			}
			seen[e.ID], want = strings.TrimSpace(line), want[1:]
		}
	}
	report, err := s.Owner.Fsck(t.Context(), zanjir.FsckRequest{})
	must.Do(t, err)
	if t.Logf("%d entries, %d repeats", len(seen), repeats); uint64(len(seen)) != report.Entries || lives[len(lives)-1].cursor == "" {
		t.Errorf("the readers saw %d of %d entries, the last from %q", len(seen), report.Entries, lives[len(lives)-1].cursor)
	}
}

func TestAFollowerMendsHalfALineAndOutlastsTheServer(t *testing.T) {
	t.Parallel()
	s := servertest.New(t, "")
	cursorFile, output := filepath.Join(t.TempDir(), "cursor"), filepath.Join(t.TempDir(), "output")
	must.Do(t, os.WriteFile(cursorFile, []byte("\ufeff\r\n"), 0o600))
	must.Do(t, os.WriteFile(output, []byte(`{"id":"ent_`), 0o600))
	reader := feedReader(t, s, "--follow", "--cursor-file", cursorFile)
	reader.Stdout = appendTo(t, output)
	must.Do(t, reader.Start())
	t.Cleanup(func() { _ = reader.Wait() })
	awaitFile(t, output, func(text string) bool { return strings.HasPrefix(text, `{"id":"ent_`+"\n"+`{"id":"ent_sys1"`) })
	s.Restart()
	id := s.Open().TaskID
	awaitFile(t, output, func(text string) bool { return strings.Contains(text, id) })
}
