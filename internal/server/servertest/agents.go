package servertest

import (
	"fmt"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A CodingRun names the parts of the task that AppendCodingRun wrote.
type CodingRun struct {
	Task string
	// Pusher is the one nested sub-agent, which wrote to git.example. Push is that
	// action, and Asked is the model call that asked for its tool call.
	Pusher, Push, Asked string
	// Unplaced is an action that the root or Pusher sent.
	Unplaced string
}

// AppendCodingRun writes a task as a coding agent leaves it, straight to the ledger: so many
// sub-agents that each fetch one host, and so many shell commands of the root that each read another.
func (s *Server) AppendCodingRun(subagents, commands int) (run CodingRun) {
	s.t.Helper()
	run.Task = s.Open("web.read", "web.write").TaskID
	id := task.ID(run.Task)
	s.must(s.Node.Ledger().Append(s.t.Context(), id, func(w *ledger.Writer) error {
		var failed error
		add := func(body task.Body) task.Ref {
			if err := w.Add(body); err != nil && failed == nil {
				failed = err
			}
			return w.State.Head.Seq
		}
		request := func(grant, step task.Ref, target string) *task.Action {
			return &task.Action{
				Grant: grant, Step: step, Target: target, Scope: "web.read", Method: "GET", Path: "/",
				Basis: task.Claimed, Program: "curl",
			}
		}
		toolCall := func(grant task.Ref, tool string, usage task.Usage) (step, asked task.Ref) {
			asked = add(&task.Action{
				Grant: grant, Step: grant, Target: "model.example", Scope: "web.read", Method: "POST", Path: "/messages",
				Credential: "model-key",
			})
			add(&task.Outcome{Action: asked, Status: 200, Grant: grant, Usage: usage})
			call := task.ToolCall{Tool: tool, CallID: fmt.Sprint("toolu_", asked), ModelAction: asked}
			return add(&task.StepDeclared{Grant: grant, Parent: grant, Name: tool, ToolCall: call}), asked
		}
		usual := task.Usage{InputTokens: 1000, OutputTokens: 10}
		subagent := func(parent task.Ref, kind, name string, allow ...string) task.Ref {
			step, _ := toolCall(parent, "Agent", usual)
			terms := task.Terms{Actor: kind, Allow: allow, Expires: w.State.Grant(task.Root).Expires}
			return add(&task.Granted{Terms: terms, Parent: parent, Step: step, AgentID: name, AgentType: kind, Host: task.Root})
		}
		for i := range commands {
			step, _ := toolCall(task.Root, "Bash", usual)
			add(request(task.Root, step, fmt.Sprintf("mirror%d.example", i)))
		}
		for i := range subagents {
			grant := subagent(task.Root, "Explore", fmt.Sprint("a", i), "web.read")
			step, _ := toolCall(grant, "WebFetch", usual)
			fetch := request(grant, step, "wiki.example")
			fetch.Path = fmt.Sprint("/page/", i)
			fetch.Basis = task.Matched
			fetch.Program = ""
			add(fetch)
		}
		lead := subagent(task.Root, "general-purpose", "lead", "web.read", "web.write:host=*.example")
		pusher := subagent(lead, "publisher", "pusher", "web.read", "web.write:host=git.example")
		step, asked := toolCall(pusher, "Bash", task.Usage{InputTokens: 2500, Partial: true})
		push := request(pusher, step, "git.example")
		push.Program = "git"
		push.Method = "POST"
		push.Scope = "web.write"
		push.Fields = permission.Fields{{Name: "host", Values: []permission.Value{{Text: push.Target}}}}
		run.Push = id.Name(task.ActionPrefix, add(push))
		unplaced := request(task.Root, task.Root, "stray.example")
		unplaced.Basis = task.Unplaced
		unplaced.Among = []task.Ref{pusher}
		run.Unplaced = id.Name(task.ActionPrefix, add(unplaced))
		run.Pusher = id.Name(task.GrantPrefix, pusher)
		run.Asked = id.Name(task.ActionPrefix, asked)
		return failed
	}))
	return run
}
