package place_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/claudecode"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// These tests play the launcher and Claude Code against the real server, so that they
// can do what neither would. The real ones are in e2e/agents.

type object = map[string]any

const launcherKey = "the launcher's key"

const config = `
approval_wait: 0s
services:
  anthropic: {preset: anthropic, upstream: "%[1]s"}
  site:
    url: https://site.example
    upstream: "%[1]s"
    routes: [{match: "GET /{page}", scope: site.read}, {match: "POST /{page}", scope: site.write}]
profiles:
  narrow: {allow: [anthropic.*, "site.read:page=open*"]}
  counted: {allow: [anthropic.*, site.read], budget: [site.read=1]}
`

type fixture struct {
	*servertest.Server
	t    *testing.T
	root *zanjir.Issued
	// url is the node that requests go to.
	url   string
	began time.Time
	// claude is the agent's own process. It is nil where there is no launcher.
	claude []agent.Process
	pids   int
}

// modelAPI answers a model call with the member answer of its body.
func modelAPI(w http.ResponseWriter, r *http.Request) {
	var call struct{ Answer string }
	_ = json.NewDecoder(r.Body).Decode(&call)
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, call.Answer)
}

func newServer(t *testing.T) *servertest.Server {
	upstream := httptest.NewServer(http.HandlerFunc(modelAPI))
	t.Cleanup(upstream.Close)
	return servertest.New(t, fmt.Sprintf(config, upstream.URL))
}

func start(t *testing.T, rules map[string]string) *fixture {
	t.Parallel()
	return launch(t, newServer(t), zanjir.Terms{Subagents: rules, Launcher: task.HashOf(launcherKey).String()})
}

func launch(t *testing.T, s *servertest.Server, terms zanjir.Terms) *fixture {
	f := &fixture{Server: s, t: t, url: s.URL, began: time.Now().Add(-time.Hour)}
	terms.Allow = []string{"anthropic.messages", "site.*"}
	f.root = must.Get(s.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: terms}))
	if terms.Launcher != "" {
		f.claude = []agent.Process{{PID: 1}}
	}
	return f
}

// child starts a process below another, with a mark.
func (f *fixture) child(parent []agent.Process, mark agent.Mark) []agent.Process {
	f.pids++
	return append(slices.Clone(parent), agent.Process{PID: 1 + f.pids, Start: time.Since(f.began), Mark: mark})
}

// shell starts the process that Claude Code would for a command.
func (f *fixture) shell(command string) []agent.Process {
	args := []string{"bash", "-c", "source snapshot && eval '" + command + "' < /dev/null && pwd -P >| /tmp/cwd"}
	return f.child(f.claude, claudecode.Agent{}.ProcessMark(args, nil))
}

// detached returns a process that has left its ancestors.
func (f *fixture) detached() []agent.Process { return f.child(nil, agent.Mark{}) }

// A reply is the gateway's answer, with the record of the request.
type reply struct {
	zanjir.Action
	status int
	body   string
}

func (f *fixture) send(from []agent.Process, method, path string, body any, header http.Header) reply {
	f.t.Helper()
	r := must.Get(http.NewRequest(method, f.url+path, bytes.NewReader(must.Get(json.Marshal(body)))))
	for name, values := range header {
		r.Header[name] = values
	}
	r.Header.Set("Authorization", "Bearer "+f.root.Token)
	r.Header.Set("Content-Type", "application/json")
	if from != nil && header[agent.ReportHeader] == nil {
		report := agent.Report{Key: launcherKey, Now: time.Since(f.began), Lineage: from, Rooted: from[0].PID == 1}
		r.Header.Set(agent.ReportHeader, report.Encode())
	}
	r.Close = true
	resp := must.Get(http.DefaultClient.Do(r))
	defer resp.Body.Close()
	got := reply{status: resp.StatusCode, body: string(must.Get(io.ReadAll(resp.Body)))}
	for _, a := range f.Actions(zanjir.ActionQuery{Task: f.root.TaskID}) {
		if a.ID == resp.Header.Get("Zanjir-Action") {
			got.Action = a
		}
	}
	return got
}

func (f *fixture) get(from []agent.Process, page string) reply {
	f.t.Helper()
	return f.send(from, "GET", "/s/site/"+page, nil, nil)
}

func as(subagent string) http.Header {
	h := http.Header{"User-Agent": {"claude-cli/" + claudecode.Tested}, "X-Claude-Code-Session-Id": {"s"}}
	if subagent != "" {
		h.Set("X-Claude-Code-Agent-Id", subagent)
	}
	return h
}

// ask makes a model call, which carries the results of earlier calls and gets the given answer.
func (f *fixture) ask(from []agent.Process, h http.Header, answer string, results ...string) reply {
	f.t.Helper()
	first := object{"role": "user", "content": "prompt of " + h.Get("X-Claude-Code-Agent-Id")}
	messages := []object{first}
	for _, id := range results {
		messages = append(messages, object{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": id}}})
	}
	body := object{"model": "m", "messages": messages, "answer": answer}
	return f.send(from, "POST", "/s/anthropic/v1/messages", body, h)
}

func answerOf(calls ...object) string {
	answer := object{"content": calls, "stop_reason": "tool_use", "usage": object{"input_tokens": 3, "output_tokens": 2}}
	if len(calls) == 0 {
		answer["stop_reason"] = "end_turn"
	}
	return string(must.Get(json.Marshal(answer)))
}

func use(id, tool string, input object) object {
	return object{"type": "tool_use", "id": id, "name": tool, "input": input}
}

func bash(id, command string) object { return use(id, "Bash", object{"command": command}) }

// subagent has the main conversation start one of a type, whose first answer asks for some calls. It returns its grant.
func (f *fixture) subagent(id, agentType string, calls ...object) string {
	f.t.Helper()
	f.ask(f.claude, as(""), answerOf(use("start_"+id, "Agent", object{"prompt": "prompt of " + id, "subagent_type": agentType})))
	first := f.ask(f.claude, as(id), answerOf(calls...))
	f.expect(first, "allow claimed", first.GrantID)
	return first.GrantID
}

// expect checks a request's decision or reason, its basis and its grant.
func (f *fixture) expect(r reply, want, grant string) {
	f.t.Helper()
	got := r.Decision
	if r.Reason != "" {
		got = r.Reason
	}
	if got += " " + r.Basis; got != want || r.GrantID != grant {
		f.t.Errorf("%s: got %s on %s, want %s on %s\n%s", r.Path, got, r.GrantID, want, grant, r.body)
	}
}

func (f *fixture) grant(id string) zanjir.Grant {
	grants := must.Get(f.Owner.Trace(f.t.Context(), zanjir.TraceQuery{Subject: f.root.TaskID})).Grants
	return grants[slices.IndexFunc(grants, func(g zanjir.Grant) bool { return g.ID == id })]
}

func (f *fixture) revoke(grant string) {
	must.Get(f.Owner.Revoke(f.t.Context(), zanjir.RevokeRequest{Subject: grant, Reason: "test"}))
}
