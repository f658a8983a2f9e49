package mcp_test

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// everythingServer builds the Go SDK's conformance server, which go.mod names as a tool.
var everythingServer = sync.OnceValues(func() (string, error) {
	path, err := exec.Command("go", "tool", "-n", "everything-server").Output()
	return strings.TrimSpace(string(path)), err
})

func serveEverything(t *testing.T, version string) string {
	free := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	must.Get(0, free.Close())
	cmd := exec.CommandContext(t.Context(), must.Get(everythingServer()), "-http", address, fmt.Sprint("-stateless=", version == modern))
	must.Get(0, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	must.Eventually(t, "the server to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address + "/mcp"
}

var scenarioLine = regexp.MustCompile(`(?m)^✓ (\S+): ([1-9]\d*) passed, 0 failed`)

// conformance returns the scenarios that pass, each with its number of checks.
func conformance(t *testing.T, url, version string) (passed map[string]string, checks func(scenario string) string) {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "node"), testenv.NPM(t, "@modelcontextprotocol/conformance/dist/index.js"),
		"server", "--url", url, "--requirements", version, "--output-dir", ".")
	cmd.Dir = t.TempDir()
	out, _ := cmd.CombinedOutput() // It fails if any scenario does.
	passed = map[string]string{}
	for _, match := range scenarioLine.FindAllStringSubmatch(string(out), -1) {
		passed[match[1]] = match[2]
	}
	return passed, func(scenario string) string {
		for _, file := range must.Get(filepath.Glob(filepath.Join(cmd.Dir, "server-"+scenario+"-2*", "checks.json"))) {
			return string(must.Get(os.ReadFile(file)))
		}
		return string(out)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	testenv.NPM(t, "@modelcontextprotocol/conformance")
	if exec.Command(testenv.Program(t, "node"), "-e", "process.exit(parseInt(process.versions.node) >= 24 ? 0 : 1)").Run() != nil {
		testenv.Missing(t, "needs Node 24")
	}
	for _, version := range []string{legacy, modern} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			direct, details := conformance(t, serveEverything(t, version), version)
			if len(direct) < 30 {
				t.Fatalf("only %d scenarios pass without the gateway:\n%s", len(direct), details(""))
			}
			s := servertest.New(t, fmt.Sprintf("services:\n  everything: {mcp: {url: %q}}\n", serveEverything(t, version)))
			g := s.Open("everything.*")
			// The suite cannot send a token, so this adds one and changes nothing else.
			door := httptest.NewServer(&httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
				r.Out.URL = must.Get(url.Parse(s.URL + "/mcp/everything"))
				r.Out.Header.Set("Authorization", "Bearer "+g.Token)
				// net/http closes a request's body when the answer begins, and a read that comes after breaks the answer.
				if body, _ := io.ReadAll(r.In.Body); len(body) > 0 {
					r.Out.Body = io.NopCloser(bytes.NewReader(body))
				}
			}})
			defer door.Close()
			through, details := conformance(t, door.URL+"/mcp", version)
			for scenario, checks := range direct {
				if through[scenario] != checks {
					t.Errorf("%s passes %s checks directly, and %q through the door:\n%s", scenario, checks, through[scenario], details(scenario))
				}
			}
			allowed := len(s.Actions(zanjir.ActionQuery{Decision: "allow"}))
			equal(t, "the calls were recorded", allowed >= 20, true)
			t.Logf("%d scenarios pass directly, and %d through the door, in %d actions", len(direct), len(through), allowed)
		})
	}
}
