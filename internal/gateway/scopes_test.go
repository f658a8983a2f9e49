package gateway_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// serving replaces the fixture's service with one of these keys.
func (f *fixture) serving(keys string) {
	f.WriteConfig(fmt.Sprintf("network: {ca_file: upstream.pem}\nservices: {api: {url: %q, upstream: %q, %s}}",
		f.origin()+"/v1", f.mock.URL+"/v1", keys))
	must.Get(0, f.Node.Reload())
}

// recorded returns all that the record says of an action.
func (f *fixture) recorded(resp *http.Response) string {
	return string(must.Get(json.Marshal(f.action(resp))))
}

const bearerKey = `credential: {bearer: "secret:api-key"}, `

func TestUnroutedMustBeNamed(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.serving(bearerKey + `routes: [{match: GET /old, scope: api.read}, {match: GET /never, scope: none}]`)
	f.as("*")
	f.denied(f.send("POST", "/new", ""), 403, "no_route")
	f.as("api.unrouted:method=POST|GET,path=/v1/ne*")
	f.passes(f.send("POST", "/new", ""))
	f.denied(f.send("GET", "/never", ""), 403, "no_route")
	f.denied(f.send("DELETE", "/new", ""), 403, "no_route")
}

func TestAHostedToolNeedsBothScopes(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.serving(bearerKey + `routes: [{match: POST /ask, scope: api.ask, model_request: true, fields: {model: body.model}}]`)
	ask := func() answer {
		return f.send("POST", "/ask", `{"model":"big","tools":[{"type":"web_search"}]}`, "Content-Type", "application/json")
	}
	for _, held := range [][]string{{"api.*"}, {"api.web_search", "api.ask:model=small"}} {
		f.as(held...)
		f.denied(ask(), 403, "scope_not_granted")
	}
	f.as("api.web_search", "api.ask:model=big")
	f.passes(ask())

	// A principal's check agrees with what any task of its would be told.
	for i, ceiling := range [][]string{{"api.web_search", "api.ask:model=small"}, {"api.web_search", "api.ask"}} {
		added := must.Get(f.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: fmt.Sprint("svc:bot", i), Allow: ceiling}))
		v := must.Get(f.Owner.As(added.Key).Check(t.Context(), zanjir.CheckRequest{
			Method: "POST", URL: f.origin() + "/v1/ask", Body: `{"model":"big","tools":[{"type":"web_search"}]}`,
		}))
		equal(t, "check", v.Decision, []string{"deny", "allow"}[i])
	}
}

func TestATokenInACompressedPromptIsBlanked(t *testing.T) {
	t.Parallel()
	var body string
	f := start(t, setup{handler: func(_ http.ResponseWriter, r *http.Request) {
		body = r.Header.Get("Content-Encoding") + string(must.Get(io.ReadAll(r.Body)))
	}})
	f.serving(bearerKey + `routes: [{match: POST /ask, scope: api.ask, model_request: true, fields: {model: body.model}}]`)
	grant := f.as("api.ask")
	var packed strings.Builder
	z := gzip.NewWriter(&packed)
	fmt.Fprintf(z, `{"model":"big","input":%q}`, grant.Token)
	must.Do(t, z.Close())
	f.passes(f.send("POST", "/ask", packed.String(), "Content-Type", "application/json", "Content-Encoding", "gzip"))
	equal(t, "body", body, `{"model":"big","input":"zt_`+strings.Repeat("*", 48)+`"}`)
}

func TestCredentialsGoOnlyWhereDeclared(t *testing.T) {
	t.Parallel()
	var body string
	f := start(t, setup{handler: func(_ http.ResponseWriter, r *http.Request) { body = string(must.Get(io.ReadAll(r.Body))) }})
	f.serving(`credential: [{bearer: "secret:api-key"}, {header: {name: X-App, value: "secret:api-key"}},
  {path: {name: key, value: "secret:api-key"}}, {body: {name: token, value: "secret:api-key"}}],
  routes: [{match: "POST /bot{key}/{call}", scope: api.call}, {match: GET /open, scope: api.open, credential: none}]`)
	grant := f.as("api.*")
	const form, asJSON = "application/x-www-form-urlencoded", "application/json"
	for _, row := range [][3]string{
		{form, "text=token&token=" + grant.Token, "text=token&token=" + apiSecret},
		{form, `{"text":"&token=x&"}`, `{"text":"&token=x&"}`},
		{asJSON, `{"a":{"token":1},"token":"x"}`, `{"a":{"token":1},"token":"` + apiSecret + `"}`},
		{asJSON, `{"text":"ZANJIR_TOKEN=` + grant.Token + `"}`, `{"text":"ZANJIR_TOKEN=zt_` + strings.Repeat("*", 48) + `"}`},
	} {
		a := f.passes(f.send("POST", "/bot"+grant.Token+"/bot%7Bkey%7D", row[1], "Content-Type", row[0]))
		sent := f.last()
		equal(t, "path", sent.URL.Path, "/v1/bot"+apiSecret+"/bot{key}")
		equal(t, "headers", sent.Header.Get("Authorization")+sent.Header.Get("X-App"), "Bearer "+apiSecret+apiSecret)
		equal(t, "body", body, row[2])
		equal(t, "recorded", strings.Contains(f.recorded(a.Response), "/v1/bot{key}/"), true)
	}
	f.passes(f.send("GET", "/open", "", "Authorization", "Bearer "+grant.Token))
	equal(t, "without the credential", f.last().Header.Get("Authorization")+f.last().Header.Get("X-App"), "")
}

func TestSecretsStayOutOfAnswersAndTheRecord(t *testing.T) {
	t.Parallel()
	f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Set-Cookie", "session=planted")
		w.Header().Set("Link", `<https://api.example/repositories/9/issues?page=2>; rel="next"`)
		_, _ = io.WriteString(w, `{"temp_clone_token":"planted","download_url":"https://a/b?token=planted"}`)
	}})
	f.serving(bearerKey + "preset: github")
	f.as("api.*:owner=acme,repo=api")
	shaped := "ghp_" + strings.Repeat("planted", 6)
	a := f.passes(f.send("GET", "/repos/acme/api/contents/"+apiSecret+"/"+shaped, ""))
	seen := fmt.Sprint(a.text, a.Header["Set-Cookie"], f.recorded(a.Response))
	if strings.Contains(seen, "planted") || strings.Contains(seen, apiSecret) {
		t.Error(seen)
	}
	equal(t, "upstream", f.last().URL.Path, "/v1/repos/acme/api/contents/"+apiSecret+"/"+shaped)
	a = f.passes(f.send("GET", "/repos/acme/api/issues", ""))
	equal(t, "next page", a.Header.Get("Link"), `<https://api.example/v1/repos/acme/api/issues?page=2>; rel="next"`)
}

func TestAnAliasDoesNotUnmaskAMember(t *testing.T) {
	t.Parallel()
	f := start(t, setup{handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"data":{"r":{"a":"planted","b":"planted","c":"https://a/b?token=planted","d":"kept"}}}`)
	}})
	f.serving(bearerKey + "preset: github")
	f.as("api.graphql.read")
	ask := func(query string) answer {
		return f.send("POST", "/graphql", fmt.Sprintf(`{"query":%q}`, query), "Content-Type", "application/json")
	}
	a := f.passes(ask(`{r: repository {a: tempCloneToken ...F d: name ... on Repository {ref {a: tarballUrl c: zipballUrl}}}}
		fragment F on Repository {b: tempCloneToken}`))
	equal(t, "answer", strings.Join(strings.Fields(a.text), ""),
		`{"data":{"r":{"a":"*******","b":"*******","c":"https://a/b","d":"kept"}}}`)
	f.denied(ask("{repository {"+strings.Repeat("a", 200)+": tempCloneToken}}"), 413, "too_large")
}

func TestTheCodingProfileCanBeHeldToARepository(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	f.serving(bearerKey + "preset: github")
	open := func(params map[string][]string) (*zanjir.Issued, error) {
		return f.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "fix", Terms: zanjir.Terms{Profile: "coding", Params: params}})
	}
	for want, params := range map[string]map[string][]string{
		"200 200 200 200 200": nil,
		"200 200 403 403 403": {"owner": {"Acme"}},
		"200 403 403 403 403": {"owner": {"acme"}, "repo": {"api"}},
	} {
		f.client = f.clientOf(must.Get(open(params)).Token)
		var got []string
		for _, path := range []string{
			"/repos/acme/api/issues", "/repos/acme/web/issues", "/repos/other/api/issues", "/repositories/9/issues",
			"/graphql?query=%7Bviewer%7D",
		} {
			got = append(got, fmt.Sprint(f.send("GET", path, "").StatusCode))
		}
		equal(t, fmt.Sprint(params), strings.Join(got, " "), want)
	}
	if _, err := open(map[string][]string{"repo": {"api"}}); err == nil || !strings.Contains(err.Error(), "--set owner=") {
		t.Errorf("a repository without its owner: %v", err)
	}
}
