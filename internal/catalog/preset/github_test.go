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

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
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

// The figures of this test are those in docs/services.md.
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
			case call.Refusal != nil:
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
	const want = "map[also accepted:63 denied:12 other name:40 same:322 write for a read:3]"
	if got := fmt.Sprint(counts); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
