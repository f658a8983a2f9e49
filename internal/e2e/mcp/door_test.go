package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
)

func TestCallsAreJudgedAndRecorded(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g := f.Spawn(f.root, "mailer", "tools.read", "tools.write:to=*@acme.example")
		s := f.connect(g)
		contains(t, s.call("write", `{"to":"eve@else.example"}`), "isError: zanjir: scope_not_granted", "tools.write:to=eve@else.example")
		got := decode[seen](t, s.call("write", `{"to":"ana@acme.example"}`))
		contains(t, s.call("unlisted", ""), "isError: zanjir: no_route")
		equal(t, "a tool's own failure", s.call("fail", ""), "isError: ")
		equal(t, "record", f.story(g), []string{
			"tools/call write deny scope_not_granted", "tools/call write allow", "tools/call unlisted deny no_route", "tools/call fail allow tool_error",
		})
		a := f.record(g)[1]
		target := map[string]string{"url": "tools.example", "command": "mcp:tools"}[f.upstream]
		equal(t, "action", fmt.Sprint(a.Scope, a.Target, a.Fields, a.Actor, a.ParentStep, a.Credential, a.Outcome.Status, a.Outcome.Masked),
			fmt.Sprint("tools.write", target, map[string][]any{"to": {"ana@acme.example"}}, "mailer", g.StepID, "api-key", 200, true))
		contains(t, got.told("attribution"), `task="`+g.TaskID, `step="`+g.StepID, `scope="tools.write"`, `action="`+a.ID)
		// The tool has echoed all that it was given.
		all := fmt.Sprint(got)
		contains(t, all, strings.Repeat("*", len(apiSecret)))
		if strings.Contains(all, apiSecret) || strings.Contains(all, g.Token) {
			t.Errorf("a secret came back, or the token went on: %s", all)
		}
	})
}

func TestListsResourcesAndPrompts(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g := f.Open("tools.write:to=ana", "tools.resource:uri=doc://public/*", "tools.prompt:prompt=public")
		s, ctx := f.connect(g), f.context()
		var names []string
		for _, tool := range must.Get(s.ListTools(ctx, nil)).Tools {
			names = append(names, tool.Name)
		}
		for _, resource := range must.Get(s.ListResources(ctx, nil)).Resources {
			names = append(names, resource.URI)
		}
		for _, template := range must.Get(s.ListResourceTemplates(ctx, nil)).ResourceTemplates {
			names = append(names, template.URITemplate)
		}
		for _, prompt := range must.Get(s.ListPrompts(ctx, nil)).Prompts {
			names = append(names, prompt.Name)
		}
		equal(t, "listed", names, []string{"write", "doc://public/page", "doc://public/{page}", "public"})

		_, err := s.ReadResource(ctx, &sdk.ReadResourceParams{URI: "doc://secret/page"})
		contains(t, fmt.Sprint(err), "scope_not_granted", "tools.resource:uri=doc://secret/page")
		_, err = s.GetPrompt(ctx, &sdk.GetPromptParams{Name: "secret"})
		contains(t, fmt.Sprint(err), "scope_not_granted", "tools.prompt:prompt=secret")
		equal(t, "resource", must.Get(s.ReadResource(ctx, &sdk.ReadResourceParams{URI: "doc://public/page"})).Contents[0].Text, "public")
		equal(t, "prompt", must.Get(s.GetPrompt(ctx, &sdk.GetPromptParams{Name: "public"})).Description, "public")
		equal(t, "record", f.story(g), []string{
			"resources/read doc://secret/page deny scope_not_granted", "prompts/get secret deny scope_not_granted",
			"resources/read doc://public/page allow", "prompts/get public allow",
		})
	})
}

func TestAGrantWithNothingOfTheServiceReachesNothing(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g := f.Open("web.read")
		_, err := f.dial(g, nil)
		contains(t, fmt.Sprint(err), "holds nothing of the service tools")
		equal(t, "needed", f.record(g)[0].Needed, "tools.*")
		equal(t, "requests upstream", f.reached.Load(), int64(0))
	})
}

func TestDeniedThenAllowed(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g := f.Open("tools.write:to=ana")
		session := f.begin(g)
		denied := f.post(g, callOf(9007199254740993, "write", `{"to":"eve"}`), session...)
		equal(t, "denial", fmt.Sprintf("%s %s %s", denied.verdict(), denied.ID, denied.Get("result", "isError")), "200 scope_not_granted 9007199254740993 true")
		contains(t, string(denied.Get("result", "content")), "tools.write:to=eve")
		allowed := f.post(g, callOf(`"two"`, "write", `{"to":"ana"}`), session...)
		equal(t, "answer", fmt.Sprintf("%s %s %s", allowed.verdict(), allowed.ID, allowed.Get("result", "isError")), `200 "two" `)
		actions := f.record(g)
		equal(t, "ids", []string{denied.Header.Get("Zanjir-Action"), denied.Text("result", "_meta", "zanjir/error", "action_id"), allowed.Header.Get("Zanjir-Action")},
			[]string{actions[0].ID, actions[0].ID, actions[1].ID})
	}, legacy, "door")
}

func TestElicitationAndSamplingInMidCall(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		s := must.Get(f.dial(f.root, &sdk.ClientOptions{
			ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"seat": "12A"}}, nil
			},
			CreateMessageHandler: func(context.Context, *sdk.CreateMessageRequest) (*sdk.CreateMessageResult, error) { //nolint:staticcheck // Servers still sample.
				return &sdk.CreateMessageResult{Role: "assistant", Model: "m", Content: &sdk.TextContent{Text: "noodles"}}, nil //nolint:staticcheck // As above.
			},
		}))
		contains(t, s.call("consult", ""), "12A", "noodles")
	})
}

func TestTheServersOwnNewsArrives(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		changed := make(chan bool, 1)
		s := must.Get(f.dial(f.root, &sdk.ClientOptions{ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {
			select {
			case changed <- true:
			default:
			}
		}}))
		// The client opens its stream in its own time.
		must.Eventually(t, "notifications/tools/list_changed", func() bool {
			equal(t, "grow", s.call("grow", ""), "done")
			return len(changed) > 0
		})
	})
}

func TestATenMegabyteResultIsIntact(t *testing.T) {
	// Between them, these two carry it as one line and as one event, on either side of the gateway.
	for _, upstream := range []string{"command", "url"} {
		t.Run(upstream, func(t *testing.T) {
			t.Parallel()
			f := start(t, setup{door: "stdio", upstream: upstream})
			c := f.lines(f.root)
			c.say(initialize)
			c.hear()
			c.say(callOf(1, "big", "{}"))
			content := decode[struct {
				Result struct{ Content []struct{ Text string } }
			}](t, c.hear()).Result.Content
			equal(t, "intact", len(content) == 1 && content[0].Text == bigText(), true)
		})
	}
}

func TestValuesPassUnchanged(t *testing.T) {
	const arguments = `{"z":9007199254740993,"a":[1.10,1e400,-0],"s":"\u00e9\ud83d\ude00 <&> \/","":null}`
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		session := f.begin(f.root)
		// With a key for the gateway in it, the message is put together again.
		message := strings.Replace(callOf(1, "echo", arguments), `"name"`, "\r\n"+`"_meta":{"zanjir/step":"one","kept":1},"name"`, 1)
		content := decode[[]struct{ Text string }](t, string(f.post(f.root, message, session...).Get("result", "content")))
		got := decode[seen](t, content[0].Text)
		equal(t, "arguments", got.Arguments, arguments)
		equal(t, "_meta", []any{got.Meta["kept"], got.Meta["zanjir/step"]}, []any{1.0, nil})
	}, "door", legacy)
}

func TestMarksAreClaimsOnly(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g := f.Spawn(f.root, "reader", "tools.read")
		s := f.connect(g)
		declared := must.Get(f.Owner.As(g.Token).Step(t.Context(), zanjir.StepRequest{Name: "declared"}))
		for _, c := range []struct {
			meta        []any
			step, trace string
		}{
			{[]any{"zanjir/step", declared.StepID}, "declared", ""},
			{[]any{"zanjir/step", "named", "claudecode/toolUseId", "toolu_0"}, "named", ""},
			{[]any{"claudecode/toolUseId", "toolu_1"}, "tool use toolu_1", ""},
			{[]any{"claudecode/toolUseId", f.root.StepID}, "tool use " + f.root.StepID, ""},
			{[]any{"x-codex-turn-metadata", map[string]any{"turn_id": "t7"}}, "turn t7", ""},
			{[]any{"x-codex-turn-metadata", `{"turn_id":"t8"}`}, "turn t8", ""},
			{[]any{"traceparent", "00-" + trace + "-00f067aa0ba902b7-01"}, "reader", trace},
			{[]any{"traceparent", "=cmd()", "claudecode/toolUseId", strings.Repeat("x", 999)}, "reader", ""},
			{[]any{"zanjir/attribution", `principal="user:root"`, "Zanjir/token", "mine"}, "reader", ""},
		} {
			got := decode[seen](t, s.call("echo", "", c.meta...))
			actions := f.record(g)
			a := actions[len(actions)-1]
			chain := must.Get(f.Owner.Why(t.Context(), zanjir.WhyQuery{Target: a.ID})).Chains[0]
			equal(t, fmt.Sprint(c.meta), []any{chain.Steps[len(chain.Steps)-1].Name, a.TraceID, a.GrantID, got.Meta["Zanjir/token"]}, []any{c.step, c.trace, g.GrantID, nil})
			equal(t, "attributions", strings.Count(fmt.Sprint(got), "principal="), 1)
			contains(t, got.told("attribution"), a.ID)
		}
		contains(t, s.call("echo", "", "zanjir/step", f.root.StepID), "isError: zanjir: foreign_step")
	}, "door", modern)
}

func TestAnApprovalServesOneCall(t *testing.T) {
	everyWay(t, setup{rest: "approval_wait: 10ms\n"}, func(t *testing.T, f *fixture) {
		g := must.Get(f.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "mail", Terms: zanjir.Terms{Ask: []string{"tools.write"}}}))
		s := f.connect(g)
		equal(t, "listed", must.Get(s.ListTools(t.Context(), nil)).Tools[0].Name, "write")
		const asked, other = `{"to":"ana","text":"hello"}`, `{"to":"ana","text":"something else"}`
		contains(t, s.call("write", asked, "progressToken", 1), "isError: zanjir: approval_pending")
		approval := must.Get(f.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{})).Approvals[0]
		equal(t, "shown", fmt.Sprint(approval.Method, " ", approval.Path, " ", approval.Fields), "tools/call write map[to:[ana]]")
		must.Get(f.Owner.Answer(t.Context(), approval.ID, zanjir.ApprovalAnswer{Approve: true}))

		contains(t, s.call("write", other), "approval_pending")
		// The second try has another id and another progress token.
		equal(t, "approved call", decode[seen](t, s.call("write", asked, "progressToken", 2)).Arguments, asked)
		contains(t, s.call("write", asked), "approval_pending")
		equal(t, "record", f.record(g)[2].ApprovalID, approval.ID)
	})
}

func TestAHeldCallGoesOnWhenApproved(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g := must.Get(f.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "mail", Terms: zanjir.Terms{Allow: []string{"tools.read"}, Ask: []string{"tools.write"}}}))
		s, held := f.connect(g), make(chan string, 1)
		go func() { held <- s.call("write", `{"to":"ana"}`) }()
		var pending []zanjir.Approval
		must.Eventually(t, "the question", func() bool {
			pending = must.Get(f.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{})).Approvals
			return len(pending) == 1
		})
		decode[seen](t, s.call("echo", "")) // Other calls do not wait for it.
		must.Get(f.Owner.Answer(t.Context(), pending[0].ID, zanjir.ApprovalAnswer{Approve: true}))
		equal(t, "held call", decode[seen](t, await(t, "the held call", held)).Arguments, `{"to":"ana"}`)
	}, "stdio", legacy)
}

func statelessCall(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{%q:%q,"io.modelcontextprotocol/clientCapabilities":{}}}}`, method, params, mcp.VersionKey, modern)
}

func TestStatelessRevision(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		post := func(method, params string, header ...string) answer {
			return f.post(f.root, statelessCall(method, params), append(header, mcp.VersionHeader, modern, mcp.MethodHeader, method)...)
		}
		contains(t, string(post("server/discover", "").Get("result", "supportedVersions")), modern)
		const echo = `"name":"echo",`
		equal(t, "call", post("tools/call", echo, mcp.NameHeader, "echo").verdict(), "200")
		equal(t, "encoded name", post("resources/read", `"uri":"doc://public/é",`, mcp.NameHeader, mcp.EncodeHeader("doc://public/é")).Header.Get("Zanjir-Error"), "")
		equal(t, "list", post("tools/list", "").Text("result", "cacheScope"), "private")
		equal(t, "denial", post("tools/call", `"name":"unlisted",`, mcp.NameHeader, "unlisted").Text("result", "resultType"), "complete")
		equal(t, "unknown method", post("files/wipe", "").verdict(), "404 -32601 no_route")

		before := f.reached.Load()
		for name, a := range map[string]answer{
			"another name":    post("tools/call", echo, mcp.NameHeader, "write"),
			"no name":         post("tools/call", echo),
			"two names":       post("tools/call", echo, mcp.NameHeader, "echo", mcp.NameHeader, "write"),
			"two methods":     post("tools/list", "", mcp.MethodHeader, "tools/call"),
			"another version": f.post(f.root, statelessCall("tools/list", ""), mcp.VersionHeader, legacy, mcp.MethodHeader, "tools/list"),
			"in a session":    f.post(f.root, callOf(1, "echo", "{}"), mcp.NameHeader, "write"),
		} {
			equal(t, name, a.verdict()+" "+string(a.ID), "400 -32020 ambiguous_request 1")
		}
		equal(t, "requests upstream", f.reached.Load(), before)
	}, modern, "door")
}

func TestArgumentsAreRepeatedInHeadersForAStdioClient(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		s := f.connect(f.root)
		must.Get(s.ListTools(t.Context(), nil))
		for _, region := range []string{"eu-west", " Zürich\n"} {
			got := decode[seen](t, s.call("echo", fmt.Sprintf(`{"region":%s}`, must.Get(json.Marshal(region)))))
			decoded, _ := mcp.DecodeHeader(got.Header.Get("Mcp-Param-Region"))
			equal(t, "header", decoded, region)
		}
	}, "stdio", "url", modern)
}

func TestOlderRevisions(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2025-03-26", "2025-06-18"} {
		for _, s := range []setup{{version: version}, {version: version, door: "stdio", upstream: "command"}} {
			f := start(t, s)
			session := f.connect(f.Open("tools.read"))
			decode[seen](t, session.call("echo", ""))
			contains(t, session.call("write", ""), "isError: zanjir: scope_not_granted")
		}
	}
}

func TestCheckReadsAMessage(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	c := f.Owner.As(f.Open("tools.write:to=ana").Token)
	for to, want := range map[string]string{"ana": "allow tools.write", "eve": "deny tools.write"} {
		v := must.Get(c.Check(t.Context(), zanjir.CheckRequest{Method: "POST", URL: serviceURL, Body: callOf(1, "write", `{"to":"`+to+`"}`)}))
		equal(t, to, v.Decision+" "+v.Scope, want)
	}
	_, err := c.Check(t.Context(), zanjir.CheckRequest{Method: "POST", URL: serviceURL})
	contains(t, fmt.Sprint(err), "give as the body")
}
