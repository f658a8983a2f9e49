package suggest_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestAPatternStandsOnlyForValuesThatVaried(t *testing.T) {
	f := start(t, services)
	for _, row := range []struct{ held, path, field, values, want string }{
		{"app.read", "read", "doc", "/a/1 /a/2 /a/3 /a/3", "app.read:doc=/a/1|/a/2|/a/3,team=x"},
		{"app.read", "read", "doc", "/a/b1 /a/b2 /a/b3 /a/b4", "app.read:doc=/a/*,team=x"},
		{"app.read:doc=/a/b*", "read", "doc", "/a/b1 /a/b2 /a/b3 /a/b4", "app.read:doc=/a/b*,team=x"},
		{"app.read", "read", "doc", "/a/1 /a/2 /a/3 /a/../b", "app.read:doc=/a/../b|/a/1|/a/2|/a/3,team=x"},
		{"app.read", "read", "doc", "11 12 13 14", "app.read:doc=11|12|13|14,team=x"},
		{"app.read", "read", "doc", "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17", "app.read:doc=1|10|11|12|13|14|15|16|17|2|3|4|5|6|7|8|9,team=x"},
		{"app.read", "read", "doc", "a b c d e f g h i j k l m n o p q", "app.read:team=x"},
		{"app.read", "read", "doc", "a@x.test b@x.test c@x.test d@x.test", "app.read:doc=*@x.test,team=x"},
		{"app.pay", "pay", "amount", "a1 b1 c1 d1 e1 f1 g1 h1 i1 j1 k1 l1 m1 n1 o1 p1 q1", "app.pay:amount=a1|b1|c1|d1|e1|f1|g1|h1|i1|j1|k1|l1|m1|n1|o1|p1|q1"},
		{"app.pay:amount<=100", "pay", "amount", "9 10.50 3 10.1", "app.pay:amount<=10.5"},
		{"app.reach", "reach", "host", "a b c d e f g h i j k l m n o p q", "app.reach:host=a|b|c|d|e|f|g|h|i|j|k|l|m|n|o|p|q"},
	} {
		root := f.Open(row.held)
		for value := range strings.FieldsSeq(row.values) {
			f.send(root.Token, "app/"+row.path, body{row.field: value, "team": "x"})
		}
		if got := f.adopt(root.TaskID).Profiles[0].Allow; !slices.Equal(got, []string{row.want}) {
			t.Errorf("%s: got %q, want %s", row.values, got, row.want)
		}
	}
}

func TestNoPatternAdmitsWhatWasDenied(t *testing.T) {
	f := start(t, services)
	wide, narrow := f.Open("app.read"), f.Open("app.ping")
	for _, doc := range []string{"/a/1", "/a/2", "/a/3", "/a/4"} {
		f.send(wide.Token, "app/read", body{"doc": doc})
	}
	f.send(narrow.Token, "app/read", body{"doc": "/a/secret"})
	s := f.adopt(wide.TaskID, narrow.TaskID)
	if !slices.Equal(s.Profiles[0].Allow, []string{"app.read:doc=/a/1|/a/2|/a/3|/a/4"}) || len(s.Denied) != 1 || s.Denied[0].Admitted {
		t.Errorf("got\n%s", s.YAML)
	}
}

func TestWhatNobodyApprovedIsNeverAllowedSilently(t *testing.T) {
	f := start(t, services)
	for _, refuse := range []bool{false, true} {
		wide, asker := f.Open("app.read"), must.Get(f.grant(nil, zanjir.Terms{Actor: "asker", Ask: []string{"app.read"}}, ""))
		for _, doc := range []string{"/a/1", "/a/2", "/a/3", "/a/4"} {
			f.send(wide.Token, "app/read", body{"doc": doc})
		}
		namesake := must.Get(f.grant(nil, zanjir.Terms{Actor: "asker", Allow: []string{"app.read"}}, ""))
		f.send(namesake.Token, "app/read", body{"doc": "/a/secret"})
		f.post(asker.Token, "app/read", body{"doc": "/a/secret"})
		if refuse {
			waiting := must.Get(f.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{Task: asker.TaskID})).Approvals
			must.Get(f.Owner.Answer(t.Context(), waiting[0].ID, zanjir.ApprovalAnswer{}))
			f.post(asker.Token, "app/read", body{"doc": "/a/secret"})
		}
		if s := f.adopt(wide.TaskID, asker.TaskID); strings.Contains(s.YAML, "/a/*") || strings.Contains(s.YAML, "ADMITTED") {
			t.Errorf("refused %v: got\n%s", refuse, s.YAML)
		}
		if s := f.adopt(namesake.TaskID, asker.TaskID); len(s.Denied) == 0 || slices.ContainsFunc(s.Denied, func(d zanjir.Denial) bool { return !d.Admitted }) {
			t.Errorf("refused %v: got\n%s", refuse, s.YAML)
		}
	}
}

func TestARequestThatWaitedAndThenPassedIsNotListedAsDenied(t *testing.T) {
	f := start(t, services)
	asker := must.Get(f.grant(nil, zanjir.Terms{Ask: []string{"app.read"}}, ""))
	for _, doc := range []string{"/a/1", "/a/2", "/a/3", "/a/4"} {
		f.send(asker.Token, "app/read", body{"doc": doc})
	}
	if s := f.adopt(asker.TaskID); len(s.Denied) != 0 || !slices.Equal(s.Profiles[0].Ask, []string{"app.read:doc=/a/*"}) {
		t.Errorf("got\n%s", s.YAML)
	}
}

func TestALimitThatOneRequestLiftsIsNoted(t *testing.T) {
	f := start(t, services)
	for _, doc := range []any{strings.Repeat("long", 100), nil} {
		root := f.Open("app.read")
		f.send(root.Token, "app/read", body{"doc": "a", "team": "x"})
		f.send(root.Token, "app/read", body{"doc": doc, "team": "x"})
		p := f.adopt(" " + root.TaskID + "\r").Profiles[0]
		if !slices.Equal(p.Allow, []string{"app.read:team=x"}) || !slices.Equal(p.Notes, []string{"app.read is not always limited by doc, which some request left out or made too long to record"}) {
			t.Errorf("got %+v", p)
		}
	}
}

func TestAnAncestorThatApprovedCanApproveAgain(t *testing.T) {
	f := start(t, services)
	root := f.Open("app.*")
	child := must.Get(f.grant(root, zanjir.Terms{Actor: "helper", Ask: []string{"app.ping"}}, ""))
	f.post(child.Token, "app/ping", nil)
	waiting := must.Get(f.Owner.As(root.Token).Approvals(t.Context(), zanjir.ApprovalQuery{})).Approvals
	must.Get(f.Owner.As(root.Token).Answer(t.Context(), waiting[0].ID, zanjir.ApprovalAnswer{Approve: true}))
	f.post(child.Token, "app/ping", nil)
	if s := f.adopt(root.TaskID); fmt.Sprint(s.Profiles[0].Allow, s.Profiles[1].Allow, s.Profiles[1].Ask) != "[app.ping] [] [app.ping]" {
		t.Errorf("got\n%s", s.YAML)
	}
}

func TestAProfileAlwaysFitsAGrantAndTodaysCatalog(t *testing.T) {
	f := start(t, services)
	root := f.Open("app.*")
	hosts := make([]int, 600)
	for round := range 2 {
		for i := range hosts {
			hosts[i] = round*len(hosts) + i
		}
		f.send(root.Token, "app/reach", body{"host": hosts})
	}
	f.send(root.Token, "app/ping", nil)
	f.config = strings.ReplaceAll(f.config, "app.ping", "app.pong")
	f.WriteConfig(f.config)
	must.Get(0, f.Node.Reload())
	p := f.adopt(root.TaskID).Profiles[0]
	if notes := fmt.Sprint(p.Notes); !slices.Equal(p.Allow, []string{"app.reach"}) || !strings.Contains(notes, "1200 uses are too many") || !strings.Contains(notes, "app.ping was used and is left out") {
		t.Errorf("got %+v", p)
	}
}

func TestAMemberLearnsNothingOfAnothersTask(t *testing.T) {
	f := start(t, services)
	member := must.Get(f.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "user:ana"}))
	_, err := f.Owner.As(member.Key).Suggest(t.Context(), f.Open("app.ping").TaskID)
	if refused, ok := errors.AsType[*zanjir.Error](err); !ok || refused.Code != "not_found" {
		t.Error(err)
	}
}
