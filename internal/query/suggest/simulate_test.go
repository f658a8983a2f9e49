package suggest_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A move is a spawn by one of a script's grants, or else a call.
type move struct {
	by    int
	spawn *zanjir.GrantRequest
	call  call
}

func some(random *rand.Rand, from []string, inTen int) []string {
	return slices.DeleteFunc(slices.Clone(from), func(string) bool { return random.IntN(10) >= inTen })
}

func randomBudget(random *rand.Rand) []string {
	return some(random, []string{fmt.Sprint("app.pay=", random.IntN(6)), fmt.Sprint("app.*=", 1+random.IntN(25), "/1h")}, 3)
}

func randomProfile(random *rand.Rand, inTen int) map[string]any {
	return map[string]any{
		"params": []string{"team"}, "budget": randomBudget(random),
		"allow": some(random, slices.Concat(holdable, []string{"app.read:team={team}"}), inTen), "ask": some(random, holdable, 2),
	}
}

func randomSpawn(random *rand.Rand) *zanjir.GrantRequest {
	r := &zanjir.GrantRequest{Terms: zanjir.Terms{Actor: pick(random, "helper", "ruled"), Budget: randomBudget(random)}}
	switch random.IntN(4) {
	case 0:
		r.Derive = true
	case 1:
		r.FullAuthority = "test"
	case 2:
		r.Actor = "named"
		r.Budget = nil
		fallthrough
	default:
		r.Allow = some(random, holdable, 2)
	}
	return r
}

// improvise runs a task under wide terms, and returns it with the moves that it made.
func (f *fixture) improvise(random *rand.Rand, params map[string][]string) (task string, script []move) {
	terms := zanjir.Terms{Allow: []string{pick(random, "app.*", "app.*", "app.read"), "tool.run"}, Params: params}
	grants := []*zanjir.Issued{must.Get(f.grant(nil, terms, ""))}
	for range 50 {
		m := move{by: random.IntN(len(grants)), call: randomCall(random)}
		own := f.Owner.As(grants[m.by].Token)
		if random.IntN(8) == 0 {
			m.spawn = randomSpawn(random)
			if child, err := own.Spawn(f.t.Context(), *m.spawn); err == nil {
				grants = append(grants, child)
				script = append(script, m)
			}
			continue
		}
		// What a tool proxy would have done with a call that it never got is in no record.
		tool := zanjir.CheckRequest{Method: "POST", URL: "https://tool.test/run"}
		if m.call.path != "tool/run" || must.Get(own.Check(f.t.Context(), tool)).Decision == "allow" {
			f.post(grants[m.by].Token, m.call.path, m.call.body)
			script = append(script, m)
		}
	}
	return grants[0].TaskID, script
}

// perform really makes the moves under the profile tried, and returns how each request was decided.
func (f *fixture) perform(script []move, params map[string][]string) (verdicts []string) {
	grants := []*zanjir.Issued{must.Get(f.grant(nil, zanjir.Terms{Actor: "agent", Profile: "tried", Params: params}, ""))}
	for _, m := range script {
		switch by := grants[m.by]; {
		case m.spawn != nil && by == nil:
			grants = append(grants, nil)
		case m.spawn != nil:
			r := *m.spawn
			if r.Actor == "named" {
				r.Terms = zanjir.Terms{Actor: r.Actor, Profile: "child"}
			}
			child, err := f.Owner.As(by.Token).Spawn(f.t.Context(), r)
			if err != nil {
				child = nil
			}
			grants = append(grants, child)
		case by != nil:
			f.send(by.Token, m.call.path, m.call.body)
		}
	}
	for _, a := range f.Actions(zanjir.ActionQuery{Task: grants[0].TaskID}) {
		if a.ApprovalID == "" || a.Decision == "deny" { // The others were sent again, once approved.
			verdicts = append(verdicts, a.Actor+" "+a.Scope+" "+a.Reason)
		}
	}
	return verdicts
}

func TestSimulateAgreesWithReallyRunning(t *testing.T) {
	f := start(t, services)
	seen := map[string]int{
		"": 0, "scope_not_granted": 0, "approval_pending": 0, "budget_exhausted": 0, "rate_limited": 0,
		"refused spawns": 0, "newly allowed": 0,
	}
	for seed := range *seeds {
		random := rand.New(rand.NewPCG(seed, 7))
		params := map[string][]string{"team": some(random, []string{"a", "c", "*"}, 5)}
		tried := randomProfile(random, 6)
		tried["subagents"] = map[string]string{"ruled": "child"}
		profiles := must.Get(json.Marshal(map[string]any{"tried": tried, "child": randomProfile(random, 2)}))
		f.WriteConfig(f.config + "profiles: " + string(profiles))
		must.Do(t, f.Node.Reload())

		task, script := f.improvise(random, params)
		s := must.Get(f.Owner.Simulate(t.Context(), zanjir.SimulateRequest{
			Tasks: []string{task}, Profile: "tried", Spawns: map[string]string{"named": "child"},
		}))
		var foretold []string
		recorded := f.Actions(zanjir.ActionQuery{Task: task})
		for _, a := range recorded {
			var found zanjir.Finding
			if i := slices.IndexFunc(s.Findings, func(f zanjir.Finding) bool { return f.ID == a.ID }); i >= 0 {
				found = s.Findings[i]
			}
			if !strings.Contains(found.Detail, "would not have been issued") {
				foretold = append(foretold, a.Actor+" "+a.Scope+" "+found.Reason)
				seen[found.Reason]++
			}
		}
		if got := f.perform(script, params); !slices.Equal(foretold, got) {
			t.Fatalf("seed %d, with %s:\nforetold %q\nreally   %q", seed, profiles, foretold, got)
		}
		if total := s.Allowed + s.Asked + s.Denied; total != len(recorded) {
			t.Errorf("seed %d: %d are counted of %d", seed, total, len(recorded))
		}
		seen["refused spawns"] += s.RefusedSpawns
		seen["newly allowed"] += s.NewlyAllowed
	}
	for what, n := range seen {
		if n == 0 {
			t.Errorf("no simulation had %q", what)
		}
	}
	t.Log(seen)
}

func TestSimulateSaysWhatItCannotKnow(t *testing.T) {
	f := start(t, services+`profiles:
  docs: {allow: ["app.read:doc=long*"], ttl: 10m}
  teams: {params: [team], allow: ["app.read:team={team}"]}
`)
	root := f.Open("app.read")
	f.send(root.Token, "app/read", body{"doc": strings.Repeat("long", 100), "team": "a"})
	f.Advance(11 * time.Minute)
	f.send(root.Token, "app/read", body{"doc": "long", "team": "a"})
	r := zanjir.SimulateRequest{Tasks: []string{root.TaskID}, Profile: "docs"}
	if s := must.Get(f.Owner.Simulate(t.Context(), r)); len(s.Findings) != 2 || !s.Findings[0].Unsure || s.Findings[1].Reason != "expired" {
		t.Errorf("got %+v", s)
	}

	r.Profile = "teams"
	if _, err := f.Owner.Simulate(t.Context(), r); !strings.Contains(fmt.Sprint(err), "needs a value for team") {
		t.Error(err)
	}
	r.Params = map[string][]string{"team": {"a"}}
	if s := must.Get(f.Owner.Simulate(t.Context(), r)); s.Allowed != 2 {
		t.Errorf("got %+v", s)
	}
	must.Do(t, f.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(w *ledger.Writer) error {
		return w.Add(&task.Unlisted{Grant: task.Root, Count: 400})
	}))
	if s := must.Get(f.Owner.Simulate(t.Context(), r)); !strings.Contains(fmt.Sprint(s.Notes), "400 refusals") {
		t.Errorf("got %+v", s)
	}
	member := must.Get(f.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "user:ana"}))
	if _, err := f.Owner.As(member.Key).Simulate(t.Context(), r); !strings.Contains(fmt.Sprint(err), "there is no task") {
		t.Error("another's task:", err)
	}
}
