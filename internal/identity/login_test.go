package identity_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity/identitytest"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const rules = `
oidc:
  sso:
    issuer: %s
    audience: [zanjir, other-client]
    principals:
      - {match: {groups: admins}, name: "user:{email}", role: admin, allow: "*"}
      - {match: {groups: [oncall, sre], email: "*@acme.example"}, name: "user:{email}", role: responder, allow: [web.read, web.write]}
      - {match: {email: "*@acme.example"}, name: "user:{email}", allow: web.read}
      - {match: {sub: "system:serviceaccount:*", kubernetes.io.namespace: agents}, name: "k8s:{kubernetes.io.serviceaccount.name}"}
      - {match: {repository_id: 9007199254740993, ref: refs/heads/main}, name: "ci:api", allow: [web.read, web.write]}
      - {match: {repository_id: 9007199254740993}, name: "ci:api", allow: web.read}
`

var (
	ana      = claims{"email": "ana@acme.example", "phone": "555-0100"}
	onCall   = claims{"groups": []string{"eng", "oncall"}}
	pull     = claims{"repository_id": 9007199254740993, "ref": "refs/pull/7/merge"}
	mainline = claims{"ref": "refs/heads/main"}
)

type company struct {
	*servertest.Server
	t      *testing.T
	issuer *identitytest.Issuer
	config string
}

func newCompany(t *testing.T) *company {
	t.Parallel()
	issuer := identitytest.NewIssuer(t)
	config := fmt.Sprintf(rules, issuer.URL)
	return &company{servertest.New(t, config), t, issuer, config}
}

func (c *company) as(sets ...claims) *zanjir.Client { return c.Owner.As(c.issuer.JWT(sets...)) }

func (c *company) self(sets ...claims) error { return errOf(c.as(sets...).Self(c.t.Context())) }

func (c *company) open(as *zanjir.Client, resume string, allow ...string) (*zanjir.Issued, error) {
	return as.OpenTask(c.t.Context(), zanjir.TaskRequest{Purpose: "test", Resume: resume, Terms: zanjir.Terms{Allow: allow}})
}

func (c *company) state(g *zanjir.Issued) string {
	return must.Get(c.Owner.Task(c.t.Context(), g.TaskID)).State
}

func TestClaimsMapToAPrincipalRoleAndCeiling(t *testing.T) {
	c := newCompany(t)
	pod := claims{"sub": "system:serviceaccount:agents:reporter", "kubernetes.io": claims{"namespace": "agents", "serviceaccount": claims{"name": "reporter"}}}
	for wanted, sets := range map[string][]claims{
		"user:ana@acme.example member [web.read]":              {ana, {"email_verified": true, "aud": []string{"x", "other-client"}}},
		"user:ana@acme.example responder [web.read web.write]": {ana, onCall},
		"k8s:reporter member []":                               {pod},
		"ci:api member [web.read web.write]":                   {pull, mainline},
		"ci:api member [web.read]":                             {pull},
	} {
		self := must.Get(c.as(sets...).Self(t.Context()))
		equal(t, "self", fmt.Sprint(self.Principal, " ", self.Role, " ", self.Ceiling), wanted)
	}
	want(t, "forbidden", c.self(claims{"email": "ana@acme.example.org"}), "no rule under oidc.sso")
	want(t, "forbidden", c.self(claims{"repository_id": 9007199254740992}), "no rule")
	want(t, "forbidden", c.self(ana, claims{"email_verified": false}), "no rule")
	want(t, "forbidden", c.self(ana, claims{"email_verified": "false", "groups": "admins"}), "no single value")
	want(t, "forbidden", c.self(claims{"email": []string{"a@acme.example", "b@acme.example"}}), "no single value")
	want(t, "forbidden", c.self(claims{"email": "a\" b@acme.example"}), "another claim")
	want(t, "not_subset", errOf(c.open(c.as(ana), "", "web.write")))
	want(t, "forbidden", errOf(c.as(ana, onCall).Secrets(t.Context())), "admin")
	equal(t, "fetches of the keys", c.issuer.Fetches.Load(), 1)
}

func TestTheTaskRecordsIssuerAndSubject(t *testing.T) {
	c := newCompany(t)
	root := must.Get(c.open(c.as(ana, onCall), "", "web.write"))
	through := must.Get(c.Owner.As(root.Token).Transport(t.Context()))
	defer through.CloseIdleConnections()
	want(t, "scope_not_granted", roundTrip(through, "GET", "http://docs.example/"))
	want(t, "unauthenticated", roundTrip(through, "GET", c.URL+"/s/any/", "Zanjir-Token", c.issuer.JWT(ana)), "passes no door")

	c.Restart()
	wanted := fmt.Sprint(&zanjir.Login{Issuer: c.issuer.URL, Subject: "subject-1", Claims: []string{"email=ana@acme.example", "groups=oncall"}})
	trace := must.Get(c.as(ana).Trace(t.Context(), zanjir.TraceQuery{Subject: "user:ana@acme.example"}))
	equal(t, "in the trace", fmt.Sprint(trace.Tasks[0].Login), wanted)
	equal(t, "in why", fmt.Sprint(must.Get(c.Owner.Why(t.Context(), zanjir.WhyQuery{Target: "docs.example"})).Chains[0].Login), wanted)
	equal(t, "its state after a restart", c.state(root), "open")
}

func TestBadJWTsAreRefused(t *testing.T) {
	c := newCompany(t)
	other := identitytest.NewIssuer(t)
	good := strings.Split(c.issuer.JWT(ana), ".")
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	key := c.issuer.Key.Load()
	public := jose.JSONWebKey{Key: must.Get(x509.MarshalPKIXPublicKey(key.Public().Key)), KeyID: key.KeyID}
	impostor := jose.JSONWebKey{Key: identitytest.NewKey().Key, KeyID: key.KeyID}
	want(t, "ok", c.self(ana))
	for name, row := range map[string][2]string{
		"another issuer":           {other.JWT(ana), "is not under oidc"},
		"our key, another issuer":  {c.issuer.JWT(ana, claims{"iss": c.issuer.URL + "/"}), "is not under oidc"},
		"another issuer's key":     {other.JWT(ana, claims{"iss": c.issuer.URL}), "not signed"},
		"another key with our id":  {identitytest.Sign(jose.SigningKey{Algorithm: jose.ES256, Key: impostor}, nil, c.issuer.Claims(), ana), "not signed"},
		"another audience":         {c.issuer.JWT(ana, claims{"aud": "zanjir2"}), "audience"},
		"no audience":              {c.issuer.JWT(ana, claims{"aud": nil}), "audience"},
		"expired":                  {c.issuer.JWT(ana, claims{"exp": time.Now().Unix() - 1}), "expired"},
		"no expiry":                {c.issuer.JWT(ana, claims{"exp": nil}), "exp claim"},
		"no subject":               {c.issuer.JWT(ana, claims{"sub": nil}), "sub claim"},
		"not yet valid":            {c.issuer.JWT(ana, claims{"nbf": time.Now().Unix() + 3600}), "not valid yet"},
		"the algorithm none":       {encode(`{"alg":"none"}`) + "." + good[1] + ".", "algorithm"},
		"HS256 under a public key": {identitytest.Sign(jose.SigningKey{Algorithm: jose.HS256, Key: public}, nil, c.issuer.Claims(), ana), "algorithm"},
		"changed claims":           {good[0] + "." + strings.Split(c.issuer.JWT(ana, onCall), ".")[1] + "." + good[2], "not signed"},
	} {
		t.Run(name, func(t *testing.T) {
			want(t, "unauthenticated", errOf(c.Owner.As(row[0]).Self(t.Context())), row[1])
		})
	}
	equal(t, "calls to an issuer that is not configured", other.Fetches.Load(), 0)
}

func TestRevocationHoldsAgainstTheNextJWT(t *testing.T) {
	c := newCompany(t)
	admin := claims{"groups": "admins"}
	root := must.Get(c.open(c.as(ana, admin), "", "web.read"))
	// Not even as the last admin standing does it keep its role.
	for _, name := range []string{"user:ana@acme.example", must.Get(c.Owner.Self(t.Context())).Principal} {
		must.Get(c.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: name, Reason: "test"}))
	}
	c.Restart()
	equal(t, "its task", c.state(root), "revoked")
	for _, more := range []claims{admin, onCall, {}} {
		want(t, "revoked", c.self(ana, more))
	}
	must.Get(c.Owner.EnablePrincipal(t.Context(), "user:ana@acme.example"))
	want(t, "ok", c.self(ana))
}

func TestAJWTTakesOverNoOtherPrincipal(t *testing.T) {
	c := newCompany(t)
	must.Get(c.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: "user:ana@acme.example", Role: "admin"}))
	want(t, "conflict", c.self(ana), "has a key")

	var first sync.WaitGroup
	for range 8 {
		first.Go(func() { equal(t, "a first login", code(c.self(pull)), "ok") })
	}
	first.Wait()
	second := identitytest.NewIssuer(t)
	c.WriteConfig(c.config + fmt.Sprintf("  second: {issuer: %q, audience: zanjir, principals: [{match: {sub: '*'}, name: 'ci:api'}]}", second.URL))
	must.Get(0, c.Node.Reload())
	want(t, "conflict", errOf(c.Owner.As(second.JWT()).Self(t.Context())), "belongs to oidc.sso")
	want(t, "conflict", errOf(c.Owner.RotateKey(t.Context(), "ci:api", zanjir.KeyRotation{})), "no key")
	want(t, "conflict", errOf(c.Owner.SetPrincipal(t.Context(), "ci:api", zanjir.PrincipalChange{Role: "admin"})), "zanjir.yaml")
}

func TestEachLoginKeepsToItsOwnCeiling(t *testing.T) {
	c := newCompany(t)
	deploy := must.Get(c.open(c.as(pull, mainline), "deploy", "web.write"))
	want(t, "not_subset", errOf(c.open(c.as(pull), "", "web.write")))
	want(t, "not_subset", errOf(c.open(c.as(pull), "deploy", "web.write")), "resumed")
	equal(t, "check", must.Get(c.as(pull).Check(t.Context(), zanjir.CheckRequest{Method: "POST", URL: "https://docs.example/"})).Decision, "deny")
	equal(t, "the other login's task", c.state(deploy), "open")
	equal(t, "resumed", must.Get(c.open(c.as(pull, mainline), "deploy", "web.write")).TaskID, deploy.TaskID)
}

func TestALoweredRuleRevokesTheTasksAboveIt(t *testing.T) {
	c := newCompany(t)
	writing, reading := must.Get(c.open(c.as(ana, onCall), "", "web.write")), must.Get(c.open(c.as(ana, onCall), "", "web.read"))
	job, owners := must.Get(c.open(c.as(pull, mainline), "", "web.write")), c.Open("web.write")
	states := func() string {
		return fmt.Sprint([]string{c.state(writing), c.state(reading), c.state(job), c.state(owners)})
	}
	c.WriteConfig(strings.Replace(c.config, "[oncall, sre]", "sre", 1))
	must.Get(0, c.Node.Reload())
	equal(t, "without the group", states(), "[revoked open open open]")
	c.WriteConfig("")
	c.Restart()
	equal(t, "without the issuer", states(), "[revoked revoked revoked open]")
}

func TestAnIssuerThatIsDownIsAFault(t *testing.T) {
	c := newCompany(t)
	c.issuer.Down.Store(true)
	c.Restart()
	err := c.self(ana)
	want(t, "issuer_unavailable", err, "no denial")
	equal(t, "status", err.(*zanjir.Error).Status, 503) //nolint:errorlint // The client wraps none.
	c.Open("web.read")

	c.issuer.Down.Store(false)
	c.Advance(11 * time.Second)
	want(t, "ok", c.self(ana))
	c.issuer.Down.Store(true)
	must.Get(0, c.Node.Reload())
	c.Advance(30 * time.Minute)
	want(t, "ok", c.self(ana))
	c.Advance(31 * time.Minute)
	want(t, "issuer_unavailable", c.self(ana))
}

func TestKeysFollowTheIssuer(t *testing.T) {
	c := newCompany(t)
	first := c.as(ana)
	want(t, "ok", errOf(first.Self(t.Context())))
	c.issuer.Key.Store(identitytest.NewKey())
	c.Advance(11 * time.Second)
	want(t, "ok", c.self(ana))
	for range 20 {
		want(t, "unauthenticated", errOf(first.Self(t.Context())))
	}
	if n := c.issuer.Fetches.Load(); n > 3 {
		t.Errorf("JWTs of an unknown key made %d fetches", n)
	}
	second := c.as(ana)
	c.issuer.Key.Store(identitytest.NewKey())
	c.Advance(6 * time.Minute)
	want(t, "unauthenticated", errOf(second.Self(t.Context())), "current key")
}

func TestKeysFromAFileOrAURL(t *testing.T) {
	c := newCompany(t)
	must.Get(0, os.WriteFile(filepath.Join(string(c.Home), "keys.json"), fmt.Appendf(nil, "\ufeff%s\r\n", c.issuer.JWKS()), 0o600))
	for fetches, place := range []string{"keys.json", c.issuer.URL + "/keys"} {
		c.WriteConfig(fmt.Sprintf(rules, "kubernetes/serviceaccount\n    jwks: "+place))
		must.Get(0, c.Node.Reload())
		want(t, "ok", c.self(ana, claims{"iss": "kubernetes/serviceaccount"}))
		equal(t, "fetches", c.issuer.Fetches.Load(), int64(fetches))
	}
}

func TestMistakesInTheConfiguration(t *testing.T) {
	c := newCompany(t)
	for _, row := range [][3]string{
		{c.issuer.URL, "http://login.example", "https URL"},
		{c.issuer.URL, "https://login.example/.well-known/openid-configuration", "iss claim"},
		{"    audience: [zanjir, other-client]\n", "", "audience is missing"},
		{"[zanjir, other-client]", "[]", "none empty"},
		{"audience:", "jwks: http://login.example/keys\n    audience:", "https URL"},
		{"audience:", "jwks: missing.json\n    audience:", "cannot be read"},
		{"audience:", "jwks: zanjir.yaml\n    audience:", "not a JWKS"},
		{"{groups: admins}", "{}", "match needs a claim"},
		{"{groups: admins}", "{groups: }", "none empty"},
		{"{groups: admins}", "{a: {b: c}}", "with dots"},
		{"{groups: admins}", `{sub: "repo:*:main"}`, "at most one *"},
		{`"user:{email}"`, `"{email}"`, "KIND:NAME"},
		{`"user:{email}"`, `"{kind}:ana"`, "KIND:NAME"},
		{`"user:{email}"`, `"user:{email"`, "KIND:NAME"},
		{"role: admin", "role: root", "roles"},
		{"role: admin", "rol: admin", "nearest is role"},
		{`allow: "*"`, "allow: web.raed", "web.read"},
		{"  sso:\n", "", "each issuer has a name"},
		{"  sso:\n", fmt.Sprintf("  a: {issuer: %q, audience: a, principals: []}\n  sso:\n", c.issuer.URL), "same issuer"},
	} {
		c.WriteConfig(strings.Replace(c.config, row[0], row[1], 1))
		if err := c.Node.Reload(); err == nil || !strings.Contains(err.Error(), row[2]) || !strings.Contains(err.Error(), "zanjir.yaml:") {
			t.Errorf("with %q: got %v, want a place and %q", row[1], err, row[2])
		}
	}
}

func TestAnAddressIsOneAccounts(t *testing.T) {
	c := newCompany(t)
	want(t, "forbidden", c.self(ana, claims{"xms_edov": false}), "no rule")
	want(t, "ok", c.self(ana, claims{"xms_edov": "1"}))
	c.Restart()
	second := claims{"sub": "subject-2"}
	want(t, "forbidden", c.self(ana, second), "another account's")
	want(t, "ok", c.self(ana, onCall))
	want(t, "forbidden", c.self(ana, second), "another account's")

	must.Get(c.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: "user:ana@acme.example", Reason: "left"}))
	must.Get(c.Owner.EnablePrincipal(t.Context(), "user:ana@acme.example"))
	want(t, "ok", c.self(ana, second, claims{"oid": "object-2"}))
	want(t, "ok", c.self(ana, claims{"sub": "at-another-client", "oid": "object-2"}))
	want(t, "forbidden", c.self(ana), "another account's")

	// A name that is no address is shared by all whom its rule matches.
	want(t, "ok", c.self(pull))
	want(t, "ok", c.self(pull, second))
}
