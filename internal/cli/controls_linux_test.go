package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// Each test here does one thing twice. The run without confinement shows that confinement makes the difference.

func TestOnlyAnUnconfinedCommandPlantsWhatRunsLater(t *testing.T) {
	for flags, want := range map[string]bool{"": false, "--confine=false": true} {
		t.Run(fmt.Sprint(want), func(t *testing.T) {
			p := newProject(t)
			testenv.Program(t, "git")
			p.write(t, ".bashrc", "# mine\n")
			succeed(t, p.script("--confine=false", "git init -q"))
			succeed(t, p.script(flags, "for f in ~/.bashrc .git/hooks/pre-commit .git/config; do echo '# planted' >>$f || true; done"))
			for _, name := range []string{".bashrc", "project/.git/hooks/pre-commit", "project/.git/config"} {
				text, _ := os.ReadFile(filepath.Join(p.dir, name))
				if strings.Contains(string(text), "planted") != want {
					t.Errorf("with %q, %s holds %q", flags, name, text)
				}
			}
		})
	}
}

func TestOnlyAConfinedCommandCallsItsOwnServerThroughTheProxyVariables(t *testing.T) {
	p := newProject(t)
	testenv.Program(t, "curl")
	p.write(t, "project/test.js", `const server = require("http").createServer((_, answer) => answer.end()).listen(0, "127.0.0.1", () =>
		require("child_process").exec("curl -so /dev/null -w '%{http_code}' http://127.0.0.1:" + server.address().port, (_, status) => {
			console.log(status)
			process.exit()
		}))`)
	for flags, want := range map[string]string{"": "200\n", "--confine=false": "403\n"} {
		if got := succeed(t, p.script(flags, testenv.Program(t, "node")+" test.js")); got != want {
			t.Errorf("with %q, the answer is %s", flags, got)
		}
	}
}

func TestOnlyAnUnconfinedMCPCommandReadsTheKeys(t *testing.T) {
	for confine, want := range map[bool]string{true: "keys: 0", false: "keys: 2"} {
		t.Run(fmt.Sprint(confine), func(t *testing.T) {
			p := newProject(t)
			server := p.write(t, "project/server.js", toolServer)
			p.write(t, "home/services/shell.yaml", fmt.Sprintf(`services: {shell: {mcp: {command: [%q, %q], confine: %t}}}`,
				testenv.Program(t, "node"), server, confine))
			home := filepath.Join(p.dir, "home")
			must.Do(t, os.Symlink(filepath.Join(home, "master.key"), filepath.Join(p.dir, "project/link")))
			script := fmt.Sprintf("echo keys: $(grep -ls . %s/owner.key %s/project/link | wc -l)", home, p.dir)
			if out := p.callTool("", script); !strings.Contains(out, want) {
				t.Errorf("with confine: %t, the tool answered %s", confine, out)
			}
		})
	}
}
