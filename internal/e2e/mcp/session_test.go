package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
)

func TestASessionIsItsTasksAlone(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		session, other := f.begin(f.root), f.Open("tools.*")
		seal, _, _ := strings.Cut(f.begin(other)[1], ".")
		_, upstream, _ := strings.Cut(session[1], ".")
		before := f.reached.Load()
		for _, method := range []string{"POST", "GET", "DELETE"} {
			equal(t, method, f.send(other, method, callOf(1, "echo", "{}"), session...).verdict(), "403 -31403 forbidden")
		}
		equal(t, "under its own seal", f.post(other, callOf(1, "echo", "{}"), mcp.SessionHeader, seal+"."+upstream).verdict(), "403 -31403 forbidden")
		equal(t, "the upstream's own id", f.post(other, callOf(1, "echo", "{}"), mcp.SessionHeader, upstream).verdict(), "404 -31403 not_found")
		equal(t, "requests upstream", f.reached.Load(), before)
		equal(t, "record", f.story(other)[0], "tools/call echo deny forbidden")
		equal(t, "its own task", f.post(f.root, callOf(1, "echo", "{}"), session...).verdict(), "200")
	}, legacy, "door")
}

// Resuming a stream, answering the server, cancelling and ending are no actions,
// so a narrower grant would do them to its parent's calls without a record.
func TestAChildGrantCannotUseItsParentsSession(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		session, child := f.begin(f.root), f.Spawn(f.root, "reader", "tools.read")
		before := f.reached.Load()
		for _, c := range [][2]string{
			{"POST", callOf(1, "echo", "{}")},
			{"POST", `{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}`},
			{"POST", string(mcp.Cancellation([]byte("1")))},
			{"DELETE", ""},
			{"GET", ""},
		} {
			equal(t, c[0]+" "+c[1], f.send(child, c[0], c[1], session...).verdict(), "403 -31403 forbidden")
		}
		equal(t, "requests upstream", f.reached.Load(), before)
		equal(t, "denials", len(f.story(child)), 5)
		equal(t, "the parent", f.post(f.root, callOf(1, "echo", "{}"), session...).verdict(), "200")
	}, legacy, "door")
}

func TestASessionOutlivesTheGateway(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	session := f.begin(f.root)
	f.Restart()
	equal(t, "call", f.post(f.root, callOf(1, "echo", "{}"), session...).verdict(), "200")
}

// lose makes the tool server forget a session, as a restart does.
func (f *fixture) lose(call func(string) string) {
	if f.restartUpstream(); f.upstream == "command" {
		contains(f.t, call("die"), "upstream_failed", "exit status 3")
	}
}

func TestALostSessionIs404(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		session := f.begin(f.root)
		f.lose(func(tool string) string { return f.post(f.root, callOf(1, tool, "{}"), session...).last() })
		equal(t, "old session", f.post(f.root, callOf(2, "echo", "{}"), session...).StatusCode, 404)
		session = f.begin(f.root)
		equal(t, "new session", f.post(f.root, callOf(3, "echo", "{}"), session...).verdict(), "200")
		equal(t, "DELETE", f.send(f.root, "DELETE", "", session...).StatusCode, 204)
		equal(t, "ended session", f.post(f.root, callOf(4, "echo", "{}"), session...).StatusCode, 404)
	}, legacy, "door")
}

func TestAStdioClientOutlivesItsServer(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		s := f.connect(f.root)
		f.lose(func(tool string) string { return s.call(tool, "") })
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() { contains(t, s.call("echo", ""), "Arguments") })
		}
		calls.Wait()
	}, "stdio")
}

func TestAServerThatHangsFailsItsOwnCall(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		s := f.connect(f.root)
		// Only now, so that a slow start is not taken for a hang.
		f.retime("300ms")
		contains(t, s.call("hang", ""), "error: ", "upstream_failed", "said nothing for 300ms")
		f.retime("10m")
		decode[seen](t, s.call("echo", ""))
		equal(t, "record", f.story(f.root), []string{"tools/call hang allow upstream_failed", "tools/call echo allow"})
		if f.upstream == "url" {
			await(t, "the tool to be told", f.events)
		}
	})
}

func TestRevocationAnswersAndStopsACall(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		g, bystander := f.Spawn(f.root, "reader", "tools.read"), f.connect(f.Open("tools.read"))
		s, cut := f.connect(g), make(chan string, 1)
		go func() { cut <- s.call("hang", "", "progressToken", "p") }()
		await(t, "the call to begin", s.news)
		f.revoke(f.root.TaskID)
		// If the machine is too slow to tell the client why, the call still fails.
		contains(t, strings.ToLower(await(t, "the cut", cut)), "error: ")
		equal(t, "record", f.story(g)[0], "tools/call hang allow revoked")
		if f.upstream == "url" {
			await(t, "the tool to be told", f.events)
		}
		decode[seen](t, bystander.call("echo", ""))
	})
}

func TestARevokedGrantIsToldSo(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		session := f.begin(f.root)
		f.revoke(f.root.TaskID)
		before := f.reached.Load()
		contains(t, f.post(f.root, callOf(1, "echo", "{}"), session...).last(), `"isError":true`, "zanjir: revoked")
		equal(t, "list", f.post(f.root, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, session...).verdict(), "200 -31403 revoked")
		equal(t, "stream", f.send(f.root, "GET", "", session...).verdict(), "403 -31403 revoked")
		equal(t, "requests upstream", f.reached.Load(), before)
		equal(t, "record", f.story(f.root), []string{"tools/call echo deny revoked", "tools/list deny revoked"})
	}, legacy, "door")
}

func TestACancelledCallStops(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		c := f.lines(f.root)
		hang := statelessCall("tools/call", `"name":"hang",`)
		if f.version == legacy {
			c.say(initialize)
			c.hear()
			hang = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"hang","_meta":{"a":1}}}`
		}
		c.say(strings.Replace(hang, `"_meta":{`, `"_meta":{"progressToken":1,`, 1))
		contains(t, c.hear(), "notifications/progress")
		c.say(string(mcp.Cancellation([]byte("1"))))
		if f.upstream == "url" {
			await(t, "the tool to be told", f.events)
		}
		f.record(f.root)
		// The tool's late answer is not taken for this one's.
		c.say(strings.Replace(hang, "hang", "echo", 1))
		contains(t, c.hear(), `"id":1`, "Arguments")
	}, "stdio")
}

func TestABrokenAnswerBecomesAnError(t *testing.T) {
	t.Parallel()
	answer := func(status int, media, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", media)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			must.Get(io.WriteString(w, body))
		}
	}
	for says, handler := range map[string]http.HandlerFunc{
		"holds no JSON-RPC response":           answer(200, "text/html", "<h1>Welcome</h1>"),
		"sent holds no JSON-RPC response":      answer(200, mcp.EventStream, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}\n\ndata: {"),
		"final address as mcp.url":             answer(307, "text/plain", ""),
		"does not accept the credential api-k": answer(401, "text/plain", ""),
		"EOF":                                  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		f := start(t, setup{handler: handler})
		a := f.post(f.root, callOf(7, "echo", "{}"))
		equal(t, says, fmt.Sprintf("%d %s %s", a.StatusCode, a.ID, a.Get("error", "code")), "200 7 -32603")
		contains(t, a.Text("error", "message"), "upstream_failed", says)
		equal(t, "record", f.story(f.root), []string{"tools/call echo allow upstream_failed"})
	}
}

func TestAStreamIsResumedAndStillFiltered(t *testing.T) {
	t.Parallel()
	f := start(t, setup{door: "stdio", handler: func(w http.ResponseWriter, r *http.Request) {
		switch body := string(must.Get(io.ReadAll(r.Body))); {
		case body == initialize:
			w.Header().Set(mcp.SessionHeader, "s1")
			reply(w, `{"protocolVersion":"`+legacy+`"}`)
		case r.Header.Get(mcp.SessionHeader) != "s1":
			http.NotFound(w, r)
		case r.Method == "POST":
			w.Header().Set("Content-Type", mcp.EventStream)
			must.Get(io.WriteString(w, "id: e1\nretry: 1\ndata:\n\n"))
		case r.Header.Get("Last-Event-Id") == "e1":
			w.Header().Set("Content-Type", mcp.EventStream)
			must.Get(io.WriteString(w, "id: e2\ndata: "+`{"jsonrpc":"2.0","id":5,"result":{"tools":[{"name":"write"},{"name":"echo"}]}}`+"\n\n"))
		}
	}})
	c := f.lines(f.Open("tools.read"))
	c.say(initialize)
	c.hear()
	c.say(`{"jsonrpc":"2.0","id":5,"method":"tools/list"}`)
	equal(t, "list", c.hear(), `{"jsonrpc":"2.0","id":5,"result":{"tools":[{"name":"echo"}]}}`+"\n")
}
