package collapse_test

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query/collapse"
)

// someTrace draws a tree of workers and tool calls from so few choices that many are alike.
func someTrace(t *rapid.T) *zanjir.Trace {
	trace := &zanjir.Trace{Steps: []zanjir.Step{{ID: "root", TaskID: "task"}}}
	rarely := func(odd, usual string) string {
		return rapid.SampledFrom([]string{usual, usual, usual, usual, odd}).Draw(t, odd)
	}
	for i := range rapid.IntRange(1, 60).Draw(t, "steps") {
		parent := rapid.SampledFrom(trace.Steps[:min(len(trace.Steps), 5)]).Draw(t, "parent")
		step := zanjir.Step{ID: fmt.Sprint(i), TaskID: "task", Parent: parent.ID, Name: fmt.Sprint("worker-", i), Tool: rarely("Bash", "")}
		trace.Steps = append(trace.Steps, step)
		for range rapid.IntRange(0, 2).Draw(t, "targets") {
			trace.Targets = append(trace.Targets, zanjir.Target{
				TaskID: "task", StepID: step.ID, Count: 1, Target: rarely("b.test", "a.test"),
				Decision: rarely("deny", "allow"), Effect: rarely("write", "read"), Credential: rarely("key", ""),
			})
		}
	}
	return trace
}

// notable returns the kinds of write, denial and use of a credential on a branch.
func notable(b *collapse.Branch) map[string]bool {
	kinds := map[string]bool{}
	collapse.Group{b}.Walk(func(b *collapse.Branch) {
		for _, t := range b.Targets {
			if t.Decision == "deny" || t.Effect == "write" || t.Credential != "" {
				kinds[fmt.Sprint(t.Target, t.Decision, t.Effect, t.Credential)] = true
			}
		}
	})
	return kinds
}

func TestNoGroupHidesAWriteADenialOrACredential(t *testing.T) {
	collapsed := 0
	rapid.Check(t, func(t *rapid.T) {
		trace := someTrace(t)
		var counted uint64
		groups := collapse.Groups(collapse.New(trace, collapse.Focus{}).Roots["task"])
		for i := 0; i < len(groups); i++ {
			group := groups[i]
			groups = append(groups, group.Children()...)
			collapsed += len(group) - 1
			for _, d := range group.Deeds() {
				counted += d.Count
			}
			for _, b := range group {
				if !maps.Equal(notable(b), notable(group[0])) {
					t.Fatalf("step %s did %v, and is shown as %s, which did %v", b.Step.ID, notable(b), group[0].Step.ID, notable(group[0]))
				}
			}
		}
		if counted != uint64(len(trace.Targets)) {
			t.Fatalf("%d actions are counted, of %d", counted, len(trace.Targets))
		}
	})
	if collapsed == 0 {
		t.Error("nothing was ever collapsed")
	}
}
