package catalog_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func loadText(t *testing.T, text string) (*config.Config, error) {
	dir := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, "zanjir.yaml"), []byte(text), 0o600))
	return config.Load(dir)
}

func TestAScopeReadsOnlyIfAllOfItsRoutesDo(t *testing.T) {
	c := must.Get(loadText(t, `
services:
  anthropic: {preset: anthropic}
  git: {preset: github-git}
  github: {preset: github}
  s:
    url: https://s.example
    routes:
      - {match: GET /a, scope: s.get}
      - {match: GET /b, scope: s.mixed}
      - {match: PUT /b, scope: s.mixed}
      - {match: HEAD /b, scope: s.mixed}
      - {match: "* /c", scope: s.any}
      - {match: POST /search, scope: s.search, effect: read}
      - {match: GET /logout, scope: s.logout, effect: write}
      - {match: POST /rpc, scope: {query.do: {list: s.list, drop: s.drop}}, effect: {list: read}}
  t:
    mcp: {url: https://t.example/mcp}
    tools:
      look: {scope: t.look, effect: read}
      poke: {scope: t.poke}
`))
	for effect, scopes := range map[catalog.Effect]string{
		catalog.Read:  "web.read s.get s.search s.list t.look t.resource anthropic.messages anthropic.client git.fetch github.graphql.read",
		catalog.Write: "web.write web.tunnel s.mixed s.any s.logout s.drop t.poke anthropic.files.write git.push github.graphql.write gone.read",
	} {
		for _, scope := range strings.Fields(scopes) {
			if got := c.Effect(scope); got != effect {
				t.Errorf("%s has the effect %q, want %s", scope, got, effect)
			}
		}
	}
}

func TestWrongEffectsAndRulesAreRefused(t *testing.T) {
	const route = "services: {s: {url: 'https://s.example', routes: [{match: POST /a, "
	for text, want := range map[string]string{
		route + "scope: s.a, effect: reads}]}}":                      "read or write",
		route + "scope: {query.do: {a: s.a}}, effect: {b: read}}]}}": "b",
		route + "scope: s.a, model_api: gpt}]}}":                     "model_api is",
		"profiles: {reader: {}, lead: {subagents: {'*': raeder}}}":   "the nearest is reader",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a mention of %q", text, err, want)
		}
	}
}
