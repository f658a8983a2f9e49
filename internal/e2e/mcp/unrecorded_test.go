package mcp_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// listening is a server that passes on what it gets, and answers a request with a stream of these messages.
func listening(got chan string, messages ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := must.Get(io.ReadAll(r.Body))
		got <- string(body)
		if !must.Get(mcp.Parse(body)).Request() {
			w.WriteHeader(http.StatusAccepted)
			return
		}
		w.Header().Set("Content-Type", mcp.EventStream)
		for _, message := range messages {
			fmt.Fprintf(w, "data: %s\n\n", message)
		}
	}
}

const emptyResult = `{"jsonrpc":"2.0","id":1,"result":{}}`

func TestWhatIsNoActionCarriesLittle(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	session := f.begin(f.root)
	before := f.reached.Load()
	load := `{"x":"` + strings.Repeat("x", 100<<10) + `"}`
	send := func(members string) answer { return f.post(f.root, `{"jsonrpc":"2.0",`+members+load+`}`, session...) }
	equal(t, "ping", send(`"id":1,"method":"ping","params":`).last(), emptyResult)
	equal(t, "stray response", send(`"id":1,"result":`).verdict(), "202")
	equal(t, "notification", send(`"method":"notifications/progress","params":`).verdict(), "413 -32600 too_large")
	equal(t, "list", send(`"id":1,"method":"tools/list","params":`).verdict(), "413 -32600 too_large")
	equal(t, "requests upstream", f.reached.Load(), before)
	f.revoke(f.root.TaskID)
	ping := f.post(f.root, `{"jsonrpc":"2.0","id":1,"method":"ping"}`, session...)
	equal(t, "ping when revoked", ping.verdict(), "200 -31403 revoked")
}

const rootsRequest = `{"jsonrpc":"2.0","id":7,"method":"roots/list"}`

func responseTo(t *testing.T, request string) string {
	t.Helper()
	return string(mcp.Result(must.Get(mcp.Parse([]byte(request))).ID, "mine"))
}

func TestOnlyAnAwaitedResponsePasses(t *testing.T) {
	t.Parallel()
	got := make(chan string, 8)
	f := start(t, setup{handler: listening(got, rootsRequest, emptyResult)})
	response := responseTo(t, f.post(f.root, callOf(1, "echo", "{}")).texts[0])
	<-got
	f.post(f.Open("tools.*"), response)
	f.post(f.root, strings.Replace(response, "7", "8", 1))
	equal(t, "from another grant, or with another id", len(got), 0)
	f.post(f.root, response)
	equal(t, "the response", await(t, "the response", got), responseTo(t, rootsRequest))
	if !f.Node.Store().Shared() {
		f.post(f.root, response)
		equal(t, "a second one", len(got), 0)
	}
}

func TestAResponseMayComeToAnotherNode(t *testing.T) {
	t.Parallel()
	got := make(chan string, 8)
	f := start(t, setup{handler: listening(got, rootsRequest, emptyResult)})
	f.Server = servertest.New(t, f.config, servertest.OnPostgres(t))
	must.Get(f.Owner.SetSecret(t.Context(), "api-key", apiSecret))
	g := f.Open("tools.*")
	other := f.Open("tools.*")
	response := responseTo(t, f.post(g, callOf(1, "echo", "{}")).texts[0])
	<-got
	f.Server = f.Join()
	f.post(other, response)
	f.post(g, responseTo(t, rootsRequest))
	equal(t, "from another grant, or without the seal", len(got), 0)
	f.post(g, response)
	equal(t, "the response", await(t, "the response", got), responseTo(t, rootsRequest))
}

func (f *fixture) sessions() (all []string) {
	for _, e := range must.Get(f.Owner.Events(f.t.Context(), zanjir.EventQuery{})).Events {
		if body := mcp.ParseObject(e.Body); e.Kind == "session" {
			equal(f.t, "grant", e.GrantID, f.root.GrantID)
			all = append(all, body.Text("method")+" "+body.Text("target")+" "+body.Text("credential"))
		}
	}
	return all
}

func TestEachSessionIsOnRecord(t *testing.T) {
	everyWay(t, setup{}, func(t *testing.T, f *fixture) {
		where := map[string]string{"url": " tools.example api-key", "command": " mcp:tools api-key"}[f.upstream]
		want := []string{"initialize" + where, "initialize" + where}
		for range 2 {
			if f.version == legacy {
				f.post(f.root, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, f.begin(f.root)...)
				continue
			}
			f.post(f.root, statelessCall("tools/list", ""), mcp.VersionHeader, modern, mcp.MethodHeader, "tools/list")
			want = []string{"tools/list" + where}
		}
		equal(t, "sessions", f.sessions(), want)
	}, "door")
}

func TestATokenInAMessageIsBlanked(t *testing.T) {
	t.Parallel()
	got := make(chan string, 1)
	f := start(t, setup{handler: listening(got, emptyResult)})
	note := func(text string) string { return callOf(1, "write", `{"to":"`+text+`"}`) }
	equal(t, "verdict", f.post(f.root, note(f.root.Token)).verdict(), "200")
	equal(t, "upstream", await(t, "the call", got), note("zt_"+strings.Repeat("*", 48)))
	equal(t, "masked", f.record(f.root)[0].Outcome.Masked, true)
}

func TestAParamHeaderRepeatsItsArgument(t *testing.T) {
	t.Parallel()
	f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		reply(w, `{"tools":[{"name":"write","inputSchema":{"properties":{"to":{"x-mcp-header":"Region"}}}}]}`)
	}})
	g := f.Open("tools.write:to=eu")
	check := func(arguments, name, value, want string) {
		t.Helper()
		got := f.post(g, callOf(1, "write", arguments), mcp.ParamPrefix+name, value).verdict()
		equal(t, arguments+" "+name+" "+value, got, cmp.Or(want, "400 -32020 ambiguous_request"))
	}
	check(`{"to":"eu"}`, "To", mcp.EncodeHeader("eu"), "200")
	check(`{"to":"eu","n":{"max_rows":4.0}}`, "Max-Rows", "4", "200")
	check(`{"to":"eu","note":"us"}`, "To", "us", "")
	check(`{"to":"eu"}`, "Other", "us", "")
	f.post(g, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
	check(`{"to":"eu","region":"us"}`, "Region", "us", "")
	check(`{"to":"eu","region":"us"}`, "Region", "=?base64?ZXU=?=", "200")
}

func TestAListWithTwoReadingsIsRefused(t *testing.T) {
	t.Parallel()
	const hidden = `[{"name":"write"}]`
	for _, result := range []string{
		`{"tools":[],"tools":` + hidden + `}`, `{"Tools":` + hidden + `}`, `{},"result":{"tools":` + hidden + `}`,
		`{"tools":[{"name":"echo","name":"write"}]}`,
	} {
		f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) { reply(w, result) }})
		a := f.post(f.Open("tools.read"), `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		if strings.Contains(a.last(), "write") || a.Get("error") == nil && string(a.Get("result", "tools")) != "[]" {
			t.Errorf("%s became %s", result, a.last())
		}
	}
}
