package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

var providerName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,39}$`)

func (d *decoder) providers(c *Config, n *node) (all oidc.Providers) {
	for _, entry := range d.pairs(n) {
		if !providerName.MatchString(entry.key.text) || entry.value.shape == scalar {
			d.fail(entry.key, "under oidc, each issuer has a name of up to 40 lower-case letters, digits and dashes, such as sso, and its settings below that")
		}
		p := d.provider(c, entry.value)
		if other := all.Issuing(p.Issuer); other != nil {
			d.fail(entry.key, "oidc.%s has the same issuer: join the two, with a list as audience", other.Name)
		}
		p.Name = entry.key.text
		all = append(all, p)
	}
	return all
}

func (d *decoder) provider(c *Config, n *node) *oidc.Provider {
	d.keys(n, "issuer", "audience", "jwks", "console", "principals")
	issuer := d.need(n, "issuer")
	jwks := n.get("jwks")
	p := &oidc.Provider{Issuer: d.text(issuer), Audiences: d.texts(d.need(n, "audience"))}
	switch place := d.text(jwks); {
	case p.Issuer == "" || jwks == nil && (!oidc.Secure(p.Issuer) || strings.ContainsAny(p.Issuer, "?#") || strings.Contains(p.Issuer, "/.well-known/")):
		d.fail(issuer, "expected the https URL that is in the JWTs' iss claim, such as https://login.example.com")
	case jwks == nil:
	case oidc.Secure(place):
		p.KeysURL = place
	case strings.Contains(place, "://"):
		d.fail(jwks, "jwks takes an https URL, or the path of a file")
	default:
		path := credential.Path(place, d.home)
		c.Elsewhere = append(c.Elsewhere, path)
		document, err := textfile.Read(path)
		if err != nil {
			d.fail(jwks, "jwks cannot be read: give an https URL, or the path of a file, whole or relative to %s", d.home)
		}
		p.Keys, err = oidc.ParseKeys(document)
		d.check(jwks, err)
	}
	if console := n.get("console"); console != nil {
		d.keys(console, "client_id", "client_secret", "scopes")
		if jwks != nil {
			d.fail(console, "the console finds its issuer by discovery, so remove jwks")
		}
		p.Console = &oidc.Client{ID: d.text(d.need(console, "client_id")), Scopes: []string{"email", "profile"}}
		if secret := console.get("client_secret"); secret != nil {
			var err error
			p.Console.Secret, err = credential.SigningKey(d.source(secret))
			d.check(secret, err)
		}
		if scopes := console.get("scopes"); scopes != nil {
			p.Console.Scopes = d.texts(scopes)
		}
	}
	rules := d.need(n, "principals")
	for _, rule := range d.list(rules) {
		p.Rules = append(p.Rules, d.rule(c, rule))
	}
	return p
}

func (d *decoder) rule(c *Config, n *node) oidc.Rule {
	d.keys(n, "match", "name", "role", "allow")
	match := d.need(n, "match")
	name := d.need(n, "name")
	r := oidc.Rule{Principal: d.text(name), Role: task.Roles[0]}
	for _, p := range d.pairs(match) {
		if p.value.shape == mapping || strings.Contains(p.key.text, "=") {
			d.fail(p.key, "name a nested claim with dots, as in kubernetes.io.namespace: agents")
		}
		condition := oidc.Condition{Claim: p.key.text, Patterns: d.texts(p.value)}
		if slices.ContainsFunc(condition.Patterns, func(text string) bool {
			return strings.Count(text, "*") > 1 || strings.Contains(strings.Trim(text, "*"), "*")
		}) {
			d.fail(p.value, "a pattern has at most one *, at its start or its end: match on several claims instead")
		}
		r.Match = append(r.Match, condition)
	}
	if r.Match == nil {
		d.fail(match, `match needs a claim: to admit everyone whom this issuer knows, write {sub: "*"}`)
	}
	// The kind is the operator's to choose, whatever a claim holds.
	if kind, _, _ := strings.Cut(r.Principal, ":"); strings.Contains(kind, "{") || task.CheckName(oidc.Placeholder.ReplaceAllString(r.Principal, "x")) != nil {
		d.fail(name, `expected KIND:NAME in ASCII without spaces, where NAME may hold {CLAIM}, such as "user:{email}"`)
	}
	if role := n.get("role"); role != nil {
		r.Role = d.text(role)
		if !slices.Contains(task.Roles, r.Role) {
			d.fail(role, "expected one of the roles %s", strings.Join(task.Roles, ", "))
		}
	}
	d.checked(n.get("allow"), func(texts []string) error {
		ceiling, err := permission.ExpandCeiling(texts, c)
		r.Ceiling = ceiling.Strings()
		return err
	})
	return r
}

// texts reads one text or a list of them, with none empty.
func (d *decoder) texts(n *node) (all []string) {
	for _, item := range d.list(n) {
		all = append(all, d.text(item))
	}
	if all == nil || slices.Contains(all, "") {
		d.fail(n, "expected a text, or a list of texts, with none empty")
	}
	return all
}
