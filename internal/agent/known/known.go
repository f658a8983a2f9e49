// Package known lists the agents whose sub-agents can be told apart, and the model APIs whose answers are read.
package known

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/agent/anthropic"
	"github.com/zanjir/zanjir/internal/agent/claudecode"
	"github.com/zanjir/zanjir/internal/agent/codex"
	"github.com/zanjir/zanjir/internal/agent/openai"
)

var agents = []agent.Agent{claudecode.Agent{}, codex.Agent{}}

// Versions names the agents for a user.
const Versions = "Claude Code " + claudecode.Tested + " and Codex " + codex.Tested

// Dialect returns a reader for one answer of a route's model_api.
func Dialect(api string) answer.Dialect {
	switch api {
	case "messages":
		return &anthropic.Messages{}
	case "responses":
		return &openai.Responses{}
	default:
		return &openai.Chat{}
	}
}

// Identify returns the agent that made a model call, or nil if it is none that is known.
func Identify(h http.Header) (agent.Agent, agent.Identity) {
	for _, a := range agents {
		if id, ok := a.Identify(h); ok {
			return a, id
		}
	}
	return nil, agent.Identity{}
}

// ProcessMark returns all that any agent has put on a process. One agent may run in another's shell.
func ProcessMark(args, environ []string) (all agent.Mark) {
	for _, a := range agents {
		m := a.ProcessMark(args, environ)
		all.Thread += m.Thread
		all.Call += m.Call
		all.Command += m.Command
		all.Relay = all.Relay || m.Relay
	}
	return all
}

// IsAgent reports whether a program is one of the agents.
func IsAgent(program string) bool {
	return slices.ContainsFunc(agents, func(a agent.Agent) bool { return a.Program() == program })
}

// Optional reports whether a request is one that an agent makes for its own sake, and works without.
func Optional(method, host, path string) bool {
	return slices.ContainsFunc(agents, func(a agent.Agent) bool { return a.Errand(method, host, path) == agent.Optional })
}

// Wait shortens the wait for an approval, if a tool would give up sooner and its model never hear why.
func Wait(tool string, wait time.Duration) time.Duration {
	for _, a := range agents {
		wait = min(wait, cmp.Or(a.Patience(tool), wait))
	}
	return wait
}

// Keys returns how each agent takes a key with the given value.
func Keys(value string, getenv func(string) string) (keys []agent.Key) {
	for _, a := range agents {
		keys = append(keys, a.Key(value, getenv))
	}
	return keys
}
