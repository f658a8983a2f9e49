// Package agent answers one question: which sub-agent and tool call sent this request?
//
// A coding agent runs its sub-agents in one process, under one token. Three
// things still tell them apart:
//
//   - Each model call carries the sub-agent's id. An [Agent] reads it.
//   - Each model's answer lists the tool calls that come next. Package answer reads them.
//   - The launcher sees which process opened each connection, and sends a [Report].
//
// Package place puts these together. All that is known of one agent is in one
// package, which implements Agent and is listed in package known.
package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"time"

	"golang.org/x/mod/semver"
)

// An Agent is what is known of one program. It keeps no state.
type Agent interface {
	// Program is the name by which it is started.
	Program() string
	// Identify reads the headers of a model call. It reports false if the call is
	// not from a version of this agent that is known.
	Identify(h http.Header) (Identity, bool)
	// SpawnKeys returns texts from a sub-agent's first model call, one of which is
	// the SpawnKey of the tool call that started it.
	SpawnKeys(id Identity, body []byte) []string
	// Intent says what a tool call will do.
	Intent(call ToolCall) Intent
	// Patience is how long a request of a tool may be held, if it gives up sooner than most. It is otherwise 0.
	Patience(tool string) time.Duration
	// ProcessMark reads what the agent has put on a process that it started.
	ProcessMark(args, environ []string) Mark
	// MessageMark reads what it has put into an MCP message. meta returns the text at a path in _meta.
	MessageMark(meta func(path ...string) string) Mark
	// OwnsConnection tells from the headers that opened a connection to the proxy whether
	// the agent made it for itself, and not as the relay of its sandbox.
	OwnsConnection(h http.Header) bool
	// Errand reports whether a request is one that the agent makes for its own sake.
	Errand(method, host, path string) Errand
	// Key says how the agent takes a key without asking its user.
	Key(value string, getenv func(string) string) Key
}

// A Key is a way to give an agent its model's key, where a variable will not do in a terminal.
type Key struct {
	// Variable is where the key would otherwise be.
	Variable string
	// Login, if set, is the path of a login file, and Content is that file for this key.
	Login   string
	Content []byte
	// Settings, if set, is the path of the file in which the agent notes that its user has approved
	// a key. Approve returns that file with the note, or nil if it has the note already.
	Settings string
	Approve  func(settings []byte) ([]byte, error)
}

// An Identity says whose a model call is.
type Identity struct {
	// Agent is the program's name and version.
	Agent string
	// Thread is the agent's id for the conversation. The main one's may be empty.
	Thread string
	// Subagent says that it is not the main one. Parent is then the Thread of the
	// sub-agent that started it, or "" if the main conversation did.
	Subagent bool
	Parent   string
	// Name and Type are a sub-agent's, as far as the headers give them.
	Name, Type string
	// Aside marks a call that is no turn of the conversation, such as for a summary.
	Aside bool
}

// A ToolCall is what a model's answer asks for.
type ToolCall struct {
	ID, Tool string
	// Arguments are JSON or, for a tool that takes free text, that text.
	Arguments []byte
	// Cut says that the arguments were too long to keep.
	Cut bool
}

// An Intent is what a tool call will do, as far as that bears on requests.
type Intent struct {
	// Shell says that it starts processes. Command is then their Mark's, if they have one,
	// and Background says that they go on after its result.
	Shell      bool
	Command    string
	Background bool
	// Script says that it makes tool calls of its own, whose ids the model never sees.
	Script bool
	// Remote says that the agent, or a tool server of its, makes requests for it.
	Remote bool
	// Opaque says that its processes may carry any mark, so each from its time may be its own.
	Opaque bool
	// SpawnKey is set if it starts a sub-agent, whose type is then Type if it names one.
	SpawnKey, Type string
}

// UnknownTool is the Intent of a tool of which nothing is known. It may run commands and make requests.
var UnknownTool = Intent{Shell: true, Remote: true}

// A Mark is what a process or a message shows of the tool call that it serves.
type Mark struct {
	// Thread and Call are ids that it carries.
	Thread string `json:"thread,omitempty"`
	Call   string `json:"call,omitempty"`
	// Command is a Digest of its shell command.
	Command string `json:"command,omitempty"`
	// Relay marks a process by which a sandbox's connections pass through the agent's own.
	Relay bool `json:"relay,omitempty"`
}

// An Errand is a kind of request that an agent makes for its own sake.
type Errand uint8

// The kinds of errand.
const (
	NoErrand Errand = iota
	// Needed is one that it cannot do without, such as renewing its login.
	Needed
	// Optional is one that it works without, such as telemetry.
	Optional
)

// Digest stands for a text that is compared and never kept.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Supported reports whether a version is the one that was tested, or a later one of the same major version.
func Supported(version, tested string) bool {
	version, _, _ = strings.Cut("v"+version, "-")
	return semver.Major(version) == semver.Major("v"+tested) && semver.Compare(version, "v"+tested) >= 0
}
