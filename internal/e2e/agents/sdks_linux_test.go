package agents_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

const slackDescription = `swagger: "2.0"
host: slack.com
basePath: /api
schemes: [https]
paths:
  /chat.postMessage: {post: {tags: [chat], parameters: [{name: channel, in: formData}]}}
`

func TestSlacksAndTheProvidersOwnSDKs(t *testing.T) {
	modules := testenv.NPM(t, "@slack/web-api/package.json")
	if !isolated(t) {
		return
	}
	w := newWorld(t)
	// Not the scripted model, but mocks that check what they get.
	w.hosts = http.NewServeMux()
	var reached atomic.Int64
	mock := func(pattern, header, answer string, parts ...string) {
		w.hosts.HandleFunc("POST "+pattern, func(rw http.ResponseWriter, r *http.Request) {
			reached.Add(1)
			body := string(must.Get(io.ReadAll(r.Body)))
			if strings.TrimPrefix(r.Header.Get(header), "Bearer ") != storedKey {
				t.Errorf("%s got %v", pattern, r.Header)
			}
			for _, part := range parts {
				if !strings.Contains(body, part) {
					t.Errorf("%s got no %s in %s", pattern, part, body)
				}
			}
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, answer)
		})
	}
	mock("slack.com/api/chat.postMessage", "Authorization", `{"ok":true,"ts":"posted"}`, "token="+storedKey, "text=token%3Dmine")
	mock("api.anthropic.com/v1/messages", "X-Api-Key", `{"content":[{"type":"text","text":"`+storedKey+`"}]}`, `"zt_******`)
	mock("api.openai.com/v1/responses", "Authorization", `{"id":"answered"}`, `"input":"hi"`)
	mock("api.openai.com/v1/audio/transcriptions", "Authorization", `{"text":"heard"}`, "a sound")
	mock("generativelanguage.googleapis.com/{version}/models/small:generateContent", "X-Goog-Api-Key",
		`{"candidates":[{"content":{"parts":[{"text":"generated"}]}}]}`, `"hi"`)
	for _, preset := range []string{"anthropic", "openai", "gemini"} {
		w.succeed(storedKey, "zanjir", "service", "add", preset)
	}
	w.succeed(storedKey, "zanjir", "secret", "set", "slack")
	w.succeed(slackDescription, "zanjir", "service", "import", "-", "--name", "slack", "--secret", "slack", "--field", "channel")
	w.write("project/sdks.mjs", string(must.Get(os.ReadFile("testdata/sdks.mjs"))))

	out := w.succeed("", "zanjir", "run", "--allow", "slack.*:channel=C1", "--allow", "anthropic.*:model=small",
		"--allow", "openai.*:model=small", "--allow", "gemini.*:model=small", "--", "node", "sdks.mjs", modules)
	for _, line := range []string{
		"slack: posted", "slack elsewhere: 403", "anthropic: " + strings.Repeat("*", len(storedKey)), "anthropic fetching: 403",
		"openai: answered", "openai resuming: 403", "openai audio: heard", "openai audio, large: 403",
		"gemini: generated", "gemini fetching: 403",
	} {
		if !strings.Contains(out, line+"\n") {
			t.Errorf("no %q in:\n%s", line, out)
		}
	}
	if reached.Load() != 5 {
		t.Errorf("%d requests went upstream, want 5", reached.Load())
	}
}
