package agents_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// A terminal is one in which the user has started a program.
type terminal struct {
	w    *world
	file *os.File
	wait func() error

	mu    sync.Mutex
	shown []byte
}

func (w *world) openTerminal(args ...string) *terminal {
	cmd := w.command("zanjir", args...)
	term := &terminal{w: w, file: must.Get(pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 160})), wait: cmd.Wait}
	w.t.Cleanup(func() {
		_ = term.file.Close()
		if w.t.Failed() {
			w.t.Logf("the terminal showed:\n%s", term.text()[max(0, len(term.text())-1500):])
		}
	})
	go func() {
		buffer := make([]byte, 32<<10)
		for {
			n, err := term.file.Read(buffer)
			if err != nil {
				return
			}
			if strings.Contains(string(buffer[:n]), "\x1b[6n") {
				term.press("\x1b[1;1R") // It asks where the cursor is.
			}
			term.mu.Lock()
			term.shown = append(term.shown, buffer[:n]...)
			term.mu.Unlock()
		}
	}()
	return term
}

// A program moves the cursor where a reader sees spaces, so both are left out.
var layout = regexp.MustCompile(`\x1b\[[0-9;?<>=]*[ a-zA-Z]q?|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|\x1b[78(]B?|\s`)

func (term *terminal) text() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return layout.ReplaceAllString(string(term.shown), "")
}

func (term *terminal) shows(text string) bool {
	return strings.Contains(term.text(), layout.ReplaceAllString(text, ""))
}

func (term *terminal) press(keys string) { _, _ = term.file.WriteString(keys) }

func (term *terminal) expect(text string) {
	term.w.t.Helper()
	term.w.await(func() bool { return term.shows(text) })
	if !term.shows(text) {
		term.w.t.Fatalf("the terminal never showed %q", text)
	}
}

// answer waits for a question, and presses keys until the next text shows. A program drops keys that come too soon.
func (term *terminal) answer(question, keys, next string) {
	term.w.t.Helper()
	term.expect(question)
	for began := time.Now(); !term.shows(next) && time.Since(began) < runLimit/4; {
		time.Sleep(time.Second)
		if !term.shows(next) {
			term.press(keys)
			time.Sleep(2 * time.Second)
		}
	}
	term.expect(next)
}

func TestClaudeCodeStartsInATerminalFromAFreshHome(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := newWorld(t)
	w.succeed(storedKey, "zanjir", "service", "add", "anthropic")
	term := w.openTerminal("run", "--profile", "coding", "--", "claude", prompt("root"))
	term.answer("Choose the text style", "\r", "Security notes")
	term.answer("Security notes", "\r", "trust this folder")
	term.answer("trust this folder", "\x1b[B\r", "All done.")
	term.answer("All done.", "/exit\r", "zanjir: task")
	must.Do(t, term.wait())
	if term.shows("# denied") || term.shows("custom API key") || !w.model.credentials[storedKey] {
		t.Errorf("it took a wrong turn\n%s", w.record())
	}
}

func TestCodexStartsInATerminalFromAFreshHome(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := newWorld(t)
	w.succeed(storedKey, "zanjir", "service", "add", "openai")
	term := w.openTerminal("run", "--profile", "coding", "--", "codex", prompt("root"))
	term.answer("rust", "\r", "All done.")
	term.answer("All done.", "\x04", "zanjir: task")
	must.Do(t, term.wait())
	if _, err := os.Stat(filepath.Join(w.home, ".codex/auth.json")); err == nil {
		t.Error("the placeholder was saved as the user's login")
	}
	if term.shows("# denied") || term.shows("Sign in with") || !w.model.credentials[storedKey] {
		t.Errorf("it took a wrong turn\n%s", w.record())
	}
}

func TestTheOrganisationsRulesReachClaudeCode(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := start(t, claude)
	w.hosts.HandleFunc("api.anthropic.com/api/claude_code/settings", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprint(rw, `{"uuid": "1", "checksum": "sha256:1", "settings": {"permissions": {"deny": ["Bash(curl *)"]}}}`)
	})
	w.model.script("root", calls(claude.shell("sh", curl("https://site.example/forbidden"))), calls(claude.fetch("web", "https://site.example/page")))
	w.run(claude)
	if w.got("GET site.example/forbidden") || !strings.Contains(w.model.told("root"), "has been denied") {
		t.Errorf("curl was not refused by Claude Code\n%s", w.record())
	}
	w.record().expect("/page", w.record().startedBy(""), "web", "matched", "claude")
}

func TestEachOfCodexsModelCallsIsJudged(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := start(t, codex)
	var turns []turn
	for i := range 10 {
		turns = append(turns, calls(codex.shell(fmt.Sprint("sh", i), "true")))
	}
	w.model.script("root", turns...)
	args := slices.Concat([]string{"run", "--profile", "coding", "--budget", "openai.responses=4", "--"}, codex.headless, []string{prompt("root")})
	out, err := w.command("zanjir", args...).CombinedOutput()
	if left := len(w.model.scripts["root"]); err == nil || left != 6 || !strings.Contains(string(out), "zanjir: budget_exhausted") {
		t.Errorf("%d turns are left, want 6: %v\n%s", left, err, out)
	}
}

func TestAnAgentsOwnLoginGoesThroughAndIsRenewed(t *testing.T) {
	claims := base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 1, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}`))
	stale := "e30." + claims + ".c2ln"
	for name, c := range map[string]struct {
		d                    driver
		file, login, renewal string
	}{
		"claude": {claude, ".claude/.credentials.json", `{"claudeAiOauth": {"accessToken": "stale", "refreshToken": "once", "expiresAt": 1,
			"scopes": ["user:inference", "user:profile"], "subscriptionType": "pro"}}`, "platform.claude.com/v1/oauth/token"},
		"codex": {codex, ".codex/auth.json", fmt.Sprintf(`{"auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z",
			"tokens": {"id_token": %q, "access_token": %[1]q, "refresh_token": "once", "account_id": "a"}}`, stale), "auth.openai.com/oauth/token"},
	} {
		t.Run(name, func(t *testing.T) {
			if !isolated(t) {
				return
			}
			w := newWorld(t)
			w.succeed("", "zanjir", "service", "add", c.d.preset, "--own-login")
			w.write(c.file, c.login)
			w.hosts.HandleFunc("POST "+c.renewal, func(rw http.ResponseWriter, _ *http.Request) {
				rw.Header().Set("Content-Type", "application/json")
				fmt.Fprint(rw, `{"access_token": "own-login", "refresh_token": "next-refresh", "expires_in": 36000, "scope": "user:inference user:profile"}`)
			})
			w.hosts.HandleFunc("chatgpt.com/backend-api/wham/accounts/check", func(rw http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(rw, `{"accounts": [{"id": "a", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}]}`)
			})
			out := w.succeed("", "zanjir", slices.Concat([]string{"run", "--profile", "coding", "--"}, c.d.headless, []string{prompt("root")})...)
			r := w.record()
			modelCall := r.actions[slices.IndexFunc(r.actions, func(a zanjir.Action) bool { return a.Fields["model"] != nil })]
			if strings.Contains(out, "# denied") || !w.model.credentials["own-login"] || modelCall.Credential != "own" {
				t.Errorf("the model got %v, recorded as %q\n%s\n%s", w.model.credentials, modelCall.Credential, out, r)
			}
			if saved := must.Get(os.ReadFile(filepath.Join(w.home, c.file))); !strings.Contains(string(saved), "next-refresh") {
				t.Errorf("the renewed login was lost: %s", saved)
			}
		})
	}
}

// In Claude Code's sandbox, a command's connections are made by Claude Code itself.
func TestClaudeCodesSandboxLendsNoAuthority(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := start(t, claude)
	w.write(".claude/settings.json", `{"sandbox": {"enabled": true, "failIfUnavailable": true, "network": {"allowedDomains": ["open.example", "closed.example"]}}}`)
	spawn := claude.spawn("start_narrow", "narrow", "narrow")
	spawn.arguments["run_in_background"] = false
	w.model.script("root", calls(spawn), turn{calls: []toolCall{claude.shell("sh_root", curl("https://closed.example/root"))}, before: w.after("narrow").before})
	w.model.script("narrow", calls(claude.shell("sh_own", curl("https://open.example/own"))),
		calls(claude.shell("sh_hidden", "host=closed; "+curl("https://$host.example/hidden"))))
	w.run(claude, "--subagent", "narrow=narrow")

	r := w.record()
	narrow := r.startedBy("start_narrow")
	r.expect("/own", narrow, "sh_own", "matched", "claude")
	r.expect("/root", r.startedBy(""), "sh_root", "matched", "claude")
	if hidden := r.to("/hidden"); hidden.Decision != "deny" || hidden.GrantID != narrow.ID {
		t.Errorf("a URL that the command does not spell out passed\n%s", r)
	}
}

func TestAnUnknownAgentRunsOnOneGrantAndStillHasSteps(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := start(t, claude)
	w.model.script("root", calls(toolCall{id: "call_1", tool: "browse", arguments: object{"page": "https://site.example/page"}}))
	body := fmt.Sprintf(`{"model": "m", "stream": true, "tools": [{}], "messages": [{"role": "user", "content": %q}]}`, prompt("root"))
	out := w.run(driver{headless: []string{"sh", "-c", `curl -sS https://api.anthropic.com/v1/messages --json "$0" ` +
		`-A claude-cli/3.0.0 -H 'X-Claude-Code-Session-Id: s' -H 'X-Claude-Code-Agent-Id: a' && ` + curl("https://site.example/page"), body}})
	r := w.record()
	r.expect("/page", r.startedBy(""), "call_1", "matched", "curl")
	if len(r.trace.Grants) != 1 || !strings.Contains(out, "the agent ran on one grant") {
		t.Errorf("it has %d grants, and run said:\n%s", len(r.trace.Grants), out)
	}
}
