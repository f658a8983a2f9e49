//go:build unix

package mcp_test

import (
	"regexp"
	"strconv"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// pid returns the id of the last process that started, as the server sees it.
func (f *fixture) pid() int {
	started := regexp.MustCompile(`tool server started.*pid=(\d+)`).FindAllStringSubmatch(f.Log(), -1)
	return must.Get(strconv.Atoi(started[len(started)-1][1]))
}

func TestAProcessEndsWhenItsSecretChanges(t *testing.T) {
	t.Parallel()
	f := start(t, setup{upstream: "command", version: modern})
	s := f.connect(f.root)
	s.call("echo", "")
	first := f.pid()
	must.Get(f.Owner.SetSecret(t.Context(), "api-key", "another-secret"))
	s.call("echo", "")
	second := f.pid()
	equal(t, "the next call has a new process", first != second, true)
	must.Get(f.Owner.RemoveSecret(t.Context(), "api-key"))
	must.Eventually(t, "both to go", func() bool { return !exists(first) && !exists(second) })
}

func TestACommandsProcessEndsWithItsCallersGrant(t *testing.T) {
	t.Parallel()
	f := start(t, setup{upstream: "command"})
	f.connect(f.root).call("fork", "")
	pid := f.pid()
	equal(t, "running", runs(pid), true)
	f.revoke(f.root.TaskID)
	must.Eventually(t, "it to go", func() bool { return !exists(pid) })
}
