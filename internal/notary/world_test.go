package notary_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// A world is the real server, with an upstream that keeps its last request.
type world struct {
	*servertest.Server
	t    testing.TB
	last atomic.Pointer[http.Request]
}

func newWorld(t testing.TB) *world {
	w := &world{t: t}
	upstream := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get("Zanjir-Token"); token != "" {
			_ = w.call(&zanjir.Issued{Token: token}, "GET", "/cal/team")
		}
		w.last.Store(r)
		rw.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(rw, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`)
	}))
	t.Cleanup(upstream.Close)
	w.Server = servertest.New(t, fmt.Sprintf(`
services:
  cal:
    url: https://cal.example
    upstream: %[1]s
    routes: [{match: "GET /{calendar}", scope: cal.read}, {match: "POST /{calendar}", scope: cal.write}]
  mail:
    url: https://mail.example
    upstream: %[1]s
    attribution: opaque
    routes: [{match: "POST /{to}", scope: mail.send}]
  tools:
    mcp: {url: "%[1]s/mcp"}
    hop: {actor: tool-proxy, allow: [cal.read]}
approval_wait: 1ms
`, upstream.URL))
	return w
}

func (w *world) call(grant *zanjir.Issued, method, path string) error {
	r := must.Get(http.NewRequest(method, w.URL+"/s"+path, nil))
	r.Header.Set("Zanjir-Token", grant.Token)
	r.Header.Set("Zanjir-Step", "work")
	resp := must.Get(w.Owner.HTTP.Do(r))
	defer resp.Body.Close()
	return zanjir.ResponseError(resp)
}

func (w *world) passes(grant *zanjir.Issued, method, path string) *evidence.Receipt {
	if err := w.call(grant, method, path); err != nil {
		w.t.Fatal(err)
	}
	return must.Get(evidence.VerifyRequest(w.last.Load(), w.keys()))
}

// keys come from the directory, which needs no credential.
func (w *world) keys() evidence.Keys {
	resp := must.Get(w.Owner.HTTP.Get(w.URL + "/.well-known/http-message-signatures-directory"))
	defer resp.Body.Close()
	return must.Get(evidence.ParseKeys(string(must.Get(io.ReadAll(resp.Body)))))
}

func (w *world) export(q zanjir.EvidenceQuery) string {
	body := must.Get(w.Owner.Evidence(w.t.Context(), q))
	defer body.Close()
	return string(must.Get(io.ReadAll(body)))
}

func (w *world) verify(bundle string, o evidence.Options) (*evidence.Verdict, error) {
	o.Keys = w.keys()
	return evidence.Verify(strings.NewReader(bundle), o)
}

func (w *world) checkpoint() *zanjir.Checkpoint { return must.Get(w.Owner.Checkpoint(w.t.Context())) }

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }

func rejected(t *testing.T, name string, err error, reason string) {
	t.Helper()
	if e, ok := errors.AsType[*evidence.Error](err); !ok || e.Reason != reason {
		t.Errorf("%s: got %v, want the reason %q", name, err, reason)
	}
}
