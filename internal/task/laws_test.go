package task

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// These tests hold what the model leaves out.

func newOpenTask(t *testing.T, terms Terms) *boundTask {
	b := &boundTask{NewState(NewID()), t, At(time.Unix(1e9, 0))}
	terms.Expires = b.now.Add(time.Hour)
	b.add("", &Opened{Terms: terms, Principal: "user:ana", Ceiling: []string{"*"}})
	return b
}

// spawn issues a child that may read, and returns it.
func (b *boundTask) spawn(parent Ref, adjust func(*Granted)) *Grant {
	b.t.Helper()
	g := &Granted{Terms: Terms{Allow: []string{"a.read"}, Expires: b.Grant(Root).Expires}, Parent: parent, Step: parent, FullAuthority: "why"}
	adjust(g)
	b.add("", g)
	return b.Grant(b.Head.Seq)
}

func subagent(id string) func(*Granted) {
	return func(g *Granted) {
		g.AgentID = id
		g.Host = Root
	}
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestATaskOpensOnlyWithinItsCeiling(t *testing.T) {
	const now = Time(1)
	for name, c := range map[string]struct {
		terms Terms
		want  refusal.Code
	}{
		"within":            {Terms{Allow: []string{"a.read"}, Ask: []string{"a.write"}, Expires: now + 1}, ""},
		"allowed above":     {Terms{Allow: []string{"b.read"}, Expires: now + 1}, refusal.NotSubset},
		"asked above":       {Terms{Ask: []string{"b.read"}, Expires: now + 1}, refusal.NotSubset},
		"not expanded":      {Terms{Allow: []string{"a.*"}, Expires: now + 1}, refusal.InvalidRequest},
		"expired":           {Terms{Expires: now}, refusal.InvalidRequest},
		"too many":          {Terms{Allow: make([]string, permission.MaxPermissions+1), Expires: now + 1}, refusal.TooLarge},
		"too many budgets":  {Terms{Budget: make([]string, permission.MaxBudgets+1), Expires: now + 1}, refusal.TooLarge},
		"not a permission ": {Terms{Allow: []string{"a.read:"}, Expires: now + 1}, refusal.InvalidRequest},
	} {
		err := NewState(NewID()).Check(&Entry{1, now, &Opened{Terms: c.terms, Ceiling: []string{"a.*"}}})
		same(t, name, refusal.CodeOf(err), c.want)
	}
}

func TestAnEntryThatDoesNotFitChangesNothing(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.read"}})
	before, _ := b.Snapshot()
	entries := []*Entry{{3, b.now, &Unlisted{Grant: Root}}, {2, b.now - 1, &Unlisted{Grant: Root}}}
	for _, body := range []Body{
		&Opened{}, &CatalogLoaded{}, &Action{Grant: Root, Step: 9}, &Action{Grant: Root, Step: Root, Among: []Ref{9}},
		&Outcome{Action: 2}, &Granted{Parent: 9, Step: Root}, &SpawnRefused{Grant: 9}, &StepDeclared{Grant: 9}, &Closed{Ending{Grant: 9}},
		&Proved{Grant: 9}, &Asked{Grant: 9}, &Answered{Approval: 9}, &Unlisted{Grant: 9},
		&Granted{Terms: Terms{Allow: []string{":"}}, Parent: Root, Step: Root}, &Granted{Terms: Terms{Budget: []string{"x"}}, Parent: Root, Step: Root},
	} {
		entries = append(entries, &Entry{2, b.now, body})
	}
	for _, e := range entries {
		if b.Apply(e, e.Encode()) == nil {
			t.Errorf("%+v fits", e.Body)
		}
	}
	after, _ := b.Snapshot()
	same(t, "the state", FromSnapshot(b.ID, after), FromSnapshot(b.ID, before))

	opened := &Opened{}
	opened.NewSeed()
	opened.Seed[0]++
	if e := (&Entry{1, 1, opened}); NewState(NewID()).Apply(e, e.Encode()) == nil {
		t.Error("a damaged seed fits")
	}
	same(t, "another task's snapshot", FromSnapshot(SystemID, before), NewState(SystemID))
}

func TestDecodingTellsNewerFromDamaged(t *testing.T) {
	raw := (&Entry{2, 1, &Action{Target: "a.example"}}).Encode()
	same(t, "the target", raw.Target(), "a.example")
	for bad, want := range map[Raw]error{raw + "\xf0": ErrNewer, "\x3f" + raw[1:]: ErrNewer, raw[:len(raw)-1]: ErrDamaged} {
		if _, err := bad.Decode(); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", bad, err, want)
		}
	}
	for _, err := range Split("\x09short") {
		same(t, "a run that is cut short", errors.Is(err, ErrDamaged), true)
	}
}

func TestARefusalNamesThePermissionThatWouldDo(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.read:item=x"}})
	fields := func(value string) permission.Fields {
		return permission.Fields{permission.Text("host", "h"), permission.Text("item", value), permission.Text("path", "/p")}
	}
	for scope, want := range map[string]string{"a.read": "a.read:host=h,item=y", "a.write": "a.write:host=h,item=y,path=/p", "web.read": "web.read:host=h,item=y"} {
		same(t, scope, b.Decide(&Action{Grant: Root, Step: Root, Scope: scope, Fields: fields("y")}, b.now).Needed, want)
	}
	same(t, "a long one", Needed("a.read", fields(strings.Repeat("y", 3000)), nil), "a.read")
}

func TestAnActionFindsTheApprovalThatBearsOnIt(t *testing.T) {
	b := newOpenTask(t, Terms{Ask: []string{"a.write"}})
	action := func(item, body string) *Action {
		return &Action{Grant: Root, Step: Root, Scope: "a.write", Fields: permission.Fields{permission.Text("item", item)}, Request: HashOf(body)}
	}
	ask := func(a *Action) Ref {
		b.add("", &Asked{Grant: Root, Step: Root, Scope: a.Scope, Fields: a.Fields, Request: a.Request, Expires: b.now.Add(time.Minute)})
		return b.Head.Seq
	}
	finds := func(what string, a *Action, want Ref, wantPending int) {
		t.Helper()
		found, pending := b.Grant(Root).ApprovalFor(a, b.now)
		same(t, what, []any{found, pending}, []any{b.Approval(want), wantPending})
	}
	x := ask(action("x", "1"))
	y := ask(action("y", "1"))
	finds("the same request", action("x", "1"), x, 2)
	finds("a like one", action("x", "2"), 0, 2)
	finds("an unlike one", action("z", "1"), 0, 2)
	b.add("", &Answered{Approval: x, Approve: true, Expires: b.now.Add(time.Minute)})
	b.add("", &Answered{Approval: y, Expires: b.now.Add(time.Minute)})
	finds("the approved one", action("x", "1"), x, 0)
	finds("another body", action("x", "2"), 0, 0)
	finds("the refused one", action("y", "1"), y, 0)

	other := action("x", "2")
	other.Approval = x
	b.add(refusal.ApprovalPending, other)
	unknown := action("z", "")
	unknown.Request = Hash{}
	b.add(refusal.InvalidRequest, &Answered{Approval: ask(unknown), Approve: true})
	b.add(refusal.NotFound, &Answered{Approval: 99})
}

func TestAReplayHoldsWhatTheServerMakesTrueByOrder(t *testing.T) {
	terms := Terms{Allow: []string{"a.read", "tools.call"}, Expires: 9}
	call := &Action{Grant: Root, Step: Root, Scope: "tools.call"}
	hop := func(allow string) Body {
		return &Granted{Terms: Terms{Allow: []string{allow}, Expires: 9}, Parent: Root, Step: Root, ForAction: 2}
	}
	// A Kind stands for an entry that is withheld.
	for name, c := range map[string]struct {
		entries []any
		lawful  bool
	}{
		"a hop":                       {[]any{call, hop("a.read")}, true},
		"a hop for a withheld call":   {[]any{KindAction, hop("a.read")}, true},
		"a hop with the called scope": {[]any{call, hop("tools.call")}, false},
		"a hop that comes late":       {[]any{call, call, hop("a.read")}, false},
		"a hop for no call":           {[]any{&Unlisted{Grant: Root}, hop("a.read")}, false},
		"a withheld call's outcome":   {[]any{KindAction, &Outcome{Action: 2}}, false},
		"a withheld question":         {[]any{KindAsked, &Answered{Approval: 2}}, true},
		"no question":                 {[]any{KindOutcome, &Answered{Approval: 2}}, false},
		"a withheld revocation":       {[]any{KindRevoked}, false},
	} {
		r := NewReplay(NewID())
		var err error
		for _, next := range append([]any{&Opened{Terms: terms, Ceiling: []string{"*"}}}, c.entries...) {
			if err != nil {
				t.Fatalf("%s fails before its last entry: %v", name, err)
			}
			if kind, withheld := next.(Kind); withheld {
				err = r.Withhold(kind, Hash{})
			} else {
				e := &Entry{r.Head.Seq + 1, 1, next.(Body)}
				err = r.Next(e, e.Encode())
			}
		}
		same(t, fmt.Sprint(name, " (", err, ")"), err == nil, c.lawful)
	}
}

func TestASubagentStaysBelowItsHost(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.read", "a.write"}, Subagents: []string{"*=any", "explore=far"}, Launcher: HashOf("launcher")})
	first := b.spawn(Root, subagent("first"))
	inner := b.spawn(first.Ref, subagent("inner"))
	ordinary := b.spawn(Root, func(g *Granted) { g.Subagents = []string{"explore=near"} })
	same(t, "by its id", b.Subagent(Root, "inner"), inner)
	same(t, "what it gave up", first.GaveUp().Strings(), []string{"a.write"})
	same(t, "its launcher", inner.NearestLauncher(), HashOf("launcher"))
	same(t, "the nearest rule", ordinary.SubagentProfile("explore", "*"), "near")
	same(t, "a rule from above", ordinary.SubagentProfile("plan", "*"), "any")
	same(t, "no rule", ordinary.SubagentProfile("plan"), "")

	b.add(refusal.InvalidRequest, &Granted{Terms: Terms{Token: HashOf("token")}, Parent: Root, Step: Root, AgentID: "x", Host: Root})
	b.add(refusal.InvalidRequest, &Granted{Parent: Root, Step: Root, AgentID: "x", Host: ordinary.Ref})
	b.add("", &Closed{Ending{Grant: inner.Ref}})
	b.add("", &Revoked{Ending{Grant: first.Ref}})
	b.add(refusal.Revoked, &Granted{Parent: Root, Step: Root, AgentID: "inner", Host: Root})
}

func TestARequestIsPlacedOnTheNearestCertainGrant(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.read"}})
	senders := func(p Placement) string {
		certain, among := b.Senders(b.Grant(Root), &p, b.now)
		return fmt.Sprint(certain.Ref, among)
	}
	same(t, "with no sub-agents", senders(Placement{}), "1 []")
	left := b.spawn(Root, subagent("left")).Ref
	right := b.spawn(Root, subagent("right")).Ref
	for _, g := range []Ref{left, right} {
		b.add("", &Action{Grant: g, Step: g, Scope: "a.read", Reader: 7})
	}
	same(t, "a claim", senders(Placement{Basis: Claimed, Grants: []Ref{left}, Reader: 7}), "2 []")
	same(t, "one of two", senders(Placement{Basis: Unplaced, Grants: []Ref{left, right}, Reader: 7}), "1 [2 3]")
	same(t, "on another node", senders(Placement{Basis: Matched, Grants: []Ref{left}, Reader: 8, Recent: true}), "1 [2 3]")
	same(t, "a process older than both", senders(Placement{Age: time.Second}), "1 []")

	call := ToolCall{Tool: "Bash", CallID: "call", ModelAction: 4}
	b.add("", &StepDeclared{Grant: left, Parent: left, Name: "Bash", ToolCall: call})
	same(t, "the call's step", b.StepOfCall(call), b.Head.Seq)
	same(t, "a step of that name", b.StepNamed(left, "Bash"), Ref(0))
	for range 2 {
		b.add("", &Outcome{Action: 4, Grant: left, Usage: Usage{InputTokens: 3, OutputTokens: 1}})
	}
	same(t, "usage", b.Grant(left).Usage, Usage{InputTokens: 6, OutputTokens: 2})
}

func TestLimitsBoundATask(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.read"}, Budget: []string{"*=5", "*=2/1m"}})
	child := b.spawn(Root, func(*Granted) {})
	for limits, admitted := range map[Limits]bool{
		{Depth: 3, Grants: 3, Steps: 3}: true, {Depth: 2, Grants: 3, Steps: 3}: false,
		{Depth: 3, Grants: 2, Steps: 3}: false, {Depth: 3, Grants: 3, Steps: 2}: false,
	} {
		same(t, fmt.Sprint(limits), limits.AdmitGrant(b.State, child) == nil, admitted)
	}

	b.add("", &Action{Grant: Root, Step: Root, Scope: "a.read"})
	same(t, "what is left of a total", b.Grant(Root).Meters[0].Remainder(), "*=4")
	same(t, "and of a rate", b.Grant(Root).Meters[1].Remainder(), "*=2/1m")
	for range RefusalsPerSecond {
		same(t, "noisy", child.Noisy(b.now), false)
		b.add("", &Action{Grant: child.Ref, Step: child.Ref, Reason: refusal.NoRoute})
	}
	same(t, "noisy now, and in a second", []bool{child.Noisy(b.now), child.Noisy(b.now.Add(time.Second))}, []bool{true, false})
}

func TestTheSystemKeepsPrincipalsKeysAndSecrets(t *testing.T) {
	b := &boundTask{NewState(SystemID), t, 1}
	b.add("", &PrincipalSet{Name: "user:ana", Role: "admin"})
	b.add("", &KeyIssued{Principal: "user:ana", Key: HashOf("old")})
	b.add("", &SecretChanged{Name: "gone"})
	b.now = 2
	b.add("", &PrincipalSet{Name: "user:bo"})
	b.add("", &KeyIssued{Principal: "user:bo", Key: HashOf("bo's")})
	b.add("", &PrincipalSet{Name: "user:ana", Pseudonym: "anon:a"})
	b.add("", &KeyIssued{Principal: "user:ana", Key: HashOf("new"), OthersUntil: 5})
	b.add("", &KeyIssued{Principal: "user:ana", Key: HashOf("newer"), OthersUntil: 9})
	b.add("", &SecretChanged{Name: "kept"})
	b.add("", &SecretChanged{Name: "gone", Removed: true})
	b.add("", &CatalogLoaded{Version: "abc"})
	s := b.System
	same(t, "the owner and the catalog", s.Owner+" "+s.Catalog, "user:ana abc")
	same(t, "by pseudonym", s.Named("anon:a"), &Principal{PrincipalSet{Name: "user:ana", Pseudonym: "anon:a"}, 1, 2})
	same(t, "nobody", s.Named("user:cy"), (*Principal)(nil))
	same(t, "secrets", s.Secrets, map[string]Time{"kept": 2})
	same(t, "keys", s.Keys, map[Hash]Key{
		HashOf("old"): {"user:ana", 5}, HashOf("new"): {"user:ana", 9}, HashOf("newer"): {"user:ana", Forever}, HashOf("bo's"): {"user:bo", Forever},
	})
	for name, valid := range map[string]bool{"user:ana": true, "ana": false, "anon:a": false, `user:a"b`: false} {
		same(t, name, CheckName(name) == nil, valid)
	}
}

func TestEachIDHasOneSpelling(t *testing.T) {
	id := NewID()
	prefix, found, ref, ok := ParseAny(id.Name(StepPrefix, 71), TaskPrefix, GrantPrefix, StepPrefix)
	same(t, "a step", []any{prefix, found, ref, ok}, []any{StepPrefix, id, Ref(71), true})
	grant := strings.TrimSuffix(id.Name(GrantPrefix, 1), "1")
	for _, text := range []string{"", grant, grant + "0", grant + "01", grant + "A", string(id) + "1"} {
		_, _, _, ok := ParseAny(text, TaskPrefix, GrantPrefix)
		same(t, text, ok, false)
	}
	bearer, hash := id.NewToken()
	found, ok = OfToken(bearer)
	same(t, "a token", []any{found, hash, ok}, []any{id, HashOf(bearer), true})
}

func TestOnlyTheTasksOwnStartAndEndChangeItsSummary(t *testing.T) {
	for body, want := range map[Body]bool{
		&Opened{}: true, &Closed{Ending{Grant: Root}}: true, &Revoked{Ending{Grant: Root}}: true,
		&Closed{Ending{Grant: 2}}: false, &Revoked{Ending{Grant: 2}}: false, &Suspended{}: false,
	} {
		kind, _ := KindNamed(body.Kind().String())
		same(t, kind.String(), ChangesSummary(body), want)
	}
}
