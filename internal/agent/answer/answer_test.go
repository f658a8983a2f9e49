package answer_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/agent/known"
)

func stream(events ...string) string {
	return ": a comment\n\nevent: any\ndata: " + strings.Join(events, "\n\ndata:") + "\n\n"
}

const twoCalls = `a Bash {"c":"ls"}; b Read {}; `

var answers = []struct {
	api, text, want string
}{
	{"messages", stream(
		`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_creation_input_tokens":20,"cache_read_input_tokens":300,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"server_tool_use","id":"s","name":"web_search","input":{}}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{}"}}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"Bash","input":{}}}`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"c\":"}}`,
		"{\"type\":\"content_block_delta\",\ndata: \"index\":1,\"delta\":{\"type\":\"input_json_delta\",\"partial_json\":\"\\\"ls\\\"}\"}}",
		`{"type":"content_block_stop","index":1}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"b","name":"Read","input":{}}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{}"}}`,
		`{"type":"content_block_stop","index":2}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":2,"output_tokens":9}}`,
		`{"type":"message_stop"}`,
	), twoCalls + "322 in, 9 out, counted, complete"},
	{"messages", stream(
		`{"type":"content_block_start","index":10,"content_block":{"type":"tool_use","id":"a","name":"Bash","input":{}}}`,
		`{"type":"content_block_delta","index":10,"delta":{"type":"input_json_delta","partial_json":"{\"\u0063\":"}   }`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"another block's"}}`,
		`{"type":"content_block_delta","index":10,"delta":{"type":"input_json_delta","partial_json":"\"} ","more":"x"}}`,
		`{"type":"content_block_delta","index":10,"delta":{"type":"input_json_delta","partial_json":"cut short}}`,
		`{"type":"content_block_delta","index":10,"delta":{"type":"input_json_delta","partial_json":"too few"}`,
		`{"type":"content_block_delta","index":10,"delta":{"type":"input_json_delta","partial_json":"too many"}}}`,
		`{"type":"content_block_delta","index":10,"delta":{"type":"input_json_delta","partial_json":"\"}"}}`,
		`{"type":"content_block_stop","index":10}`,
	), `a Bash {"c":"} "}; 0 in, 0 out, unreadable`},
	{"messages", stream(`{"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1}}}`), "5 in, 1 out"},
	{"messages", `{"content":[{"type":"text","text":"hi"}],"stop_reason":"end_turn","usage":{"input_tokens":1,"cache_read_input_tokens":2,"output_tokens":4}}`,
		"3 in, 4 out, counted, complete, final"},
	{"messages", `{"content":[{"type":"tool_use","id":"a","name":"Bash","input":{"c":"ls"}}],"usage":{"input_tokens":-1,"output_tokens":1e99}}`,
		`a Bash {"c":"ls"}; 0 in, 0 out, counted, complete`},
	{"responses", stream(
		`{"type":"response.output_item.done","item":{"type":"web_search_call","id":"s"}}`,
		`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"Bash","arguments":"{\"c\":\"ls\"}"}}`,
		`{"type":"response.output_item.done","item":{"type":"custom_tool_call","call_id":"b","name":"Read","input":"{}"}}`,
		`{"type":"response.incomplete","response":{"output":[{"type":"function_call","call_id":"a"}],"usage":{"input_tokens":7,"input_tokens_details":{"cached_tokens":5},"output_tokens":2}}}`,
	), twoCalls + "7 in, 2 out, counted, complete"},
	{"responses", `{"status":"completed","output":[{"type":"function_call","call_id":"a","namespace":"mcp__notes","name":"look","arguments":"{}"}],"usage":{"input_tokens":7,"output_tokens":2}}`,
		"a mcp__notes__look {}; 7 in, 2 out, counted, complete, final"},
	{"chat", stream(
		`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"Bash","arguments":"{\"c\""}}]}}],"usage":null}`,
		`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":1,"id":"b","function":{"name":"Read","arguments":"{}"}}]}}]}`,
		`{"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":":\"ls\"}"}}]}}]}`,
		`{"choices":[{"index":0,"delta":{},"finish_reason":"tool_calls"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":8,"completion_tokens":3}}`, "[DONE]",
	), twoCalls + "8 in, 3 out, counted, complete"},
	{"chat", stream(`{"choices":[{"index":0,"delta":{"content":"hi"},"finish_reason":"stop"}]}`, "[DONE]"), "0 in, 0 out, complete, final"},
	{"chat", `{"choices":[{"index":0,"message":{"tool_calls":[{"id":"a","function":{"name":"Bash","arguments":"{\"c\":\"ls\"}"}},{"id":"b","function":{"name":"Read","arguments":"{}"}}]},"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":8,"completion_tokens":3}}`,
		twoCalls + "8 in, 3 out, counted, complete"},
	{"chat", stream(`{"choices":`, `{"choices":[],"usage":{"prompt_tokens":8}}`), "8 in, 0 out, counted, unreadable"},
}

func describe(a *answer.Answer) string {
	var text string
	for _, c := range a.TakeCalls() {
		text += fmt.Sprintf("%s %s %s; ", c.ID, c.Tool, c.Arguments)
	}
	text += fmt.Sprintf("%d in, %d out", a.InputTokens, a.OutputTokens)
	for i, set := range []bool{a.Counted, a.Complete, a.Final, a.Unreadable} {
		if set {
			text += ", " + []string{"counted", "complete", "final", "unreadable"}[i]
		}
	}
	return text
}

func TestAnAnswerReadsAlikeHoweverItIsDivided(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")
		size := rapid.IntRange(1, 400).Draw(t, "size")
		for _, c := range answers {
			r := answer.NewReader(known.Dialect(c.api), c.text[0] == ':')
			for rest := []byte(strings.ReplaceAll(c.text, "\n", ending)); len(rest) > 0; rest = rest[min(size, len(rest)):] {
				r.Feed(rest[:min(size, len(rest))])
			}
			r.Close()
			if got := describe(&r.Answer); got != c.want {
				t.Fatalf("%s: got %s, want %s", c.text, got, c.want)
			}
		}
	})
}

func TestACallIsKnownAsSoonAsItIsWhole(t *testing.T) {
	text := answers[0].text
	const stop = `{"type":"content_block_stop","index":1}` + "\n\n"
	r := answer.NewReader(known.Dialect("messages"), true)
	r.Feed([]byte(text[:strings.Index(text, stop)+len(stop)]))
	if calls := r.TakeCalls(); len(calls) != 1 || calls[0].ID != "a" {
		t.Errorf("got %+v", calls)
	}
}

func TestWhatIsKeptOfAnAnswerIsBounded(t *testing.T) {
	r := answer.NewReader(known.Dialect("messages"), true)
	r.Feed([]byte(stream(`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"Write"}}`)))
	part := []byte(stream(`{"type":"content_block_delta","index":0,"delta":{"partial_json":"` + strings.Repeat("x", 1<<16) + `"}}`))
	for range 64 {
		r.Feed(part)
	}
	r.Feed([]byte(stream(`{"type":"content_block_stop","index":0}`)))
	if calls := r.TakeCalls(); len(calls) != 1 || !calls[0].Cut || len(calls[0].Arguments) > 1<<20 || r.Unreadable {
		t.Errorf("got %d calls, unreadable %v", len(calls), r.Unreadable)
	}
	r.Feed([]byte("data: " + strings.Repeat("x", 9<<20)))
	if !r.Unreadable {
		t.Error("an event past the limit was kept")
	}
}
