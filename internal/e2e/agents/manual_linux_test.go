package agents_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

const repository = "../../.."

// A page of the manual is run in a new home, as a reader would type it.
type page struct {
	path string
	// needs names the programs that it runs, beside those of every world.
	needs []string
	// given is what the page assumes that its reader has done.
	given string
}

var manual = []page{
	{path: "README.md"},
	{path: "docs/tutorial.md", needs: []string{"python3"}},
	{path: "docs/coding-agents.md"},
	{path: "docs/frameworks.md", needs: []string{"python"}, given: `export PYTHONPATH=$PWD/sdk/python/src`},
	{path: "docs/adding-a-service.md"},
	{path: "docs/narrowing.md", given: "zanjir service add github"},
	{path: "docs/incident.md"},
	{path: "docs/leaked-key.md", given: "zanjir secret set billing-key; zanjir principal add svc:reporter"},
	{path: "docs/team.md", needs: []string{"openssl"}},
	{path: "docs/api.md", needs: []string{"jq"}},
	{path: "docs/oauth.md"},
	{path: "docs/events.md"},
	{
		path: "docs/evidence.md", needs: []string{"litewitness", "witnessctl", "ssh-keygen", "ssh-agent", "ssh-add"},
		// The witness is on loopback, and not behind the proxy that stands for the internet.
		given: "rm ~/.config/zanjir/services/internet.yaml",
	},
	{path: "docs/upkeep.md"},
}

func TestTheManualWorksAsPrinted(t *testing.T) {
	for _, p := range manual {
		t.Run(strings.TrimSuffix(filepath.Base(p.path), ".md"), func(t *testing.T) {
			t.Parallel()
			programs := map[string]string{}
			for _, name := range p.needs {
				programs[name] = readersProgram(t, name)
			}
			if isolated(t) {
				newReader(t, programs).follow(p)
			}
		})
	}
}

// readersProgram finds a program. The name python stands for one that has the frameworks.
func readersProgram(t *testing.T, name string) string {
	if name != "python" {
		return testenv.Program(t, name)
	}
	path := os.Getenv("ZANJIR_SDK_PYTHON")
	if path == "" {
		testenv.Missing(t, "needs a Python with LangGraph in ZANJIR_SDK_PYTHON")
	}
	return path
}

const openAPI = `openapi: 3.0.0
info: {title: Billing, version: "1"}
servers: [{url: "https://billing.example"}]
paths:
  /invoices:
    get: {parameters: [{name: customer, in: query}]}
`

// newReader returns a machine with no server yet, and with the files that the pages take for granted.
func newReader(t *testing.T, programs map[string]string) *world {
	w := newMachine(t)
	w.write(".config/zanjir/services/internet.yaml", w.network)
	w.write("project/openapi.yaml", openAPI)
	w.write("project/.mcp.json", `{"mcpServers": {"wiki": {"type": "http", "url": "https://wiki.example/mcp"}}}`)
	must.Do(t, os.CopyFS(filepath.Join(w.work, "sdk/python"), os.DirFS(repository+"/sdk/python")))
	script := func(path, text string) {
		_ = os.Remove(path) // It may be a link to the real program.
		must.Do(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text+"\n"), 0o755))
	}
	script(filepath.Join(w.work, "triage"), `issues=https://api.github.com/repos/acme/$1/issues
curl -s https://example.com/rules $issues && curl -s --json {} $issues`)
	for name, path := range programs {
		script(filepath.Join(w.bin, name), fmt.Sprintf(`exec %q "$@"`, path))
	}
	// The reader would type a prompt into the agent. Here it gets one as an argument.
	for _, d := range []driver{claude, codex} {
		path := filepath.Join(w.bin, d.headless[0])
		script(path, fmt.Sprintf(`exec %q "$@" %s %q </dev/null`,
			must.Get(os.Readlink(path)), strings.Join(d.headless[1:], " "), prompt(d.preset)))
	}
	w.model.script(claude.preset, calls(claude.spawn("start", "helper", "general-purpose")), w.after("helper"))
	w.model.script("helper", calls(claude.shell("fetch", curl("https://example.com"))))

	w.hosts.HandleFunc("wiki.example/mcp", func(rw http.ResponseWriter, r *http.Request) {
		r.Host = "notes.example"
		w.hosts.ServeHTTP(rw, r)
	})
	for _, host := range []string{"example.com/", "example.org/", "api.github.com/"} {
		w.hosts.HandleFunc(host, func(rw http.ResponseWriter, r *http.Request) {
			var logged bytes.Buffer
			fmt.Fprintf(&logged, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Host)
			_ = r.Header.Write(&logged)
			w.write("project/request.txt", logged.String())
			fmt.Fprintln(rw, "a page")
		})
	}
	return w
}

// An example is one command, and the lines of its output that the page shows.
type example struct {
	command string
	shown   []string
}

var fence = regexp.MustCompile("(?s)(<!-- not run: [^\n]*\n)?```(\\w*)\n(.*?)```")

// examplesIn returns the commands of a page's sh and console blocks, but for blocks that say why they are not run.
func examplesIn(text string) (all []example) {
	for _, block := range fence.FindAllStringSubmatch(strings.ReplaceAll(text, "\r", ""), -1) {
		skipped := block[1] != ""
		language := block[2]
		if skipped || language != "sh" && language != "console" {
			continue
		}
		var command string
		for line := range strings.Lines(block[3]) {
			if language == "console" && command == "" && !strings.HasPrefix(line, "$ ") {
				last := &all[len(all)-1]
				last.shown = append(last.shown, strings.TrimSuffix(line, "\n"))
				continue
			}
			command += strings.TrimPrefix(line, "$ ")
			inHereDocument := strings.Contains(command, "<<") && line != "END\n"
			if !inHereDocument && !strings.HasSuffix(line, "\\\n") {
				all = append(all, example{command: command})
				command = ""
			}
		}
	}
	return all
}

// shell begins the script of a page. Each command's output goes to a numbered file.
const shell = `set -e -o pipefail
trap 'unset ZANJIR_URL ZANJIR_KEY ZANJIR_TOKEN; zanjir stop || :; kill $(jobs -p) $SSH_AGENT_PID || :' EXIT
# latest gives the id of a kind that was printed last, as a reader would copy it.
latest() { cat ~/printed/* | grep -o "$1_[a-z0-9]\{16,\}" | tail -n 1; }
listening() { for _ in $(seq 1200); do (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null && return; sleep 0.05; done; false; }
`

var (
	placeholder = regexp.MustCompile(`\b([a-z]{3})_…`)
	// background matches a command that starts a server, and its first port.
	background = regexp.MustCompile(`(?s)\b(\d{4})\b.* &\n$`)
)

// follow types a page's commands into one shell. Each must succeed, and print what the page shows.
func (w *world) follow(p page) {
	examples := examplesIn(string(must.Get(os.ReadFile(filepath.Join(repository, p.path)))))
	if len(examples) == 0 {
		w.t.Fatal("the page has no commands")
	}
	examples = append([]example{{command: p.given + "\n"}}, examples...)
	output := func(i int) string { return filepath.Join(w.home, "printed", fmt.Sprintf("%03d", i)) }
	w.write("printed/.keep", "")
	w.write("typed", storedKey)
	script := shell
	for i, e := range examples {
		command := placeholder.ReplaceAllString(e.command, `$$(latest $1)`)
		script += fmt.Sprintf("{ :\n%s} <~/typed >%q 2>&1\n", command, output(i))
		if port := background.FindStringSubmatch(e.command); port != nil {
			script += "listening " + port[1] + "\n"
		}
	}
	must.Do(w.t, os.Symlink(testenv.Program(w.t, "bash"), filepath.Join(w.bin, "bash")))
	failure := w.command("bash", "-c", script).Run()

	for i, e := range examples {
		printed, err := os.ReadFile(output(i))
		if err != nil {
			break
		}
		w.t.Logf("$ %s%s", e.command, printed)
		if missing := firstMissing(e.shown, string(printed)); missing != "" {
			w.t.Errorf("%s: %q printed no line %q", p.path, e.command, missing)
		}
	}
	if failure != nil {
		w.t.Errorf("%s: the last command above failed: %v", p.path, failure)
	}
}

// firstMissing returns the first shown line that begins no later line of the output. In it, … stands for any text.
func firstMissing(shown []string, output string) string {
	wildcards := strings.NewReplacer("…", ".*?", "user:ana", `user:\S+`)
	for _, line := range shown {
		at := regexp.MustCompile(`(?m)^` + wildcards.Replace(regexp.QuoteMeta(line)) + `.*`).FindStringIndex(output)
		if at == nil {
			return line
		}
		output = output[at[1]:]
	}
	return ""
}
