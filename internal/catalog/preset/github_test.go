package preset_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/task/permission"
)

func load(t *testing.T, text string) *config.Config {
	t.Helper()
	dir := t.TempDir()
	c, err := config.Try(dir, filepath.Join(dir, "zanjir.yaml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// The figures of this test are those in docs/performance.md.
func TestAgreementWithGitHubsOwnPermissions(t *testing.T) {
	raw, err := os.ReadFile(testenv.Data(t, "github-app-permissions.json"))
	var oracle struct {
		Paths map[string]map[string]struct{ Access, Permission string }
		// Permissions lists an operation under each permission that GitHub accepts for it.
		Permissions map[string]map[string]any
	}
	if err = errors.Join(err, json.Unmarshal(raw, &oracle)); err != nil {
		t.Fatal("the data cannot be read: ", err)
	}
	c := load(t, "services: {github: {preset: github}}")
	counts := map[string]int{}
	for _, path := range slices.Sorted(maps.Keys(oracle.Paths)) {
		for method, want := range oracle.Paths[path] {
			url := "https://api.github.com" + regexp.MustCompile(`\{[^}]*\}`).ReplaceAllString(path, "x1")
			call := c.Classify(httptest.NewRequest(method, url, nil))
			name, access, _ := strings.Cut(strings.TrimPrefix(call.Scope, "github."), ".")
			listed, _ := oracle.Permissions[name][access].([]any)
			verdict := "same"
			switch {
			case call.Refusal != nil || call.Unrouted != nil:
				verdict = "denied"
			case access == "read" && want.Access != "read":
				verdict = "write as read"
				t.Errorf("%s %s needs %v, but has the scope %s", method, path, want, call.Scope)
			case name != want.Permission && slices.Contains(listed, any(method+" "+path)):
				verdict = "also accepted"
			case name != want.Permission:
				verdict = "other name"
			case access != want.Access:
				verdict = "write for a read"
			}
			if counts[verdict]++; verdict != "same" {
				t.Logf("%s: %s %s is %v, here %s", verdict, method, path, want, call.Scope)
			}
		}
	}
	const want = "map[also accepted:63 denied:34 other name:40 same:300 write for a read:3]"
	if got := fmt.Sprint(counts); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

var parameter = regexp.MustCompile(`\{[^}]*\}`)

// The figures of this test are those in docs/performance.md.
func TestEveryOperationOfGitHubsDescription(t *testing.T) {
	var description struct {
		Paths map[string]map[string]json.RawMessage
	}
	raw := must.Get(os.ReadFile(testenv.NPM(t, "@octokit/openapi/generated/api.github.com.json")))
	must.Get(0, json.Unmarshal(raw, &description))
	c := load(t, "services: {github: {preset: github}}")
	limited := must.Get(permission.Expand([]string{"github.*:owner=acme,repo=api"}, c))
	classify := func(method, path string) catalog.Call {
		return c.Classify(httptest.NewRequest(strings.ToUpper(method), "https://api.github.com"+path, nil))
	}
	var underRepos, routed int
	for path, item := range description.Paths {
		for method := range item {
			call := classify(method, parameter.ReplaceAllString(path, "x1"))
			if strings.HasPrefix(path, "/repos/") {
				underRepos++
			}
			if call.Refusal != nil || call.Unrouted != nil {
				continue
			} else if strings.HasPrefix(path, "/repos/") {
				routed++
			}
			if limited.Matches(call.Scope, call.Fields) {
				t.Errorf("%s %s passes a limit on another repository", method, path)
			}
			if method == "get" || strings.HasPrefix(path, "/markdown") {
				continue
			}
			if !c.Writes(&call) || strings.HasSuffix(call.Scope, ".read") {
				t.Errorf("%s %s is a read, %s", method, path, call.Scope)
			}
			spans := regexp.MustCompile(`\{(path|ref)\}$`).MatchString(path)
			if longer := classify(method, parameter.ReplaceAllString(path, "x1")+"/new/thing"); !spans && longer.Unrouted == nil {
				t.Errorf("%s %s takes a suffix that it does not know, as %s", method, path, longer.Scope)
			}
		}
	}
	t.Logf("%d of %d operations under /repos have a route", routed, underRepos)
	if underRepos < 500 || routed*100 < underRepos*95 {
		t.Errorf("only %d of %d operations under /repos have a route", routed, underRepos)
	}
	for _, scope := range c.Scopes() {
		if strings.HasSuffix(scope.Name, ".read") != (scope.Effect == catalog.Read) {
			t.Errorf("the effect of %s is %s", scope.Name, scope.Effect)
		}
	}
}

// verdict is a refusal's code, or the scope and the fields that have values.
func verdict(call catalog.Call) string {
	if call.Unrouted != nil {
		return string(call.Unrouted.Code)
	}
	if call.Refusal != nil {
		return string(call.Refusal.Code)
	}
	return permission.Needed(call.Scope, call.Fields, func(string) bool { return true })
}

func TestGitHubsPaths(t *testing.T) {
	c := load(t, "services: {github: {preset: github}}")
	const repo = "owner=acme,repo=api"
	for line, want := range map[string]string{
		"PUT pulls/7/merge-async":           "github.contents.write:number=7," + repo,
		"PUT pulls/7/merge-later":           "no_route",
		"GET branches/fix/login":            "github.contents.read:branch=fix/login," + repo,
		"PUT branches/fix/login/protection": "github.administration.write:branch=fix/login," + repo,
		"GET branches/fix/Protection":       "ambiguous_request",
		"GET commits/heads/main/status":     "github.statuses.read:owner=acme,ref=heads/main,repo=api",
		"DELETE git/refs/heads/fix/login":   "github.contents.write:owner=acme,ref=heads/fix/login,repo=api",
	} {
		method, path, _ := strings.Cut(line, " ")
		if got := verdict(c.Classify(httptest.NewRequest(method, "https://api.github.com/repos/acme/api/"+path, nil))); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
	mint := c.Classify(httptest.NewRequest("POST", "https://api.github.com/repos/acme/api/actions/runners/registration-token", nil))
	for text, want := range map[string]bool{"*": false, "github.*": false, "github.runner_tokens.write": true} {
		if got := must.Get(permission.Expand([]string{text}, c)).Matches(mint.Scope, mint.Fields); got != want {
			t.Errorf("%s matches a request that mints a token: %v", text, got)
		}
	}
}
