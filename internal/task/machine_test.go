package task

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/zanjir/zanjir/internal/refusal"
)

// A machine offers the same entries to a State and to the model, which must agree on each.
type machine struct {
	model
	state   *State
	history []Raw
	// seen collects the results of all the runs, to show that they reach each law.
	seen map[string]bool
}

func newMachine(t *rapid.T, seen map[string]bool) *machine {
	m := &machine{state: NewState("tsk_exampleexampleex"), seen: seen}
	m.now = At(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
	root := &modelGrant{ref: Root, allow: drawHolding(t), budgets: drawBudgets(t), expires: m.now.Add(time.Hour)}
	root.ask = (1<<requests - 1) &^ root.allow &^ holding(rapid.IntRange(0, 1).Draw(t, "withheld"))
	opened := &Opened{Terms: termsOf(root), Principal: "user:ana", Ceiling: []string{"a.*"}, Resume: "nightly"}
	opened.NewSeed()
	m.offer(t, opened, "")
	m.grants = []*modelGrant{root}
	m.steps = map[Ref]*modelGrant{Root: root}
	return m
}

func termsOf(g *modelGrant) Terms {
	terms := Terms{Actor: fmt.Sprint("actor", g.ref), Allow: g.allow.spell(), Ask: g.ask.spell(), Expires: g.expires}
	if !g.subagent {
		terms.Token = HashOf(terms.Actor)
	}
	for _, b := range g.budgets {
		terms.Budget = append(terms.Budget, b.spell())
	}
	return terms
}

func (m *machine) next() Ref { return m.state.Head.Seq + 1 }

// offer requires the model's verdict from Check, and applies the entry if it is lawful.
func (m *machine) offer(t *rapid.T, body Body, want refusal.Code) bool {
	e := &Entry{m.next(), m.now, body}
	err := m.state.Check(e)
	if refusal.CodeOf(err) != want || want == "" && err != nil {
		t.Fatalf("%s %+v: got %v, want %q", body.Kind(), body, err, want)
	}
	m.seen[fmt.Sprint(body.Kind(), " ", want)] = true
	if err != nil {
		return false
	}
	if err := m.state.Apply(e, e.Encode()); err != nil {
		t.Fatal(err)
	}
	m.history = append(m.history, e.Encode())
	return true
}

// sometimes is true about one time in n. Unlike rapid's own numbers, it does not favour small ones.
func sometimes(t *rapid.T, n uint64, what string) bool {
	return (rapid.Uint64().Draw(t, what)+1)*0x9e3779b97f4a7c15>>32%n == 0
}

func drawHolding(t *rapid.T) (h holding) {
	for r := range requests {
		if !sometimes(t, 3, "lacks") {
			h |= 1 << r
		}
	}
	return h
}

func drawBudgets(t *rapid.T) []modelBudget {
	all := []modelBudget{{"*", 6, 0}, {"a.write", 2, 0}, {"*", 2, time.Minute}, {"a.read", 1, 30 * time.Second}}
	return slices.DeleteFunc(all, func(modelBudget) bool { return !sometimes(t, 5, "budget") })
}

// drawGrant favours those that are live, since little else can happen under the others.
func (m *machine) drawGrant(t *rapid.T) *modelGrant {
	live := slices.DeleteFunc(slices.Clone(m.grants), func(g *modelGrant) bool { return m.ended(g) != "" })
	if len(live) == 0 || sometimes(t, 5, "any grant") {
		live = m.grants
	}
	return rapid.SampledFrom(live).Draw(t, "grant")
}

func (m *machine) drawStep(t *rapid.T, g *modelGrant) Ref {
	if !sometimes(t, 6, "any step") {
		return g.ref
	}
	return rapid.SampledFrom(slices.Sorted(maps.Keys(m.steps))).Draw(t, "step")
}

func drawRequest(t *rapid.T) request {
	return request(rapid.IntRange(0, requests-1).Draw(t, "request"))
}

func (m *machine) doSpawn(t *rapid.T) {
	parent := m.drawGrant(t)
	child := &modelGrant{
		ref: m.next(), parent: parent, allow: drawHolding(t), ask: drawHolding(t), budgets: drawBudgets(t),
		expires:  rapid.SampledFrom([]Time{parent.expires, min(parent.expires, m.now.Add(time.Minute))}).Draw(t, "expires"),
		subagent: rapid.Bool().Draw(t, "subagent"),
	}
	if !sometimes(t, 4, "greedy") {
		child.allow &= parent.allow
		child.ask &= (parent.allow | parent.ask) &^ child.allow
	}
	if sometimes(t, 10, "outlives") {
		child.expires = parent.expires + 1
	}
	granted := &Granted{Terms: termsOf(child), Parent: parent.ref, Step: m.drawStep(t, parent)}
	granted.FullAuthority = rapid.SampledFrom([]string{"", "a reason"}).Draw(t, "full authority")
	if child.subagent {
		granted.AgentID = granted.Actor
		granted.Host = Root
	}
	code := m.spawn(child, granted.Step, granted.FullAuthority != "")
	if m.offer(t, granted, code) {
		m.grants = append(m.grants, child)
		m.steps[child.ref] = child
	} else {
		m.offer(t, &SpawnRefused{Grant: parent.ref, Step: parent.ref, Reason: code, Detail: "no"}, "")
	}
}

func (m *machine) doStep(t *rapid.T) {
	g := m.drawGrant(t)
	step := &StepDeclared{Grant: g.ref, Parent: m.drawStep(t, g), Name: "work"}
	if m.offer(t, step, m.acting(g, step.Parent)) {
		m.steps[m.state.Head.Seq] = g
	}
}

func actionOf(g *modelGrant, r request) *Action {
	return &Action{Grant: g.ref, Step: g.ref, Target: "a.example", Scope: r.scope(), Fields: r.fields(), Request: HashOf("body")}
}

func (m *machine) send(t *rapid.T, g *modelGrant, r request, among []*modelGrant, approval *modelApproval) {
	action := actionOf(g, r)
	action.Step = m.drawStep(t, g)
	for _, other := range among {
		action.Among = append(action.Among, other.ref)
	}
	// The server names an approval only where one is needed.
	if approval != nil && g.ask.has(r) {
		action.Approval = approval.ref
	}
	code := m.act(g, action.Step, r, among, approval)
	if !m.offer(t, action, code) {
		action.Step = g.ref
		action.Reason = code
		m.offer(t, action, "")
		m.denied++
		return
	}
	m.actions = append(m.actions, modelAction{m.now, r, append(among, g)})
	if action.Approval != 0 {
		approval.used = approval.standing == 0
		m.seen[fmt.Sprint("approved, once: ", approval.used)] = true
	}
	m.offer(t, &Outcome{Action: m.state.Head.Seq, Status: 200}, "")
}

func (m *machine) doAct(t *rapid.T) { m.send(t, m.drawGrant(t), drawRequest(t), nil, nil) }

func (m *machine) doActUnplaced(t *rapid.T) {
	g := m.drawGrant(t)
	among := slices.DeleteFunc(slices.Clone(m.grants), func(other *modelGrant) bool {
		return other == g || !other.under(g) && !sometimes(t, 10, "stranger") || rapid.Bool().Draw(t, "left out")
	})
	m.send(t, g, drawRequest(t), among, nil)
}

func (m *machine) drawApproval(t *rapid.T) *modelApproval {
	if len(m.approvals) == 0 {
		t.Skip()
	}
	return m.approvals[len(m.approvals)-1-rapid.IntRange(0, min(1, len(m.approvals)-1)).Draw(t, "approval")]
}

func (m *machine) doActApproved(t *rapid.T) {
	a := m.drawApproval(t)
	g := a.grant
	r := a.request
	if sometimes(t, 5, "another request") {
		r = drawRequest(t)
	} else if sometimes(t, 5, "another grant") {
		g = m.drawGrant(t)
	}
	m.send(t, g, r, nil, a)
}

func (m *machine) doAsk(t *rapid.T) {
	g := m.drawGrant(t)
	r := drawRequest(t)
	for i := 0; i < requests-2 && !g.ask.has(r); i++ {
		r = (r + 1) % requests
	}
	a := actionOf(g, r)
	asked := &Asked{Grant: g.ref, Step: g.ref, Target: a.Target, Scope: a.Scope, Fields: a.Fields, Request: a.Request, Expires: m.now.Add(time.Minute)}
	if m.offer(t, asked, m.ask(g, r)) {
		m.approvals = append(m.approvals, &modelApproval{ref: m.state.Head.Seq, grant: g, request: r, expires: asked.Expires})
	}
}

func (m *machine) doAnswer(t *rapid.T) {
	a := m.drawApproval(t)
	answer := &Answered{Approval: a.ref, Approve: !sometimes(t, 4, "refuse"), By: "user:ana", Expires: m.now.Add(time.Minute)}
	var by *modelGrant
	if sometimes(t, 3, "by a grant") {
		by = m.drawGrant(t)
		answer.By = m.state.ID.Name(GrantPrefix, by.ref)
	}
	standing := rapid.SampledFrom([]holding{0, 1 << a.request, a.grant.ask, drawHolding(t)}).Draw(t, "for the grant")
	answer.ForGrant = standing.spell()
	if m.offer(t, answer, m.answer(a, by, answer.Approve, standing)) {
		a.answered = true
		a.approved = answer.Approve
		a.standing = standing
		a.expires = answer.Expires
	}
}

func (m *machine) doEnd(t *rapid.T) {
	g := m.drawGrant(t)
	if g.ref == Root && !sometimes(t, 8, "the root") {
		t.Skip()
	}
	end := modelEnd{seq: m.next(), time: m.now, top: g, code: refusal.Closed}
	var body Body = &Closed{Ending{Grant: g.ref}}
	if rapid.Bool().Draw(t, "revoke") {
		end.code = refusal.Revoked
		body = &Revoked{Ending{Grant: g.ref}}
	}
	m.offer(t, body, "")
	m.ends = append(m.ends, end)
}

func (m *machine) doSuspendOrResume(t *rapid.T) {
	if !m.suspended && !sometimes(t, 4, "now") {
		t.Skip()
	}
	root := m.grants[0]
	var body Body = &Resumed{Token: HashOf(fmt.Sprint(m.next()))}
	if !m.suspended && rapid.Bool().Draw(t, "suspend") {
		body = &Suspended{}
	}
	end := modelEnd{seq: m.next(), time: m.now, top: root, code: refusal.Closed, sparesTop: true}
	if m.offer(t, body, m.ended(root)) {
		m.suspended = body.Kind() == KindSuspended
		m.ends = append(m.ends, end)
	}
}

// doWait can reach the very microsecond at which a grant, an approval or a rate's window ends.
func (m *machine) doWait(t *rapid.T) {
	spans := []time.Duration{30 * time.Second, time.Microsecond, 30*time.Second - time.Microsecond, time.Minute}
	m.now = m.now.Add(rapid.SampledFrom(spans).Draw(t, "span"))
}

func (m *machine) doRestart(t *rapid.T) {
	snapshot, err := m.state.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	m.state = FromSnapshot(m.state.ID, snapshot)
}

// agree compares all that the State says of itself with the model.
func (m *machine) agree(t *rapid.T) {
	s := m.state
	if s.Allowed != uint64(len(m.actions)) || s.Denied != uint64(m.denied) || s.Issued != len(m.grants) {
		t.Fatalf("%d allowed, %d denied and %d grants", s.Allowed, s.Denied, s.Issued)
	}
	for _, g := range m.grants {
		if got, want := s.Grant(g.ref).Status(m.now), Status(cmp.Or(m.ended(g), "live")); got != want {
			t.Fatalf("grant %d is %s, want %s", g.ref, got, want)
		}
		for i, b := range g.budgets {
			if used := s.Grant(g.ref).Meters[i].Used; b.span == 0 && used != uint64(m.spent(g, b)) {
				t.Fatalf("grant %d has used %d of %s, want %d", g.ref, used, b.spell(), m.spent(g, b))
			}
		}
		holder, why := s.Holder(HashOf(termsOf(g).Actor), m.now)
		want := m.acting(g, g.ref)
		if g.subagent {
			want = refusal.Unauthenticated
		} else if g.ref == Root && slices.ContainsFunc(m.ends, func(e modelEnd) bool { return e.sparesTop }) {
			want = cmp.Or(want, refusal.Closed)
		}
		if refusal.CodeOf(why.OrNil()) != want || want == "" && holder.Ref != g.ref {
			t.Fatalf("the first token of grant %d gets %v, want %q", g.ref, why, want)
		}
	}
	if got, want := s.Summary().Status(m.now), Status(cmp.Or(m.ended(m.grants[0]), "live")); got != want {
		t.Fatalf("the task is listed as %s, want %s", got, want)
	}
}

// replays requires that a verifier, given only the stored bytes, accepts the history and reaches the same head.
func (m *machine) replays(t *rapid.T) {
	replay := NewReplay(m.state.ID)
	chain := NewChain(m.state.ID)
	var run []byte
	for _, raw := range m.history {
		run = raw.AppendTo(run)
	}
	for raw, cut := range Split(string(run)) {
		e, err := raw.Decode()
		if err := cmp.Or(cut, err); err != nil {
			t.Fatal(err)
		}
		if err := replay.Next(e, raw); err != nil {
			t.Fatalf("entry %d: %v", e.Seq, err)
		}
		chain.Add(raw)
	}
	if replay.Head != m.state.Head || chain.Head != m.state.Head || !reflect.DeepEqual(replay.Tallies.Rows, m.state.Tallies.Rows) {
		t.Fatal("the replay ends elsewhere")
	}
}

// rapidDefault sets one of rapid's flags for a test, and reports whether the command line left it alone.
func rapidDefault(t *testing.T, name, value string) bool {
	f := flag.Lookup(name)
	if f.Value.String() != f.DefValue {
		return false
	}
	t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
	return f.Value.Set(value) == nil
}

func TestTheStateAgreesWithTheModel(t *testing.T) {
	seeded := rapidDefault(t, "rapid.seed", "1")
	rapidDefault(t, "rapid.steps", "120")
	seen := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t, seen)
		t.Repeat(map[string]func(*rapid.T){
			"": m.agree, "spawn": m.doSpawn, "step": m.doStep, "act": m.doAct, "act unplaced": m.doActUnplaced,
			"act approved": m.doActApproved, "ask": m.doAsk, "answer": m.doAnswer, "end": m.doEnd,
			"suspend or resume": m.doSuspendOrResume, "wait": m.doWait, "restart": m.doRestart,
		})
		m.replays(t)
	})
	if !seeded || testing.Short() || t.Failed() {
		return
	}
	for _, result := range []string{
		"action ", "action revoked", "action closed", "action expired", "action foreign_step", "action scope_not_granted",
		"action budget_exhausted", "action rate_limited", "action approval_pending", "action approval_refused",
		"approved, once: true", "approved, once: false", "granted not_subset", "granted not_narrower", "granted revoked",
		"answered forbidden", "answered conflict", "answered expired", "answered not_subset", "resumed ", "suspended ",
	} {
		if !seen[result] {
			t.Errorf("no run reached %q", result)
		}
	}
}
