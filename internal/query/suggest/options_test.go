package suggest_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

type params = map[string][]string

// reads runs a task that holds a permission, and reads some documents.
func (f *fixture) reads(held string, p params, docs ...string) string {
	root := must.Get(f.grant(nil, zanjir.Terms{Allow: []string{held}, Params: p}, ""))
	for _, doc := range docs {
		f.send(root.Token, "app/read", body{"doc": doc})
	}
	return root.TaskID
}

func TestAValueGivesWayToItsTasksParameter(t *testing.T) {
	f := start(t, services)
	ab, cd := params{"docs": {"a", "b"}, "team": {"x"}}, params{"docs": {"c", "d"}, "team": {"y"}}
	for name, row := range map[string]struct {
		tasks []string
		want  string
	}{
		"within each task's own": {[]string{f.reads("app.read", ab, "a"), f.reads("app.read", cd, "c", "d")}, "doc={docs}"},
		"and one outside":        {[]string{f.reads("app.read", ab, "a"), f.reads("app.read", cd, "c", "b")}, "doc=b|{docs}"},
		"held by the parameter":  {[]string{f.reads("app.read:doc=a|b", ab, "a"), f.reads("app.read:doc=c|d", cd, "c")}, "doc={docs}"},
		"more than was held":     {[]string{f.reads("app.read:doc=a", ab, "a")}, "doc=a"},
		"one was denied":         {[]string{f.reads("app.read", ab, "a"), f.reads("app.ping", ab, "b")}, "doc=a"},
		"denied to another task": {[]string{f.reads("app.read", ab, "a"), f.reads("app.ping", cd, "b")}, "doc={docs}"},
		"a task lacks it":        {[]string{f.reads("app.read", ab, "a"), f.reads("app.read", nil, "c")}, "doc=a|c"},
		"a value in braces":      {[]string{f.reads("app.read", ab, "a", "{team}")}, `doc=\{team}|{docs}`},
		"two have the value": {
			[]string{f.reads("app.read", params{"all": {"a", "b", "c"}, "first": {"a"}}, "a", "b")}, "doc={all}",
		},
	} {
		if s := f.adopt(row.tasks...); !slices.Equal(s.Profiles[0].Allow, []string{"app.read:" + row.want}) {
			t.Errorf("%s: want %s, got\n%s", name, row.want, s.YAML)
		}
	}
}

func TestTheOptionsKeepWhatWasHeld(t *testing.T) {
	f := start(t, readingServices)
	root := must.Get(f.grant(nil, zanjir.Terms{Allow: []string{"app.read:team=a|b", "app.pay", "app.ping"}}, ""))
	f.send(root.Token, "app/read", body{"doc": "one", "team": "a"})
	f.send(root.Token, "app/pay", body{"amount": 5})
	for want, q := range map[string]zanjir.SuggestQuery{
		"[app.pay:amount=5 app.read:doc=one,team=a] []":                                   {},
		"[app.pay:amount=5 app.read:team=a|b] []":                                         {KeepReads: true},
		"[app.pay:amount=5 app.read:team=a|b] [app.pay app.ping]":                         {KeepReads: true, AskRest: true},
		"[app.pay:amount=5 app.read:doc=one,team=a] [app.pay app.ping app.read:team=a|b]": {AskRest: true},
	} {
		q.Tasks = []string{root.TaskID}
		if p := f.adoptWith(q).Profiles[0]; fmt.Sprint(p.Allow, p.Ask) != want {
			t.Errorf("%+v: got %v %v, want %s", q, p.Allow, p.Ask, want)
		}
	}
}

func TestBudgetsAndTheLifeAreKept(t *testing.T) {
	f := start(t, services)
	open := func(ttl string, budget ...string) string {
		return must.Get(f.grant(nil, zanjir.Terms{Allow: []string{"app.*"}, TTL: ttl, Budget: budget}, "")).TaskID
	}
	p := f.adopt(open("20m", "app.pay=20", "*=9/1m", "app.ping=1"), open("5m", "app.pay=30", "*=5/1m")).Profiles[0]
	const want = "[*=9/1m app.pay=30] 20m [the budget app.ping=1 is left out, as not all of these grants had it]"
	if got := fmt.Sprintf("%v %s %v", p.Budget, p.TTL, p.Notes); got != want {
		t.Errorf("got %s", got)
	}
}
