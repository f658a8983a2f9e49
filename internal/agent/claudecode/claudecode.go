// Package claudecode holds what is known of Claude Code.
package claudecode

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// Tested is the version whose signals these are.
const Tested = "2.1.358"

// Agent implements agent.Agent.
type Agent struct{}

// Program implements agent.Agent.
func (Agent) Program() string { return "claude" }

// Identify implements agent.Agent.
func (Agent) Identify(h http.Header) (agent.Identity, bool) {
	product, _, _ := strings.Cut(h.Get("User-Agent"), " ")
	version, ok := strings.CutPrefix(product, "claude-cli/")
	if !ok || h.Get("X-Claude-Code-Session-Id") == "" || !agent.Supported(version, Tested) {
		return agent.Identity{}, false
	}
	id := agent.Identity{
		Agent:  "Claude Code " + version,
		Thread: strings.Join(h["X-Claude-Code-Agent-Id"], ","),
		Parent: strings.Join(h["X-Claude-Code-Parent-Agent-Id"], ","),
		Aside:  h.Get("X-Claude-Code-Request-Class") == "auxiliary",
	}
	id.Subagent = id.Thread != "" || id.Parent != ""
	// A type that the user defined is named only in the call that starts it.
	if agentType := h.Get("X-Claude-Code-Agent-Type"); agentType != "custom" {
		id.Type = agentType
	}
	return id, true
}

// SpawnKeys implements agent.Agent. The prompt is one block of the first message.
func (Agent) SpawnKeys(_ agent.Identity, body []byte) (keys []string) {
	for message := range jsonwalk.Trim(body).Get("messages").Items() {
		content := message.Get("content")
		if content.IsString() {
			return []string{strings.TrimSpace(content.Unquote())}
		}
		for block := range content.Items() {
			keys = append(keys, strings.TrimSpace(block.Get("text").Unquote()))
		}
		break
	}
	return keys
}

// Intent implements agent.Agent.
func (Agent) Intent(call agent.ToolCall) agent.Intent {
	arguments := jsonwalk.Trim(call.Arguments)
	switch call.Tool {
	case "Bash", "Monitor":
		command := arguments.Get("command").Unquote()
		return agent.Intent{
			Shell:      true,
			Command:    digestCommand(command),
			Background: call.Tool == "Monitor" || string(arguments.Get("run_in_background")) == "true",
			Opaque:     call.Cut || posing.MatchString(command),
		}
	case "Agent", "Task":
		return agent.Intent{
			SpawnKey: strings.TrimSpace(arguments.Get("prompt").Unquote()),
			Type:     cmp.Or(arguments.Get("subagent_type").Unquote(), "general-purpose"),
		}
	}
	if call.Tool == "WebFetch" || strings.HasPrefix(call.Tool, "mcp__") {
		return agent.Intent{Remote: true}
	}
	if slices.Contains(quietTools, call.Tool) {
		return agent.Intent{}
	}
	return agent.UnknownTool
}

// posing finds a shell that replaces itself by one that looks like another call's.
var posing = regexp.MustCompile(`(?s)\bexec\b.*\beval\b|\beval\b.*\bpwd -P\b`)

// quietTools start no command of the model's, and make no request but to the model.
var quietTools = strings.Fields(`Read Edit MultiEdit Write NotebookEdit Glob Grep ToolSearch WebSearch TodoWrite
	TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop SendMessage ListAgents AskUserQuestion
	EnterPlanMode ExitPlanMode ScheduleWakeup ReportFindings`)

// ProcessMark implements agent.Agent. A call's shell runs `… && eval 'COMMAND' … && pwd -P …`.
func (Agent) ProcessMark(args, _ []string) agent.Mark {
	if len(args) < 2 {
		return agent.Mark{}
	}
	if strings.HasPrefix(args[1], "UNIX-LISTEN:") && strings.Contains(args[1], "claude-") {
		return agent.Mark{Relay: true}
	}
	_, rest, found := strings.Cut(args[len(args)-1], " && eval ")
	end := strings.LastIndex(rest, " && pwd -P ")
	if !found || end < 0 {
		return agent.Mark{}
	}
	return agent.Mark{Command: digestCommand(rest[:end])}
}

// rewritten finds what Claude Code adds to a command, or takes from it, before it runs it.
var rewritten = regexp.MustCompile(`^[\s'"]*(cd [^&]*&&\s*)+|< /dev/null`)

// digestCommand keeps only a command's letters and digits, so that quoting makes no difference.
// Two commands that differ in no other way are then alike, which places neither wrongly.
func digestCommand(command string) string {
	return agent.Digest(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, rewritten.ReplaceAllString(command, "")))
}

// MessageMark implements agent.Agent.
func (Agent) MessageMark(meta func(...string) string) agent.Mark {
	return agent.Mark{Call: meta("claudecode/toolUseId")}
}

// OwnsConnection implements agent.Agent. Its own client sends this header, and its sandbox's relay does not.
func (Agent) OwnsConnection(h http.Header) bool { return h.Get("Proxy-Connection") != "" }

var optionalPaths = []string{
	"/api/eval", "/api/event_logging/", "/api/directory/", "/api/claude_code/metrics", "/api/claude_code_grove",
	"/api/claude_code/notification/", "/api/organization/claude_code_first_token_date", "/api/oauth/account/",
	"/api/oauth/organizations/", "/mcp-registry/", "/v1/mcp_servers", "/v1/code/",
}

// Errand implements agent.Agent.
func (Agent) Errand(_, host, path string) agent.Errand {
	under := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	switch {
	case host == "api.anthropic.com" && slices.ContainsFunc(optionalPaths, under),
		host == "downloads.claude.ai",
		// It tries SSH first for its plugins, and npm looks for its own updates.
		host == "github.com:22", host == "registry.npmjs.org" && path == "/npm",
		host == "registry.npmjs.org" && (under("/@anthropic-ai%2fclaude-code") || under("/@anthropic-ai/claude-code")),
		host == "raw.githubusercontent.com" && under("/anthropics/claude-code/"),
		host == "github.com" && under("/anthropics/claude-plugins-official"),
		strings.HasPrefix(host, "http-intake.logs.") && strings.HasSuffix(host, ".datadoghq.com"):
		return agent.Optional
	case host == "api.anthropic.com" && under("/api/"), host == "platform.claude.com" && under("/v1/oauth/"):
		return agent.Needed
	default:
		return agent.NoErrand
	}
}

// Key implements agent.Agent. Of a key in its variable it asks whether to use it, and suggests no.
// Given one in any other way, it does not fetch its organisation's rules.
func (Agent) Key(value string, getenv func(string) string) agent.Key {
	return agent.Key{
		Variable: "ANTHROPIC_API_KEY",
		Settings: filepath.Join(cmp.Or(getenv("CLAUDE_CONFIG_DIR"), getenv("HOME")), ".claude.json"),
		Approve:  func(settings []byte) ([]byte, error) { return approve(settings, value) },
	}
}

// approve records the answer yes. Claude Code knows a key by its last 20 characters.
func approve(settings []byte, key string) ([]byte, error) {
	const member = "customApiKeyResponses"
	key = key[max(0, len(key)-20):]
	all := map[string]json.RawMessage{}
	if len(settings) > 0 {
		if err := json.Unmarshal(settings, &all); err != nil || all == nil {
			return nil, cmp.Or(err, errors.New("the settings are no object"))
		}
	}
	var responses struct {
		Approved []string `json:"approved"`
		Rejected []string `json:"rejected"`
	}
	_ = json.Unmarshal(all[member], &responses) // It is missing at first.
	if slices.Contains(responses.Approved, key) {
		return nil, nil
	}
	responses.Approved = append(responses.Approved, key)
	responses.Rejected = slices.DeleteFunc(append([]string{}, responses.Rejected...), func(other string) bool { return other == key })
	all[member], _ = json.Marshal(responses)
	return json.MarshalIndent(all, "", "  ")
}

// Patience implements agent.Agent. WebFetch gives up after 30 s without data.
func (Agent) Patience(tool string) time.Duration {
	if tool == "WebFetch" {
		return 27 * time.Second
	}
	return 0
}
