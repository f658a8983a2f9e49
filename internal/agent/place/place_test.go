package place_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

var rules = map[string]string{"narrow": "narrow", "wide": "inherit", "counted": "counted"}

func TestARequestThatMayBeFromSeveralPassesOnlyIfEachAdmitsIt(t *testing.T) {
	f := start(t, rules)
	wide := f.subagent("w", "wide", bash("1", "make"))
	narrow := f.subagent("n", "narrow", bash("2", "make"))
	either := f.shell("make")
	open := f.get(either, "open")
	f.expect(open, "allow unplaced", f.root.GrantID)
	if !slices.Equal(open.Among, []string{wide, narrow}) {
		t.Errorf("it may be from %v", open.Among)
	}
	f.expect(f.get(either, "closed"), "scope_not_granted unplaced", f.root.GrantID)
	f.revoke(narrow)
	f.expect(f.get(either, "open"), "revoked unplaced", f.root.GrantID)
}

func TestACommandIsMatchedOnlyWhileItsCallWasOpen(t *testing.T) {
	f := start(t, rules)
	wide := f.subagent("w", "wide", bash("1", "cd /work && make"))
	background := f.shell("make")
	time.Sleep(50 * time.Millisecond) // A process's start is known to a hundredth of a second.
	f.ask(f.claude, as("w"), answerOf(bash("2", "true")), "1")
	narrow := f.subagent("n", "narrow", bash("3", "make"))
	time.Sleep(50 * time.Millisecond)
	f.expect(f.get(f.shell("make"), "closed"), "scope_not_granted matched", narrow)
	f.expect(f.get(background, "closed"), "allow matched", wide)
}

func TestAProcessCannotShedOrForgeItsPlace(t *testing.T) {
	f := start(t, rules)
	wide := f.subagent("w", "wide", bash("1", "deploy"))
	f.subagent("n", "narrow", bash("2", "./script"))
	genuine := f.shell("deploy")
	twin := f.shell("deploy")
	twin[1].Twins = []time.Duration{genuine[1].Start}
	forged := agent.Report{Key: "a guess", Own: true}
	for name, r := range map[string]reply{
		"detached":  f.get(f.detached(), "closed"),
		"unmarked":  f.get(f.child(f.claude, agent.Mark{}), "closed"),
		"a twin":    f.get(twin, "closed"),
		"no report": f.get(nil, "closed"),
		"a report":  f.send(nil, "GET", "/s/site/closed", nil, http.Header{agent.ReportHeader: {forged.Encode()}}),
	} {
		r.Path = name
		f.expect(r, "scope_not_granted unplaced", f.root.GrantID)
	}
	f.expect(f.get(genuine, "closed"), "allow matched", wide)
}

func TestACommandThatCallsTheModelStaysBelowItsSubagent(t *testing.T) {
	f := start(t, rules)
	wide := f.subagent("w", "wide", bash("1", "true"))
	narrow := f.subagent("n", "narrow", bash("2", "claude -p x"))
	inner := f.child(f.shell("claude -p x"), agent.Mark{})
	fetch := answerOf(use("3", "WebFetch", object{"url": "https://site.example/closed"}))
	f.expect(f.ask(inner, as(""), fetch, "1", "2"), "allow matched", narrow)
	f.expect(f.get(inner, "closed"), "scope_not_granted matched", narrow)
	posing := f.ask(inner, as("w"), answerOf(bash("4", "true")))
	if posing.GrantID == wide || f.grant(posing.GrantID).Parent != narrow {
		t.Errorf("a sibling's id led to %s", posing.GrantID)
	}
	f.expect(f.ask(f.detached(), as("w"), answerOf()), "allow unplaced", f.root.GrantID)
}

func TestAFetchHasItsSubagentsAuthorityAfterARedirect(t *testing.T) {
	f := start(t, rules)
	narrow := f.subagent("n", "narrow", use("1", "WebFetch", object{"url": "http://www.site.example/open"}))
	f.expect(f.get(f.claude, "closed"), "scope_not_granted matched", narrow)
	f.ask(f.claude, as("n"), answerOf(use("2", "WebFetch", object{"url": "site.example/closed"})), "1")
	f.expect(f.get(f.claude, "closed"), "scope_not_granted unplaced", f.root.GrantID)
}

func TestBadIDsAreRefusedAndGetNoGrant(t *testing.T) {
	f := start(t, rules)
	for name, h := range map[string]http.Header{
		"repeated":       {"X-Claude-Code-Agent-Id": {"a", "b"}},
		"long":           {"X-Claude-Code-Agent-Id": {strings.Repeat("a", 300)}},
		"only a parent":  {"X-Claude-Code-Parent-Agent-Id": {"a"}},
		"its own parent": {"X-Claude-Code-Agent-Id": {"a"}, "X-Claude-Code-Parent-Agent-Id": {"a"}},
		"unknown parent": {"X-Claude-Code-Agent-Id": {"b"}, "X-Claude-Code-Parent-Agent-Id": {"c"}},
	} {
		for key, values := range as("") {
			h[key] = values
		}
		r := f.ask(f.claude, h, answerOf())
		r.Path = name
		f.expect(r, "ambiguous_request unplaced", f.root.GrantID)
	}
	if n := must.Get(f.Owner.Task(t.Context(), f.root.TaskID)).Grants; n != 1 {
		t.Errorf("there are %d grants", n)
	}
}

func TestWhatASubagentHolds(t *testing.T) {
	f := start(t, rules)
	holds := func(grant string) string {
		g := f.grant(grant)
		return fmt.Sprint(g.Allow, g.Ask, " ", g.FullAuthority)
	}
	const narrow = "[anthropic.messages site.read:page=open*] [] "
	for agentType, want := range map[string]string{
		"other":   "[anthropic.messages site.read] [site.write] ",
		"wide":    "[anthropic.messages site.read site.write] [] inherit",
		"narrow":  narrow,
		"Nar_row": narrow,
	} {
		if got := holds(f.subagent(agentType, agentType, bash("1", "true"))); got != want {
			t.Errorf("%s holds %s, want %s", agentType, got, want)
		}
	}
	if got := holds(f.ask(f.claude, as("stranger"), answerOf()).GrantID); got != narrow {
		t.Errorf("one that no tool call started holds %s", got)
	}
	same := func(agentType string) object {
		return use("twin_"+agentType, "Agent", object{"prompt": "prompt of twin", "subagent_type": agentType})
	}
	f.ask(f.claude, as(""), answerOf(same("wide"), same("narrow")))
	if got := holds(f.ask(f.claude, as("twin"), answerOf()).GrantID); got != narrow {
		t.Errorf("one that either of two tool calls started holds %s", got)
	}
}

func TestASubagentCannotUseItsHostsTokenOnTheAPI(t *testing.T) {
	f := start(t, rules)
	worker := f.subagent("a", "other", bash("1", "push"))
	f.subagent("b", "other", bash("2", "true"))
	shell := f.shell("push")
	asked := f.send(shell, "POST", "/s/site/page", nil, nil)
	f.expect(asked, "approval_pending matched", worker)
	for _, from := range [][]agent.Process{shell, f.detached(), nil} {
		for path, body := range map[string]object{
			"/v1/approvals/" + asked.ApprovalID:       {"approve": true},
			"/v1/grants":                              {"actor": "child", "allow": []string{"site.write"}},
			"/v1/grants/" + f.root.GrantID + "/close": nil,
		} {
			if r := f.send(from, "POST", path, body, nil); r.status != 403 && !strings.Contains(r.body, "cannot be traced") {
				t.Errorf("%s from %v: %d %s", path, from, r.status, r.body)
			}
		}
	}
	f.ask(f.claude, as(""), answerOf(bash("3", "approve")))
	if r := f.send(f.shell("approve"), "POST", "/v1/approvals/"+asked.ApprovalID, object{"approve": true}, nil); r.status != 200 {
		t.Errorf("its parent could not approve: %s", r.body)
	}
	f.expect(f.send(shell, "POST", "/s/site/page", nil, nil), "allow matched", worker)
}

func TestAnUnplacedRequestSpendsEveryBudgetThatItMayBeUnder(t *testing.T) {
	f := start(t, rules)
	f.subagent("w", "wide", bash("1", "true"))
	f.subagent("c", "counted", bash("2", "true"))
	f.expect(f.get(f.detached(), "page"), "allow unplaced", f.root.GrantID)
	f.expect(f.get(f.detached(), "page"), "budget_exhausted unplaced", f.root.GrantID)
}

func TestAFinishedSubagentIsClosedAndCanBeGivenMoreWorkUntilItIsRevoked(t *testing.T) {
	f := start(t, rules)
	first := f.subagent("n", "narrow")
	closed := func(grant string) {
		must.Eventually(t, "the grant to close", func() bool { return f.grant(grant).State == "closed" })
	}
	closed(first)
	second := f.ask(f.claude, as("n"), answerOf(use("start_c", "Agent", object{"prompt": "prompt of c"}))).GrantID
	if g := f.grant(second); second == first || !slices.Equal(g.Allow, f.grant(first).Allow) {
		t.Errorf("it went on with %+v", g)
	}
	nested := as("c")
	nested.Set("X-Claude-Code-Parent-Agent-Id", "n")
	child := f.ask(f.claude, nested, answerOf(bash("1", "true"))).GrantID
	f.ask(f.claude, as("n"), answerOf(), "start_c")
	f.expect(f.get(f.shell("true"), "open"), "allow matched", child)
	f.ask(f.claude, nested, answerOf(), "1")
	closed(second)
	f.revoke(second)
	f.expect(f.ask(f.claude, as("n"), answerOf()), "revoked claimed", second)
	f.expect(f.get(f.detached(), "open"), "closed unplaced", child)
}

func TestAnAnswerThatCannotBeReadPassesAndMayHaveAskedForAnything(t *testing.T) {
	for name, answer := range map[string]string{
		"no JSON":  `{"content": [{"type": "tool_use"`,
		"a bad id": answerOf(bash("an id\nof two lines", "deploy")),
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, rules)
			f.subagent("w", "wide", bash("1", "deploy"))
			f.subagent("n", "narrow", bash("2", "true"))
			if r := f.ask(f.claude, as("n"), answer, "2"); r.body != answer {
				t.Errorf("the agent got %q", r.body)
			}
			f.expect(f.get(f.shell("deploy"), "closed"), "scope_not_granted unplaced", f.root.GrantID)
		})
	}
}

func TestACallThatWasDroppedForRoomStillCounts(t *testing.T) {
	f := start(t, rules)
	f.subagent("n", "narrow", bash("1", "deploy"))
	var many []object
	for i := range 2100 {
		many = append(many, use(fmt.Sprint("read", i), "Read", nil))
	}
	f.subagent("w", "wide", append(many, bash("2", "deploy"))...)
	f.expect(f.get(f.shell("deploy"), "closed"), "scope_not_granted unplaced", f.root.GrantID)
}

func TestANodeThatMissedAModelCallFailsClosed(t *testing.T) {
	check := func(f *fixture, moveToAnotherNode func()) {
		narrow := f.subagent("n", "narrow", bash("1", "deploy"))
		moveToAnotherNode()
		wide := f.subagent("w", "wide", bash("2", "deploy"))
		f.expect(f.get(f.shell("deploy"), "closed"), "scope_not_granted unplaced", f.root.GrantID)
		f.expect(f.ask(f.claude, as("n"), answerOf(bash("3", "true")), "1"), "allow claimed", narrow)
		// It has seen each grant's last answer now.
		f.ask(f.claude, as("w"), answerOf(bash("4", "release")), "2")
		f.expect(f.get(f.shell("release"), "closed"), "allow matched", wide)
	}
	t.Run("restarted", func(t *testing.T) {
		f := start(t, rules)
		check(f, func() {
			f.Restart()
			f.url = f.URL
		})
	})
	t.Run("second", func(t *testing.T) {
		upstream := httptest.NewServer(http.HandlerFunc(modelAPI))
		defer upstream.Close()
		first := servertest.New(t, fmt.Sprintf(config, upstream.URL), servertest.OnPostgres(t))
		f := launch(t, first, zanjir.Terms{Subagents: rules, Launcher: task.HashOf(launcherKey).String()})
		check(f, func() { f.url = first.Join().URL })
	})
}

func TestWhereNoProcessCanBeTracedEveryOpenShellCallCounts(t *testing.T) {
	f := launch(t, newServer(t), zanjir.Terms{Subagents: rules})
	narrow := f.subagent("n", "narrow", bash("1", "curl https://site.example/open"))
	f.expect(f.get(nil, "open"), "allow matched", narrow)
	wide := f.subagent("w", "wide", bash("2", "curl https://site.example/closed"))
	f.expect(f.get(nil, "closed"), "scope_not_granted unplaced", f.root.GrantID)
	f.ask(f.claude, as("n"), answerOf(), "1")
	f.expect(f.get(nil, "closed"), "allow matched", wide)
}

func TestAToolThatIsNotKnownMayRunCommandsAndMakeRequests(t *testing.T) {
	f := start(t, rules)
	f.subagent("n", "narrow", use("1", "Skill", object{"skill": "deploy"}))
	f.expect(f.get(f.claude, "closed"), "scope_not_granted unplaced", f.root.GrantID)
	f.expect(f.get(f.shell("the command of a skill"), "closed"), "scope_not_granted unplaced", f.root.GrantID)
}

func TestAFetchCannotPassForAnErrandOfTheAgents(t *testing.T) {
	f := start(t, rules)
	const errand = "/s/anthropic/api/event_logging/v2/batch"
	narrow := f.subagent("n", "narrow", use("1", "WebFetch", object{"url": "https://api.anthropic.com/api/hello"}))
	f.expect(f.send(f.claude, "POST", errand, nil, nil), "no_route token", f.root.GrantID)
	f.expect(f.send(f.claude, "GET", "/s/anthropic/api/hello", nil, nil), "scope_not_granted matched", narrow)
}

func TestAToolServerActsForTheCallsThatAreOpen(t *testing.T) {
	for _, attached := range []bool{true, false} {
		f := launch(t, newServer(t), zanjir.Terms{Subagents: rules, Launcher: task.HashOf(launcherKey).String()})
		f.ask(f.claude, as(""), answerOf(bash("1", "sleep 15")))
		server := f.child(f.claude, agent.Mark{})
		server[1].Attached = attached
		f.subagent("n", "narrow", use("2", "mcp__web__get", object{"page": "closed"}))
		f.expect(f.get(server, "closed"), "scope_not_granted unplaced", f.root.GrantID)
		f.ask(f.claude, as("n"), answerOf(), "2")
		f.expect(f.get(server, "closed"), "allow token", f.root.GrantID)
	}
}

func TestAFetchThatANodeNeverHeardOfIsNotTheRoots(t *testing.T) {
	f := start(t, rules)
	f.subagent("n", "narrow", use("1", "WebFetch", object{"url": "https://site.example/closed"}))
	revoked := f.subagent("r", "wide", bash("2", "true"))
	f.revoke(revoked)
	f.expect(f.ask(f.claude, as("r"), answerOf(), "2"), "revoked claimed", revoked)
	f.Restart()
	f.url = f.URL
	f.expect(f.get(f.claude, "closed"), "scope_not_granted unplaced", f.root.GrantID)
	f.ask(f.claude, as(""), answerOf(bash("3", "make")))
	f.expect(f.get(f.claude, "closed"), "scope_not_granted unplaced", f.root.GrantID)
	f.ask(f.claude, as("n"), answerOf(), "1")
	f.expect(f.get(f.shell("make"), "closed"), "allow matched", f.root.GrantID)
}

func TestAnInnocentCommandCastsNoDoubtOnOthers(t *testing.T) {
	f := start(t, rules)
	f.subagent("n", "narrow", bash("1", "echo executing the retrieval"))
	f.ask(f.claude, as(""), answerOf(bash("2", "deploy")))
	f.expect(f.get(f.shell("deploy"), "closed"), "allow matched", f.root.GrantID)
}
