package catalog_test

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const (
	presets = `
services:
  github: {preset: github, routes: [{match: "GET /copilot", scope: github.copilot}]}
  git: {preset: github-git}
  anthropic: {preset: anthropic}
  openai: {preset: openai}
  rpc:
    url: https://rpc.test
    routes:
      - {match: "POST /{name}", scope: {body.action: {list: rpc.read, drop: rpc.write}}}
      - {match: "* /batch", scope: none}
`
	hub = "https://api.github.com"
)

func TestPresetsAndChosenScopes(t *testing.T) {
	c := load(t, presets)
	for _, row := range []struct{ line, body, want string }{
		{"GET " + hub + "/repos/Acme/API/issues", "", "github.issues.read owner=acme repo=api"},
		{"POST " + hub + "/repos/acme/api/issues/7/comments", "", "github.issues.write number=7 owner=acme repo=api"},
		{"PUT " + hub + "/repos/acme/api/pulls/7/merge", "", "github.contents.write number=7 owner=acme repo=api"},
		{"PUT " + hub + "/repos/acme/api/pulls/7/Merge", "", "no_route"},
		{"PUT " + hub + "/repos/acme/api/pulls/7/merge/", "", "no_route"},
		{"GET " + hub + "/repos/acme/api/contents/Docs/a.md", "", "github.contents.read owner=acme path=Docs/a.md repo=api"},
		{"DELETE " + hub + "/repos/acme/api", "", "github.administration.write owner=acme repo=api"},
		{"PUT " + hub + "/repos/acme/api/branches/a/b/protection", "", "github.administration.write branch=a/b owner=acme repo=api"},
		{"GET " + hub + "/repositories/9/issues?page=2", "", "github.issues.read repository_id=9"},
		{"POST " + hub + "/repositories/9/issues", "", "no_route"},
		{"GET " + hub + "/repos/acme/api%2Fx/issues", "", twice},
		{"GET " + hub + "/repos/acme/%E2%84%AAit/issues", "", "github.issues.read owner=acme repo=\u212ait"},
		{"GET " + hub + "/repos/acme/api/brand-new", "", "no_route"},
		{"POST " + hub + "/app/installations/1/access_tokens", "", "no_route"},
		{"GET " + hub + "/copilot", "", "github.copilot"},

		{"GET https://github.com/Acme/API.git/info/refs?service=git-upload-pack", "", "git.fetch owner=acme repo=api"},
		{"GET https://github.com/acme/api/info/refs?service=git-receive-pack", "", "git.push owner=acme repo=api"},
		{"GET https://github.com/acme/api/info/refs?service=git-upload-pack&service=git-receive-pack", "", twice},
		{"GET https://github.com/acme/api/info/refs", "", "no_route"},
		{"POST https://github.com/acme/api.git/git-receive-pack", "", "git.push owner=acme repo=api"},
		{"POST https://github.com/acme/api.git/info/lfs/objects/batch", `{"operation":"upload"}`, "git.push owner=acme repo=api"},

		{"POST https://api.anthropic.com/v1/messages?beta=true", `{"model":"m","max_tokens":9}`, "anthropic.messages max_tokens=9 model=m"},
		{"POST https://api.anthropic.com/v1/messages/batches", `{}`, "no_route"},
		{"POST https://api.openai.com/v1/chat/completions", `{"model":"m"}`, "openai.chat model=m"},
		{"POST https://api.openai.com/v1/batches", `{}`, "no_route"},

		{"POST https://rpc.test/a", `{"action":"drop"}`, "rpc.write name=a"},
		{"POST https://rpc.test/a", `{"action":"other"}`, "no_route"},
		{"POST https://rpc.test/a", `{"action":["list","drop"]}`, twice},
		{"POST https://rpc.test/a?action=drop", `{"action":"list"}`, twice},
		{"POST https://rpc.test/a", `{"action":"list"`, "invalid_request"},
		{"POST https://rpc.test/batch", `{"action":"list"}`, "no_route"},
		{"POST https://rpc.test/BATCH", `{"action":"list"}`, twice},
	} {
		if got := verdict(c.Classify(request(row.line, row.body, asJSON))); got != row.want {
			t.Errorf("%s %s: got %s, want %s", row.line, row.body, got, row.want)
		}
	}
}

func TestOnlyGETAndMarkdownAreGitHubReads(t *testing.T) {
	for _, scope := range load(t, presets).Scopes() {
		for _, route := range scope.Routes {
			if strings.HasSuffix(scope.Name, ".read") && scope.Service == "github" && !strings.HasPrefix(route, "GET ") &&
				!slices.Contains([]string{"POST /markdown", "POST /markdown/raw", "POST /graphql"}, route) {
				t.Errorf("%s has the scope %s", route, scope.Name)
			}
		}
	}
}

func TestGraphQLHasTheScopeOfTheSelectedOperation(t *testing.T) {
	c := load(t, presets)
	const both, read, write = "query A { viewer { login } } mutation B { addStar { id } }", "github.graphql.read field=viewer", "github.graphql.write field=addStar"
	for _, row := range []struct{ query, name, want string }{
		{"{ viewer { login } }", "", read},
		{"# mutation { x }\r\nquery { mutation: viewer(q: \"mutation {\") }", "", read},
		{"\ufeff, mutation { addStar }", "", write},
		{both, "A", read},
		{both, "B", write},
		{both, "", twice},
		{both, "C", twice},
		{"{ viewer } mutation B { addStar }", "", twice},
		{"query A { viewer } mutation A { addStar }", "A", twice},
		{"mutation { addStar: deleteRef ...F ... { a } } fragment F on Mutation { b ...F }", "", "github.graphql.write field=a|b|deleteRef"},
		{"subscription { x }", "", "no_route"},
		{"query { viewer } # \u2028 mutation { addStar }", "", twice},
		{"mutation {", "", "invalid_request"},
		{"", "", "invalid_request"},
		{strings.Repeat("{a", 50_000), "", "invalid_request"},
	} {
		body, _ := json.Marshal(map[string]any{"query": row.query, "operationName": row.name, "variables": map[string]int{"n": 1}})
		get := "GET " + hub + "/graphql?" + url.Values{"query": {row.query}, "operationName": {row.name}}.Encode()
		for line, body := range map[string]string{"POST " + hub + "/graphql": string(body), get: ""} {
			if got := verdict(c.Classify(request(line, body, asJSON))); got != row.want {
				t.Errorf("%.4s %.80q as %q: got %s, want %s", line, row.query, row.name, got, row.want)
			}
		}
	}
	const post = "POST " + hub + "/graphql"
	for _, row := range []struct{ line, body, header string }{
		{post, `[{"query":"{a}"},{"query":"mutation{b}"}]`, asJSON},
		{post, `{"query":"mutation{b}","qu\u0065ry":"{a}"}`, asJSON},
		{post, `{"query":"{a}","Query":"mutation{b}"}`, asJSON},
		{post, `{"query":"{a}","documentId":"7"}`, asJSON},
		{post, `{"query":"{a}","extensions":{"persistedQuery":{"sha256Hash":"7"}}}`, asJSON},
		{post, `{"query":["{a}"]}`, asJSON},
		{post, `{"query":"{a}"}`, "Content-Type: text/plain"},
		{post + "?query=mutation{b}", `{"query":"{a}"}`, asJSON},
		{"GET " + hub + "/graphql?query=mutation{b}&query={a}", "", asJSON},
		{"GET " + hub + "/graphql?query={a}", `{"query":"mutation{b}"}`, asJSON},
		{"GET " + hub + "/graphql?query={a}", "", "Upgrade: websocket"},
	} {
		if call := c.Classify(request(row.line, row.body, row.header)); verdict(call) != twice || call.Scope != "" {
			t.Errorf("%v: got %s under %q", row, verdict(call), call.Scope)
		}
	}
}

func TestPermissionsTakeTheFormOfNames(t *testing.T) {
	c := load(t, presets)
	set, err := permission.Expand([]string{"git.push:owner=Acme,repo=API.git", "github.contents.read:repo=Api*,path=Docs/*"}, c)
	if want := []string{"git.push:owner=acme,repo=api", "github.contents.read:path=Docs/*,repo=api*"}; err != nil || !slices.Equal(set.Strings(), want) {
		t.Errorf("got %v, %v", set, err)
	}
	if _, err := permission.Expand([]string{"git.push:repo=acme/api"}, c); err == nil || !strings.Contains(err.Error(), "owner=acme,repo=api") {
		t.Errorf("a repository with its owner: %v", err)
	}
}

func TestTheCodingProfileFollowsThePresetsInUse(t *testing.T) {
	c := load(t, presets)
	p, _ := c.Profile("coding")
	set, err := permission.Expand(p.Allow, c)
	// These presets have no credential, so the agent may renew its own login.
	const renewal = "web.write:host=platform.claude.com,path=/v1/oauth/token"
	if text := strings.Replace(strings.Join(set.Strings(), " "), renewal, "", 1); err != nil || !strings.Contains(text, "git.fetch") || !strings.Contains(text, "anthropic.messages") ||
		strings.Contains(text, "write") || strings.Contains(text, "push") {
		t.Errorf("got %s, %v", text, err)
	}
	if p, _ = load(t, presets+"profiles: {coding: {allow: [git.push]}}").Profile("coding"); !slices.Equal(p.Allow, []string{"git.push"}) {
		t.Errorf("the user's own profile is %v", p.Allow)
	}
	if _, err := load(t, "").Profile("coding"); err == nil || !strings.Contains(err.Error(), "service add") {
		t.Errorf("with no preset: %v", err)
	}
}

func TestBadPresetsAndChoicesNameTheirCause(t *testing.T) {
	for service, want := range map[string]string{
		`{preset: githb}`: "the nearest is github",
		`{preset: github, routes: [{match: GET /user, scope: a.x}]}`:                    "cannot be told apart",
		`{url: "https://a", routes: [{match: GET /, scope: {graphql: {mutate: a.x}}}]}`: "the nearest is mutation",
		`{url: "https://a", routes: [{match: GET /, scope: {query.a: {b: other.x}}}]}`:  "its service's name",
		`{url: "https://a", routes: [{match: GET /, scope: {query.a: {}}}]}`:            "a scope for each value",
	} {
		if _, err := config.Load(home(t, map[string]string{"zanjir.yaml": "services: {a: " + service + "}"})); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "zanjir.yaml:1:") {
			t.Errorf("%s: got %v, want %s", service, err, want)
		}
	}
}
