package suggest_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task/permission"
)

var seeds = flag.Uint64("seeds", 16, "how many histories the property test makes")

var (
	holdable = []string{
		"app.read", "app.read:team=a|b", "app.read:doc=/docs/*", "app.read:doc=/docs/a*,team=a", "app.ping", "tool.run",
		"app.pay", "app.pay:amount<=50", "app.pay:to=*@acme.test", "app.pay:amount<=20,to=a@acme.test",
	}
	texts = []any{
		"/docs/a1", "/docs/a2", "/docs/a3", "/docs/a4", "/docs/b/1", "/docs/secret", "/docs/../x", "/etc",
		"", nil, "a,b|c*\\", "ends in a space ", "\"#\n- x: \x1b\u2028é", "\x00", "\ufffd", "\u00a0", strings.Repeat("long", 100),
	}
	mail = []any{"a@acme.test", "b@acme.test", "c@acme.test", "d@acme.test", "e@acme.test", "x y@acme.test", "z@other.test", nil}
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomCall(random *rand.Rand) call {
	read := body{"doc": pick(random, pick(random, texts[:6]...), pick(random, texts...)), "team": pick[any](random, "a", "a", "a", "b", "c", nil)}
	pay := body{"amount": pick[any](random, random.IntN(70), random.IntN(70), "007.50", -1), "to": []any{pick(random, mail[:5]...), pick(random, mail...)}[:random.IntN(3)]}
	return pick(random, call{path: "app/read", body: read}, call{path: "app/read", body: read}, call{path: "tool/run", body: read},
		call{path: "app/pay", body: pay}, call{path: "app/pay", body: pay}, call{path: "app/ping"})
}

type call struct {
	path   string
	body   body
	result string
}

// An agent is one grant of a recorded history.
type agent struct {
	parent *agent
	chain  []string
	terms  zanjir.Terms
	issued *zanjir.Issued
	calls  []call
}

// record plays up to three tasks whose actors share a few names, in any order.
func (f *fixture) record(random *rand.Rand) (agents []*agent, tasks []string) {
	for range 1 + random.IntN(3) {
		var tree []*agent
		given := params{
			"team": some(random, []string{"a", "b", "*"}, 6), "to": some(random, []string{"a@acme.test", "z@other.test"}, 7),
		}
		for range 1 + random.IntN(7) {
			a, under := &agent{terms: zanjir.Terms{Actor: pick(random, "planner", "reader", "payer", "worker: #1")}}, (*zanjir.Issued)(nil)
			if tree == nil {
				a.terms.Params = given
			} else {
				a.parent = pick(random, tree...)
				a.chain, under = append(slices.Clone(a.parent.chain), a.parent.terms.Actor), a.parent.issued
			}
			// Terms are drawn until the server takes some.
			for a.issued == nil {
				a.terms.Allow, a.terms.Ask = nil, nil
				from := holdable
				if a.parent != nil {
					from = slices.Concat(a.parent.terms.Allow, a.parent.terms.Ask, []string{pick(random, holdable...)})
				}
				for _, text := range from {
					if n := random.IntN(10); n < 6 {
						a.terms.Allow = append(a.terms.Allow, text)
					} else if n == 6 {
						a.terms.Ask = append(a.terms.Ask, text)
					}
				}
				a.issued, _ = f.grant(under, a.terms, pick(random, "", "test"))
			}
			for range pick(random, 0, 0, 2, 6, 40) {
				c := randomCall(random)
				c.result = f.send(a.issued.Token, c.path, c.body)
				a.calls = append(a.calls, c)
			}
			tree = append(tree, a)
		}
		agents, tasks = append(agents, tree...), append(tasks, tree[0].issued.TaskID)
	}
	return agents, tasks
}

func profileOf(s *zanjir.Suggestion, a *agent) (found zanjir.SuggestedProfile) {
	for _, p := range s.Profiles {
		if p.Actor == a.terms.Actor && (slices.Equal(p.Under, a.chain) || p.Under == nil && found.Name == "") {
			found = p
		}
	}
	return found
}

func TestReplayUnderSuggestedProfiles(t *testing.T) {
	f := start(t, readingServices)
	seen := map[string]int{"result approved": 0, "through the proxy": 0, "result proxy: scope_not_granted": 0}
	for seed := range *seeds {
		agents, tasks := f.record(rand.New(rand.NewPCG(seed, 5)))
		s := f.adoptWith(zanjir.SuggestQuery{Tasks: tasks, KeepReads: seed%4 == 1, AskRest: seed%4 == 3})
		fail := func(format string, args ...any) {
			t.Fatalf("seed %d: %s\n%s", seed, fmt.Sprintf(format, args...), s.YAML)
		}
		held, holds := map[string]permission.Set{}, func(g *zanjir.Issued) permission.Set {
			grant := must.Get(f.Owner.As(g.Token).Self(t.Context())).Grant
			return must.Get(permission.ParseSet(slices.Concat(grant.Allow, grant.Ask)))
		}
		sharing := map[string]int{}
		for _, a := range agents {
			name := profileOf(s, a).Name
			held[name], sharing[name] = append(held[name], holds(a.issued)...), sharing[name]+1
		}
		for _, a := range agents {
			p, under := profileOf(s, a), (*zanjir.Issued)(nil)
			if a.parent != nil {
				under = a.parent.issued
			}
			var err error
			if a.issued, err = f.grant(under, zanjir.Terms{Actor: a.terms.Actor, Profile: p.Name, Params: a.terms.Params}, ""); err != nil {
				fail("%v > %s is refused: %v", a.chain, p.Name, err)
			}
			if over := holds(a.issued).Outside(held[p.Name]); over != nil {
				fail("%s gains %v", p.Name, over)
			}
			alone := sharing[p.Name] == 1
			flagged := slices.ContainsFunc(s.Denied, func(d zanjir.Denial) bool { return d.Admitted && (d.Actor == p.Actor || d.Actor == "proxy") })
			for _, c := range a.calls {
				got := f.send(a.issued.Token, c.path, c.body)
				switch passes := got == "" || got == "approved"; {
				case c.result == "" && got != "", c.result == "approved" && (!passes || alone && got == ""):
					fail("%s %v: %q has become %q", p.Name, c, c.result, got)
				case c.result == "scope_not_granted" && passes && (alone || !flagged):
					fail("%s %v was denied, and now passes", p.Name, c)
				}
				if seen["result "+c.result]++; c.path == "tool/run" && c.result == "" {
					seen["through the proxy"]++
				}
			}
		}
		for _, mark := range []string{"full_authority", "# for ", "stands for", "<=", "=*@", "/*", "ask:", "ADMITTED", "cannot name", "unused", "{team}", "{to}"} {
			seen[mark] += strings.Count(s.YAML, mark)
		}
	}
	for what, n := range seen {
		if n == 0 {
			t.Errorf("no history had %q", what)
		}
	}
	t.Log(seen)
}
