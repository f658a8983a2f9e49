package export

import (
	"cmp"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// This file names spans and their attributes by OpenTelemetry's HTTP, GenAI and MCP conventions.

func (s *Span) number(key string, n int64) {
	if s.Numbers == nil {
		s.Numbers = map[string]int64{}
	}
	s.Numbers[key] = n
}

func (s *Span) fail(kind, description string) {
	s.Texts["error.type"] = kind
	s.Error = description
}

// address sets PREFIX.address, and PREFIX.port if the text has one.
func (s *Span) address(prefix, text string) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		s.Texts[prefix+".address"] = strings.Trim(text, "[]")
		return
	}
	s.Texts[prefix+".address"] = host
	if n, err := strconv.ParseInt(port, 10, 64); err == nil {
		s.number(prefix+".port", n)
	}
}

func (s *Span) describeGrant(e zanjir.Event, b *spanBody) {
	s.Name = "invoke_agent " + e.Actor
	s.Texts["gen_ai.operation.name"] = "invoke_agent"
	s.Texts["gen_ai.agent.name"] = e.Actor
	s.Texts["gen_ai.agent.id"] = cmp.Or(b.AgentID, e.GrantID)
	s.Texts["gen_ai.conversation.id"] = e.TaskID
	s.Texts["zanjir.purpose"] = b.Purpose
}

func (s *Span) describeStep(e zanjir.Event, b *spanBody) {
	id := task.ID(e.TaskID)
	s.Name = b.Name
	s.Texts["zanjir.step.id"] = id.Name(task.StepPrefix, e.Seq)
	if b.Tool != "" {
		s.Name = "execute_tool " + b.Tool
		s.Texts["gen_ai.operation.name"] = "execute_tool"
		s.Texts["gen_ai.tool.name"] = b.Tool
		s.Texts["gen_ai.tool.call.id"] = b.CallID
		s.Texts["zanjir.model_action.id"] = id.Name(task.ActionPrefix, b.ModelAction)
	}
}

var knownMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE"}

func (s *Span) describeAction(e zanjir.Event, b *spanBody) {
	s.LinkTrace = b.TraceID
	s.LinkSpan = b.SpanID
	s.Texts["zanjir.action.id"] = e.ActionID
	s.Texts["zanjir.scope"] = b.Scope
	s.Texts["zanjir.decision"] = e.Decision
	s.Texts["zanjir.credential"] = b.Credential
	s.Texts["zanjir.basis"] = task.Basis(b.Basis).String()
	s.Texts["zanjir.program"] = b.Program
	if b.Reason != "" {
		s.fail(b.Reason, "denied: "+b.Reason)
	}
	if !strings.HasPrefix(b.Target, "mcp:") {
		s.address("server", b.Target)
	}
	switch {
	case strings.Contains(b.Method, "/"):
		s.describeMCP(b)
	case slices.Contains(knownMethods, b.Method):
		s.Name = b.Method
		s.Texts["http.request.method"] = b.Method
		s.Texts["url.path"] = b.Path
	default:
		s.Name = "HTTP"
		s.Texts["http.request.method"] = "_OTHER"
		s.Texts["http.request.method_original"] = b.Method
		s.Texts["url.path"] = b.Path
	}
	s.Texts["gen_ai.request.model"] = model(b.Fields)
	if b.Reader != 0 {
		s.describeModelCall()
	}
}

func (s *Span) describeMCP(b *spanBody) {
	s.Name = b.Method + " " + b.Path
	s.Texts["mcp.method.name"] = b.Method
	switch b.Method {
	case "tools/call":
		s.Texts["gen_ai.operation.name"] = "execute_tool"
		s.Texts["gen_ai.tool.name"] = b.Path
	case "prompts/get":
		s.Texts["gen_ai.prompt.name"] = b.Path
	default:
		s.Name = b.Method
	}
}

func (s *Span) describeModelCall() {
	s.Name = strings.TrimSpace("chat " + s.Texts["gen_ai.request.model"])
	s.Texts["gen_ai.operation.name"] = "chat"
	s.Texts["gen_ai.provider.name"], _, _ = strings.Cut(s.Texts["zanjir.scope"], ".")
}

// model returns the recorded field of that name, or "".
func model(recorded json.RawMessage) string {
	var fields permission.Fields
	_ = json.Unmarshal(recorded, &fields) // An action may have none.
	for _, f := range fields {
		if f.Name == "model" && len(f.Values) > 0 {
			return f.Values[0].Text
		}
	}
	return ""
}

func (s *Span) describeOutcome(b *spanBody) {
	if b.Status != 0 && s.Texts["mcp.method.name"] == "" {
		s.number("http.response.status_code", b.Status)
	}
	s.number("http.request.body.size", b.Sent)
	s.number("http.response.body.size", b.Received)
	s.address("network.local", b.Local)
	s.address("network.peer", b.Remote)
	if b.Error != "" {
		s.fail(b.Error, b.Error)
	} else if b.Status >= 400 {
		s.fail(strconv.FormatInt(b.Status, 10), "the upstream refused it or failed")
	}
	if b.InputTokens+b.OutputTokens > 0 || b.Partial {
		s.describeModelCall()
	}
	if b.InputTokens > 0 {
		s.number("gen_ai.usage.input_tokens", b.InputTokens)
	}
	if b.OutputTokens > 0 {
		s.number("gen_ai.usage.output_tokens", b.OutputTokens)
	}
	if b.Partial {
		s.Texts["zanjir.usage"] = "partial"
	}
}
