package cli

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/text/instant"
)

func TestDemo(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := &world{dir: t.TempDir()}
	// None of the user's own settings may matter, or be touched.
	w.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "TMPDIR=" + w.dir, "GORACE=atexit_sleep_ms=0", "NO_PROXY=intranet.test",
		"ZANJIR_HOME=" + w.dir + "/home", "ZANJIR_MASTER_KEY_FILE=" + w.dir + "/master", "ZANJIR_TOKEN=zt_mine", "ZANJIR_URL=" + w.decoy(t),
	}
	out := w.zanjir(t, "demo", "--exit")
	rest := out
	for _, want := range []string{
		"not_subset", "→ 200 OK", "→ 403 scope_not_granted", "$ zanjir why external.example.gov", "grant to planner", "grant to reader", "grant to search-proxy",
		"$ zanjir trace tsk_", "spawn of helper", "$ zanjir revoke tsk_", "the stream was cut", "→ 403 revoked", "the same stream brings", "→ 200 OK",
		"$ zanjir block external.example.gov", "→ 403 blocked", "$ zanjir unblock blk_",
		"$ zanjir verify task.jsonl", "Verified: tsk_", "Your receipt matches", "$ zanjir verify edited.jsonl", "rejected: entry_changed",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("no %q in its place:\n%s", want, out)
		}
	}
	if left, _ := os.ReadDir(w.dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestHostileTextStaysText(t *testing.T) {
	w := start(t)
	const hostile = "=1+1\"]<img src=x>\x1b[2J\u009b\u202e\nFORGED"
	run := w.command(t, "run", "--purpose", hostile, "--as", "=cmd", "--label", "k="+hostile, "--allow", "api.read", "--",
		"zanjir", "step", hostile, "--", "fetch", "POST", "https://api.test/%1b%5b2J%0aFORGED/%e2%80%ae")
	var summary strings.Builder
	run.Stderr = &summary
	if err := run.Run(); err != nil {
		t.Fatal(err, &summary)
	}
	task := decode[zanjir.Tasks](t, w.zanjir(t, "tasks", "--json")).Tasks[0]
	if task.Purpose != hostile {
		t.Errorf("JSON changed the purpose to %q", task.Purpose)
	}
	outputs := map[string]string{"run": summary.String()}
	for _, args := range []string{
		"tasks", "tasks --json", "log", "log --format jsonl", "log --format csv", "why api.test", "why api.test --format mermaid",
		"trace " + task.ID, "trace --format dot " + task.ID,
	} {
		outputs[args] = w.zanjir(t, strings.Fields(args)...)
	}
	for name, out := range outputs {
		if !strings.Contains(out, "FORGED") || strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, "\nFORGED") {
			t.Errorf("%s: %q", name, out)
		}
	}
	rows, err := csv.NewReader(strings.NewReader(outputs["log --format csv"])).ReadAll()
	if err != nil || len(rows) != 2 || rows[1][5] != "'=cmd" {
		t.Errorf("CSV: %q, %v", rows, err)
	}
}

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	w := start(t)
	config, err := os.ReadFile(w.dir + "/home/zanjir.yaml")
	must.Do(t, err)
	w.write(t, "home/zanjir.yaml", strings.ReplaceAll(string(config), "env:API_SECRET", "secret:saved"))
	utf16 := "\xff\xfe" + strings.Join(strings.Split(upstreamSecret+"\r\n", ""), "\x00") + "\x00"
	for input, status := range map[string]int{
		upstreamSecret: http.StatusOK, upstreamSecret + "\n": http.StatusOK, "\ufeff" + upstreamSecret + "\r\n": http.StatusOK,
		utf16: http.StatusOK, "another": http.StatusUnauthorized,
	} {
		set := w.command(t, "secret", "set", "saved")
		set.Stdin = strings.NewReader(input)
		succeed(t, set)
		if out := w.zanjir(t, "run", "--purpose", "x", "--allow", "api.read", "--", "fetch", "GET", "https://api.test/a/b"); !strings.HasPrefix(out, fmt.Sprint(status)) {
			t.Errorf("saved as %q: %s", input, out)
		}
	}
}

func TestFindAttribution(t *testing.T) {
	const value = `principal="svc:a", task="tsk_1", action="act_1", seq=17, head=:AA==:`
	for text, want := range map[string]string{
		"GET / HTTP/1.1\r\nZanjir-Attribution: " + value + "\r\nHost: x\r\n":                          "act_1",
		"> signature-input: zanjir=(\"zanjir-attribution\");created=1\n> zanjir-attribution:" + value: "act_1",
		fmt.Sprintf("{\"Zanjir-Attribution\": [\n  %q\n], \"Host\": \"x\"}", value):                   "act_1",
		"{'Host': 'x', 'Zanjir-Attribution': '" + value + "'}":                                        "act_1", // Python, Node
		`"GET /" 200 "` + strings.ReplaceAll(value, `"`, `\x22`) + `"`:                                "act_1", // nginx
		`GET,"` + strings.ReplaceAll(value, `"`, `""`) + `"`:                                          "act_1", // CSV
		"HTTP_ZANJIR_ATTRIBUTION=" + value:                                                            "act_1",
		value + "\n":                                                                                  "act_1",
		"< HTTP/2 403\n< zanjir-action: act_9\r\n":                                                    "act_9",
		"{'zanjir-action': 'act_9'}":                                                                  "act_9",
		"Host: x\n":                                                                                   "",
		value + "\n" + strings.Replace(value, "act_1", "act_2", 1):                                    "",
	} {
		if got, err := findAttribution(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 8, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"90m": "2026-03-08T10:30:00Z", "7d": "2026-03-01T12:00:00Z", "2026-03-01": "2026-03-01T00:00:00Z",
		"2026-03-01 09:30": "2026-03-01T09:30:00Z", "2026-03-01T09:30:00.123+01:00": "2026-03-01T08:30:00.123Z",
	} {
		if got, err := instant.Parse(text, now); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestAFollowerCatchesALateCommit(t *testing.T) {
	zero := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	at := func(id string, seconds time.Duration) zanjir.Action {
		return zanjir.Action{ID: id, Time: zero.Add(seconds * time.Second)}
	}
	seen := recent{times: map[string]time.Time{}}
	seen.fresh([]zanjir.Action{at("old", 0), at("a", 8), at("c", 10)})
	if from := seen.rewind(time.Time{}); !from.Equal(at("", 8).Time) {
		t.Errorf("asks again from %v", from)
	}
	if since := at("", 9).Time; !seen.rewind(since).Equal(since) {
		t.Error("goes back before --since")
	}
	if got := seen.fresh([]zanjir.Action{at("a", 8), at("late", 9), at("c", 10)}); len(got) != 1 || got[0].ID != "late" || len(seen.times) != 3 {
		t.Errorf("printed %v, and remembers %v", got, seen.times)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		if !cmd.Hidden && (cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath())) {
			t.Errorf("%s lacks a summary or an example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(Root())
}
