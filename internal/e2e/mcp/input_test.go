package mcp_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
)

// A lineClient speaks to a relay as it is told to.
type lineClient struct {
	t     *testing.T
	in    io.WriteCloser
	heard chan string
}

func (f *fixture) lines(g *zanjir.Issued) *lineClient {
	w, r := f.pipes(g)
	c := &lineClient{f.t, w, make(chan string, 64)}
	go func() {
		defer close(c.heard)
		for lines := bufio.NewReader(r); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			c.heard <- line
		}
	}()
	return c
}

func (c *lineClient) say(line string) { must.Get(io.WriteString(c.in, line+"\n")) }
func (c *lineClient) hear() string    { c.t.Helper(); return await(c.t, "a line", c.heard) }

const smallBodies = "limits: {body: 64KiB}\n"

var badMessages = []struct{ name, message, id, verdict string }{
	{"no JSON", `hello`, "null", "400 -32700 invalid_request"},
	{"cut short", `{"jsonrpc":"2.0","method`, "null", "400 -32700 invalid_request"},
	{"two in one", callOf(1, "echo", "{}") + callOf(2, "write", "{}"), "1", "400 -32700 invalid_request"},
	{"not UTF-8", callOf(1, "echo", "{\"a\":\"\xff\"}"), "1", "400 -32700 invalid_request"},
	{"batch", "[" + callOf(1, "echo", "{}") + "," + callOf(2, "write", "{}") + "]", "null", "400 -32600 invalid_request"},
	{"name twice", strings.Replace(callOf(3, "echo", "{}"), `"arguments"`, `"name":"write","arguments"`, 1), "3", "400 -32600 ambiguous_request"},
	{"name in another case", strings.Replace(callOf(4, "echo", "{}"), `"arguments"`, `"Name":"write","arguments"`, 1), "4", "400 -32602 ambiguous_request"},
	{"field twice", callOf(5, "write", `{"to":"ana","to":"eve"}`), "5", "400 -32600 ambiguous_request"},
	{"call without an id", `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"echo"}}`, "", "400 -32600 invalid_request"},
	{"list without an id", `{"jsonrpc":"2.0","method":"tools/list"}`, "", "400 -32600 invalid_request"},
	{"notification with an id", `{"jsonrpc":"2.0","id":10,"method":"notifications/progress"}`, "10", "400 -32600 invalid_request"},
	{"too deep", callOf(6, "echo", strings.Repeat(`{"a":`, 70)+"1"+strings.Repeat("}", 70)), "6", "413 -32600 too_large"},
	{"too large", callOf(7, "echo", `{"a":"`+strings.Repeat("x", 70<<10)+`"}`), "7", "413 -32600 too_large"},
	{"unknown method", `{"jsonrpc":"2.0","id":8,"method":"Tools/Call","params":{"name":"write"}}`, "8", "200 -32601 no_route"},
}

func TestBadMessagesFailAlone(t *testing.T) {
	t.Parallel()
	for _, door := range []string{"door", "proxy", "base"} {
		f := start(t, setup{door: door, rest: smallBodies})
		g := f.Open("tools.read", "tools.write:to=ana")
		session := f.begin(g)
		before := f.reached.Load()
		for _, c := range badMessages {
			equal(t, door+": "+c.name, f.post(g, c.message, session...).verdict(), c.verdict)
		}
		equal(t, "an encoded token", f.post(g, callOf(9, "echo", `{"note":"%7a`+g.Token[1:]+`"}`), session...).verdict(), "200 token_leak")
		equal(t, "a token in a header", f.post(g, initialize, "X-Note", g.Token).verdict(), "200 -31403 token_leak")
		for _, method := range []string{"PUT", "PATCH", "GET", "DELETE"} {
			equal(t, method, f.send(g, method, callOf(1, "write", "{}")).verdict(), "405")
		}
		equal(t, "requests upstream", f.reached.Load(), before)
		equal(t, "denials", len(f.Actions(zanjir.ActionQuery{Decision: "deny"})), len(badMessages)+2)
		equal(t, "the next call", f.post(g, callOf(1, "echo", "{}"), session...).verdict(), "200")
	}
}

func TestBadLinesFailAlone(t *testing.T) {
	everyWay(t, setup{rest: smallBodies}, func(t *testing.T, f *fixture) {
		c := f.lines(f.root)
		c.say("\ufeff" + initialize + "\r\n \r")
		contains(t, c.hear(), "serverInfo")
		for _, bad := range badMessages {
			if c.say(bad.message); bad.id != "" {
				m := must.Get(mcp.Parse([]byte(c.hear())))
				equal(t, bad.name, fmt.Sprintf("%s %s", m.ID, m.Get("error", "code")), bad.id+" "+strings.Fields(bad.verdict)[1])
			}
		}
		// A script closes its output as soon as it has written.
		must.Get(io.WriteString(c.in, callOf(99, "echo", "{}")))
		must.Get(0, c.in.Close())
		contains(t, c.hear(), `"id":99`, "Arguments")
		equal(t, "after the last answer", c.hear(), "")
	}, "stdio", legacy)
}

func TestWhatIsNoActionAsksForNothingMore(t *testing.T) {
	t.Parallel()
	f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) { reply(w, "{}") }})
	listen := func(filter string) string {
		return f.post(f.root, statelessCall(mcp.Listen, `"notifications":`+filter+`,`), mcp.VersionHeader, modern, mcp.MethodHeader, mcp.Listen).verdict()
	}
	equal(t, "the results of others' jobs", listen(`{"toolsListChanged":true,"taskIds":["theirs"]}`), "200 -31403 no_route")
	equal(t, "news of an unknown kind", listen(`{"messages":true}`), "200 -31403 no_route")
	const response = `{"jsonrpc":"2.0","id":1,"result":{}}`
	equal(t, "a response with a method", f.post(f.root, response, mcp.MethodHeader, "tools/call").verdict(), "400 -32020 ambiguous_request")
	equal(t, "a response with a name", f.post(f.root, response, mcp.NameHeader, "write").verdict(), "400 -32020 ambiguous_request")
	equal(t, "requests upstream", f.reached.Load(), int64(0))
	equal(t, "news of lists", listen(`{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":false,"taskIds":null}`), "200")
}

func TestWhoMayKnock(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for name, token := range map[string]string{"nobody": "", "a key": f.Owner.Credential} {
		equal(t, name, f.post(&zanjir.Issued{Token: token}, initialize).verdict(), "401 unauthenticated")
	}
	equal(t, "a page elsewhere", f.post(f.root, initialize, "Origin", "https://page.example").verdict(), "403 forbidden")
	equal(t, "requests upstream", f.reached.Load(), int64(0))
	equal(t, "a page on loopback", f.post(f.root, initialize, "Origin", "http://localhost:6274").verdict(), "200")

	_, client := f.endpoint(f.root)
	for _, path := range []string{"/mcp/other", "/mcp/tools/more", "/s/tools/messages"} {
		resp := must.Get(client.Post(f.URL+path, mcp.JSON, strings.NewReader(initialize)))
		equal(t, path, resp.Header.Get("Zanjir-Error"), "no_route")
		must.Get(0, resp.Body.Close())
	}
}

func TestTheUpstreamReadsWhatTheGatewayRead(t *testing.T) {
	t.Parallel()
	got := make(chan string, 1)
	f := start(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		got <- fmt.Sprint(r.URL, r.Header["Content-Type"], r.Header["Content-Encoding"], r.Header["Mcp_session_id"], r.Header["X-Kept"], string(must.Get(io.ReadAll(r.Body))))
		reply(w, "{}")
	}})
	message := " " + strings.ReplaceAll(callOf(1, "echo", `{"a":"+ACI-"}`), ",", ",\n\t")
	url, client := f.endpoint(f.root)
	req := must.Get(http.NewRequest("POST", url+"?name=write", strings.NewReader(message)))
	req.Header = http.Header{"Content-Type": {"application/json; charset=utf-7"}, "Content-Encoding": {"br"}, "Mcp_Session_Id": {"theirs"}, "X-Kept": {"yes"}}
	must.Get(0, must.Get(client.Do(req)).Body.Close())
	equal(t, "upstream", await(t, "the request", got), "/rpc/ [application/json] [] [] [yes]"+message)
}

func reply(w http.ResponseWriter, result string) {
	w.Header().Set("Content-Type", mcp.JSON)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":1,"result":%s}`, result)
}

func TestAListInThreePages(t *testing.T) {
	t.Parallel()
	pages := map[string]string{
		"":  `{"tools":[{"name":"echo","n":1.50},{"name":"write"}],"nextCursor":"2"}`,
		"2": `{"tools":[{"name":"fetch"},{"name":"unlisted"}],"nextCursor":"3"}`,
		"3": `{"tools":[{"name":"big"}]}`,
	}
	f := start(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		reply(w, pages[must.Get(mcp.Parse(must.Get(io.ReadAll(r.Body)))).Text("params", "cursor")])
	}})
	g := f.Open("tools.read")
	var got []string
	for cursor := ""; got == nil || cursor != ""; {
		a := f.post(g, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":%q}}`, cursor))
		got, cursor = append(got, string(a.Get("result", "tools"))), a.Text("result", "nextCursor")
	}
	equal(t, "pages", got, []string{`[{"name":"echo","n":1.50}]`, `[]`, `[{"name":"big"}]`})
}

func TestAListIsFilteredHoweverItComes(t *testing.T) {
	t.Parallel()
	const (
		news = `{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"listing"}}`
		list = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"write"},{"name":"echo"}],"cacheScope":"public","ttlMs":5}}`
		want = `{"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"echo"}],"cacheScope":"private","ttlMs":5}}`
	)
	stream := "event: message\ndata: " + news + "\n\n: alive\n\ndata: " + list + "\n\n"
	for name, c := range map[string]struct {
		media, body string
		gzip        bool
	}{
		"JSON":                    {mcp.JSON + "; charset=utf-8", "\ufeff" + list, false},
		"gzipped JSON":            {mcp.JSON, list, true},
		"events":                  {mcp.EventStream, stream, false},
		"gzipped events":          {mcp.EventStream, stream, true},
		"events with CRLF":        {mcp.EventStream, strings.ReplaceAll(stream, "\n", "\r\n"), false},
		"events with CR":          {"Text/Event-Stream", strings.ReplaceAll(stream, "\n", "\r"), false},
		"an event of three lines": {mcp.EventStream, strings.ReplaceAll(stream, `,{"name"`, ",\ndata:\ndata: {\"name\""), false},
	} {
		f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.media)
			var body io.Writer = w
			if c.gzip {
				w.Header().Set("Content-Encoding", "gzip")
				z := gzip.NewWriter(w)
				defer z.Close()
				body = z
			}
			must.Get(io.WriteString(body, c.body))
		}})
		g := f.Open("tools.read")
		texts := []string{news, want}
		if strings.HasPrefix(c.media, mcp.JSON) {
			texts = texts[1:]
		}
		equal(t, name, f.post(g, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).texts, texts)
		equal(t, "the hidden tool", f.post(g, callOf(2, "write", "{}")).verdict(), "200 scope_not_granted")
	}
}
