package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func pages(t *testing.T) map[string]string {
	paths := append(must.Get(filepath.Glob("../../docs/*.md")), must.Get(filepath.Glob("../../*.md"))...)
	texts := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must.Do(t, err)
		texts[path] = string(text)
	}
	return texts
}

func TestTheDocsNameOnlyCommandsAndFlagsThatExist(t *testing.T) {
	root := Root()
	mention := regexp.MustCompile("(?m)(^|`|[$|] |-- |^ +)zanjir ([a-z][^`\n#]*)")
	quoted := regexp.MustCompile(`"[^"]*"|'[^']*'`)
	for path, text := range pages(t) {
		for _, match := range mention.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
			line, _, _ := strings.Cut(quoted.ReplaceAllString(match[2], "X"), " -- ")
			line, _, _ = strings.Cut(line, " | ")
			words := strings.Fields(line)
			cmd, _, err := root.Find(words)
			// A line or a table's cell may begin with the name and be prose.
			if err != nil && match[1] == "`" && words[0] != "completion" && words[0] != "head" {
				t.Errorf("%s: there is no command %q", path, line)
			}
			for _, word := range words {
				name, isFlag := strings.CutPrefix(strings.Trim(word, "[]"), "--")
				if name, _, _ = strings.Cut(name, "="); err == nil && isFlag && name != "" && name != "help" && cmd.Flag(name) == nil {
					t.Errorf("%s: %s has no flag --%s", path, cmd.CommandPath(), name)
				}
			}
		}
	}
}

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for path, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			_, err := os.Stat(target)
			linked, _ := os.ReadFile(target)
			found := match[2] == ""
			for _, h := range heading.FindAllStringSubmatch(string(linked), -1) {
				found = found || strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			}
			if err != nil || !found {
				t.Errorf("%s: %s leads nowhere", path, match[0][1:])
			}
		}
	}
}

func TestTheDocsAreAllInTheREADMEsIndex(t *testing.T) {
	index := string(must.Get(os.ReadFile("../../README.md")))
	for path := range pages(t) {
		name := filepath.Base(path)
		if filepath.Base(filepath.Dir(path)) == "docs" && !strings.Contains(index, "(docs/"+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}

func TestTheDocsExplainEveryErrorCode(t *testing.T) {
	page := string(must.Get(os.ReadFile("../../docs/troubleshooting.md")))
	source := string(must.Get(os.ReadFile("../refusal/refusal.go"))) + string(must.Get(os.ReadFile("../refusal/fault.go")))
	codes := regexp.MustCompile(`Code = "(\w+)"`).FindAllStringSubmatch(source, -1)
	if len(codes) == 0 {
		t.Fatal("package refusal has no codes")
	}
	for _, code := range codes {
		if !strings.Contains(page, "`"+code[1]+"`") {
			t.Errorf("troubleshooting.md lacks %s", code[1])
		}
	}
}
