package gateway_test

import (
	"bytes"
	"fmt"
	"net/url"
	"testing"

	"github.com/dunglas/httpsfv"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func (f *fixture) attribution() map[string]any {
	got := map[string]any{}
	dictionary := must.Get(httpsfv.UnmarshalDictionary(f.last().Header["Zanjir-Attribution"]))
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		got[name] = member.(httpsfv.Item).Value
	}
	return got
}

func TestAttributionAgreesWithTheRecord(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		var before map[string]any
		for range 2 {
			a, got := f.action(f.passes(f.send("GET", "/x", "")).Response), f.attribution()
			equal(t, "attribution", fmt.Sprintln(got["principal"], got["task"], got["step"], got["scope"], got["action"], len(got["head"].([]byte))),
				fmt.Sprintln(a.Principal, f.root.TaskID, f.root.StepID, "api.read", a.ID, 32))
			if before != nil && (got["seq"].(int64) <= before["seq"].(int64) || bytes.Equal(got["head"].([]byte), before["head"].([]byte))) {
				t.Errorf("the chain did not move: %v, then %v", before, got)
			}
			before = got
		}
	})
}

func TestAttributionModes(t *testing.T) {
	t.Parallel()
	f := start(t, setup{service: "attribution: none"})
	f.passes(f.send("GET", "/x", "", "Zanjir-Attribution", "forged"))
	equal(t, "none", f.last().Header.Get("Zanjir-Attribution"), "")

	f = start(t, setup{service: "attribution: opaque", network: allowLoopback})
	principal := f.action(f.passes(f.send("GET", "/x", "")).Response).Principal
	pseudonym := f.attribution()["principal"].(string)
	equal(t, "the pseudonym is the name", pseudonym == principal, false)
	f.as("web.read:host=" + f.mockHost())
	f.passes(f.send("GET", f.mock.URL, ""))
	equal(t, "to the web, in another task", f.attribution()["principal"], any(pseudonym))
	equal(t, "traced", must.Get(f.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: pseudonym})).Tasks[0].Principal, principal)
}

func TestGrantsAndStepsShareAConnection(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		dials := f.countDials(f.root.Token)
		child := f.Spawn(f.root, "reader", "api.read")
		declared := must.Get(f.Owner.As(child.Token).Step(t.Context(), zanjir.StepRequest{Name: "declared"})).StepID
		who := func(headers ...string) string {
			a := f.action(f.passes(f.send("GET", "/x", "", headers...)).Response)
			equal(t, "step on the wire", f.attribution()["step"], any(a.ParentStep))
			equal(t, "the gateway's headers upstream", f.last().Header.Get("Zanjir-Token")+f.last().Header.Get("Zanjir-Step"), "")
			return a.GrantID + " " + a.ParentStep
		}
		equal(t, "child", who("Zanjir-Token", child.Token), child.GrantID+" "+child.StepID)
		equal(t, "child's step", who("Zanjir-Token", child.Token, "Zanjir-Step", declared), child.GrantID+" "+declared)
		named := who("Zanjir-Step", "fetch")
		equal(t, "a name is declared once", who("Zanjir-Step", "fetch"), named)
		equal(t, "root", who(), f.root.GrantID+" "+f.root.StepID)
		equal(t, "a name makes a step", named == who(), false)

		f.denied(f.send("DELETE", "/x", "", "Zanjir-Token", child.Token), 403, "scope_not_granted")
		f.denied(f.send("GET", "/x", "", "Zanjir-Step", declared), 403, "foreign_step")
		equal(t, "a bad token falls back on the connection's", f.send("GET", "/x", "", "Zanjir-Token", "nonsense").Header.Get("Zanjir-Error"), "unauthenticated")
		f.revoke(child.GrantID)
		f.denied(f.send("GET", "/x", "", "Zanjir-Token", child.Token), 403, "revoked")
		who()
		equal(t, "connections", dials.Load(), 1)
	})
}

func TestProxyUserIsTheStep(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		step := must.Get(f.Owner.As(f.root.Token).Step(t.Context(), zanjir.StepRequest{Name: "outer"})).StepID
		transport := f.transport(f.root.Token)
		must.Get(transport.Proxy(nil)).User = url.UserPassword(step, f.root.Token)
		f.client = f.clientOn(transport, "")
		stepOf := func(headers ...string) string {
			return f.action(f.passes(f.send("GET", "/x", "", headers...)).Response).ParentStep
		}
		equal(t, "proxy user", stepOf(), step)
		child := f.Spawn(f.root, "reader", "api.read")
		equal(t, "another grant's request", stepOf("Zanjir-Token", child.Token), child.StepID)

		stepOf("Zanjir-Step", "inner")
		chain := must.Get(f.Owner.Why(t.Context(), zanjir.WhyQuery{Target: f.attribution()["action"].(string)})).Chains[0].Steps
		equal(t, "a named step's parent", chain[len(chain)-2].ID, step)
	}, proxy1, proxy2, proxyHTTP)
}
