// Package oidc checks the JWTs of outside issuers, and maps their claims to principals.
//
// Only a configured issuer is ever contacted, and only when one of its JWTs
// arrives. If its keys cannot be had, that is a fault and never a denial.
//
// Rules only ever ask that a claim be there, so a JWT's standing can be worked out
// again from the few claims that are recorded, under the rules of a later day.
package oidc

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
)

// Providers are the issuers of one configuration. No two have one Issuer.
type Providers []*Provider

// A Provider is an issuer whose JWTs are trusted.
type Provider struct {
	// Name is the configuration's own for it. Principals belong to the name, so
	// that they survive a change of the issuer's address.
	Name      string
	Issuer    string
	Audiences []string
	// Keys, or else KeysURL, stand in for the issuer's discovery document.
	Keys    []jose.JSONWebKey
	KeysURL string
	Rules   []Rule
	// Console is nil unless people sign in to the console here.
	Console *Client
}

// A Client is the console's registration with a provider.
type Client struct {
	ID string
	// Secret is nil for a public client.
	Secret *credential.Spec
	Scopes []string
}

// A Rule gives a standing to the JWTs that meet all of its conditions.
type Rule struct {
	Match []Condition
	// Principal may hold {CLAIM}.
	Principal, Role string
	Ceiling         []string
}

// A Condition holds if any value of the claim fits any of the patterns: a text,
// with perhaps a * at one end.
type Condition struct {
	Claim    string
	Patterns []string
}

// A Login is who an issuer says the caller is.
type Login struct {
	Issuer, Subject string
	// Account is the same for all logins of one user, whichever client they are for.
	Account string
	// Claims are those that the rules looked at, as NAME=VALUE, sorted.
	Claims []string
}

// A Standing is what the rules make of a Login.
type Standing struct {
	Provider, Principal, Role string
	Ceiling                   []string
	// Account is the login's, if the principal is named by an address. No other account may then have that name.
	Account string
}

// addresses are the claims that name one user, but that another may come to have too.
var addresses = []string{"email", "preferred_username", "upn"}

// Placeholder finds the claims in a Rule's Principal.
var Placeholder = regexp.MustCompile(`\{[^{}=]+\}`)

// Issuing returns the provider with the given issuer, or nil.
func (ps Providers) Issuing(issuer string) *Provider {
	if i := slices.IndexFunc(ps, func(p *Provider) bool { return p.Issuer == issuer }); i >= 0 {
		return ps[i]
	}
	return nil
}

// Map returns the standing that the first rule to match gives a login.
func (ps Providers) Map(l Login) (Standing, error) {
	p := ps.Issuing(l.Issuer)
	if p == nil {
		return Standing{}, unknownIssuer(l.Issuer)
	}
	rule := p.rule(l.Claims)
	if rule == nil {
		return Standing{}, refusal.New(refusal.Forbidden, "the JWT of %.200q is good, but no rule under oidc.%s.principals matches its claims: ask an admin to add one", l.Subject, p.Name)
	}
	var err error
	standing := Standing{Provider: p.Name, Role: rule.Role, Ceiling: rule.Ceiling}
	standing.Principal = Placeholder.ReplaceAllStringFunc(rule.Principal, func(placeholder string) string {
		claim := strings.Trim(placeholder, "{}")
		if slices.Contains(addresses, claim) {
			standing.Account = l.Account
		}
		found := values(l.Claims, claim)
		if len(found) != 1 || found[0] == "" {
			err = refusal.New(refusal.Forbidden, "oidc.%s names this principal by %s, and the JWT has no single value for that (an unverified email counts as none): ask an admin to check the rule", p.Name, placeholder)
			return ""
		}
		return found[0]
	})
	return standing, err
}

func unknownIssuer(issuer string) error {
	return refusal.New(refusal.Unauthenticated, "the JWT's issuer, %.200q, is not under oidc in zanjir.yaml: it must be there to the letter", issuer)
}

func (p *Provider) rule(claims []string) *Rule {
	for i, rule := range p.Rules {
		if !slices.ContainsFunc(rule.Match, func(c Condition) bool { return c.metBy(claims) == "" }) {
			return &p.Rules[i]
		}
	}
	return nil
}

// metBy returns the first of the claims that meets c, or "".
func (c Condition) metBy(claims []string) string {
	for _, value := range values(claims, c.Claim) {
		if slices.ContainsFunc(c.Patterns, func(pattern string) bool { return fits(pattern, value) }) {
			return c.Claim + "=" + value
		}
	}
	return ""
}

func fits(pattern, value string) bool {
	if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(value, prefix)
	} else if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		return strings.HasSuffix(value, suffix)
	}
	return value == pattern
}

func values(claims []string, name string) (found []string) {
	for _, claim := range claims {
		if n, value, _ := strings.Cut(claim, "="); n == name {
			found = append(found, value)
		}
	}
	return found
}

// relevant returns the claims that bear on a standing, and leaves the rest out of the record.
func (p *Provider) relevant(claims []string) (kept []string) {
	for _, rule := range p.Rules {
		for _, c := range rule.Match {
			if claim := c.metBy(claims); claim != "" {
				kept = append(kept, claim)
			}
		}
	}
	if rule := p.rule(claims); rule != nil {
		for _, placeholder := range Placeholder.FindAllString(rule.Principal, -1) {
			name := strings.Trim(placeholder, "{}")
			for _, value := range values(claims, name) {
				kept = append(kept, name+"="+value)
			}
		}
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}
