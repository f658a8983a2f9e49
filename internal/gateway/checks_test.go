package gateway_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// request takes a path of the service or a whole URL, and headers as names and values in turn.
func (f *fixture) request(method, target string, body io.Reader, headers ...string) *http.Request {
	if strings.HasPrefix(target, "/") {
		target = f.url(target)
	}
	r := must.Get(http.NewRequestWithContext(f.context(), method, target, body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func (f *fixture) begin(r *http.Request) *http.Response {
	f.t.Helper()
	resp, err := f.client.Do(r)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// An answer is a response that has been read.
type answer struct {
	*http.Response
	text string
}

func (f *fixture) read(resp *http.Response) answer {
	f.t.Helper()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		f.t.Fatal(err)
	}
	return answer{resp, string(body)}
}

func (f *fixture) send(method, target, body string, headers ...string) answer {
	f.t.Helper()
	return f.read(f.begin(f.request(method, target, strings.NewReader(body), headers...)))
}

// passes checks that the upstream answered.
func (f *fixture) passes(a answer) answer {
	f.t.Helper()
	if a.StatusCode != 200 || a.Header.Get("Zanjir-Action") == "" {
		f.t.Fatalf("%s %s", a.Status, a.text)
	}
	return a
}

func (f *fixture) refused(a answer, status int, code string) {
	f.t.Helper()
	if a.StatusCode != status || a.Header.Get("Zanjir-Error") != code || !strings.Contains(a.text, `"code":"`+code+`"`) {
		f.t.Fatalf("want %d %s, got %s %.300s", status, code, a.Status, a.text)
	}
}

// denied checks a refusal, its record, and that the upstream had no such request.
func (f *fixture) denied(a answer, status int, code string) {
	f.t.Helper()
	f.refused(a, status, code)
	action := f.action(a.Response)
	if action.Decision != "deny" || action.Reason != code {
		f.t.Errorf("recorded %+v", action)
	}
	allowed := len(f.Actions(zanjir.ActionQuery{Decision: "allow"}))
	if seen := len(f.seen()); seen > allowed {
		f.t.Errorf("the upstream had %d requests, and %d were allowed", seen, allowed)
	}
}

func (f *fixture) seen() []*http.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

func (f *fixture) last() *http.Request {
	seen := f.seen()
	return seen[len(seen)-1]
}

func (f *fixture) action(resp *http.Response) zanjir.Action {
	f.t.Helper()
	for _, action := range f.Actions(zanjir.ActionQuery{}) {
		if action.ID == resp.Header.Get("Zanjir-Action") {
			return action
		}
	}
	f.t.Fatalf("%s has no record: %v", resp.Status, resp.Header)
	panic("unreachable")
}

func (f *fixture) outcome(resp *http.Response) (o *zanjir.Outcome) {
	f.t.Helper()
	f.eventually("the outcome", func() bool { o = f.action(resp).Outcome; return o != nil })
	return o
}

// latest waits for the last action of a grant to end.
func (f *fixture) latest(grant *zanjir.Issued) (action zanjir.Action) {
	f.t.Helper()
	f.eventually("the record", func() bool {
		if all := f.Actions(zanjir.ActionQuery{Grant: grant.GrantID}); len(all) > 0 {
			action = all[len(all)-1]
		}
		return action.Outcome != nil || action.Decision == "deny"
	})
	return action
}

func (f *fixture) eventually(what string, happened func() bool) {
	f.t.Helper()
	for end := time.Now().Add(forever); !happened(); time.Sleep(3 * time.Millisecond) {
		if time.Now().After(end) {
			f.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (f *fixture) revoke(subject string) {
	must.Get(f.Owner.Revoke(f.t.Context(), zanjir.RevokeRequest{Subject: subject, Reason: "test"}))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
