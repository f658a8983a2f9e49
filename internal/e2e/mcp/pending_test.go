package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/mcp"
)

// laterServer answers no call at once. It sends each cancellation that it gets to cancelled.
func laterServer(cancelled chan<- string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		m, _ := mcp.Parse(must.Get(io.ReadAll(r.Body)))
		w.Header().Set("Content-Type", mcp.EventStream)
		send := func(id string, data []byte) { fmt.Fprintf(w, "id: %s\ndata: %s\n\n", id, data) }
		switch {
		case m.Method == mcp.Initialize:
			w.Header().Set(mcp.SessionHeader, "s1")
			reply(w, `{"protocolVersion":"`+legacy+`","capabilities":{"tools":{},"tasks":{"cancel":{}}}}`)
		case r.Method == "GET":
			send("e2", mcp.Result([]byte("1"), map[string]any{"content": []int{}, "isError": true}))
		case m.Method == mcp.CallTool && m.Get("params", "task") != nil:
			send("e1", mcp.Result(m.ID, map[string]any{"task": map[string]string{"taskId": "job-1", "status": "working"}}))
		case m.Method == mcp.CallTool:
			send("e1", nil)
			if m.Text("params", "name") == "hang" {
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		case m.Method == mcp.Cancelled, m.Method == mcp.CancelJob:
			cancelled <- fmt.Sprintf("%s %s %s", r.Header.Get(mcp.SessionHeader), m.Method, m.Get("params"))
			fallthrough
		default:
			w.Header().Del("Content-Type")
			w.WriteHeader(http.StatusAccepted)
		}
	}
}

func TestRevocationCancelsACallThatOutlastsItsRequest(t *testing.T) {
	t.Parallel()
	cancelled := make(chan string, 8)
	f := start(t, setup{handler: laterServer(cancelled)})
	for call, want := range map[string]string{
		callOf(1, "echo", "{}"):                     `s1 notifications/cancelled {"requestId":1}`,
		callOf(1, "echo", `{},"task":{"ttl":6000}`): `s1 tasks/cancel {"taskId":"job-1"}`,
	} {
		g := f.Open("tools.read")
		equal(t, "the call", f.post(g, call, f.begin(g)...).verdict(), "200")
		f.revoke(g.TaskID)
		equal(t, "the server is told", await(t, "the cancellation", cancelled), want)
		equal(t, "record", f.story(g), []string{"tools/call echo allow revoked"})
	}
}

func TestRevocationCancelsACallWhoseClientHasLeft(t *testing.T) {
	t.Parallel()
	cancelled := make(chan string, 8)
	f := start(t, setup{handler: laterServer(cancelled)})
	session := f.begin(f.root)
	url, client := f.endpoint(f.root)
	call := must.Get(http.NewRequest("POST", url, strings.NewReader(callOf(1, "hang", "{}"))))
	call.Header = http.Header{"Content-Type": {mcp.JSON}, session[0]: {session[1]}}
	must.Do(t, must.Get(client.Do(call)).Body.Close())
	equal(t, "record", f.story(f.root), []string{"tools/call hang allow client_gone"})
	equal(t, "cancellations so far", len(cancelled), 0)
	f.revoke(f.root.TaskID)
	contains(t, await(t, "the cancellation", cancelled), mcp.Cancelled)
}

func TestAPolledCallHasTheOutcomeOfItsAnswer(t *testing.T) {
	t.Parallel()
	f := start(t, setup{handler: laterServer(nil)})
	session := f.begin(f.root)
	f.post(f.root, callOf(1, "echo", "{}"), session...)
	contains(t, f.send(f.root, "GET", "", append(session, "Last-Event-Id", "e1")...).last(), "isError")
	equal(t, "record", f.story(f.root), []string{"tools/call echo allow tool_error"})
	must.Eventually(t, "the call to be let go", func() bool { return f.Node.Authority().Streams() == 0 })
}

func TestAServerAtAURLOffersNoJobs(t *testing.T) {
	t.Parallel()
	f := start(t, setup{handler: laterServer(nil)})
	equal(t, "capabilities", string(f.post(f.root, initialize).Get("result", "capabilities")), `{"tools":{}}`)
}
