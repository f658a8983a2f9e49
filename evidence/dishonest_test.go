package evidence_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// Each history differs from a lawful twin in one thing, so it is that thing which is rejected.
func TestDishonestOperator(t *testing.T) {
	child := func(parent task.Ref, change func(*task.Granted), allow ...string) *task.Granted {
		g := &task.Granted{Terms: terms("child", allow...), Parent: parent, Step: parent}
		if change != nil {
			change(g)
		}
		return g
	}
	budget := func(b string) *task.Granted {
		return child(1, func(g *task.Granted) { g.Budget = []string{b} }, "cal.read")
	}
	until := func(d time.Duration) *task.Granted {
		return child(1, func(g *task.Granted) { g.Expires = epoch.Add(d) }, "cal.read")
	}
	revoke := func(grant task.Ref) task.Body { return &task.Revoked{Ending: task.Ending{Grant: grant}} }
	hop := func(call task.Ref, allow ...string) task.Body {
		return child(1, func(g *task.Granted) { g.ForAction = call }, allow...)
	}
	denied := read(1, "team")
	denied.Reason = "no_route"
	foreign := read(2, "team")
	foreign.Step = 1

	// The grant 5 asks, in entry 6.
	request, later := task.HashOf("request"), epoch.Add(time.Minute)
	asks := history{
		child(1, func(g *task.Granted) { g.Ask = []string{"cal.read"} }),
		&task.Asked{Grant: 5, Step: 5, Target: "cal.example", Scope: "cal.read", Method: "GET", Path: "/a", Fields: read(5, "a").Fields, Request: request, Expires: later},
	}
	answer := func(by string, approve bool, forGrant ...string) task.Body {
		return &task.Answered{Approval: 6, Approve: approve, By: by, ForGrant: forGrant, Expires: later}
	}
	approved := func(calendar string) task.Body {
		a := read(5, calendar)
		a.Approval, a.Request = 6, request
		return a
	}
	yes := answer("user:ana", true)

	for _, c := range []struct {
		name, reason string
		lawful, not  history
	}{
		{"a wider child", "not_subset", history{child(2, nil)}, history{child(2, nil, "cal.read")}},
		{"a child that outlives its parent", "not_subset", history{until(time.Hour)}, history{until(time.Hour + 1000)}},
		{"an equal child with no reason", "not_narrower",
			history{child(1, func(g *task.Granted) { g.FullAuthority = "retries" }, "cal.read", "cal.write")}, history{child(1, nil, "cal.read", "cal.write")}},
		{"an allow outside its grant", "scope_not_granted", history{read(1, "board")}, history{read(2, "board")}},
		{"after a revocation", "revoked", history{revoke(2), read(1, "team")}, history{revoke(2), read(2, "team")}},
		{"after an ancestor's revocation", "revoked", history{read(2, "team"), revoke(1)}, history{revoke(1), read(2, "team")}},
		{"after a close", "closed", history{read(2, "team")}, history{&task.Closed{Ending: task.Ending{Grant: 2}}, read(2, "team")}},
		{"after expiry", "expired", history{until(5*time.Second + 1000), read(5, "a")}, history{until(5 * time.Second), read(5, "a")}},
		{"over budget", "budget_exhausted", history{budget("*=2"), read(5, "a"), read(5, "a")}, history{budget("*=1"), read(5, "a"), read(5, "a")}},
		{"over an ancestor's budget", "budget_exhausted",
			history{budget("*=1"), child(5, nil, "cal.read:calendar=a"), read(6, "a")}, history{budget("*=1"), child(5, nil, "cal.read:calendar=a"), read(5, "a"), read(6, "a")}},
		{"over a rate", "rate_limited", history{budget("*=1/1s"), read(5, "a"), read(5, "a")}, history{budget("*=1/2s"), read(5, "a"), read(5, "a")}},
		{"another grant's step", "foreign_step", history{read(2, "team")}, history{foreign}},
		{"a denial that was forwarded", "impossible_entry", history{read(1, "team"), &task.Outcome{Action: 5}}, history{denied, &task.Outcome{Action: 5}}},
		{"a second opening", "impossible_entry", nil, history{honest[0]}},
		{"a system entry", "impossible_entry", nil, history{&task.Rotated{}}},

		{"no answer", "approval_pending", asks.with(yes, approved("a")), asks.with(approved("a"))},
		{"a refusal", "approval_refused", asks.with(answer("user:ana", false)), asks.with(answer("user:ana", false), approved("a"))},
		{"an approval used twice", "approval_pending", asks.with(answer("user:ana", true, "cal.read"), approved("a"), approved("a")), asks.with(yes, approved("a"), approved("a"))},
		{"an approval of another request", "approval_pending", asks.with(yes, approved("a")), asks.with(yes, approved("b"))},
		{"an approval by the asker", "forbidden", asks.with(answer(taskID.Name(task.GrantPrefix, 1), true)), asks.with(answer(taskID.Name(task.GrantPrefix, 5), true))},
		{"an approval beyond ask", "not_subset", asks.with(answer("user:ana", true, "cal.read")), asks.with(answer("user:ana", true, "cal.read", "cal.write"))},

		{"a hop with the scope that was called", "not_subset", history{read(1, "a"), hop(5, "cal.write")}, history{read(1, "a"), hop(5, "cal.read")}},
		{"a hop that may ask", "not_subset", nil, history{read(1, "a"), child(1, func(g *task.Granted) { g.ForAction, g.Ask = 5, []string{"cal.write"} })}},
		{"a hop for a denied call", "impossible_entry", history{read(1, "a"), hop(5)}, history{denied, hop(5)}},
		{"a hop for another grant's call", "impossible_entry", history{read(1, "team"), hop(5)}, history{read(2, "team"), hop(5)}},
		{"a hop for an older call", "impossible_entry", history{read(1, "a"), read(1, "a"), hop(6)}, history{read(1, "a"), read(1, "a"), hop(5)}},
	} {
		rejected(t, c.name+", lawfully", errOf(verify(honest.with(c.lawful...).signed())), "")
		rejected(t, c.name, errOf(verify(honest.with(c.not...).signed())), c.reason, "signature is good", fmt.Sprintf("entry %d ", len(honest)+len(c.not)))
	}
	over := history{&task.Opened{Terms: terms("planner", "mail.send"), Ceiling: []string{"cal.*"}}}
	rejected(t, "above the ceiling", errOf(verify(over.signed())), "not_subset", "ceiling")
}

func TestWithholdingHidesNoLaw(t *testing.T) {
	other := read(1, "a")
	other.Target = "other.example"
	h := honest.with(other, &task.Revoked{Ending: task.Ending{Grant: 2}})
	if v, err := verify(h.signed(h.withholding(5))); err != nil || v.Withheld != 1 || !strings.Contains(v.String(), "withholds 1 action. Unchecked") {
		t.Fatal(v, err)
	}
	rejected(t, "another target shown", errOf(verify(h.signed(h.withholding()))), "impossible_entry", "another target")
	rejected(t, "more than was signed", errOf(verify(h.signed(h.withholding(5), func(d *draft) { d.withhold[3], d.withhold[4] = true, true }))), "entry_withheld")
	rejected(t, "from a whole task", errOf(verify(h.signed(func(d *draft) { d.withhold = map[task.Ref]bool{5: true} }))), "entry_withheld")

	h = h.with(read(2, "team"))
	hidden := h.signed(h.withholding(5, 6))
	rejected(t, "a revocation", errOf(verify(hidden)), "impossible_entry", "may be withheld")
	rejected(t, "a revocation called an outcome", errOf(verify(strings.Replace(hidden, `"revoked"`, `"outcome"`, 1))), "entry_changed")
}

func TestAgainstAReceipt(t *testing.T) {
	check := func(bundle, logged string) (*evidence.Verdict, error) {
		return verify(bundle, evidence.Options{Receipt: must.Get(evidence.ParseReceipt(logged, keys))})
	}
	logged := honest.logged("GET")
	v, err := check(honest.signed(), logged)
	if err != nil || v.ReceiptGrant != v.Grants[1].ID || len(v.Notes) != 4 || !strings.Contains(v.Notes[0], "user:ana → planner → reader") {
		t.Fatal(v, err)
	}
	_, unsigned, _ := strings.Cut(logged, "Zanjir-Attribution: ")
	if v, err := check(honest.signed(), unsigned); err != nil || !strings.Contains(v.String(), "unsigned") {
		t.Error(v, err)
	}

	rewritten := history{honest[0], &task.Granted{Terms: terms("scapegoat", "cal.read"), Parent: 1, Step: 1}, honest[2]}
	rejected(t, "rewritten, alone", errOf(verify(rewritten.signed())), "")
	rejected(t, "rewritten", errOf(check(rewritten.signed(), logged)), "contradicts_receipt", "rewritten")
	rejected(t, "rewritten, unsigned", errOf(check(rewritten.signed(), unsigned)), "contradicts_receipt", "unsigned")
	rejected(t, "short", errOf(check(honest[:2].signed(), logged)), "shorter_than_receipt")
	rejected(t, "withheld", errOf(check(honest.signed(honest.withholding(3, 4)), logged)), "entry_withheld")
	rejected(t, "sent as another method", errOf(check(honest.signed(), honest.logged("DELETE"))), "contradicts_receipt", "DELETE")
	for name, change := range map[string]func(*attest.Claim){
		"scope":     func(c *attest.Claim) { c.Scope = "cal.write" },
		"step":      func(c *attest.Claim) { c.Step = 1 },
		"principal": func(c *attest.Claim) { c.Principal = "user:bo" },
		"entry":     func(c *attest.Claim) { c.Head = honest.head(4) },
	} {
		rejected(t, "another "+name, errOf(check(honest.signed(), honest.logged("GET", change))), "contradicts_receipt")
	}
	denied := *read(2, "team")
	denied.Reason = "no_route"
	disowned := honest[:2].with(&denied)
	rejected(t, "sent, but recorded as denied", errOf(check(disowned.signed(), disowned.logged("GET"))), "contradicts_receipt", "not an allowed action")
	rejected(t, "another task", errOf(check(honest.signed(), honest.logged("GET", func(c *attest.Claim) { c.Task = task.NewID() }))), "other_task")
}

func TestAgainstACheckpoint(t *testing.T) {
	// The checkpoint is kept an hour on, and its leaf 1 covers all of honest.
	begin := func(first history) *operator {
		o := newOperator()
		o.now = epoch.Add(time.Hour)
		o.seal(first)
		return o
	}
	kept := evidence.Options{Checkpoint: begin(honest).checkpoint()}
	export := func(first, then history, leaf int64, entries task.Ref) string {
		o := begin(first)
		return o.export(then, func(d *draft) { d.Earlier = o.earlier(2, leaf, entries) })
	}
	if v, err := verify(export(honest, honest, 1, 4), kept); err != nil || !strings.Contains(v.String(), "fixes this task through entry 4") {
		t.Fatal(v, err)
	}
	rewritten := honest[:2].with(read(1, "board"), honest[3])
	for name, c := range map[string]struct{ bundle, words string }{
		"another log":                     {export(rewritten, rewritten, 1, 4), "does not extend"},
		"another log of the same size":    {rewritten.signed(), "two different logs"},
		"a second history in the one log": {export(honest, rewritten, 1, 4), "first 4 entries"},
		"a task said to be new":           {export(honest, rewritten, 0, 0), "entry 1 is dated"},
		"a task cut back":                 {export(honest, honest[:2], 1, 4), "first 4 entries"},
		"entries dated back":              {export(honest, honest.with(read(1, "a")), 1, 4), "entry 5 is dated"},
	} {
		rejected(t, name+", alone", errOf(verify(c.bundle)), "")
		rejected(t, name, errOf(verify(c.bundle, kept)), "contradicts_checkpoint", c.words)
	}
	rejected(t, "no proof", errOf(verify(begin(honest).export(honest), kept)), "other_checkpoint", "--checkpoint")

	longer := begin(honest)
	longer.seal(honest)
	kept.Checkpoint = longer.checkpoint()
	rejected(t, "an older bundle", errOf(verify(honest.signed(), kept)), "other_checkpoint")
	rejected(t, "a log that shrank", errOf(verify(honest.signed(func(d *draft) { d.Time = epoch.Add(2 * time.Hour) }), kept)), "contradicts_checkpoint", "only 2")
}

func TestTheHeadMustBeInTheLog(t *testing.T) {
	for name, adjust := range map[string]func(*draft){
		"another leaf":       func(d *draft) { d.Leaf = 0 },
		"no proof":           func(d *draft) { d.Proof = nil },
		"another checkpoint": func(d *draft) { d.Checkpoint = newOperator().checkpoint() },
	} {
		rejected(t, name, errOf(verify(honest.signed(adjust))), "not_in_log")
	}
	// Whoever trusts two gateways must not let one vouch for the other's log.
	second := must.Get(attest.NewSigner("zanjir/second", make([]byte, 32)))
	both := must.Get(evidence.ParseKeys(signer.Text + " " + second.Text))
	checkpoint := func(origin string, d *draft) string {
		return string(must.Get(second.Note(attest.Checkpoint{Origin: origin, Tree: d.Tree})))
	}
	var kept string
	for reason, adjust := range map[string]func(*draft){
		"not_in_log": func(d *draft) { d.Checkpoint = checkpoint(second.Name(), d) },
		"malformed":  func(d *draft) { d.Checkpoint, kept = checkpoint(signer.Name(), d), checkpoint(second.Name(), d) },
	} {
		rejected(t, "another log's key", errOf(evidence.Verify(strings.NewReader(honest.signed(adjust)), evidence.Options{Keys: both})), reason)
	}
	rejected(t, "another log's checkpoint", errOf(evidence.Verify(strings.NewReader(honest.signed()), evidence.Options{Keys: both, Checkpoint: kept})), "other_checkpoint")

	// At this size the proof's arithmetic would never end.
	rejected(t, "a vast log", errOf(verify(honest.signed(func(d *draft) {
		d.Tree = tlog.Tree{N: 1<<63 - 1}
		d.Checkpoint = string(must.Get(signer.Note(attest.Checkpoint{Origin: signer.Name(), Tree: d.Tree})))
	}))), "malformed")
}
