package suggest_test

import (
	"fmt"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// The sub-agents are appended as the gateway would, since only a real agent can start one.
func TestEachTypeOfSubagentGetsAProfile(t *testing.T) {
	f := start(t, services)
	// Its own document, since the suggestion has the key profiles too.
	f.config += "profiles: {pinger: {allow: [app.ping]}}\n---\n"
	f.WriteConfig(f.config)
	must.Do(t, f.Node.Reload())
	root := must.Get(f.grant(nil, zanjir.Terms{Allow: []string{"app.*"}, Subagents: map[string]string{"unseen": "pinger"}}, ""))
	must.Do(t, f.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(w *ledger.Writer) error {
		subagent := func(id, agentType string) task.Ref {
			terms := task.Terms{Actor: id, Allow: []string{"app.ping", "app.read"}, Expires: w.State.Task.Expires}
			must.Get(0, w.Add(&task.Granted{
				Terms: terms, Parent: task.Root, Step: task.Root, Host: task.Root, AgentID: id, AgentType: agentType,
			}))
			return w.State.Head.Seq
		}
		read := func(by task.Ref, doc string) *task.Action {
			return &task.Action{Grant: by, Step: by, Scope: "app.read", Fields: permission.Fields{permission.Text("doc", doc)}}
		}
		first, second, planner := subagent("one", "Explore"), subagent("two", "explore"), subagent("three", "Plan")
		unplaced := read(task.Root, "unplaced")
		unplaced.Among = []task.Ref{planner}
		copying := read(first, "a")
		copying.AlsoScope = "app.ping"
		for _, a := range []*task.Action{copying, read(second, "b"), unplaced} {
			must.Get(0, w.Add(a))
		}
		unknown := subagent("four", "")
		return w.Add(&task.Action{Grant: unknown, Step: unknown, Scope: "app.ping"})
	}))
	s := f.adoptWith(zanjir.SuggestQuery{Tasks: []string{root.TaskID}, Name: "job"})
	got := fmt.Sprint(s.Profiles[0].Subagents)
	for _, p := range s.Profiles[1:] {
		got += fmt.Sprint(" ", p.Name, p.Allow)
	}
	const want = "map[*:job/other Explore:job/Explore Plan:job/Plan unseen:pinger] job/Explore[app.ping app.read:doc=a|b] " +
		"job/Plan[app.ping app.read:doc=unplaced] job/other[app.ping]"
	if got != want {
		t.Errorf("got %s", got)
	}
	r := zanjir.SimulateRequest{Tasks: []string{root.TaskID}, Profile: "job"}
	if again := must.Get(f.Owner.Simulate(t.Context(), r)); again.Allowed != 4 {
		t.Errorf("under its own profiles: %+v", again)
	}
	r.Subagents = map[string]string{"Plan": "pinger"}
	if narrowed := must.Get(f.Owner.Simulate(t.Context(), r)); narrowed.Denied != 1 || narrowed.Findings[0].Actor != "agent" {
		t.Errorf("if Plan cannot read: %+v", narrowed)
	}
}
