//go:build unix

package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestWatchAnswersEachRequestWithOneKey(t *testing.T) {
	w := start(t)
	w.zanjir(t, "run")
	watch := w.command(t, "approvals", "--watch")
	terminal := must.Get(pty.Start(watch))
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	readUntil(t, screen, "Nothing is waiting")
	fmt.Fprint(terminal, "a") // No request is shown, so this answers none.

	agent := w.command(t, "run", "--ask", "api.write", "--", "fetch", "POST", "https://api.test/notes/a?force=1",
		"https://api.test/notes/b", "https://api.test/notes/c", "https://api.test/notes/d", "https://api.test/notes/d")
	var out bytes.Buffer
	agent.Stdout = &out
	agent.Stderr = &out
	must.Do(t, agent.Start())
	next := func(shows string) string {
		t.Helper()
		shown := readUntil(t, screen, "[q] quit")
		if !strings.Contains(shown, shows) {
			t.Fatalf("%q is not in %q", shows, shown)
		}
		ids := regexp.MustCompile(`apr_\w+`).FindAllString(shown, -1)
		return ids[len(ids)-1]
	}
	next("force=1")
	fmt.Fprint(terminal, "r")
	next("POST api.test/notes/b")
	fmt.Fprint(terminal, "a")
	readUntil(t, screen, "It goes on now.")
	w.zanjir(t, "refuse", next("POST api.test/notes/c"))
	readUntil(t, screen, "needs no answer any more")
	fmt.Fprint(terminal, "r") // It was meant for the one that has gone.
	next("g would admit api.write:kind=notes,name=d")
	fmt.Fprint(terminal, "g")
	_ = agent.Wait()
	fmt.Fprint(terminal, "q")
	_, _ = io.Copy(io.Discard, screen)
	must.Do(t, watch.Wait())

	statuses := regexp.MustCompile(`(?m)^\d{3}`).FindAllString(out.String(), -1)
	if fmt.Sprint(statuses) != "[403 200 403 200 200]" || strings.Count(out.String(), "refused by user:") != 2 ||
		strings.Contains(out.String(), "--allow") {
		t.Errorf("the agent got:\n%s", &out)
	}
}
