package authority_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/task"
)

func TestAKeyPassesNoDoorAndATokenOpensNoTask(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.*")
	w.want("unauthenticated", w.send(w.Owner.Credential, "GET /repo/api"), "key passes no door")
	w.want("unauthenticated", w.send(root.Token[:len(root.Token)-8]+"aaaaaaaa", "GET /repo/api"))
	w.want("forbidden", errOf(w.open(w.Owner.As(root.Token), allow())))
	equal(t, "requests upstream", len(w.seen()), 0)
	equal(t, "records", len(w.Actions(zanjir.ActionQuery{})), 0)
}

func TestSpawningNeverMultipliesABudget(t *testing.T) {
	w := newWorld(t)
	root := must.Get(w.open(w.Owner, zanjir.Terms{Allow: []string{"repo.*", "mail.send"}, Budget: []string{"repo.*=40"}}))
	var allowed, exhausted atomic.Int32
	var clients sync.WaitGroup
	for range 8 {
		child := must.Get(w.spawn(root, zanjir.Terms{Actor: "child", Allow: []string{"repo.*"}, Budget: []string{"*=1000"}}))
		grandchild := w.Spawn(child, "grandchild", "repo.read")
		clients.Go(func() {
			for range 5 {
				for token, request := range map[string]string{child.Token: "POST /repo/api {}", grandchild.Token: "GET /repo/api"} {
					switch code(w.send(token, request)) {
					case "":
						allowed.Add(1)
					case "budget_exhausted":
						exhausted.Add(1)
					}
				}
			}
		})
	}
	clients.Wait()
	equal(t, "allowed, exhausted, upstream", fmt.Sprint(allowed.Load(), exhausted.Load(), len(w.seen())), "40 40 40")
	w.Restart()
	w.want("budget_exhausted", w.send(root.Token, "GET /repo/api"), "repo.*=40")
	w.want("", w.send(root.Token, "GET /mail/send"))
}

func TestARateIsASlidingWindow(t *testing.T) {
	w := newWorld(t)
	root := must.Get(w.open(w.Owner, zanjir.Terms{Allow: []string{"repo.*"}, Budget: []string{"repo.read=2/1h"}, TTL: "1d"}))
	child := must.Get(w.Owner.As(root.Token).Spawn(t.Context(), zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "child", Allow: []string{"repo.read"}, TTL: "1d"}}))
	w.want("", w.send(child.Token, "GET /repo/api"))
	w.Advance(40 * time.Minute)
	w.want("", w.send(root.Token, "GET /repo/api"))
	if e := w.want("rate_limited", w.send(child.Token, "GET /repo/api")); e.Status != 429 || e.RetryAfter > 1200 || e.RetryAfter < 1100 {
		t.Errorf("got %+v, want 429 and 20 minutes", e)
	}
	w.Advance(21 * time.Minute)
	w.Restart()
	w.want("", w.send(child.Token, "GET /repo/api"))
	w.want("rate_limited", w.send(child.Token, "GET /repo/api"))

	// A clock that is set back does not open the window.
	w.Advance(-5 * time.Hour)
	w.want("rate_limited", w.send(child.Token, "GET /repo/api"))
}

func TestADenialNamesAPermissionThatWouldAdmitIt(t *testing.T) {
	w := newWorld(t)
	for _, test := range []struct{ held, request, needed string }{
		{"repo.read", "POST /repo/api {}", "repo.write:repo=api"},
		{"repo.write:repo=web", `POST /repo/a%2Cb {"note":"hi"}`, `repo.write:repo=a\,b`},
		{"mail.send:to=*@acme.example", "GET /mail/send?to=a@acme.example&to=b@else.example", "mail.send:to=a@acme.example|b@else.example"},
		{"mail.send:to=*@acme.example", "GET /mail/send", "mail.send"},
	} {
		e := w.want("scope_not_granted", w.send(w.Open(test.held).Token, test.request))
		equal(t, test.request, e.Needed, test.needed)
		chain := must.Get(w.Owner.Why(t.Context(), zanjir.WhyQuery{Target: e.ActionID})).Chains[0]
		equal(t, "denials in its chain", chain.Denied, 1)
		w.want("", w.send(w.Open(e.Needed).Token, test.request))
	}
}

func TestLongValuesAreRecordedByHashUnlessTested(t *testing.T) {
	w := newWorld(t)
	note := strings.Repeat("é", 200)
	for _, held := range []string{"repo.write", "repo.write:note=é*"} {
		w.want("", w.send(w.Open(held).Token, `POST /repo/api {"note":"`+note+`"}`))
	}
	actions := w.Actions(zanjir.ActionQuery{})
	equal(t, "untested", fmt.Sprint(actions[0].Fields["note"]), fmt.Sprintf("[map[length:400 prefix:%s sha256:%s]]", note[:64], task.HashOf(note)))
	equal(t, "tested", fmt.Sprint(actions[1].Fields["note"]), "["+note+"]")
	w.want("too_large", w.send(w.Open("repo.write:note=é*").Token, `POST /repo/api {"note":"`+strings.Repeat(note, 2000)+`"}`), "512 KiB")
}

func TestTokensAndKeysAreMaskedInAllRecordedText(t *testing.T) {
	w := newWorld(t)
	key := w.Owner.Credential
	root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "p " + key, Resume: key, Labels: map[string]string{key: key}, Terms: zanjir.Terms{Actor: key, Allow: []string{"repo.*"}}}))
	agent := w.Owner.As(root.Token)
	must.Get(agent.Spawn(t.Context(), zanjir.GrantRequest{FullAuthority: root.Token, Terms: zanjir.Terms{Actor: root.Token}}))
	must.Get(agent.Step(t.Context(), zanjir.StepRequest{Name: root.Token}))
	w.want("foreign_step", errOf(agent.Spawn(t.Context(), zanjir.GrantRequest{ParentStep: root.Token, Terms: allow()})))
	w.want("foreign_step", errOf(agent.Spawn(t.Context(), zanjir.GrantRequest{ParentStep: "a step that is cut at 60: " + root.Token, Terms: allow()})))
	w.want("invalid_request", errOf(w.spawn(root, allow("repo.read:repo="+key))))
	w.want("token_leak", w.send(root.Token, `POST /repo/api {"note":"`+key+`"}`))
	w.want("token_leak", w.send(root.Token, "GET /repo/%7A"+key[1:], "Zanjir-Step", key))
	must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: root.TaskID, Reason: key}))

	for raw, err := range w.Node.Ledger().Entries(t.Context(), task.ID(root.TaskID), 0) {
		if err != nil || strings.Contains(string(raw), key[20:30]) || strings.Contains(string(raw), root.Token[20:30]) {
			t.Errorf("an entry holds a secret: %q, %v", raw, err)
		}
	}
}

func TestRefusalsPastAHundredASecondAreCounted(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.read")
	w.Freeze()
	for i := range 150 {
		e := w.want("scope_not_granted", w.send(root.Token, "POST /repo/api {}", "Zanjir-Step", fmt.Sprint("step", i)))
		equal(t, fmt.Sprint("refusal ", i, " has a record"), e.ActionID != "", i < 100)
	}
	w.want("not_narrower", errOf(w.spawn(root, allow("repo.read"))))
	w.want("", w.send(root.Token, "GET /repo/api"))
	w.Restart()
	trace := w.trace(root.TaskID)
	equal(t, "allowed, denied, unlisted, steps", fmt.Sprint(trace.Tasks[0].Allowed, trace.Tasks[0].Denied, trace.Grants[0].Unlisted, len(trace.Steps)), "1 151 51 101")
}

func TestNoRecordNoAction(t *testing.T) {
	for _, fault := range []ledgertest.Fault{ledgertest.Lost, ledgertest.Stored, ledgertest.Down} {
		w := newWorld(t)
		root, other := w.Open("repo.*", "mail.*"), w.Open("mail.*")
		revoked, spared := w.stream(root.Token), w.stream(other.Token)

		w.Faults.Set(fault)
		equal(t, "status", w.want("ledger_unavailable", w.send(root.Token, "GET /repo/api")).Status, 503)
		w.want("ledger_unavailable", w.send(other.Token, "GET /repo/api"))
		w.want("ledger_unavailable", errOf(w.spawn(root, allow())))
		w.want("ledger_unavailable", errOf(w.open(w.Owner, allow())))
		w.want("ledger_unavailable", errOf(w.revoke(w.Owner, root.TaskID)), "NOT recorded")
		<-revoked
		equal(t, "requests upstream", len(w.seen()), 2)

		w.Faults.Set(ledgertest.None)
		w.want("", w.send(other.Token, "GET /mail/send"))
		want := map[bool]string{true: "revoked"}[fault == ledgertest.Stored]
		w.want(want, w.send(root.Token, "GET /repo/api"))
		equal(t, "the other task's stream has ended", len(spared), 0)
	}
}

func TestCheckRecordsNothing(t *testing.T) {
	w := newWorld(t)
	limited := w.principal("svc:limited", "", "repo.*:repo=api")
	agent := limited.As(must.Get(w.open(limited, zanjir.Terms{Allow: []string{"repo.read:repo=api"}, Budget: []string{"*=1"}})).Token)
	for _, test := range []struct {
		client      *zanjir.Client
		method, url string
		want        string
	}{
		{agent, "GET", "https://repo.example/api", "allow repo.read "},
		{agent, "get", "https://REPO.example:443/api", "allow repo.read "},
		{agent, "POST", "https://repo.example/api", "deny repo.write scope_not_granted"},
		{limited, "POST", "https://repo.example/api", "allow repo.write "},
		{limited, "POST", "https://repo.example/web", "deny repo.write scope_not_granted"},
		{limited, "GET", "https://elsewhere.example/", "deny web.read scope_not_granted"},
		{w.Owner, "PUT", "https://repo.example/api", "deny repo.unrouted no_route"},
	} {
		v := must.Get(test.client.Check(t.Context(), zanjir.CheckRequest{Method: test.method, URL: test.url}))
		equal(t, test.method+" "+test.url, v.Decision+" "+v.Scope+" "+v.Reason, test.want)
	}
	equal(t, "records and requests", len(w.Actions(zanjir.ActionQuery{}))+len(w.seen()), 0)
}
