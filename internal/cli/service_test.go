package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// oneTool is a server whose tool look says a text.
func oneTool(says string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "one"}, nil)
	server.AddTool(&sdk.Tool{Name: "look", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: says}}}, nil
		})
	return server
}

// notesServer is a command that needs its folder, and shows its secret.
func notesServer() {
	note, err := os.ReadFile("note.txt")
	if err != nil {
		os.Exit(1)
	}
	_ = oneTool(string(note)+" "+os.Getenv("NOTES_TOKEN")).Run(context.Background(), &sdk.StdioTransport{})
}

// look calls that tool of a service.
func (w *world) look(t *testing.T, service string) string {
	t.Helper()
	cmd := w.command(t, "run", "--allow", service+".*", "--", "zanjir", "mcp", service)
	cmd.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"look"}}
`)
	return succeed(t, cmd)
}

// says runs a command that succeeds or does not, and checks all that it prints.
func (w *world) says(t *testing.T, succeeds bool, args string, parts ...string) string {
	t.Helper()
	out, err := w.command(t, strings.Fields(args)...).CombinedOutput()
	if (err == nil) != succeeds {
		t.Fatalf("%s: %v\n%s", args, err, out)
	}
	holds(t, string(out), parts...)
	return string(out)
}

func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestImportAHostsList(t *testing.T) {
	w := start(t)
	mux := http.NewServeMux()
	tools := func(r *http.Request) *sdk.Server { return oneTool("team " + r.Header.Get("X-Team")) }
	mux.HandleFunc("/mcp", func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer planted-bearer" {
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		sdk.NewStreamableHTTPHandler(tools, &sdk.StreamableHTTPOptions{Stateless: true}).ServeHTTP(rw, r)
	})
	mux.Handle("/sse", sdk.NewSSEHandler(tools, nil))
	mux.Handle("/moved", http.RedirectHandler("/mcp", http.StatusPermanentRedirect))
	mock := httptest.NewServer(mux)
	t.Cleanup(mock.Close)
	t.Cleanup(w.stop)
	w.write(t, "project/note.txt", "the note")
	w.write(t, "project/.mcp.json", strings.ReplaceAll(`{"mcpServers": {
  "notes": {"command": "notes-server", "args": ["note.txt"], "env": {"NOTES_TOKEN": "planted-variable"}},
  "lost": {"command": "notes-server", "env": {"NOTES_TOKEN": "planted-variable"}},
  "a-guarded": {"url": "MOCK/mcp"},
  "far": {"url": "MOCK/mcp", "headers": {"Authorization": "Bearer planted-bearer", "X-Team": "blue"}},
  "moved": {"url": "MOCK/moved", "headers": {"X-Api-Key": "planted-key"}},
  "old": {"type": "sse", "url": "MOCK/sse"}}}`, "MOCK", mock.URL))
	out := w.says(t, true, "service import project/.mcp.json", `"args": ["mcp", "far"]`, `"args": ["mcp", "notes"]`,
		"give --dir", "zanjir service login a-guarded --mcp "+mock.URL+"/mcp", "redirects to "+mock.URL+"/mcp", "old HTTP+SSE")
	files := must.Get(filepath.Glob(filepath.Join(w.dir, "home/services/*")))
	for _, file := range files {
		out += string(must.Get(os.ReadFile(file)))
	}
	secrets := w.says(t, true, "secret list", "mcp.far.token", "mcp.notes.notes_token")
	if len(files) != 2 || strings.Count(secrets, "mcp.") != 2 || strings.Contains(out, "planted") {
		t.Errorf("it left %v and\n%s%s", files, secrets, out)
	}
	holds(t, w.look(t, "notes"), "the note "+strings.Repeat("*", len("planted-variable")))
	holds(t, w.look(t, "far"), "team blue")
	w.says(t, false, "service import project/.mcp.json --name far", "--replace")
	w.says(t, true, "service import project/.mcp.json --name far --replace")
	w.says(t, true, "service import --name found --dir project -- notes-server")
	holds(t, w.look(t, "found"), "the note")
}

// A guarded server is an MCP server and its authorization server, which takes each refresh token once.
type guarded struct {
	*httptest.Server
	mu        sync.Mutex
	challenge string
	issued    int
}

func newGuarded(t *testing.T, clientID string) *guarded {
	g := &guarded{}
	mux := http.NewServeMux()
	g.Server = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		rw.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(rw, r)
	}))
	t.Cleanup(g.Close)
	document := func(pattern, text string) {
		mux.HandleFunc(pattern, func(rw http.ResponseWriter, _ *http.Request) { fmt.Fprint(rw, strings.ReplaceAll(text, "@", g.URL)) })
	}
	document("GET /about", `{"resource":"@/mcp/","authorization_servers":["@"]}`)
	document("GET /.well-known/oauth-authorization-server", `{"issuer":"@","authorization_endpoint":"@/authorize",
		"token_endpoint":"@/token","registration_endpoint":"@/register","code_challenge_methods_supported":["S256"]}`)
	document("POST /register", `{"client_id":"`+clientID+`","token_endpoint_auth_method":"none"}`)
	mux.HandleFunc("GET /authorize", func(rw http.ResponseWriter, r *http.Request) {
		g.challenge = r.FormValue("code_challenge")
		http.Redirect(rw, r, r.FormValue("redirect_uri")+"?code=given&state="+r.FormValue("state"), http.StatusFound)
	})
	mux.HandleFunc("POST /token", func(rw http.ResponseWriter, r *http.Request) {
		redeems := r.FormValue("code") == "given" && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == g.challenge
		renews := r.FormValue("refresh_token") == fmt.Sprint("planted-refresh-", g.issued)
		if !redeems && !renews || r.FormValue("client_id") != clientID || r.FormValue("resource") != g.URL+"/mcp/" {
			http.Error(rw, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		g.issued++
		fmt.Fprintf(rw, `{"access_token":"planted-access-%d","refresh_token":"planted-refresh-%[1]d","token_type":"Bearer"}`, g.issued)
	})
	tools := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return oneTool("signed in") },
		&sdk.StreamableHTTPOptions{Stateless: true})
	mux.HandleFunc("/mcp/", func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer planted-access-", g.issued) {
			rw.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+g.URL+`/about"`)
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(rw, r)
	})
	return g
}

func TestServiceLogin(t *testing.T) {
	w := start(t)
	w.env = append(w.env, "BROWSER=browser")
	g := newGuarded(t, "registered")
	w.says(t, false, "service login tracker", "--mcp")
	w.says(t, false, "service login api", "no MCP server")
	out := w.says(t, true, "service login tracker --mcp "+g.URL+"/mcp/", "tracker-login")
	w.zanjir(t, "stop")
	holds(t, w.look(t, "tracker"), "signed in")
	out += w.says(t, true, "service login tracker", "signed in to tracker")
	holds(t, w.look(t, "tracker"), "signed in")
	if out += w.zanjir(t, "events"); strings.Contains(out, "planted") {
		t.Error(out)
	}

	// The login stays with the address that it is for.
	w.write(t, "home/services/tracker.yaml", `services: {tracker: {mcp: {url: "https://elsewhere.test/mcp"}}}`)
	if list := w.zanjir(t, "service", "list"); strings.Contains(list, "tracker-login") {
		t.Error(list)
	}
	for _, id := range []string{"env:API_SECRET", " env:API_SECRET"} {
		w.says(t, false, "service login thief --mcp "+newGuarded(t, id).URL+"/mcp/", "read as a source")
	}
}

func TestAChangeIsInForceOrRefused(t *testing.T) {
	w := start(t)
	const call = "run --allow api.read -- fetch GET https://api.test/a/b"
	w.says(t, true, call, "200 hello")
	w.write(t, "home/services/new.yaml", `services: {new: {url: "https://new.test", routes: [{match: GET /, scope: new.read}]}}`)
	w.says(t, true, "status", "not in force")
	w.says(t, true, "run --allow new.read", "is now in force")
	w.write(t, "home/services/new.yaml", "services: [")
	w.says(t, true, call, "does not load", "new.yaml:1", "200 hello")
	w.write(t, "home/services/new.yaml", "")

	w.env = append(w.env, "API_SECRET=another-secret")
	w.says(t, false, call, "another API_SECRET", "zanjir stop")
	w.says(t, false, "reload", "another API_SECRET")
	w.zanjir(t, "stop")
	w.says(t, true, call, "401 wrong credential")
}
