package zanjir_test

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

const module = "github.com/zanjir/zanjir"

// families is the layout in docs/architecture.md, from the top down. Each lists the
// other families that it may import. Any may import the words and the root package.
var families = []struct{ name, imports string }{
	{"e2e", ""},
	{"bench", "cli server authority config identity catalog launch agent ledger task"},
	{"cmd", "cli"},
	{"cli", "server query evidence config catalog mcp launch agent task"},
	{"server", "gateway authority query notary config identity catalog mcp agent credential ledger task"},
	{"gateway", "authority config identity catalog mcp launch agent credential task"},
	{"authority", "config identity catalog agent credential ledger task"},
	{"query", "notary config identity catalog ledger task"},
	{"notary", "credential ledger task"},
	{"evidence", "task"},
	{"config", "identity catalog mcp credential task"},
	{"catalog", "mcp credential task"},
	{"mcp", "launch credential task"},
	{"launch", "identity agent"},
	{"identity", "agent credential ledger task"},
	{"agent", "task"},
	{"credential", "ledger task"},
	{"ledger", "task"},
	{"task", ""},
	{"refusal", ""},
	{"token", ""},
	{"home", ""},
	{"text", ""},
}

// words are the small packages that any family above them may use.
var words = []string{"refusal", "token", "home", "text"}

// testPackages are those that only tests use.
var testPackages = []string{"identitytest", "ledgertest", "oauthtest", "pgtest", "servertest"}

// familyOf returns the first folder of a package's path, or "" for the root package.
func familyOf(pkg string) string {
	rest := strings.TrimPrefix(strings.TrimPrefix(pkg, module), "/")
	name, _, _ := strings.Cut(strings.TrimPrefix(rest, "internal/"), "/")
	return name
}

func rank(family string) int {
	return slices.IndexFunc(families, func(f struct{ name, imports string }) bool { return f.name == family })
}

func goList(t *testing.T, args ...string) string {
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return string(out)
}

func TestFamiliesImportOnlyThoseBelow(t *testing.T) {
	for i, f := range families {
		for _, imported := range strings.Fields(f.imports) {
			if rank(imported) <= i {
				t.Errorf("%s lists %s, which is not below it", f.name, imported)
			}
		}
	}
}

func TestImportsAreThoseListed(t *testing.T) {
	for line := range strings.Lines(goList(t, "-f", `{{if .GoFiles}}{{.ImportPath}} {{join .Imports " "}}{{end}}`, "./...")) {
		paths := strings.Fields(line)
		own := familyOf(paths[0])
		if own == "" || own == "e2e" || slices.Contains(testPackages, path.Base(paths[0])) {
			continue // The root package has its own test, and what only tests use may import anything.
		}
		if rank(own) < 0 {
			t.Errorf("%s is in no family: add it here and to docs/architecture.md", paths[0])
			continue
		}
		listed := strings.Fields(families[rank(own)].imports)
		for _, imported := range paths[1:] {
			other := familyOf(imported)
			if !strings.HasPrefix(imported, module+"/") || other == own {
				continue
			}
			word := slices.Contains(words, other) && rank(other) > rank(own)
			if !word && !slices.Contains(listed, other) {
				t.Errorf("%s imports %s, which the family %s does not list", paths[0], imported, own)
			}
		}
	}
}

func TestInternalHoldsOnlyTheFamilies(t *testing.T) {
	folders, err := os.ReadDir("internal")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range folders {
		if rank(folder.Name()) < 0 {
			t.Errorf("internal/%s is no family", folder.Name())
		}
	}
}

func TestTheClientNeedsOnlyTheStandardLibrary(t *testing.T) {
	if got := strings.TrimSpace(goList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".")); got != module {
		t.Errorf("it needs:\n%s", got)
	}
}

var (
	guardPattern = regexp.MustCompile("`([\\w/]+\\.go)`(?:: `(\\w+)`)?")
	testPattern  = regexp.MustCompile("`(Test\\w+)`")
)

func TestTheArchitecturePageNamesWhatIsThere(t *testing.T) {
	read := func(name string) string { return string(must.Get(os.ReadFile(name))) }
	page := read("docs/architecture.md")
	for _, guard := range guardPattern.FindAllStringSubmatch(page, -1) {
		name := guard[1]
		if _, err := os.Stat(name); err != nil {
			name = "internal/" + name
		}
		if !regexp.MustCompile(`(?m)^func (\(.*?\) )?` + guard[2]).MatchString(read(name)) {
			t.Errorf("%s has no function %s", name, guard[2])
		}
	}
	var tests strings.Builder
	for folder := range strings.Lines(goList(t, "-f", "{{.Dir}}", "./...")) {
		for _, name := range must.Get(filepath.Glob(filepath.Join(strings.TrimSpace(folder), "*_test.go"))) {
			tests.WriteString(read(name))
		}
	}
	for _, test := range testPattern.FindAllStringSubmatch(page, -1) {
		if !strings.Contains(tests.String(), "func "+test[1]+"(") {
			t.Errorf("there is no %s", test[1])
		}
	}
}
