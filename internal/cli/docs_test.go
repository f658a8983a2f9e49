package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	must.Do(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		must.Do(t, err)
		texts[path] = string(text)
	}
	return texts
}

func TestTheREADMEsExample(t *testing.T) {
	testenv.Program(t, "curl")
	w := start(t)
	_, section, _ := strings.Cut(pages(t)["../../README.md"], "## Wrap your agent")
	blocks := regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(section, 3)
	config, script, shown := blocks[0][1], blocks[1][1], blocks[2][1]

	// As for a reader of the section before, the server is running when the file is written.
	w.zanjir(t, "run", "--purpose", "earlier")
	old, err := os.ReadFile(filepath.Join(w.dir, "home", "zanjir.yaml"))
	must.Do(t, err)
	_, network, _ := strings.Cut(string(old), "network:")
	w.write(t, "home/zanjir.yaml", config+regexp.MustCompile(`    upstream: .*\n`).FindString(string(old))+"network:"+network)

	cmd := exec.Command("sh", "-ec", script)
	cmd.Env = append(w.env, "CALENDAR_TOKEN="+upstreamSecret)
	out := succeed(t, cmd)
	for line := range strings.Lines("hello\n" + shown) {
		pattern := strings.NewReplacer("…", `\w+`, "user:ana", `user:\S+`).Replace(regexp.QuoteMeta(strings.TrimSuffix(line, "\n")))
		if !regexp.MustCompile(`(?m)^` + pattern).MatchString(out) {
			t.Errorf("no line %q in:\n%s", line, out)
		}
	}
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
