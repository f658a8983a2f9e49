package authority_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestEveryHopNarrows(t *testing.T) {
	w := newWorld(t)
	split := func(list string) zanjir.Terms {
		allowed, asked, _ := strings.Cut(list, "?")
		return zanjir.Terms{Actor: "actor", Allow: strings.Fields(allowed), Ask: strings.Fields(asked)}
	}
	for _, test := range []struct{ parent, child, want, names string }{
		{"repo.read:repo=api", "repo.read:repo=api*", "not_subset", "repo.read:repo=api*"},
		{"repo.read:repo=api", "repo.read", "not_subset", "repo.read"},
		{"repo.read mail.send", "repo.read repo.write", "not_subset", "repo.write"},
		{"mail.send:to=*@acme.example", `mail.send:to=*\,x@acme.example`, "not_subset", "mail.send"},
		{"web.read:path=/docs/*", "web.read:path=/docs/../admin", "not_subset", "/docs/../admin"},
		{"repo.read:repo=a|b", "repo.read:repo=b repo.read:repo=a", "not_narrower", "full_authority"},
		{"repo.*", "repo.write repo.read:repo=* repo.read:repo=x", "not_narrower", ""},
		{"repo.read:repo<=10", "repo.read:repo<=010.0", "not_narrower", ""},
		{"", "", "not_narrower", ""},
		{"repo.read:repo=a|b", "repo.read:repo=a", "", ""},
		{"repo.read", "", "", ""},
		{"repo.read", "? repo.read", "", ""},
		{"? repo.read", "repo.read:repo=a", "not_subset", "outright"},
		{"repo.read ? repo.write", "repo.read ? repo.write", "not_narrower", ""},
		{"repo.read ? repo.write", "repo.read ? mail.send", "not_subset", "mail.send"},
		{"repo.read ? repo.write", "repo.read ? repo.write:repo=a", "", ""},
		{"repo.*", "repo.read ? repo.read:repo=a", "invalid_request", "already covers"},
		{"repo.*", "repo.raed", "invalid_request", "repo.read"},
		{"repo.*", "repo.read:rpeo=a", "invalid_request", "nearest is repo"},
	} {
		root := must.Get(w.open(w.Owner, split(test.parent)))
		child := split(test.child)
		// Neither makes an equal child narrower.
		child.TTL, child.Budget = "1m", []string{"*=1"}
		_, err := w.spawn(root, child)
		if code(err) != test.want || !strings.Contains(fmt.Sprint(err), test.names) {
			t.Errorf("%q spawning %q: got %v, want %s naming %q", test.parent, test.child, err, test.want, test.names)
		}
		refused := w.trace(root.TaskID).Refused
		if recorded := strings.HasPrefix(test.want, "not_"); recorded != (len(refused) == 1) || recorded && refused[0].Reason != test.want {
			t.Errorf("%q spawning %q: recorded %+v", test.parent, test.child, refused)
		}
	}
}

func TestFullAuthorityIsStatedAndShown(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.*")
	for _, test := range []struct {
		request      zanjir.GrantRequest
		shown, holds string
	}{
		{zanjir.GrantRequest{FullAuthority: "a retry", Terms: allow()}, "a retry", "[repo.read repo.write]"},
		{zanjir.GrantRequest{FullAuthority: "a retry", Terms: allow("repo.*")}, "a retry", "[repo.read repo.write]"},
		{zanjir.GrantRequest{Terms: zanjir.Terms{Profile: "twin"}}, "it only retries", "[repo.read repo.write]"},
		{zanjir.GrantRequest{FullAuthority: "not needed", Terms: allow("repo.read")}, "", "[repo.read]"},
	} {
		child := must.Get(w.Owner.As(root.Token).Spawn(t.Context(), test.request))
		g := must.Get(w.Owner.As(child.Token).Self(t.Context())).Grant
		equal(t, "the reason", g.FullAuthority, test.shown)
		equal(t, "the permissions", fmt.Sprint(g.Allow), test.holds)
	}
	parent := w.Owner.As(root.Token)
	w.want("not_subset", errOf(parent.Spawn(t.Context(), zanjir.GrantRequest{FullAuthority: "please", Terms: allow("repo.*", "mail.send")})))
	w.want("not_narrower", errOf(parent.Spawn(t.Context(), zanjir.GrantRequest{FullAuthority: " ", Terms: allow("repo.*")})))
}

func TestAChildNeverOutlivesItsParent(t *testing.T) {
	w := newWorld(t)
	root := must.Get(w.open(w.Owner, zanjir.Terms{Allow: []string{"repo.*"}, TTL: "30m"}))
	long := must.Get(w.spawn(root, zanjir.Terms{Actor: "long", Allow: []string{"repo.read"}, TTL: "7d"}))
	equal(t, "the long child's expiry", long.ExpiresAt, root.ExpiresAt)
	short := must.Get(w.spawn(root, zanjir.Terms{Profile: "reader", DefaultTTL: "12h"}))
	grandchild := must.Get(w.spawn(short, allow()))

	w.Advance(16 * time.Minute)
	for range 2 {
		w.want("expired", w.send(short.Token, "GET /repo/api"))
		w.want("expired", errOf(w.spawn(grandchild, allow())))
		w.want("", w.send(long.Token, "GET /repo/api"))
		w.Restart()
	}
	w.Advance(15 * time.Minute)
	w.want("expired", w.send(long.Token, "GET /repo/api"))
	equal(t, "the task", w.trace(root.TaskID).Tasks[0].State, "expired")
}

func TestACatalogChangeAddsNoScopeToALiveGrant(t *testing.T) {
	w := newWorld(t)
	root := w.Open("*")
	w.WriteConfig(`services: {repo: {url: "http://127.0.0.1:1", routes: [{match: "DELETE /{repo}", scope: repo.delete}]}}`)
	must.Get(w.Owner.Reload(t.Context()))
	w.want("scope_not_granted", w.send(root.Token, "DELETE /repo/api"))
	w.Open("repo.delete")

	w.WriteConfig("services:\n  repo: {ulr: x}\n")
	w.want("invalid_request", errOf(w.Owner.Reload(t.Context())), "zanjir.yaml:2:")
	w.Open("repo.delete")
}

func TestSteps(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.*")
	child := w.Spawn(root, "child", "repo.read")
	declared := must.Get(w.Owner.As(child.Token).Step(t.Context(), zanjir.StepRequest{Name: "fetch"})).StepID
	for _, step := range []string{"", declared, "fetch", "other", "other"} {
		w.want("", w.send(child.Token, "GET /repo/api", "Zanjir-Step", step))
	}
	for _, foreign := range []string{root.StepID, w.Open().StepID, "stp_nonsense"} {
		w.want("foreign_step", w.send(child.Token, "GET /repo/api", "Zanjir-Step", foreign))
		w.want("foreign_step", errOf(w.Owner.As(child.Token).Step(t.Context(), zanjir.StepRequest{Name: "x", ParentStep: foreign})))
		w.want("foreign_step", errOf(w.Owner.As(child.Token).Spawn(t.Context(), zanjir.GrantRequest{ParentStep: foreign, Terms: allow()})))
	}
	names := map[string]string{}
	for _, step := range w.trace(root.TaskID).Steps {
		names[step.ID] = step.Name
	}
	var got []string
	for _, a := range w.Actions(zanjir.ActionQuery{Task: root.TaskID}) {
		got = append(got, names[a.ParentStep])
	}
	equal(t, "steps of the actions", fmt.Sprint(got), "[child fetch fetch other other child child child]")
	equal(t, "steps in all", len(names), 4)
}

func TestLimits(t *testing.T) {
	w := newWorld(t)
	twin := zanjir.Terms{Profile: "twin"}
	g := w.Open("repo.*")
	for range 31 {
		g = must.Get(w.spawn(g, twin))
	}
	w.want("too_large", errOf(w.spawn(g, twin)), "depth", "32")
	w.want("too_large", errOf(w.open(w.Owner, zanjir.Terms{TTL: "31d"})), "30d")
	w.want("too_large", errOf(w.open(w.Owner, zanjir.Terms{Actor: strings.Repeat("x", 257)})), "actor")

	names := func(n int) string {
		var all []string
		for i := range n {
			all = append(all, fmt.Sprint(i))
		}
		return strings.Join(all, "|")
	}
	w.Open("repo.read:repo=" + names(1024))
	w.want("too_large", errOf(w.open(w.Owner, allow("repo.*:repo="+names(513)))), "1024")
	w.want("too_large", errOf(w.open(w.Owner, zanjir.Terms{Allow: []string{"repo.read:repo=" + names(1024)}, Ask: []string{"mail.send"}})), "1024")

	w = newWorld(t, "limits: {grants: 3, steps: 4}")
	root := w.Open("repo.*")
	w.Spawn(root, "a")
	w.Spawn(root, "b")
	w.want("too_large", errOf(w.spawn(root, allow())), "limits.grants")
	w.want("", w.send(root.Token, "GET /repo/api", "Zanjir-Step", "fourth"))
	w.want("too_large", w.send(root.Token, "GET /repo/api", "Zanjir-Step", "fifth"), "limits.steps")
}

func TestResume(t *testing.T) {
	w := newWorld(t)
	request := zanjir.TaskRequest{Purpose: "sync", Resume: "nightly", Terms: zanjir.Terms{Allow: []string{"repo.*", "mail.stream"}, Budget: []string{"repo.*=2"}}}
	resume := func() (*zanjir.Issued, error) { return w.Owner.OpenTask(t.Context(), request) }
	first := must.Get(resume())
	child := w.Spawn(first, "child", "repo.read")
	w.want("", w.send(child.Token, "GET /repo/api"))

	must.Get(w.Owner.As(first.Token).CloseGrant(t.Context(), first.GrantID))
	w.want("closed", w.send(first.Token, "GET /repo/api"))
	w.want("closed", w.send(child.Token, "GET /repo/api"))
	equal(t, "the task after its process", w.trace(first.TaskID).Tasks[0].State, "open")

	w.Restart()
	second := must.Get(resume())
	stream := w.stream(second.Token)
	third := must.Get(resume())
	<-stream
	if third.TaskID != first.TaskID || third.GrantID != first.GrantID || third.ExpiresAt != first.ExpiresAt || third.Token == second.Token {
		t.Errorf("resumed %+v as %+v", first, third)
	}
	w.want("closed", w.send(second.Token, "GET /repo/api"), "resumed")
	w.want("closed", errOf(w.Owner.As(second.Token).CloseGrant(t.Context(), first.GrantID)))
	w.want("", w.send(third.Token, "GET /repo/api"))
	w.want("budget_exhausted", w.send(third.Token, "GET /repo/api"))

	other := w.principal("svc:other", "", "*")
	if must.Get(other.OpenTask(t.Context(), request)).TaskID == first.TaskID {
		t.Error("another principal resumed the task")
	}
	for _, terms := range []zanjir.Terms{allow("repo.read"), allow("*"), {Allow: request.Allow, Budget: []string{"repo.*=9"}}} {
		w.want("conflict", errOf(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "sync", Resume: "nightly", Terms: terms})))
	}
	must.Get(w.Owner.CloseTask(t.Context(), first.TaskID))
	w.want("closed", errOf(resume()))
	request.Resume = "revoked"
	must.Get(w.revoke(w.Owner, must.Get(resume()).TaskID))
	w.want("revoked", errOf(resume()))
	request.Resume = "expired"
	must.Get(resume())
	w.Advance(2 * time.Hour)
	w.want("expired", errOf(resume()))
}
