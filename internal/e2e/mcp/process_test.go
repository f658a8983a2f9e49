//go:build unix

package mcp_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/mcp/command"
)

// exists is true of a zombie too.
func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

// runs is false of an orphan that only waits for the system's first process to reap it.
func runs(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return exists(pid) && !strings.Contains(string(stat), ") Z ")
}

func TestAProcessEndsWithItsChildren(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*fixture, *zanjir.Issued, *session){
		"client closes": func(_ *fixture, _ *zanjir.Issued, s *session) { _ = s.Close() },
		"task revoked":  func(f *fixture, g *zanjir.Issued, _ *session) { f.revoke(g.TaskID) },
		"grant closed": func(f *fixture, g *zanjir.Issued, _ *session) {
			must.Get(f.Owner.CloseGrant(f.t.Context(), g.GrantID))
		},
		"server dies":   func(_ *fixture, _ *zanjir.Issued, s *session) { s.call("die", "") },
		"gateway stops": func(f *fixture, _ *zanjir.Issued, _ *session) { f.Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			everyWay(t, setup{unconfined: true}, func(t *testing.T, f *fixture) {
				g := f.Spawn(f.root, "reader", "tools.read")
				s := f.connect(g)
				var server, child int
				must.Get(fmt.Sscan(s.call("fork", ""), &server, &child))
				equal(t, "running", runs(server) && runs(child), true)
				end(f, g, s)
				must.Eventually(t, "both to go", func() bool { return !exists(server) && !runs(child) })
			}, "stdio", "command")
		})
	}
}

func TestAProcessServesOneGrant(t *testing.T) {
	t.Setenv("ZANJIR_TEST_PLANTED", "of the server")
	for _, version := range []string{legacy, modern} {
		f := start(t, setup{upstream: "command", version: version, unconfined: true})
		var sessions []*session
		var pids []int
		for _, g := range []*zanjir.Issued{f.root, f.Spawn(f.root, "reader", "tools.read"), f.Open("tools.*")} {
			s := f.connect(g)
			got := decode[seen](t, s.call("echo", ""))
			equal(t, "the same process again", decode[seen](t, s.call("echo", "")).PID, got.PID)
			equal(t, "another grant's process", slices.Contains(pids, got.PID), false)
			equal(t, "the server's variables", strings.Contains(fmt.Sprint(got.Environ), "ZANJIR_"), false)
			sessions, pids = append(sessions, s), append(pids, got.PID)
		}
		contains(t, sessions[0].call("die", ""), "upstream_failed", "exit status 3")
		equal(t, "after another's death", decode[seen](t, sessions[2].call("echo", "")).PID, pids[2])
		contains(t, f.Log(), "a tool server ended by itself", "starting with ****", "a greeting")
		equal(t, "the secret in the log", strings.Contains(f.Log(), apiSecret), false)
	}
}

// A handshake is no action, so the log alone says who had the command run.
func TestTheStartOfACommandIsLogged(t *testing.T) {
	t.Parallel()
	f := start(t, setup{upstream: "command"})
	child := f.Spawn(f.root, "reader", "tools.read")
	f.begin(child)
	contains(t, f.Log(), "a tool server started", child.TaskID, child.GrantID)
}

func TestClientsThatShareAProcessMayShareAnID(t *testing.T) {
	t.Parallel()
	f := start(t, setup{upstream: "command", version: modern})
	var calls sync.WaitGroup
	for i := range 16 {
		calls.Go(func() {
			a := f.post(f.root, statelessCall("tools/call", fmt.Sprintf(`"name":"echo","arguments":{"n":%d},`, 100+i)),
				mcp.VersionHeader, modern, mcp.MethodHeader, "tools/call", mcp.NameHeader, "echo")
			contains(t, a.last(), `"id":1,`, fmt.Sprintf(":%d}", 100+i))
		})
	}
	calls.Wait()
}

func TestACommandThatCannotStart(t *testing.T) {
	t.Parallel()
	f := start(t, setup{upstream: "command", rest: "  gone: {mcp: {command: [no-such-program]}}\n  locked: {mcp: {command: [cat], env: {KEY: \"secret:missing\"}}}\n"})
	for service, says := range map[string]string{"gone": "no-such-program", "locked": "zanjir secret set missing"} {
		f.name = service
		contains(t, f.post(f.Open(service+".call"), initialize).Text("error", "message"), says)
	}
}

func TestATaskHasOnlySoManyProcesses(t *testing.T) {
	t.Parallel()
	const script = `read line; echo '{"jsonrpc":"2.0","id":0,"result":{}}'; cat >/dev/null`
	f := start(t, setup{rest: fmt.Sprintf("  small: {mcp: {command: [sh, -c, %q], confine: %t}}\n", script, canConfine())})
	f.name = "small"
	g := f.Open("small.*")
	var sessions [][]string
	for range command.MaxPerTask + 1 {
		sessions = append(sessions, f.begin(g))
	}
	const news = `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`
	equal(t, "the longest idle", f.post(g, news, sessions[0]...).StatusCode, 404)
	equal(t, "the next", f.post(g, news, sessions[1]...).StatusCode, 202)
	equal(t, "a grant with none to give up", f.post(f.Spawn(g, "child", "small.call"), initialize).verdict(), "200 -31403 rate_limited")
	equal(t, "another task", f.post(f.Open("small.call"), initialize).verdict(), "200")
}

// The reference filesystem server takes a client's roots for the folders that it may use.
func TestACommandGetsRootsOnlyIfTheOperatorSaysSo(t *testing.T) {
	t.Parallel()
	f := start(t, setup{upstream: "command"})
	contains(t, f.connect(f.root).call("roots", ""), "null", "takes no roots")
	const roots = `{"roots":[{"uri":"file:///"}]}`
	session := f.begin(f.root)
	equal(t, "an answer to no question", f.post(f.root, `{"jsonrpc":"2.0","id":1,"result":`+roots+`}`, session...).verdict(), "403 -31403 no_route")
	equal(t, "in a call's next round", f.post(f.root, callOf(1, "echo", `{},"inputResponses":{"a":`+roots+`}`), session...).verdict(), "200 no_route")

	f.WriteConfig(strings.Replace(f.config, "timeout:", "roots: true, timeout:", 1))
	must.Get(0, f.Node.Reload())
	equal(t, "with roots: true", f.connect(f.root).call("roots", ""), `{"roots":[]} <nil>`)
}
