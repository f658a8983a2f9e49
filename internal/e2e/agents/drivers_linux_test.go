package agents_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// A driver says how one agent is started, and how its model asks for each kind of tool.
type driver struct {
	preset string
	// setUp gives it the tool server, in its own settings.
	setUp    func(w *world)
	headless []string
	shell    func(id, command string) toolCall
	// spawn starts a sub-agent that plays a script. For Codex, the script's name is its type.
	spawn func(id, script, agentType string) toolCall
	look  func(id, topic string) toolCall
	// fetch is nil if the agent has no such tool.
	fetch func(id, url string) toolCall
	// shellBasis is how a command's requests are placed.
	shellBasis string
}

var claude = driver{
	preset: "anthropic",
	setUp: func(w *world) {
		w.write(".claude.json", `{"mcpServers": {"notes": {"type": "http", "url": "https://notes.example/mcp"}}}`)
		for _, name := range []string{"narrow", "wide"} {
			w.write(".claude/agents/"+name+".md", "---\nname: "+name+"\ndescription: A helper.\n---\nHelp.\n")
		}
	},
	headless: []string{"claude", "--allowedTools", "Bash,WebFetch,mcp__notes", "-p"},
	shell: func(id, command string) toolCall {
		return toolCall{id: id, tool: "Bash", arguments: object{"command": command}}
	},
	spawn: func(id, script, agentType string) toolCall {
		return toolCall{id: id, tool: "Agent", arguments: object{"description": "help", "subagent_type": agentType, "prompt": prompt(script)}}
	},
	look: func(id, topic string) toolCall {
		return toolCall{id: id, tool: "mcp__notes__look", arguments: object{"topic": topic}}
	},
	fetch: func(id, url string) toolCall {
		return toolCall{id: id, tool: "WebFetch", arguments: object{"url": url, "prompt": "Sum it up."}}
	},
	shellBasis: "matched",
}

var codex = driver{
	preset: "openai",
	setUp: func(w *world) {
		w.write(".codex/config.toml", "[mcp_servers.notes]\nurl = \"https://notes.example/mcp\"\n")
	},
	headless: []string{"codex", "exec", "-s", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"},
	shell: func(id, command string) toolCall {
		return toolCall{id: id, tool: "exec_command", arguments: object{"cmd": command, "yield_time_ms": 30000}}
	},
	spawn: func(id, script, _ string) toolCall {
		return toolCall{id: id, namespace: "collaboration", tool: "spawn_agent",
			arguments: object{"task_name": script, "fork_turns": "none", "message": prompt(script)}}
	},
	look: func(id, topic string) toolCall {
		return toolCall{id: id, namespace: "mcp__notes", tool: "look", arguments: object{"topic": topic}}
	},
	shellBasis: "claimed",
}

// codexScripted is Codex as its own models use it: they call its tools from JavaScript.
// It has no sandbox of its own here, so a command's shell is the agent's child.
var codexScripted = func() driver {
	d := codex
	d.headless = []string{"codex", "exec", "-s", "danger-full-access"}
	script := func(id, format string, argument string) toolCall {
		return toolCall{id: id, tool: "exec", arguments: object{"js": "// @exec: {\"yield_time_ms\": 60000}\n" + fmt.Sprintf(format, argument)}}
	}
	d.shell = func(id, command string) toolCall {
		return script(id, "text(await tools.exec_command({cmd: %q, yield_time_ms: 30000}))", command)
	}
	d.look = func(id, topic string) toolCall {
		return script(id, "text(await tools.mcp__notes__look({topic: %q}))", topic)
	}
	return d
}()

const config = `
services:
  notes:
    mcp: {url: "https://notes.example/mcp"}
    tools: {look: {scope: notes.read, effect: read, fields: {topic: args.topic}}}
profiles:
  narrow: {allow: [MODEL.*, "web.read:host=open.example"]}
`

// eachAgent runs a test once for each way of running an agent, after `zanjir service add`.
func eachAgent(t *testing.T, test func(*world, driver)) {
	for name, d := range map[string]driver{"claude": claude, "codex": codex, "codex_scripted": codexScripted} {
		t.Run(name, func(t *testing.T) {
			if isolated(t) {
				test(start(t, d), d)
			}
		})
	}
}

func start(t *testing.T, d driver) *world {
	w := newWorld(t)
	w.succeed(storedKey, "zanjir", "service", "add", d.preset)
	w.configure(strings.ReplaceAll(config, "MODEL", d.preset))
	d.setUp(w)
	return w
}

// run plays the script root with the agent, headless, under the profile coding and more.
func (w *world) run(d driver, flags ...string) string {
	w.t.Helper()
	args := []string{"run", "--profile", "coding", "--allow", "web.read:host=*.example", "--allow", "notes.read"}
	return w.succeed("", "zanjir", slices.Concat(args, flags, []string{"--"}, d.headless, []string{prompt("root")})...)
}

func calls(all ...toolCall) turn { return turn{calls: all} }

// after is a last word that waits until other scripts have had theirs.
func (w *world) after(scripts ...string) turn {
	return turn{before: func() { w.await(func() bool { return w.model.finished(scripts...) }) }}
}

// A record is what the last task did.
type record struct {
	t       *testing.T
	trace   *zanjir.Trace
	actions []zanjir.Action
}

func (w *world) record() record {
	id := w.lastTask()
	r := record{t: w.t, trace: must.Get(w.Owner.Trace(w.t.Context(), zanjir.TraceQuery{Subject: id}))}
	r.actions = w.Actions(zanjir.ActionQuery{Task: id})
	return r
}

func (r record) step(id string) zanjir.Step {
	return r.trace.Steps[slices.IndexFunc(r.trace.Steps, func(s zanjir.Step) bool { return s.ID == id })]
}

// startedBy returns the grant of the sub-agent that a tool call started or, for "", the root.
func (r record) startedBy(callID string) zanjir.Grant {
	r.t.Helper()
	for _, g := range r.trace.Grants {
		if g.Parent == "" && callID == "" || g.Parent != "" && r.step(g.ParentStep).CallID == callID {
			return g
		}
	}
	r.t.Fatalf("no grant was started by %s\n%s", callID, r)
	return zanjir.Grant{}
}

// to returns the one action with a path, or with a topic.
func (r record) to(mark string) zanjir.Action {
	r.t.Helper()
	found := slices.DeleteFunc(slices.Clone(r.actions), func(a zanjir.Action) bool {
		return a.Path != mark && !slices.Contains(a.Fields["topic"], any(mark))
	})
	if len(found) != 1 {
		r.t.Fatalf("%d actions are for %s\n%s", len(found), mark, r)
	}
	return found[0]
}

// expect checks that the request with a mark was allowed on a grant and a tool call, which that grant's model asked for.
func (r record) expect(mark string, g zanjir.Grant, callID, basis, program string) {
	r.t.Helper()
	a := r.to(mark)
	step := r.step(a.ParentStep)
	if a.Decision != "allow" || a.GrantID != g.ID || step.CallID != callID || a.Basis != basis || a.Program != program {
		r.t.Fatalf("%s: want it allowed on %s and %s, %s, by %s\n%s", mark, g.ID, callID, basis, program, r)
	}
	asked := slices.IndexFunc(r.actions, func(m zanjir.Action) bool { return m.ID == step.ModelAction })
	if asked < 0 || r.actions[asked].GrantID != g.ID || r.actions[asked].Fields["model"] == nil || step.Tool == "" {
		r.t.Errorf("%s: its step %+v leads to no model call of %s", mark, step, g.ID)
	}
}

func (r record) String() string {
	var b strings.Builder
	for _, a := range r.actions {
		fmt.Fprintln(&b, a.GrantID, a.Actor, r.step(a.ParentStep).CallID, a.Decision, a.Reason, a.Basis, len(a.Among), a.Program,
			a.Method, a.Target+a.Path, a.Fields["topic"])
	}
	return b.String()
}
