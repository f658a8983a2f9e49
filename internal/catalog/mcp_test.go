package catalog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const toolServers = `
services:
  air:
    mcp: {url: "https://air.example/mcp/?region=eu"}
    tools:
      cancel: {scope: air.write, fields: {id: args.reservation_id}}
      book: {scope: air.write, fields: {who: "args.passengers[].name"}}
    hop: {allow: [files.*]}
  files:
    mcp: {command: [serve-files, " /a b "], env: {TOKEN: "env:FILES_TOKEN", MODE: fast}}
`

func TestToolServersLoad(t *testing.T) {
	c := load(t, toolServers)
	air, _ := c.Service("air")
	files, _ := c.Service("files")
	got := fmt.Sprintf("%v %v %q %v %v %v", air.MCP.Endpoint, *air.Hop, files.MCP.Command, files.Target, files.MCP.Env.Name(), c.ScopeNames()[:6])
	const want = `https://air.example/mcp/?region=eu {air [files.*] 1m0s} ["serve-files" " /a b "] mcp:files env:FILES_TOKEN [air.prompt air.resource air.write files.call files.prompt files.resource]`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for path, endpoint := range map[string]bool{"/mcp": true, "/mcp/": true, "/mcp/admin": false, "/MCP": false} {
		if call := c.Classify(request("POST https://air.example"+path, "")); call.Endpoint != endpoint || call.Refusal == nil || call.Upstream != nil {
			t.Errorf("%s: %+v", path, call)
		}
	}
}

func TestToolServerMistakes(t *testing.T) {
	for service, want := range map[string]string{
		`{mcp: "http://a/mcp"}`:                                                "write mcp as",
		`{mcp: {}}`:                                                            "url is missing",
		`{mcp: {url: "http://a", command: [x]}}`:                               "a url or a command",
		`{mcp: {url: "http://a", env: {A: b}}}`:                                "unknown key env",
		`{mcp: {command: npx -y server}}`:                                      "a command is a list",
		`{mcp: {command: []}}`:                                                 "a command is a list",
		`{mcp: {command: [x]}, credential: {bearer: "secret:a"}}`:              "under mcp.env",
		`{mcp: {command: [x]}, url: "http://a"}`:                               "url does not go with mcp",
		`{url: "http://a", tools: {t: {scope: a.b}}}`:                          "say where it is under mcp",
		`{mcp: {command: [x]}, tools: {t: {scope: b.read}}}`:                   "its service's name",
		`{mcp: {command: [x]}, tools: {t: {scope: a.prompt}}}`:                 "the server's prompts",
		`{mcp: {command: [x]}, tools: {t: {scope: a.b, fields: {f: body.f}}}}`: "write args.NAME",
		`{url: "http://a", hop: {allow: [web.raed]}}`:                          "web.read",
		`{url: "http://a", hop: {allow: ["web.read:host=example.com"]}}`:       "scopes alone",
		`{url: "http://a", hop: {actor: x}}`:                                   "allow is missing",
	} {
		_, err := config.Load(home(t, map[string]string{"zanjir.yaml": "services:\n  a: " + service}))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "zanjir.yaml:2:") {
			t.Errorf("%s: %v", service, err)
		}
	}
}

func TestMessagesHaveOneReading(t *testing.T) {
	c := load(t, toolServers)
	air, _ := c.Service("air")
	ask := func(method, params string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
	}
	for message, want := range map[string]string{
		ask("tools/call", `{"name":"cancel","arguments":{"reservation_id":"A:{1}"}}`):                 "air.write:id=A:{1}",
		ask("tools/call", `{"name":"book","arguments":{"passengers":[{"name":"a"},{"name":"b"}]}}`):   "air.write:who=a|b",
		ask("tools/call", `{"name":"cancel"}`):                                                        "air.write",
		ask("resources/subscribe", `{"uri":"file:///a..b"}`):                                          "air.resource:uri=file:///a..b",
		ask("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["x:1","x:2"]}}`):      "air.resource:uri=x:1|x:2",
		ask("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`):                    "",
		ask("completion/complete", `{"ref":{"type":"ref/prompt","name":"p"}}`):                        "air.prompt:prompt=p",
		`{"jsonrpc":"2.0","id":"a","result":{}}`:                                                      "",
		ask("tools/call", `{"name":"Cancel"}`):                                                        "no_route 0",
		ask("Tools/Call", `{"name":"cancel"}`):                                                        "no_route -32601",
		ask("tasks/list", `{}`):                                                                       "no_route -32601",
		ask("tools/call", `{"name":"cancel","Name":"book"}`):                                          "ambiguous_request -32602",
		ask("tools/call", `{"name":"cancel","n\u0061me":"book"}`):                                     "ambiguous_request -32600",
		ask("tools/call", `{"name":"cancel","argumentſ":{}}`):                                         "ambiguous_request -32602",
		ask("tools/call", `{"name":"cancel","arguments":{"reservation_id":"A","reservationId":"B"}}`): "ambiguous_request -32602",
		ask("tools/call", `{"name":"cancel","arguments":{"notes":[{"a":1,"a":2}]}}`):                  "ambiguous_request -32600",
		ask("tools/call", `{"name":"cancel","arguments":"{}"}`):                                       "invalid_request -32602",
		ask("tools/call", `{"name":["cancel"]}`):                                                      "invalid_request -32602",
		ask("subscriptions/listen", `{"notifications":{"resource_subscriptions":["x:1"]}}`):           "ambiguous_request -32602",
		ask("resources/read", `{"uri":"file:///a/%2E%2e/b"}`):                                         "ambiguous_request -32602",
		ask("resources/read", `{"uri":"file:///a/.\t./b"}`):                                           "ambiguous_request -32602",
		ask("ping", `[]`): "invalid_request -32600",
		ask("ping", strings.Repeat(`{"a":`, 65)+"1"+strings.Repeat("}", 65)): "too_large -32600",
		`{"jsonrpc":"2.0","id":1,"method":"ping","METHOD":"tools/call"}`:     "ambiguous_request -32600",
		`{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call"}`:         "ambiguous_request -32600",
		`{"jsonrpc":"2.0","id":1,"result":{},"method":"ping"}`:               "invalid_request -32600",
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"cancel"}}`: "invalid_request -32600",
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`:                        "invalid_request -32600",
		"[" + ask("ping", "{}") + "]":                                        "invalid_request -32600",
		ask("ping", "{}") + "\n" + ask("ping", "{}"):                         "invalid_request -32700",
		`7`: "invalid_request -32600",
		``:  "invalid_request -32700",
	} {
		m := c.ReadMessage(air, []byte(message))
		got := permission.Needed(m.Scope, m.Fields, func(string) bool { return true })
		if m.Refusal != nil {
			got = fmt.Sprint(m.Refusal.Code, " ", m.Code)
		}
		if got != want {
			t.Errorf("%.120s: got %q, want %q", message, got, want)
		}
	}
	if m := c.ReadMessage(air, []byte("\ufeff"+ask("ping", "{}"))); !strings.Contains(fmt.Sprint(m.Refusal), "byte order mark") {
		t.Errorf("a message after a byte order mark got %v", m.Refusal)
	}
}
