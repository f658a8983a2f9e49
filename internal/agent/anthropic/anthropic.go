// Package anthropic reads the answers of Anthropic's Messages API.
package anthropic

import (
	"bytes"

	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// Messages implements answer.Dialect.
type Messages struct {
	// input has the counts that inputKeys name. An event may repeat any of them, as a running total.
	input [len(inputKeys)]uint64
}

// The API leaves cached tokens out of input_tokens.
var inputKeys = [...]string{"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"}

// Delta implements answer.Dialect.
func (*Messages) Delta(event []byte, a *answer.Answer) bool {
	rest, isDelta := bytes.CutPrefix(event, []byte(`{"type":"content_block_delta","index":`))
	delta := bytes.TrimLeft(rest, "0123456789")
	index := rest[:len(rest)-len(delta)]
	if !isDelta || len(index) == 0 {
		return false
	}
	quoted, isArguments := bytes.CutPrefix(delta, []byte(`,"delta":{"type":"input_json_delta","partial_json":`))
	if !isArguments {
		return bytes.HasPrefix(delta, []byte(`,"delta":{"type":"text_delta"`)) ||
			bytes.HasPrefix(delta, []byte(`,"delta":{"type":"thinking_delta"`))
	}
	// The delta ends, and then the event. Spaces may come before either brace.
	for range 2 {
		var ends bool
		if quoted, ends = bytes.CutSuffix(bytes.TrimRight(quoted, " "), []byte("}")); !ends {
			return false
		}
	}
	// This is exact only if one string is all that is left.
	part, exact := jsonwalk.Value(quoted).Text()
	if exact {
		a.Extend(string(index), part)
	}
	return exact
}

// Event implements answer.Dialect.
func (m *Messages) Event(e jsonwalk.Value, a *answer.Answer) {
	switch e.Get("type").Unquote() {
	case "message_start":
		m.count(e.Get("message", "usage"), a)
	case "content_block_start":
		block := e.Get("content_block")
		if block.Get("type").Unquote() != "tool_use" {
			return
		}
		place := string(e.Get("index"))
		a.Begin(place, block.Get("id").Unquote(), block.Get("name").Unquote())
		// Some servers give the arguments here, and send no parts.
		for range block.Get("input").Members() {
			a.Extend(place, string(block.Get("input")))
			break
		}
	case "content_block_delta":
		if part := e.Get("delta", "partial_json"); part.IsString() {
			a.Extend(string(e.Get("index")), part.Unquote())
		}
	case "content_block_stop":
		a.Finish(func(place string) bool { return place == string(e.Get("index")) })
	case "message_delta":
		m.count(e.Get("usage"), a)
		a.Counted = e.Get("usage").IsObject()
		a.Final = final(e.Get("delta", "stop_reason"))
	case "message_stop":
		a.Finish(func(string) bool { return true })
		a.Complete = true
	}
}

// Whole implements answer.Dialect.
func (m *Messages) Whole(body jsonwalk.Value, a *answer.Answer) {
	for block := range body.Get("content").Items() {
		if block.Get("type").Unquote() == "tool_use" {
			a.Add(block.Get("id").Unquote(), block.Get("name").Unquote(), block.Get("input"))
		}
	}
	m.count(body.Get("usage"), a)
	a.Counted = body.Get("usage").IsObject()
	a.Final = final(body.Get("stop_reason"))
	a.Complete = true
}

func final(stopReason jsonwalk.Value) bool {
	reason := stopReason.Unquote()
	return reason == "end_turn" || reason == "stop_sequence" || reason == "refusal"
}

func (m *Messages) count(usage jsonwalk.Value, a *answer.Answer) {
	a.InputTokens = 0
	for i, key := range inputKeys {
		m.input[i] = max(m.input[i], answer.Count(usage.Get(key)))
		a.InputTokens += m.input[i]
	}
	a.OutputTokens = max(a.OutputTokens, answer.Count(usage.Get("output_tokens")))
}
