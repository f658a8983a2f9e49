package render_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// swarm is a planner with n workers that each read twice. The third also tries to write.
func swarm(n int) *zanjir.Trace {
	t := &zanjir.Trace{
		Tasks:  []zanjir.Task{{ID: "tsk_1", Principal: "svc:bot", Purpose: "report", State: "open", OpenedAt: noon, Grants: n + 1, Allowed: uint64(2 * n), Denied: 1}},
		Grants: []zanjir.Grant{{ID: "grt_0", TaskID: "tsk_1", StepID: "stp_0", Actor: "planner", State: "live", Allow: []string{"a.read", "a.write"}, ExpiresAt: noon.Add(time.Hour)}},
	}
	for i := 1; i <= n; i++ {
		grant, step, when := fmt.Sprint("grt_", i), fmt.Sprint("stp_", i), noon.Add(time.Duration(i)*time.Second)
		t.Grants = append(t.Grants, zanjir.Grant{
			ID: grant, TaskID: "tsk_1", Parent: "grt_0", ParentStep: "stp_0", StepID: step, Actor: fmt.Sprint("worker-", i),
			State: "live", Allow: []string{"a.read:x=1"}, GaveUp: []string{"a.read", "a.write"}, IssuedAt: when, ExpiresAt: noon.Add(time.Hour),
		})
		t.Targets = append(t.Targets, zanjir.Target{TaskID: "tsk_1", StepID: step, Target: "a.test", Scope: "a.read", Decision: "allow", Credential: "key", Count: 2, First: when, Last: when})
		if i == 3 {
			t.Targets = append(t.Targets, zanjir.Target{TaskID: "tsk_1", StepID: step, Target: "a.test", Scope: "a.write", Decision: "deny", Reason: "scope_not_granted", Count: 1, First: when, Last: when})
		}
	}
	return t
}

func draw(t *testing.T, trace *zanjir.Trace, all bool, format string) string {
	var b strings.Builder
	if err := render.FromTrace(trace, all).Write(&b, format); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestLikeSiblingsCollapseAndTheOddOneStandsOut(t *testing.T) {
	const want = `task of svc:bot  tsk_1  open
│  purpose: report
│  opened 2026-03-01T12:00:00Z; 51 grants, 100 allowed, 1 denied
└─ grant to planner  grt_0  live
   │  holds a.read, a.write
   │  expires 2026-03-01T13:00:00Z
   ├─ grant to worker-1 and 48 like it  grt_1  live
   │  │  holds a.read:x=1
   │  │  gave up a.write, part of a.read
   │  │  the counts below are for all 49 (--all lists each)
   │  └─ allowed ×98  a.test a.read, credential key  2026-03-01T12:00:01Z to 12:00:50Z
   └─ grant to worker-3  grt_3  live
      │  holds a.read:x=1
      │  gave up a.write, part of a.read
      │  expires 2026-03-01T13:00:00Z
      ├─ allowed ×2  a.test a.read, credential key  2026-03-01T12:00:03Z
      └─ DENIED ×1  a.test a.write (scope_not_granted)  2026-03-01T12:00:03Z
`
	if got := draw(t, swarm(50), false, "tree"); got != want {
		t.Errorf("got:\n%s", got)
	}
	if got := strings.Count(draw(t, swarm(50), true, "tree"), "grt_"); got != 51 {
		t.Errorf("with all, %d grants are listed", got)
	}
}

func TestWhatMattersIsNeverCollapsed(t *testing.T) {
	for name, change := range map[string]func(*zanjir.Trace){
		"full authority": func(t *zanjir.Trace) { t.Grants[9].FullAuthority = "retry" },
		"permission":     func(t *zanjir.Trace) { t.Grants[9].Allow = []string{"a.read:x=2"} },
		"state":          func(t *zanjir.Trace) { t.Grants[9].State = "revoked" },
		"host":           func(t *zanjir.Trace) { t.Targets[9].Target = "b.test" },
	} {
		trace := swarm(20)
		change(trace)
		if got := draw(t, trace, false, "tree"); !strings.Contains(got, "worker-9  grt_9") {
			t.Errorf("another %s was collapsed away:\n%s", name, got)
		}
	}
}

func TestDiagramsKeepTheirShapeUnderHostileText(t *testing.T) {
	const hostile = "\\\"]; n9 -> n1 [\"\nclick n1 <img src=x> %%{init}%% `b` &#27; \x1b\\"
	trace := swarm(3)
	trace.Tasks[0].Purpose, trace.Grants[1].Actor, trace.Grants[1].FullAuthority, trace.Targets[0].Target = hostile, hostile, hostile, hostile
	for format, grammar := range map[string]string{
		"dot":     `^(digraph zanjir \{|  rankdir=LR;|  node \[.*\];|\}|  n\d+ -> n\d+;|  n\d+ \[color=\w+, label="([^"\\<>&\x1b]|\\["\\l]|&(amp|lt|gt);)*"\];)$`,
		"mermaid": `^(flowchart LR|  n\d+ --> n\d+|  style n\d+ stroke:\w+|  n\d+\["([\pL\pN×_ .,/=-]|#\d+;|<br>)*"\])$`,
	} {
		got, line := draw(t, trace, false, format), regexp.MustCompile(grammar)
		for text := range strings.SplitSeq(strings.TrimSpace(got), "\n") {
			if !line.MatchString(text) {
				t.Errorf("%s: %q", format, text)
			}
		}
		if edges := len(regexp.MustCompile(`(?m)^  n\d+ -+> `).FindAllString(got, -1)); edges != 8 {
			t.Errorf("%s has %d edges, want 8", format, edges)
		}
	}
}

func BenchmarkTreeOf50000Grants(b *testing.B) {
	trace := swarm(50_000)
	for b.Loop() {
		_ = render.FromTrace(trace, false).Write(&strings.Builder{}, "tree")
	}
}
