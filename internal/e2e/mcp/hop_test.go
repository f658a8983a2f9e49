package mcp_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

const (
	hop      = "hop: {actor: search-proxy, allow: [calendar.read], ttl: 1h}"
	calendar = `
  calendar:
    url: https://calendar.example
    upstream: MOCK
    routes:
      - {match: "GET /{calendar}", scope: calendar.read}
      - {match: "GET /{calendar}/wipe", scope: calendar.write}
`
)

// checkHop has a sub-agent call a tool proxy, which fetches a path of the gateway.
func checkHop(t *testing.T, f *fixture, scope string, caller func(*zanjir.Issued) func(path string) string) {
	planner := f.Open(scope, "calendar.*")
	g := f.Spawn(planner, "sub-agent", scope, "calendar.read:calendar=team", "calendar.write")
	fetch := caller(g)
	tokens := map[string]bool{}
	// The mock's 401 shows that the request got through.
	for path, status := range map[string]int{"/s/calendar/team": 401, "/s/calendar/board": 403, "/s/calendar/team/wipe": 403} {
		report := decode[hopReport](t, fetch(path))
		token := reverse(report.TokenReversed)
		equal(t, path, report.Status, status)
		equal(t, "the callee saw the caller's token", strings.Contains(reverse(report.Reversed), g.Token), false)
		equal(t, "the callee's token, echoed", report.Token, strings.Repeat("*", len(g.Token)))
		equal(t, "a token used before", tokens[token], false)
		tokens[token] = true
		must.Eventually(t, "the callee's grant to end", func() bool {
			v := must.Get(f.Owner.As(token).Check(t.Context(), zanjir.CheckRequest{Method: "GET", URL: "https://calendar.example/team"}))
			return v.Reason == "closed"
		})
	}

	reached := f.Actions(zanjir.ActionQuery{Target: "calendar.example", Decision: "allow"})
	chain := must.Get(f.Owner.Why(t.Context(), zanjir.WhyQuery{Target: reached[0].ID})).Chains[0]
	var links []string
	for _, grant := range chain.Grants {
		links = append(links, grant.Actor)
	}
	equal(t, "why", append(links, chain.Targets[0].Target), []string{"planner", "sub-agent", "search-proxy", "calendar.example"})
	proxy := chain.Grants[2]
	equal(t, "the callee's grant", fmt.Sprint(proxy.Allow, proxy.ParentStep), fmt.Sprint([]string{"calendar.read:calendar=team"}, g.StepID))
	equal(t, "the call that it served", must.Get(f.Owner.Why(t.Context(), zanjir.WhyQuery{Target: proxy.ForAction})).Chains[0].Targets[0].Scope, scope)
}

func TestHopToAToolServer(t *testing.T) {
	everyWay(t, setup{service: hop, rest: calendar}, func(t *testing.T, f *fixture) {
		checkHop(t, f, "tools.fetch", func(g *zanjir.Issued) func(string) string {
			s := f.connect(g)
			return func(path string) string { return s.call("fetch", fmt.Sprintf(`{"gateway":%q,"path":%q}`, f.URL, path)) }
		})
	}, "door")
}

func TestHopToAnHTTPService(t *testing.T) {
	t.Parallel()
	search := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		must.Get(w.Write(onward(r.FormValue("url"), r.Header.Get("Zanjir-Token"), string(must.Get(httputil.DumpRequest(r, true))))))
	}))
	defer search.Close()
	for _, door := range []string{"proxy", "base"} {
		f := start(t, setup{door: door, rest: calendar + fmt.Sprintf(`
  search:
    url: https://search.example
    upstream: %s
    routes: [{match: "GET /query", scope: search.query}]
    %s
`, search.URL, hop)})
		checkHop(t, f, "search.query", func(g *zanjir.Issued) func(string) string {
			_, client := f.endpoint(g)
			return func(path string) string {
				base := map[string]string{"proxy": "https://search.example", "base": f.URL + "/s/search"}[door]
				req := must.Get(http.NewRequest("GET", base+"/query?url="+f.URL+path, nil))
				req.Header.Set("Zanjir-Token", g.Token)
				resp := must.Get(client.Do(req))
				defer resp.Body.Close()
				return string(must.Get(io.ReadAll(resp.Body)))
			}
		})
	}
}

func TestAHopHoldsOnlyWhatItsCallerMayUse(t *testing.T) {
	t.Parallel()
	f := start(t, setup{service: `hop: {allow: ["*"]}`, rest: calendar})
	for name, c := range map[string]struct {
		terms zanjir.Terms
		holds []string
		why   string
	}{
		"nothing else": {zanjir.Terms{Allow: []string{"tools.fetch"}}, []string{}, "scope_not_granted"},
		"under ask":    {zanjir.Terms{Allow: []string{"tools.fetch"}, Ask: []string{"calendar.read"}}, []string{}, "scope_not_granted"},
		"a budget":     {zanjir.Terms{Allow: []string{"tools.fetch", "calendar.read"}, Budget: []string{"*=1"}}, []string{"calendar.read"}, "budget_exhausted"},
	} {
		g := must.Get(f.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: name, Terms: c.terms}))
		decode[hopReport](t, f.connect(g).call("fetch", fmt.Sprintf(`{"gateway":%q,"path":"/s/calendar/team"}`, f.URL)))
		proxy := must.Get(f.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: g.TaskID})).Grants[1]
		equal(t, name, []any{proxy.Actor, proxy.Allow, f.record(g)[1].Reason}, []any{"tools", c.holds, c.why})
	}
}
