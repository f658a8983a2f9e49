package importer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func readList(t *testing.T, file, text string) (*HostList, error) {
	t.Helper()
	folder := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(folder, "server.py"), nil, 0o600))
	if !IsHostList(file, []byte(text)) {
		t.Errorf("not taken for a list: %s", text)
	}
	return ReadHostList(file, []byte(text), Host{
		Folder: folder, LooksSecret: func(name, _ string) bool { return strings.HasSuffix(strings.ToUpper(name), "KEY") },
		LookupEnv: func(name string) (string, bool) {
			value, set := map[string]string{"MY_KEY": "planted", "TEAM": "blue"}[name]
			return value, set
		},
	})
}

// inALine is a server's file and secrets, or why it is left out.
func inALine(s *HostServer) string {
	if s.Why != "" {
		return s.Why
	}
	_, text, _ := strings.Cut(string(s.Draft()), "mcp:")
	text = strings.NewReplacer(s.project, "PROJECT", `"`, "").Replace(text)
	return strings.Join(strings.Fields(text), " ") + " " + fmt.Sprint(s.Secrets)
}

func TestAHostsEntryBecomesAService(t *testing.T) {
	for entry, want := range map[string]string{
		`"command":"npx","args":["-y","a","."],"env":{"API_KEY":"planted","PORT":8000000}`: "command: [npx, -y, a, PROJECT] " +
			"env: API_KEY: secret:mcp.s.api_key PORT: 8000000 map[mcp.s.api_key:planted]",
		`"command":"uv run server.py"`:                                             "command: [uv, run, server.py] dir: PROJECT map[]",
		`"command":"a","cwd":"${workspaceFolder}/b"`:                               "command: [a] dir: PROJECT/b map[]",
		`"command":"a","env":{"A":"${MY_KEY}","B":"${NONE:-b}"}`:                   "command: [a] env: A: secret:mcp.s.a B: b map[mcp.s.a:planted]",
		`"command":"a","env":{"A":"secret:github-token"}`:                          "command: [a] env: A: secret:mcp.s.a map[mcp.s.a:secret:github-token]",
		`"command":"a","env":{"A":"${input:a}"}`:                                   "command: [a] env: A: secret:mcp.s.a map[mcp.s.a:]",
		`"command":"a","args":["--api-key","planted-key"]`:                         "its command line holds a secret",
		`"command":"a","args":["${MY_KEY}"]`:                                       "its command line holds a secret",
		`"command":"a","args":["--header","X-Id: 9f8e0123456789abcdef0123456789"]`: "its command line holds a secret",
		`"command":"a","args":["b@sha256:` + strings.Repeat("1f", 32) + `"]`:       "command: [a, b@sha256:1f",
		`"command":"a","disabled":true`:                                            "it is turned off",
		`"command":"zanjir","args":["mcp","s"]`:                                    "it goes through zanjir already",
		`"url":"https://a.test/s/0123456789abcdef0123456789/mcp"`:                  "its url holds a secret",
		`"serverUrl":"https://a.test/mcp?key=p%20q&team=${env:TEAM}"`: "url: https://a.test/mcp?team=blue " +
			"credential: {query: {name: key, value: secret:mcp.s.key}} map[mcp.s.key:p q]",
		`"url":"https://a.test","headers":{"authorization":"Bearer ${MY_KEY}","X-Readonly":"true"}`: "url: https://a.test " +
			"headers: X-Readonly: true credential: {bearer: secret:mcp.s.token} map[mcp.s.token:planted]",
	} {
		list := must.Get(readList(t, ".vscode/mcp.json", "\ufeff// mine\r\n"+`{"servers": {"s": {`+entry+`,},}}`))
		if got := inALine(list.Servers[0]); !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", entry, got, want)
		}
	}
}

func TestCodexsListIsRead(t *testing.T) {
	list := must.Get(readList(t, "config.toml", `model = "m"
[mcp_servers."a b"]
command = "a"
env_vars = ["MY_KEY", "UNSET"]
enabled_tools = ["look"]
[mcp_servers.far]
url = "https://a.test/mcp"
bearer_token_env_var = "MY_KEY"`))
	for i, want := range []string{
		"command: [a] env: MY_KEY: secret:mcp.a-b.my_key map[mcp.a-b.my_key:planted]",
		"url: https://a.test/mcp credential: {bearer: secret:mcp.far.token} map[mcp.far.token:planted]",
	} {
		if got := inALine(list.Servers[i]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	r := must.Get(list.Servers[0].Import([]json.RawMessage{[]byte(`{"name":"look"}`), []byte(`{"name":"burn"}`)}))
	if r.Routed != 1 || r.LeftOut[0].Operation != "burn" {
		t.Errorf("a tool that was off is on:\n%s", r.Config)
	}
	again := must.Get(readList(t, "config.toml", list.Entries(list.Servers)))
	if s := again.Servers[0]; s.Key != "a b" || fmt.Sprint(s.Command) != "[zanjir mcp a-b]" {
		t.Errorf("the entries read back as %+v", s)
	}
}

func TestABrokenListGetsCauseAndPlace(t *testing.T) {
	for text, want := range map[string]string{
		"{\"mcpServers\": {\"a\": {\n\"env\": {\"KEY\": planted}}}}": "f:2:16: this is not valid JSON",
		`{"mcpServers": {"a": {"command": "a", "args": "b"}}}`:       "at mcpServers > a > args: expected a list",
		`{"mcpServers": {"a": {"url": "a"}, "a": {}}}`:               `"a" is given twice`,
		`{"mcpServers": {"a": {}}}`:                                  "at mcpServers > a: a server has a command or a url",
		`{"mcpServers": {}}`:                                         "lists no MCP server",
		"[mcp_servers.a]\ncommand = planted":                         "f:2:11: this is not valid TOML",
	} {
		if _, err := readList(t, "f", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "planted") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	if IsHostList("api.json", []byte(`{"openapi": "3.1.0", "components": {"schemas": {"servers": {}}}}`)) {
		t.Error("a description was taken for a list")
	}
}
