// Package cluster tests several nodes on one PostgreSQL: the laws with
// three server processes under load, and what nodes share with two in this process.
package cluster

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

var full = flag.Bool("full", false, "run the full counts, and hold the time limits, which need a machine that is not busy")

func TestMain(m *testing.M) {
	if os.Getenv("ZANJIR_TEST_NODE") != "" {
		// A node's input ends when the test's process does.
		go func() { _, _ = io.Copy(io.Discard, os.Stdin); os.Exit(3) }()
		os.Exit(cli.Main(os.Args[1:]))
	}
	os.Exit(m.Run())
}

const generous = 30 * time.Second

// within reports a time, and holds it to its limit under -full.
func within(t *testing.T, what string, took, limit time.Duration) {
	t.Helper()
	t.Logf("%s: %s", what, took.Round(time.Millisecond))
	if *full && took > limit || took > generous/3 {
		t.Errorf("%s took %s, and the limit is %s", what, took, limit)
	}
}

func get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		must.Do(t, err)
		return value
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// eventually returns how long it took for done to hold.

// An upstream notes the path and the headers of each request.
type upstream struct {
	*httptest.Server
	seen sync.Map
}

func newUpstream(t *testing.T) *upstream {
	u := &upstream{}
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u.seen.Store(r.URL.Path, r.Header); r.URL.Query().Has("stream") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(u.Close)
	return u
}

func (u *upstream) header(path, name string) string {
	h, _ := u.seen.Load(path)
	header, _ := h.(http.Header)
	return header.Get(name)
}

func (u *upstream) config() string {
	return fmt.Sprintf(`
services:
  shop:
    url: https://shop.example
    upstream: %[1]s
    routes:
      - {match: "GET /items/{item}", scope: shop.read}
      - {match: "GET /orders/{order}", scope: shop.order}
  bank:
    url: https://bank.example
    upstream: %[1]s
    credential: {bearer: "secret:bank"}
    routes: [{match: "GET /accounts/{account}", scope: bank.read}]
  search:
    url: https://search.example
    upstream: %[1]s
    routes: [{match: "GET /queries/{query}", scope: search.query}]
    hop: {actor: search-proxy, allow: [shop.read], ttl: 1m}
`, u.URL)
}

var (
	client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: generous}
	items  atomic.Int64
)

// item returns a path that no other request has.
func item() string { return fmt.Sprint("shop/items/", items.Add(1)) }

func send(url, token string) (*http.Response, error) {
	req, _ := http.NewRequest("GET", url, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	if err := zanjir.ResponseError(resp); err != nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// result is "ok", a refusal's status and code, or why there was no answer.
func result(err error) string {
	if refused, ok := err.(*zanjir.Error); ok { //nolint:errorlint // The client does not wrap it.
		return fmt.Sprint(refused.Status, " ", refused.Code)
	} else if err != nil {
		return "no answer: " + err.Error()
	}
	return "ok"
}

const revoked, exhausted, unavailable = "403 revoked", "403 budget_exhausted", "503 ledger_unavailable"

func act(node, token, path string) string {
	resp, err := send(node+"/s/"+path, token)
	if err == nil {
		resp.Body.Close()
	}
	return result(err)
}

// stream opens an answer that never ends, and tells when it was cut.
func stream(node, token, path string) (cut <-chan time.Time, _ error) {
	resp, err := send(node+"/s/"+path+"?stream", token)
	if err != nil {
		return nil, err
	}
	ended := make(chan time.Time, 1)
	go func() {
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body)
		ended <- time.Now()
	}()
	return ended, nil
}

func terms(allow ...string) zanjir.Terms { return zanjir.Terms{Actor: "agent", Allow: allow} }

func open(t testing.TB, c *zanjir.Client, terms zanjir.Terms) *zanjir.Issued {
	t.Helper()
	return get(c.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: terms}))(t)
}

func revoke(t testing.TB, c *zanjir.Client, subject string) (*zanjir.Ended, error) {
	return c.Revoke(t.Context(), zanjir.RevokeRequest{Subject: subject, Reason: "test"})
}

func (u *upstream) paths(prefix string) (paths []string) {
	for path := range u.seen.Range {
		if strings.HasPrefix(path.(string), prefix) {
			paths = append(paths, path.(string))
		}
	}
	return paths
}
