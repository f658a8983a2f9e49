// Package codex holds what is known of OpenAI's Codex.
package codex

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// Tested is the version whose signals these are.
const Tested = "0.177.3"

// Agent implements agent.Agent.
type Agent struct{}

// Program implements agent.Agent.
func (Agent) Program() string { return "codex" }

// Identify implements agent.Agent.
func (Agent) Identify(h http.Header) (agent.Identity, bool) {
	// The product's name differs among its terminal, headless and editor forms.
	product, _, _ := strings.Cut(h.Get("User-Agent"), " ")
	_, version, _ := strings.Cut(product, "/")
	metadata := jsonwalk.Trim([]byte(h.Get("X-Codex-Turn-Metadata")))
	if h.Get("Thread-Id") == "" || !metadata.IsObject() || !agent.Supported(version, Tested) {
		return agent.Identity{}, false
	}
	kind := metadata.Get("request_kind").Unquote()
	id := agent.Identity{
		Agent:  "Codex " + version,
		Thread: strings.Join(h["Thread-Id"], ","),
		Parent: strings.Join(h["X-Codex-Parent-Thread-Id"], ","),
		Aside:  kind != "" && kind != "turn",
	}
	id.Subagent = id.Parent != ""
	// A name is a path of task names, such as /root/alpha/gamma.
	if above, name := path.Split(metadata.Get("agent_name").Unquote()); id.Subagent && name != "root" {
		id.Name = name
		if above == "/root/" {
			id.Parent = ""
		}
	}
	if id.Parent == h.Get("Session-Id") {
		id.Parent = "" // The main thread's id is the session's.
	}
	return id, true
}

// SpawnKeys implements agent.Agent. No two children of one thread have the same name.
func (Agent) SpawnKeys(id agent.Identity, _ []byte) []string { return []string{id.Name} }

// Intent implements agent.Agent.
func (Agent) Intent(call agent.ToolCall) agent.Intent {
	// A command that changes these variables can make itself look like another call's.
	opaque := call.Cut || bytes.Contains(call.Arguments, []byte("CODEX_T"))
	switch call.Tool {
	case "exec_command", "shell", "shell_command":
		return agent.Intent{Shell: true, Opaque: opaque}
	case "exec", "wait":
		// The first runs JavaScript that calls the other tools, and the second lets it run on.
		return agent.Intent{Shell: true, Script: true, Remote: true, Opaque: opaque}
	case "spawn_agent":
		arguments := jsonwalk.Trim(call.Arguments)
		return agent.Intent{SpawnKey: arguments.Get("task_name").Unquote(), Type: arguments.Get("agent_type").Unquote()}
	}
	if strings.HasPrefix(call.Tool, "mcp__") {
		return agent.Intent{Remote: true}
	}
	if slices.Contains(quietTools, call.Tool) {
		return agent.Intent{}
	}
	return agent.UnknownTool
}

// quietTools start no command of the model's, and make no request but to the model.
var quietTools = strings.Fields(`apply_patch view_image update_plan write_stdin tool_search sleep
	wait_agent send_message followup_task interrupt_agent close_agent list_agents list_agent_models
	request_user_input request_user_input_async send_message_to_user_async`)

// ProcessMark implements agent.Agent.
func (Agent) ProcessMark(_, environ []string) (m agent.Mark) {
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "CODEX_THREAD_ID":
			m.Thread = value
		case "CODEX_TOOL_CALL_ID":
			m.Call = value
		}
	}
	if m.Call == "" {
		return agent.Mark{}
	}
	return m
}

// MessageMark implements agent.Agent.
func (Agent) MessageMark(meta func(...string) string) agent.Mark {
	return agent.Mark{Thread: meta("threadId"), Call: meta("callId")}
}

// OwnsConnection implements agent.Agent. Its sandbox connects by itself.
func (Agent) OwnsConnection(http.Header) bool { return true }

var (
	neededPaths   = []string{"/backend-api/wham/config/", "/backend-api/wham/accounts/check", "/backend-api/codex/responses"}
	githubMirrors = []string{"/openai/plugins", "/repos/openai/plugins", "/openai/codex/", "/repos/openai/codex/releases"}
)

// Errand implements agent.Agent.
func (Agent) Errand(method, host, path string) agent.Errand {
	under := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	// Its background server still listens for the terminal's own tools when the terminal has gone.
	if strings.HasPrefix(host, "127.0.0.1:") && path == "/mcp" && method != http.MethodPost {
		return agent.Optional
	}
	switch host {
	case "auth.openai.com":
		return agent.Needed
	case "ab.chatgpt.com":
		return agent.Optional
	case "chatgpt.com":
		if slices.ContainsFunc(neededPaths, under) {
			return agent.Needed
		} else if under("/backend-api/") {
			return agent.Optional
		}
	case "github.com", "api.github.com", "raw.githubusercontent.com":
		if slices.ContainsFunc(githubMirrors, under) {
			return agent.Optional
		}
	case "registry.npmjs.org":
		if under("/@openai%2fcodex") || under("/@openai/codex") {
			return agent.Optional
		}
	}
	return agent.NoErrand
}

// Key implements agent.Agent. Only `codex exec` reads the variable.
func (Agent) Key(value string, getenv func(string) string) agent.Key {
	folder := cmp.Or(getenv("CODEX_HOME"), filepath.Join(getenv("HOME"), ".codex"))
	content, _ := json.Marshal(map[string]string{"auth_mode": "apikey", "OPENAI_API_KEY": value})
	return agent.Key{Variable: "CODEX_API_KEY", Login: filepath.Join(folder, "auth.json"), Content: content}
}

// Patience implements agent.Agent.
func (Agent) Patience(string) time.Duration { return 0 }
