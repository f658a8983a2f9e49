// Package openai reads the answers of OpenAI's Responses and Chat Completions APIs.
package openai

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// Responses implements answer.Dialect.
type Responses struct {
	// itemsSeen says that the output came item by item, so the last event only repeats it.
	itemsSeen bool
}

// deltas begin the events that a finished item repeats.
var deltas = [][]byte{
	[]byte(`{"type":"response.output_text.delta"`), []byte(`{"type":"response.reasoning_summary_text.delta"`),
	[]byte(`{"type":"response.function_call_arguments.delta"`), []byte(`{"type":"response.custom_tool_call_input.delta"`),
}

// Delta implements answer.Dialect.
func (*Responses) Delta(event []byte, _ *answer.Answer) bool {
	return slices.ContainsFunc(deltas, func(start []byte) bool { return bytes.HasPrefix(event, start) })
}

// Event implements answer.Dialect.
func (r *Responses) Event(e jsonwalk.Value, a *answer.Answer) {
	switch kind := e.Get("type").Unquote(); kind {
	case "response.output_item.done":
		r.itemsSeen = true
		addItem(e.Get("item"), a)
	case "response.completed", "response.incomplete", "response.failed":
		r.Whole(e.Get("response"), a)
		a.Final = a.Final && kind == "response.completed"
	}
}

// Whole implements answer.Dialect.
func (r *Responses) Whole(body jsonwalk.Value, a *answer.Answer) {
	if !r.itemsSeen {
		for item := range body.Get("output").Items() {
			addItem(item, a)
		}
	}
	count(body.Get("usage"), "input_tokens", "output_tokens", a)
	a.Complete = true
	a.Final = cmp.Or(body.Get("status").Unquote(), "completed") == "completed" && string(body.Get("end_turn")) != "false"
}

// addItem notes an item of output, if it is a call that the client runs.
func addItem(item jsonwalk.Value, a *answer.Answer) {
	id := item.Get("call_id").Unquote()
	if id == "" || item.Get("execution").Unquote() == "server" {
		return
	}
	kind := item.Get("type").Unquote()
	tool := cmp.Or(item.Get("name").Unquote(), strings.TrimSuffix(kind, "_call"))
	if namespace := item.Get("namespace").Unquote(); strings.HasPrefix(namespace, "mcp__") {
		tool = strings.TrimSuffix(namespace, "__") + "__" + tool
	}
	switch {
	case kind == "function_call":
		a.Add(id, tool, []byte(item.Get("arguments").Unquote()))
	case kind == "custom_tool_call":
		a.Add(id, tool, []byte(item.Get("input").Unquote()))
	case strings.HasSuffix(kind, "_call"):
		a.Add(id, tool, item.Get("action"))
	}
}

// count reads usage, in which the input includes cached tokens.
func count(usage jsonwalk.Value, input, output string, a *answer.Answer) {
	if usage.IsObject() {
		a.InputTokens = answer.Count(usage.Get(input))
		a.OutputTokens = answer.Count(usage.Get(output))
		a.Counted = true
	}
}

// Chat implements answer.Dialect. A stream has usage only if the client asked for it.
type Chat struct {
	lastID string
}

// Delta implements answer.Dialect. An event of this API does not begin with its kind.
func (*Chat) Delta([]byte, *answer.Answer) bool { return false }

// Event implements answer.Dialect.
func (c *Chat) Event(e jsonwalk.Value, a *answer.Answer) { c.read(e, "delta", a) }

// Whole implements answer.Dialect.
func (c *Chat) Whole(body jsonwalk.Value, a *answer.Answer) {
	c.read(body, "message", a)
	a.Finish(func(string) bool { return true })
}

func (c *Chat) read(v jsonwalk.Value, messageKey string, a *answer.Answer) {
	for choice := range v.Get("choices").Items() {
		prefix := string(choice.Get("index")) + "/"
		for call := range choice.Get(messageKey, "tool_calls").Items() {
			place := prefix + string(call.Get("index"))
			// Some servers repeat the id with each part.
			if id := call.Get("id").Unquote(); id != "" && id != c.lastID {
				c.lastID = id
				a.Begin(place, id, call.Get("function", "name").Unquote()+call.Get("custom", "name").Unquote())
			}
			a.Extend(place, call.Get("function", "arguments").Unquote()+call.Get("custom", "input").Unquote())
		}
		if reason := choice.Get("finish_reason").Unquote(); reason != "" {
			a.Finish(func(place string) bool { return strings.HasPrefix(place, prefix) })
			a.Complete = true
			a.Final = reason == "stop"
		}
	}
	count(v.Get("usage"), "prompt_tokens", "completion_tokens", a)
}
