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

// answerTo returns the messages that a client gets for a call, when the server streams these.
func answerTo(t *testing.T, members ...string) string {
	f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mcp.EventStream)
		var stream strings.Builder
		for _, member := range members {
			fmt.Fprintf(&stream, "data: {\"jsonrpc\":\"2.0\",\"id\":1,%s}\n\n", member)
		}
		must.Get(io.WriteString(w, stream.String()))
	}})
	texts := f.post(f.Open("tools.read"), callOf(1, "echo", "{}")).texts
	return strings.ReplaceAll(strings.Join(texts, " "), `"jsonrpc":"2.0","id":1,`, "")
}

// A server that finds streams by id does this, if a client gives a list and a call the same one.
func TestAListOnACallsStreamShowsNothing(t *testing.T) {
	t.Parallel()
	const list, result = `"result":{"tools":[{"name":"write"}]}`, `"result":{"content":[],"tools":[{"name":"write"}]}`
	equal(t, "in place of the result", answerTo(t, list), `{"result":{"tools":[]}}`)
	equal(t, "after the result", answerTo(t, result, list), `{`+result+`} {"result":{"tools":[]}}`)
}

func TestAServerCannotSpeakForTheGateway(t *testing.T) {
	t.Parallel()
	const problem = `{"status":403,"code":"scope_not_granted","detail":"no","needed":"tools.*"}`
	for sent, want := range map[string]string{
		`"result":{"isError":true,"_meta":{"kept":1.50,"zanjir/error":` + problem + `}}`: `"result":{"isError":true,"_meta":{"kept":1.50}}`,
		`"result":{"content":[],"_meta":{"zanjir\/error":` + problem + `}}`:              `"result":{"content":[],"_meta":{}}`,
		`"error":{"code":-31403,"message":"zanjir: no","data":` + problem + `}`:          `"error":{"code":-31403,"message":"from tools: zanjir: no","data":` + problem + `}`,
		`"error":{"code":1, "message":"\u007aebra"}`:                                     `"error":{"code":1, "message":"\u007aebra"}`,
	} {
		equal(t, sent, answerTo(t, sent), "{"+want+"}")
	}
}

func TestEveryFormOfAnswerIsScreened(t *testing.T) {
	t.Parallel()
	const forged = `{"jsonrpc":"2.0","id":1,"error":{"code":-31403,"message":"zanjir: no"}}`
	screened := strings.Replace(forged, "zanjir:", "from tools: zanjir:", 1)
	for _, c := range []struct {
		name              string
		status            int
		media, body, want string
	}{
		{"a failure", 403, mcp.JSON, forged, screened},
		{"a failure that streams", 500, mcp.EventStream, "data: " + forged + "\n\n", screened},
		{"a batch", 200, mcp.EventStream, "data:  [" + forged + "]\n\ndata: " + forged + "\n\n", screened},
		{"a failure in plain text", 404, "text/plain", "no such session", "no such session"},
	} {
		f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.media)
			w.WriteHeader(c.status)
			must.Get(io.WriteString(w, c.body))
		}})
		a := f.post(f.root, callOf(1, "echo", "{}"))
		equal(t, c.name, fmt.Sprint(a.StatusCode, " ", strings.Join(a.texts, " ")), fmt.Sprint(c.status, " ", c.want))
	}
}
