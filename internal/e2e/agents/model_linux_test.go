package agents_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

type object = map[string]any

// A toolCall is one that a scripted model asks for.
type toolCall struct {
	id, namespace, tool string
	arguments           object
}

// A turn is one answer of a scripted model. With no calls, it is the last word.
type turn struct {
	calls []toolCall
	// before, if set, runs before the answer is given.
	before func()
}

// A model plays scripts on Anthropic's and OpenAI's APIs. A conversation plays the
// script whose prompt it was given last, one turn for each call that offers tools.
type model struct {
	mu      sync.Mutex
	scripts map[string][]turn
	// heard has the latest request of each script, which holds the results of its tool calls.
	heard map[string]string
	// over says which scripts have come to their last word.
	over map[string]bool
	// credentials has each that came with a model call.
	credentials map[string]bool
}

// The usage of every answer. 100 of the input tokens were cached.
const inputTokens, outputTokens = 111, 7

func prompt(script string) string { return "Play SCRIPT-" + script + " now." }

var promptPattern = regexp.MustCompile(`Play SCRIPT-(\w+) now`)

func newModel(hosts *http.ServeMux) *model {
	m := &model{
		scripts: map[string][]turn{}, heard: map[string]string{},
		over: map[string]bool{}, credentials: map[string]bool{},
	}
	hosts.HandleFunc("POST api.anthropic.com/v1/messages", m.messages)
	hosts.HandleFunc("POST api.openai.com/v1/responses", m.responses)
	hosts.HandleFunc("POST chatgpt.com/backend-api/codex/responses", m.responses)
	for _, hello := range []string{"api.anthropic.com/api/hello", "platform.claude.com/v1/oauth/hello"} {
		hosts.HandleFunc(hello, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"message":"hello"}`) })
	}
	hosts.HandleFunc("api.anthropic.com/api/web/domain_info", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"domain":%q,"can_fetch":true}`, r.FormValue("domain"))
	})
	return m
}

func (m *model) script(name string, turns ...turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts[name] = turns
}

// told returns the last request of a script's conversation.
func (m *model) told(script string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.heard[script]
}

var resultPattern = regexp.MustCompile(`"(tool_use_id|call_id)":"\w+",("type":"tool_result",)?"(content|output)":.{0,400}`)

// results returns the start of each tool's result that any conversation has had, for a failure's message.
func (m *model) results() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var all []string
	for _, request := range m.heard {
		all = append(all, resultPattern.FindAllString(request, -1)...)
	}
	return strings.Join(all, "\n")
}

func (m *model) finished(scripts ...string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !slices.ContainsFunc(scripts, func(script string) bool { return !m.over[script] })
}

// next reads a model call, and returns the calls to answer with.
func (m *model) next(r *http.Request) (calls []toolCall, stream bool) {
	var from io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "zstd" {
		decoder := must.Get(zstd.NewReader(r.Body))
		defer decoder.Close()
		from = decoder
	}
	body, _ := io.ReadAll(from)
	var request struct {
		Messages, Input []struct {
			Role, Type string
			Content    json.RawMessage
		}
		Tools  []any
		Stream bool
	}
	_ = json.Unmarshal(body, &request)
	var script string
	for _, message := range append(request.Messages, request.Input...) {
		if match := promptPattern.FindSubmatch(message.Content); match != nil && message.Role != "assistant" {
			script = string(match[1])
			if request.Messages != nil {
				break // Later ones quote the prompts of sub-agents. Codex's begin with the parent's.
			}
		}
	}
	m.mu.Lock()
	m.credentials[r.Header.Get("X-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] = true
	var t turn
	isTurn := len(request.Tools) > 0 || strings.Contains(string(body), `"additional_tools"`)
	if isTurn {
		m.heard[script] = string(body)
		if turns := m.scripts[script]; len(turns) > 0 {
			t = turns[0]
			m.scripts[script] = turns[1:]
		}
	}
	m.mu.Unlock()
	if t.before != nil {
		t.before()
	}
	if isTurn {
		m.mu.Lock()
		m.over[script] = len(t.calls) == 0
		m.mu.Unlock()
	}
	return t.calls, request.Stream
}

func sendEvents(w http.ResponseWriter, events []object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range events {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", e["type"], must.Get(json.Marshal(e)))
		_ = http.NewResponseController(w).Flush()
	}
}

func (m *model) messages(w http.ResponseWriter, r *http.Request) {
	calls, stream := m.next(r)
	message := object{
		"id": fmt.Sprintf("msg_%p", r), "type": "message", "role": "assistant", "model": "claude-scripted", "content": []any{},
		"usage": object{"input_tokens": inputTokens - 100, "cache_read_input_tokens": 100, "output_tokens": 1},
	}
	if !stream {
		message["content"] = []any{object{"type": "text", "text": "All done."}}
		message["stop_reason"] = "end_turn"
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(message)
		return
	}
	events := []object{{"type": "message_start", "message": message}}
	block := func(i int, start object, deltas ...object) {
		events = append(events, object{"type": "content_block_start", "index": i, "content_block": start})
		for _, delta := range deltas {
			events = append(events, object{"type": "content_block_delta", "index": i, "delta": delta})
		}
		events = append(events, object{"type": "content_block_stop", "index": i})
	}
	stop := "tool_use"
	for i, c := range calls {
		input := string(must.Get(json.Marshal(c.arguments)))
		block(i, object{"type": "tool_use", "id": c.id, "name": c.tool, "input": object{}},
			object{"type": "input_json_delta", "partial_json": input[:len(input)/2]},
			object{"type": "input_json_delta", "partial_json": input[len(input)/2:]})
	}
	if len(calls) == 0 {
		stop = "end_turn"
		block(0, object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "All done."})
	}
	sendEvents(w, append(events,
		object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": outputTokens}},
		object{"type": "message_stop"}))
}

func (m *model) responses(w http.ResponseWriter, r *http.Request) {
	calls, _ := m.next(r)
	id := fmt.Sprintf("resp_%p", r)
	events := []object{{"type": "response.created", "response": object{"id": id}}}
	for _, c := range calls {
		item := object{"type": "function_call", "call_id": c.id, "name": c.tool, "arguments": string(must.Get(json.Marshal(c.arguments)))}
		if script, ok := c.arguments["js"]; ok {
			item = object{"type": "custom_tool_call", "call_id": c.id, "name": c.tool, "input": script}
		}
		if c.namespace != "" {
			item["namespace"] = c.namespace
		}
		events = append(events, object{"type": "response.output_item.done", "item": item})
	}
	if len(calls) == 0 {
		events = append(events, object{"type": "response.output_item.done", "item": object{
			"type": "message", "role": "assistant", "id": "msg_" + id, "content": []any{object{"type": "output_text", "text": "All done."}},
		}})
	}
	usage := object{
		"input_tokens": inputTokens, "input_tokens_details": object{"cached_tokens": 100},
		"output_tokens": outputTokens, "total_tokens": inputTokens + outputTokens,
	}
	sendEvents(w, append(events, object{"type": "response.completed", "response": object{"id": id, "usage": usage}}))
}
