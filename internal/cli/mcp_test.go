package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// The server may use the whole folder. Only the grant keeps the client to a part of it.
func TestTypeScriptClientAndFilesystemServer(t *testing.T) {
	w := start(t)
	node := testenv.Program(t, "node")
	server := testenv.NPM(t, "@modelcontextprotocol/server-filesystem/dist/index.js")
	script, err := filepath.Abs("testdata/mcp_client.mjs")
	must.Do(t, err)
	w.write(t, "files/open/note.txt", "")
	secret, err := filepath.EvalSymlinks(w.write(t, "files/shut/secret.txt", "kept"))
	must.Do(t, err)
	folder := filepath.Dir(filepath.Dir(secret))
	w.zanjir(t, "service", "import", "--name", "files", "--field", "path,paths,source,destination", "--", node, server, folder)

	open := folder + "/open/*"
	for _, transport := range []string{"stdio", "http"} {
		got := decode[[]string](t, w.zanjir(t, "run", "--purpose", transport,
			"--allow", "files.read.*:path="+open, "--allow", "files.read.*:paths="+open, "--allow", "files.write.write_file:path="+open,
			"--", node, script, testenv.NPM(t, "@modelcontextprotocol/sdk/package.json"), transport, folder))
		if tools := strings.Fields(got[0]); !slices.Contains(tools, "list_directory") || slices.Contains(tools, "move_file") || slices.Contains(tools, "edit_file") {
			t.Errorf("%s: the tools listed are %s", transport, tools)
		}
		want := append([]string{"Successfully wrote to FILE", "written"}, slices.Repeat([]string{"zanjir scope_not_granted"}, 5)...)
		if !slices.Equal(got[1:], want) {
			t.Errorf("%s: got %q, want %q", transport, got[1:], want)
		}
	}
	if text, _ := os.ReadFile(secret); string(text) != "kept" {
		t.Errorf("the file outside the grant holds %q", text)
	}
	chains := decode[zanjir.Chains](t, w.zanjir(t, "why", "mcp:files", "--json")).Chains
	if len(chains) != 2 || chains[0].Allowed != 2 || chains[0].Denied != 5 || chains[1].Allowed != 2 || chains[1].Denied != 5 {
		t.Errorf("the record says:\n%s", w.zanjir(t, "log"))
	}
}

// serveTools puts an MCP server behind the world's mock, and returns its URL.
func (w *world) serveTools(t *testing.T, options *sdk.ServerOptions) string {
	options.PageSize = 2
	server := sdk.NewServer(&sdk.Implementation{Name: "tracker"}, options)
	for name, reads := range map[string]bool{"get_issue": true, "close issue": false, "close/issue": false, "名前": false, "a\"}\n#": false} {
		server.AddTool(&sdk.Tool{
			Name: name, Description: "uses " + upstreamSecret, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: reads},
			InputSchema: json.RawMessage(`{"type":"object","properties":{"project":{"type":"string"},"` + upstreamSecret + `":{}}}`),
		}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "done"}}}, nil
		})
	}
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: options.SupportedProtocolVersions != nil})
	w.mux.Handle("/mcp", handler)
	config, err := os.ReadFile(filepath.Join(w.dir, "home/zanjir.yaml"))
	must.Do(t, err)
	set := w.command(t, "secret", "set", "tracker-token")
	set.Stdin = strings.NewReader(upstreamSecret)
	succeed(t, set)
	return regexp.MustCompile(`https://127[^/]+`).FindString(string(config)) + "/mcp"
}

func TestImportFromALiveServer(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string][]string{"with sessions": nil, "stateless only": {"2026-07-28"}} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			url := w.serveTools(t, &sdk.ServerOptions{SupportedProtocolVersions: versions})
			file := filepath.Join(w.dir, "home/services/tracker.yaml")
			for args, says := range map[string]string{
				"--mcp " + url:                       "401 Unauthorized",
				"--mcp " + url + " --secret missing": "zanjir secret set missing",
				"--mcp " + url + " --secret tracker-token --field projekt": "the nearest is project",
				"--mcp " + url + " -- cat":                                 "give one of",
				"-- no-such-program":                                       "no-such-program",
				"-- zanjir version":                                        "gave no list of tools: its process ended",
			} {
				out, err := w.command(t, append([]string{"service", "import", "--name", "tracker"}, strings.Fields(args)...)...).CombinedOutput()
				if _, missing := os.Stat(file); err == nil || missing == nil || !strings.Contains(string(out), says) {
					t.Errorf("%s: %v: %s", args, err, out)
				}
			}
			out := w.zanjir(t, "service", "import", "--name", "tracker", "--mcp", url, "--secret", "tracker-token", "--field", "project")
			if strings.Count(out, "left out") != 2 {
				t.Errorf("it printed:\n%s", out)
			}
			text, err := os.ReadFile(file)
			must.Do(t, err)
			want := fmt.Sprintf(`
      url: %q
    credential: {bearer: "secret:tracker-token"}
    tools:
      "a\"}\n#": {scope: tracker.write.a, fields: {project: "args.project"}}  # takes project
      "close issue": {scope: tracker.write.close_issue, fields: {project: "args.project"}}  # takes project
      "get_issue": {scope: tracker.read.get_issue, effect: read, fields: {project: "args.project"}}  # takes project
`, url)
			if !strings.Contains(string(text), want) || strings.Contains(string(text), upstreamSecret) {
				t.Errorf("it wrote:\n%s", text)
			}
		})
	}
}

func TestMCPWithABareEnvironment(t *testing.T) {
	w := start(t)
	w.zanjir(t, "service", "import", "--name", "tracker", "--mcp", w.serveTools(t, &sdk.ServerOptions{}), "--secret", "tracker-token")
	// The home is where it is found by default, so its owner's key is within reach.
	for _, config := range []string{".config", "Library/Application Support"} {
		must.Do(t, os.MkdirAll(filepath.Join(w.dir, config), 0o700))
		if os.Symlink(filepath.Join(w.dir, "home"), filepath.Join(w.dir, config, "zanjir")) != nil {
			t.Skip("needs symbolic links")
		}
	}
	bare := func(args ...string) *exec.Cmd {
		cmd := w.command(t, args...)
		cmd.Env = []string{"HOME=" + w.dir, "PATH=" + os.Getenv("PATH"), fmt.Sprint("TEST_CONFINE=", canConfine())}
		cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"get_issue"}}
`)
		return cmd
	}
	before := len(w.received())
	out, err := bare("mcp", "tracker").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "ZANJIR_TOKEN is not set") || len(w.received()) != before {
		t.Errorf("with no grant: %v: %s", err, out)
	}
	run := []string{"run", "--purpose", "chat", "--allow", "tracker.read.*", "--", "zanjir"}
	if out, err := bare(append(run, "mcp", "trakcer")...).CombinedOutput(); err == nil || !strings.Contains(string(out), "trakcer") {
		t.Errorf("with no such service: %v: %s", err, out)
	}
	lines := strings.Split(strings.TrimSpace(succeed(t, bare(append(run, "step", "look up", "--", "zanjir", "mcp", "tracker")...))), "\n")
	if len(lines) != 2 || !strings.Contains(lines[1], `"text":"done"`) {
		t.Errorf("standard output is %q", lines)
	}
	action := decode[zanjir.Actions](t, w.zanjir(t, "log", "--json")).Actions[0]
	if why := w.zanjir(t, "why", action.ID); !strings.Contains(why, "step look up") {
		t.Errorf("why says:\n%s", why)
	}
}
