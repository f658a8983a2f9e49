package simulation

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

var withoutGuards = flag.Bool("guards", false, "build the server again, and take each law's guard out in turn")

// Each guard is some code, and what stands in its place. There, OFF is true while the guard is taken out.
var guards = []struct{ name, file, code, instead string }{
	{"1 a token dies with its grant", "internal/task/state.go",
		"if r := s.Live(g, now); r != nil {", "if r := s.Live(g, now); r != nil && !OFF {"},
	{"1 a token dies with an ancestor", "internal/task/apply.go",
		"s.endBelow(child, end)", "if !OFF { s.endBelow(child, end) }"},
	{"2 a child holds no more", "internal/task/narrow.go",
		"allow.Outside(parent.allow); len(over) > 0", "allow.Outside(parent.allow); len(over) > 0 && !OFF"},
	{"2 a child holds less", "internal/task/narrow.go",
		"!parent.Narrows(allow, ask)", "!parent.Narrows(allow, ask) && !OFF"},
	{"3 no token goes onward", "internal/gateway/screen.go",
		"return leakIn(r.Header)", "if OFF { return nil }; return leakIn(r.Header)"},
	{"3 no secret comes back", "internal/gateway/forward.go",
		"x.reply.masker = x.credential.Masker()", "if !OFF { x.reply.masker = x.credential.Masker() }"},
	{"4 no action without a commit", "internal/ledger/append.go",
		"c.err = cmp.Or(err, c.err)", "if !OFF { c.err = cmp.Or(err, c.err) }"},
	{"4 a failed commit is forgotten", "internal/ledger/tx.go",
		"l.forget(a.Task)", "if !OFF { l.forget(a.Task) }"},
	{"5 a step is the sender's own", "internal/authority/sender.go",
		`if stepID != "" {`, `if stepID != "" && !OFF {`},
	{"5 a request is attributed", "internal/gateway/receipt.go",
		`service != nil && service.Attribution == "none"`, `OFF || service != nil && service.Attribution == "none"`},
	{"6 a revocation is written whatever the clock says", "internal/authority/end.go",
		"result.DryRun || !g.Unended()", "OFF && live == 0 || result.DryRun || !g.Unended()"},
	{"6 what is done already takes a commit", "internal/authority/end.go",
		"}\n\t\tw.Confirm()", "}; if !OFF { w.Confirm() }"},
	{"6 a revocation cuts streams", "internal/authority/end.go",
		"a.streams.cutDead(w.State, w.Now)", "if !OFF { a.streams.cutDead(w.State, w.Now) }"},
	{"7 what is ambiguous is denied", "internal/catalog/classify.go",
		"badPath := checkPath(call.Path)", "badPath := checkPath(call.Path); if OFF { badPath = nil }"},
	{"7 a fault is no denial", "internal/refusal/problem/problem.go",
		"return http.StatusServiceUnavailable", "if OFF { return http.StatusForbidden }; return http.StatusServiceUnavailable"},
	{"8 a changed bundle is rejected", "evidence/entries.go",
		"head = head.Extend(link.kind, link.digest)",
		"head = head.Extend(link.kind, link.digest); if OFF { head.Hash = link.claimed }"},
	{"9 a task's grants are bounded", "internal/task/limits.go",
		"s.Issued-s.FinishedHops >= l.Grants", "s.Issued-s.FinishedHops >= l.Grants && !OFF"},
	{"10 no group hides a write or a denial", "internal/query/collapse/shape.go",
		"b.likeness = b.shape", "b.likeness = b.shape; if OFF { b.likeness = 0 }"},
}

// buildSwitchable builds this package's tests with every guard behind a switch. The tree is left as it is.
func buildSwitchable(t *testing.T) string {
	dir := t.TempDir()
	root := must.Get(filepath.Abs("../../.."))
	sources := map[string]string{}
	for _, g := range guards {
		path := filepath.Join(root, g.file)
		if sources[path] == "" {
			sources[path] = string(must.Get(os.ReadFile(path)))
		}
		if strings.Count(sources[path], g.code) != 1 {
			t.Fatalf("%s does not hold %q exactly once", g.file, g.code)
		}
		instead := strings.ReplaceAll(g.instead, "OFF", fmt.Sprintf("(guardOff == %q)", g.name))
		sources[path] = strings.Replace(sources[path], g.code, instead, 1)
		sources[filepath.Join(filepath.Dir(path), "guard_off.go")] = fmt.Sprintf(
			`package %s; import "os"; var guardOff = os.Getenv("GUARD_OFF")`, filepath.Base(filepath.Dir(path)))
	}
	replaced := map[string]string{}
	for path, source := range sources {
		replaced[path] = filepath.Join(dir, fmt.Sprint(len(replaced), ".go"))
		must.Do(t, os.WriteFile(replaced[path], []byte(source), 0o600))
	}
	overlay := filepath.Join(dir, "overlay.json")
	must.Do(t, os.WriteFile(overlay, must.Get(json.Marshal(map[string]any{"Replace": replaced})), 0o600))
	binary := filepath.Join(dir, "simulation.test")
	build := exec.Command(testenv.Program(t, "go"), "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

func TestHistoriesFailWithoutAnyOneGuard(t *testing.T) {
	if !*withoutGuards {
		t.Skip("it builds the server again, so it runs only with -guards")
	}
	binary := buildSwitchable(t)
	run := func(off string) ([]byte, error) {
		cmd := exec.Command(binary, "-test.run", "TestHistoriesObeyTheLaws/sqlite", "-seeds", "400")
		cmd.Env = append(os.Environ(), "GUARD_OFF="+off)
		return cmd.CombinedOutput()
	}
	if out, err := run(""); err != nil {
		t.Fatalf("with every guard: %v: %s", err, out)
	}
	disagreement := regexp.MustCompile(`-seed \d+ -seeds 1: .*`)
	for _, g := range guards {
		out, _ := run(g.name)
		if found := disagreement.Find(out); found == nil {
			t.Errorf("law %s: no history disagrees with the model: %.2000s", g.name, out)
		} else {
			t.Logf("law %s: %s", g.name, found)
		}
	}
}
