package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

// This file makes up what agents send and receive. It is seeded, so each run has the same.

type object = map[string]any

var vocabulary = strings.Fields(`the a of to and in is that for it with as this on not be are from or by at if else return
	func err nil string error context request response handler server client value name size buffer config test file
	package import type struct interface range append len make := == != { } ( ) [] . , // "quoted" 'single' \n — é 42 1024`)

// prose returns about n bytes of words and code, in lines.
func prose(random *rand.Rand, n int) string {
	var text strings.Builder
	for text.Len() < n {
		text.WriteString(vocabulary[random.IntN(len(vocabulary))])
		if random.IntN(10) == 0 {
			text.WriteString("\n\t")
		} else {
			text.WriteString(" ")
		}
	}
	return text.String()
}

// prompt returns a request to Anthropic's Messages API of at least size bytes: a
// system prompt, twenty tools, and a conversation of tool calls with their results.
func prompt(size int) []byte {
	random := rand.New(rand.NewPCG(1, 1))
	var tools, messages []object
	for i := range 20 {
		schema := object{"type": "object", "properties": object{"input": object{"type": "string", "description": prose(random, 200)}}}
		tools = append(tools, object{"name": fmt.Sprint("Tool", i), "description": prose(random, size/250), "input_schema": schema})
	}
	system := []object{{"type": "text", "text": prose(random, size/25)}}
	for {
		id := fmt.Sprintf("toolu_%024d", len(messages))
		call := object{"type": "tool_use", "id": id, "name": "Tool1", "input": object{"input": prose(random, 100)}}
		result := object{"type": "tool_result", "tool_use_id": id, "content": prose(random, random.IntN(6000))}
		messages = append(messages,
			object{"role": "assistant", "content": []object{{"type": "text", "text": prose(random, 200)}, call}},
			object{"role": "user", "content": []object{result}})
		body := must(json.Marshal(object{"model": "model-1", "max_tokens": 32000, "system": system, "tools": tools, "messages": messages}))
		if len(body) >= size {
			return body
		}
	}
}

// listing returns an API's page of issues, as JSON of at least size bytes.
func listing(size int) []byte {
	random := rand.New(rand.NewPCG(2, 2))
	var items []object
	for {
		id := random.IntN(1e9)
		items = append(items, object{
			"id": id, "url": fmt.Sprint("https://api.example/repos/acme/api/issues/", id), "state": "open",
			"title": prose(random, 50), "body": prose(random, 600), "created_at": "2026-03-02T09:30:00Z",
			"user": object{"login": fmt.Sprint("user", random.IntN(50)), "node_id": fmt.Sprintf("%x", random.Uint64())},
		})
		body := must(json.Marshal(items))
		if len(body) >= size {
			return body
		}
	}
}

func gzipped(plain []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(plain))
	check(w.Close())
	return packed.Bytes()
}

// archive returns bytes that do not compress.
func archive(size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

// events returns n events of a streamed answer. Its first half is text, and its second a tool call.
func events(n int) (stream [][]byte) {
	random := rand.New(rand.NewPCG(3, 3))
	add := func(kind, members string) {
		stream = append(stream, fmt.Appendf(nil, "event: %s\ndata: {\"type\":%[1]q%s}\n\n", kind, members))
	}
	word := func() string { return string(must(json.Marshal(prose(random, 8)))) }
	add("message_start", `,"message":{"id":"msg_1","role":"assistant","usage":{"input_tokens":70000,"output_tokens":1}}`)
	add("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`)
	for len(stream) < n/2 {
		add("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":`+word()+`}`)
	}
	add("content_block_stop", `,"index":0`)
	add("content_block_start", `,"index":1,"content_block":{"type":"tool_use","id":"toolu_1","name":"Write","input":{}}`)
	part := func(text string) {
		add("content_block_delta", `,"index":1,"delta":{"type":"input_json_delta","partial_json":`+string(must(json.Marshal(text)))+`}`)
	}
	part(`{"content":"`)
	for len(stream) < n-4 {
		quoted := word()
		part(quoted[1 : len(quoted)-1])
	}
	part(`"}`)
	add("content_block_stop", `,"index":1`)
	add("message_delta", fmt.Sprintf(`,"delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":%d}`, n))
	add("message_stop", "")
	return stream
}
