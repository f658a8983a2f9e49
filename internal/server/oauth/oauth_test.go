package oauth_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const config = `
services:
  calendar:
    url: https://calendar.example
    upstream: %s
    routes:
      - {match: "GET /calendars/{calendar}/events", scope: calendar.read}
      - {match: "POST /calendars/{calendar}/events", scope: calendar.write}
oidc:
  ci: {issuer: %q, audience: zanjir, principals: [{match: {sub: "*"}, name: "ci:{sub}", allow: "calendar.*"}]}
`

type world struct {
	*servertest.Server
	t      *testing.T
	issuer *identitytest.Issuer
	root   *zanjir.Issued
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("DPoP")+r.Header.Get("Authorization") != "" {
			t.Errorf("the upstream got %v", r.Header)
		}
	}))
	t.Cleanup(upstream.Close)
	w := &world{t: t, issuer: identitytest.NewIssuer(t)}
	w.Server = servertest.New(t, fmt.Sprintf(config, upstream.URL, w.issuer.URL))
	w.root = w.Open("calendar.*")
	return w
}

// An answer has its HTTP status under "status".
type answer map[string]any

// post takes headers as name and value in turn.
func (w *world) post(endpoint, form string, header ...string) (got answer) {
	req := must.Get(http.NewRequest("POST", w.URL+"/oauth/"+endpoint, strings.NewReader(form)))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp := must.Get(w.Owner.HTTP.Do(req))
	defer resp.Body.Close()
	must.Get(0, json.NewDecoder(resp.Body).Decode(&got))
	if got["status"] = resp.StatusCode; resp.Header.Get("Cache-Control") != "no-store" {
		w.t.Error("the answer may be cached")
	}
	return got
}

// want takes members as name and value in turn.
func (w *world) want(got answer, members ...any) answer {
	w.t.Helper()
	for i := 0; i < len(members); i += 2 {
		if name := members[i].(string); fmt.Sprint(got[name]) != fmt.Sprint(members[i+1]) {
			w.t.Fatalf("want %s to be %v in %v", name, members[i+1], got)
		}
	}
	return got
}

func exchange(subject string) string {
	return "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token_type=urn:ietf:params:oauth:token-type:access_token&client_id=child&subject_token=" + subject
}

func (w *world) state(g *zanjir.Issued) string {
	for _, grant := range must.Get(w.Owner.Trace(w.t.Context(), zanjir.TraceQuery{Subject: g.TaskID})).Grants {
		if grant.ID == g.GrantID {
			return grant.State
		}
	}
	return ""
}

func (w *world) wantState(g *zanjir.Issued, state string) {
	w.t.Helper()
	w.want(answer{"state": w.state(g)}, "state", state)
}

func TestAnIndependentClient(t *testing.T) {
	node, library := testenv.Program(t, "node"), testenv.NPM(t, "oauth4webapi/build/index.js")
	w := newWorld(t)
	out, err := exec.CommandContext(t.Context(), node, "testdata/client.mjs", library, w.URL, w.issuer.JWT()).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "discovered\nexchanged\nproved\nintrospected\nrevoked\n") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestAnExchangeIsASpawn(t *testing.T) {
	w := newWorld(t)
	step := must.Get(w.Owner.As(w.root.Token).Step(t.Context(), zanjir.StepRequest{Name: "plan"})).StepID
	const scope = "calendar.read:calendar=%C3%A9t%C3%A9%20100%25 calendar.read:calendar=a%5C,b"
	more := url.Values{"scope": {scope}, "ask": {"calendar.write"}, "budget": {"*=5 calendar.read=2/1m"}, "ttl": {"90s"}, "actor": {"reader"}, "parent_step": {step}}
	got := w.want(w.post("token", exchange(w.root.Token)+"&"+more.Encode()), "status", 200, "expires_in", 90, "ask", "calendar.write", "token_type", "Bearer")
	if len(got["scope"].(string)) != len(scope) || !strings.Contains(got["scope"].(string), strings.Fields(scope)[0]) {
		t.Errorf("the scope came back as %q", got["scope"])
	}
	g := must.Get(w.Owner.As(got["access_token"].(string)).Self(t.Context())).Grant
	w.want(answer{"actor": g.Actor, "step": g.ParentStep, "budgets": len(g.Budget), "decoded": strings.Contains(fmt.Sprint(g.Allow), "été 100%")},
		"actor", "reader", "step", step, "budgets", 2, "decoded", true)

	w.want(w.post("token", exchange(w.root.Token)+"&scope=web.read"), "status", 400, "error", "invalid_scope", "code", "not_subset")
	w.want(w.post("token", exchange(w.root.Token)+"&scope=calendar.*"), "error", "invalid_scope", "code", "not_narrower")
	if refused := must.Get(w.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: w.root.TaskID})).Refused; len(refused) != 2 {
		t.Errorf("the record holds the refusals %v", refused)
	}
	full := w.want(w.post("token", exchange(w.root.Token)+"&full_authority=a+retry"), "scope", "calendar.read calendar.write")
	seen := w.post("introspect", fmt.Sprint("token=", full["access_token"]), "Authorization", "Bearer "+w.Owner.Credential)
	w.want(seen["act"].(map[string]any), "full_authority", "a retry")
	w.Advance(2 * time.Hour)
	w.want(w.post("token", exchange(w.root.Token)+"&scope=calendar.read"), "status", 400, "error", "invalid_request", "code", "expired")
}

func TestBadExchanges(t *testing.T) {
	w := newWorld(t)
	good := exchange(w.root.Token) + "&scope=calendar.read"
	for _, row := range [][3]string{
		{"", "invalid_request", "grant_type"},
		{"grant_type=client_credentials", "unsupported_grant_type", "/v1/tasks"},
		{strings.Replace(good, "access_token", "jwt", 1), "invalid_request", "subject_token_type"},
		{exchange(w.Owner.Credential) + "&scope=calendar.read", "invalid_request", "open a task"},
		{exchange(w.root.Token), "invalid_scope", "give scope"},
		{strings.Replace(good, "client_id=", "x=", 1), "invalid_request", "give client_id"},
		{good + "%25", "invalid_scope", "%25"},
		{good + "%22%C3%A9", "invalid_request", "'calendar.read?'?'"},
		{good + "&scope=calendar.write", "invalid_request", "twice"},
		{good + "%E2%80%A6", "invalid_request", "calendar.read..."},
		{good + "&x=%", "invalid_request", "not a form"},
		{good + "&actor_token=x", "invalid_request", "actor_token"},
		{good + "&requested_token_type=urn:ietf:params:oauth:token-type:jwt", "invalid_request", "requested_token_type"},
		{good + "&audience=calendar", "invalid_target", "with scope"},
		{good + "&resource=" + w.URL + "&resource=" + w.URL + "0/", "invalid_target", "with scope"},
		{good + "&x=" + strings.Repeat("x", 1<<20), "invalid_request", "1 MiB"},
	} {
		got := w.want(w.post("token", row[0]), "status", 400, "error", row[1])
		if text := got["error_description"].(string); !strings.Contains(text, row[2]) || strings.ContainsAny(text, "\"\\é") {
			t.Errorf("%.200s: the description is %q", row[0], text)
		}
	}
	w.want(w.post("token?"+good, ""), "error", "invalid_request")
	w.want(w.post("token", good, "Content-Type", "application/json"), "error", "invalid_request")
	w.want(w.post("token", good, "DPoP", "nonsense"), "error", "invalid_dpop_proof")
	proof := identitytest.NewKey().Proof("POST", w.URL+"/oauth/token", "", identitytest.Claims{"ath": nil})
	w.want(w.post("token", good, "DPoP", proof), "token_type", "DPoP")
	w.want(w.post("token", good, "DPoP", proof), "status", 400, "error", "invalid_dpop_proof")
	refused := must.Get(w.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: w.root.TaskID})).Refused
	if len(refused) == 0 || refused[len(refused)-1].Reason != "invalid_dpop_proof" {
		t.Errorf("the record holds the refusals %v", refused)
	}
}

func TestWhoMayIntrospect(t *testing.T) {
	w := newWorld(t)
	child, sibling := w.Spawn(w.root, "child", "calendar.read"), w.Spawn(w.root, "sibling", "calendar.read")
	ask := func(by, token string) answer { return w.post("introspect", "token="+token+"&client_secret="+by) }
	auditor := must.Get(w.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "svc:audit", Role: "auditor"}))
	for _, by := range []string{w.Owner.Credential, auditor.Key, w.root.Token, child.Token} {
		w.want(ask(by, child.Token), "active", true, "client_id", "child", "grant_id", child.GrantID, "exp", float64(child.ExpiresAt.Unix()))
	}
	for _, row := range [][2]string{
		{sibling.Token, child.Token}, {child.Token, w.root.Token}, {w.Open().Token, child.Token}, {w.issuer.JWT(), child.Token},
		{w.Owner.Credential, "nonsense"}, {w.Owner.Credential, auditor.Key}, {w.Owner.Credential, "zt_" + strings.Repeat("a", 48)},
	} {
		if got := w.want(ask(row[0], row[1]), "status", 200, "active", false); len(got) != 2 {
			t.Errorf("it says more: %v", got)
		}
	}
	w.want(ask("", child.Token), "status", 401, "error", "invalid_client")
	w.want(ask(w.Owner.Credential, ""), "status", 400, "error", "invalid_request")
	must.Get(w.Owner.CloseGrant(t.Context(), sibling.GrantID))
	w.want(ask(sibling.Token, sibling.Token), "status", 200, "active", false)
	w.want(ask(sibling.Token, child.Token), "status", 401)

	w.issuer.Down.Store(true)
	w.Restart()
	w.want(ask(w.issuer.JWT(), child.Token), "status", 503, "error", "temporarily_unavailable")
}

func TestWhoMayRevoke(t *testing.T) {
	w := newWorld(t)
	child, sibling := w.Spawn(w.root, "child", "calendar.read"), w.Spawn(w.root, "sibling", "calendar.read")
	revoke := func(by, token string) answer { return w.post("revoke", "token="+token+"&client_secret="+by) }
	w.want(revoke(sibling.Token, child.Token), "status", 400, "error", "unauthorized_client")
	w.want(revoke(w.issuer.JWT(), child.Token), "status", 400, "error", "unauthorized_client")
	w.want(revoke("nonsense", child.Token), "status", 401, "error", "invalid_client")
	w.want(revoke("", w.Owner.Credential), "status", 400, "error", "unsupported_token_type")
	w.wantState(child, "live")
	for _, token := range []string{"nonsense", child.Token, child.Token} {
		w.want(revoke("", token), "status", 200)
	}
	w.wantState(child, "closed")
	w.want(revoke(w.Owner.Credential, sibling.Token), "status", 200)
	w.wantState(sibling, "revoked")

	job := zanjir.TaskRequest{Purpose: "test", Resume: "job"}
	voided, current := must.Get(w.Owner.OpenTask(t.Context(), job)), must.Get(w.Owner.OpenTask(t.Context(), job))
	w.want(revoke(w.Owner.Credential, voided.Token), "status", 200)
	w.wantState(current, "live")
}

func TestABoundTokenAloneEndsAndLearnsNothing(t *testing.T) {
	w := newWorld(t)
	key := identitytest.NewKey()
	bound := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: zanjir.Terms{DPoPKey: key.KeyID}}))
	for _, endpoint := range []string{"introspect", "revoke"} {
		w.want(w.post(endpoint, "token="+bound.Token+"&client_secret="+bound.Token), "error", "invalid_dpop_proof")
		w.wantState(bound, "live")
		proof := key.Proof("POST", w.URL+"/oauth/"+endpoint, bound.Token)
		w.want(w.post(endpoint, "token="+bound.Token, "Authorization", "DPoP "+bound.Token, "DPoP", proof), "status", 200)
	}
	w.wantState(bound, "closed")
}

func TestTheMCPSDKsReadTheMetadata(t *testing.T) {
	node := testenv.Program(t, "node")
	sdk := testenv.NPM(t, "@modelcontextprotocol/sdk/package.json")
	w := newWorld(t)
	out, err := exec.CommandContext(t.Context(), node, "testdata/mcp_discovery.mjs", sdk, w.URL).CombinedOutput()
	if err != nil || string(out) != w.URL+"/oauth/token\n" {
		t.Errorf("TypeScript: %v\n%s", err, out)
	}
	metadata, err := auth.GetAuthServerMetadata(t.Context(), w.URL, http.DefaultClient)
	if err != nil || metadata.TokenEndpoint != w.URL+"/oauth/token" {
		t.Errorf("Go: %v, %+v", err, metadata)
	}
}

func TestRevokingATokenThatSeemsDeadStillWrites(t *testing.T) {
	w := newWorld(t)
	for _, by := range []string{"", w.Owner.Credential} {
		child := w.Spawn(w.root, "child", "calendar.read")
		revoke := func() answer { return w.post("revoke", "token="+child.Token+"&client_secret="+by) }
		w.Misset(48 * time.Hour)
		w.want(revoke(), "status", 200)
		w.Misset(0)
		w.want(w.post("introspect", "token="+child.Token+"&client_secret="+w.Owner.Credential), "active", false)
		w.Faults.Set(ledgertest.Lost)
		w.want(revoke(), "status", 503)
		w.Faults.Set(ledgertest.None)
	}
}
