package suggest_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const services = `approval_wait: 0s
services:
  app:
    url: https://app.test
    upstream: %[1]s
    routes:
      - {match: POST /read, scope: app.read, fields: {doc: body.doc, team: body.team}}
      - {match: POST /pay, scope: app.pay, fields: {amount: body.amount, to: "body.to[]"}}
      - {match: POST /ping, scope: app.ping}
      - {match: POST /reach, scope: app.reach, fields: {host: body.host}}
  tool:
    url: https://tool.test
    upstream: %[1]s/tool
    routes: [{match: POST /run, scope: tool.run}]
    hop: {actor: proxy, allow: [app.read]}
`

var readingServices = strings.Replace(services, "scope: app.read,", "scope: app.read, effect: read,", 1)

// A fixture is the real server, and an upstream whose tool proxy makes the call that it is sent.
type fixture struct {
	*servertest.Server
	t      *testing.T
	config string
}

type body map[string]any

func start(t *testing.T, config string) *fixture {
	t.Parallel()
	f := &fixture{t: t}
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/tool/run" {
			var b body
			_ = json.NewDecoder(r.Body).Decode(&b)
			fmt.Fprint(w, f.send(r.Header.Get("Zanjir-Token"), "app/read", b))
		}
	}))
	t.Cleanup(mock.Close)
	f.config = fmt.Sprintf(config, mock.URL)
	f.Server = servertest.New(t, f.config)
	return f
}

// post returns the body of the answer.
func (f *fixture) post(token, path string, b body) []byte {
	r := must.Get(http.NewRequest("POST", f.URL+"/s/"+path, strings.NewReader(string(must.Get(json.Marshal(b))))))
	r.Header = http.Header{"Zanjir-Token": {token}, "Content-Type": {"application/json"}}
	resp := must.Get(f.Owner.HTTP.Do(r))
	defer resp.Body.Close()
	return must.Get(io.ReadAll(resp.Body))
}

// send returns "" if the call passed, "approved" if it passed once the owner had
// approved it, and otherwise the code of its denial.
func (f *fixture) send(token, path string, b body) string {
	for approved := ""; ; approved = "approved" {
		text := f.post(token, path, b)
		var problem zanjir.Error
		switch _ = json.Unmarshal(text, &problem); problem.Code {
		case "":
			if len(text) > 0 {
				return "proxy: " + string(text)
			}
			return approved
		case "approval_pending":
			must.Get(f.Owner.Answer(f.t.Context(), problem.ApprovalID, zanjir.ApprovalAnswer{Approve: true}))
		default:
			return problem.Code
		}
	}
}

// adopt puts in force the profiles that are suggested for some tasks.
func (f *fixture) adopt(tasks ...string) *zanjir.Suggestion {
	f.t.Helper()
	return f.adoptWith(zanjir.SuggestQuery{Tasks: tasks})
}

func (f *fixture) adoptWith(q zanjir.SuggestQuery) *zanjir.Suggestion {
	f.t.Helper()
	s := must.Get(f.Owner.SuggestWith(f.t.Context(), q))
	f.WriteConfig(f.config + s.YAML)
	if err := f.Node.Reload(); err != nil {
		f.t.Fatalf("%v\n%s", err, s.YAML)
	}
	return s
}

// grant opens a task, or spawns under parent.
func (f *fixture) grant(parent *zanjir.Issued, terms zanjir.Terms, reason string) (*zanjir.Issued, error) {
	if parent == nil {
		return f.Owner.OpenTask(f.t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: terms})
	}
	return f.Owner.As(parent.Token).Spawn(f.t.Context(), zanjir.GrantRequest{Terms: terms, FullAuthority: reason})
}
