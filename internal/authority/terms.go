package authority

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/timespan"
	"github.com/zanjir/zanjir/internal/token"
)

const defaultTTL = time.Hour

// A draft is the terms that a caller asked for, with its profile and shorthand expanded.
type draft struct {
	task.Terms
	allow, ask permission.Set
	// wildcards are the scopes that were asked for with a *.
	wildcards []string
	ttl       time.Duration
	// fullAuthority is the profile's reason, if it has one.
	fullAuthority string
	// profileTTL is the profile's own ttl, if it has one.
	profileTTL time.Duration
	// listed says that permissions were asked for, even if empty parameters have dropped them all.
	listed bool
}

// maxSubagentRules bounds the rules of one grant.
const maxSubagentRules = 64

// hold sets the draft's two lists.
func (d *draft) hold(allow, ask permission.Set) {
	d.allow = allow
	d.ask = ask
	d.Allow = allow.Strings()
	d.Ask = ask.Strings()
}

// subagentRules returns a profile's rules, with those that were given beside it in their place.
func subagentRules(c *config.Config, profile, given map[string]string) ([]string, error) {
	all := map[string]string{}
	maps.Copy(all, profile)
	maps.Copy(all, given)
	if len(all) > maxSubagentRules {
		return nil, refusal.New(refusal.TooLarge, "a grant has at most %d rules for sub-agents", maxSubagentRules)
	}
	var rules []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if err := c.CheckSubagentRule(name, all[name]); err != nil {
			return nil, err
		}
		rule, err := accept("a rule for sub-agents", name+"="+all[name], maxName)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// expand reads terms. inherited are the parameters of the grant's parent, if it has one.
func expand(c *config.Config, t zanjir.Terms, inherited permission.Params) (d draft, err error) {
	if d.Params, err = permission.Params(t.Params).Record(); err != nil {
		return d, err
	}
	if slices.ContainsFunc(d.Params, token.In) {
		return d, refusal.New(refusal.InvalidRequest, "a parameter holds a zanjir token or key, which must not be recorded")
	}
	var p config.Profile
	if t.Profile != "" {
		if p, err = c.FillProfile(t.Profile, t.Params, inherited); err != nil {
			return d, err
		}
	}
	d.listed = len(p.Params)+len(p.Allow)+len(p.Ask)+len(t.Allow)+len(t.Ask) > 0
	if slices.ContainsFunc(slices.Concat(t.Allow, t.Ask), token.In) {
		return d, refusal.New(refusal.InvalidRequest, "a permission holds a zanjir token or key, which must not be recorded")
	}
	if d.Actor, err = accept("actor", cmp.Or(t.Actor, t.Profile), maxName); err != nil {
		return d, err
	}
	if d.allow, err = permission.Expand(slices.Concat(p.Allow, t.Allow), c); err != nil {
		return d, err
	}
	if d.ask, err = permission.Expand(slices.Concat(p.Ask, t.Ask), c); err != nil {
		return d, err
	}
	if d.Budget, err = permission.ExpandBudgets(slices.Concat(p.Budget, t.Budget), c); err != nil {
		return d, err
	}
	if d.Subagents, err = subagentRules(c, p.Subagents, t.Subagents); err != nil {
		return d, err
	}
	if t.Launcher != "" && d.Launcher.UnmarshalText([]byte(t.Launcher)) != nil {
		return d, refusal.New(refusal.InvalidRequest, "launcher_sha256 is a SHA-256 hash, as 64 hex digits")
	}
	for _, text := range slices.Concat(p.Allow, t.Allow, p.Ask, t.Ask) {
		if scope, _, _ := strings.Cut(strings.TrimSpace(text), ":"); strings.HasSuffix(scope, "*") {
			d.wildcards = append(d.wildcards, scope)
		}
	}
	if len(p.Params) > 0 {
		// Whether allow covers a part of ask depends on the values, so it is no mistake.
		d.ask = d.ask.Outside(d.allow)
	}
	d.hold(d.allow, d.ask)
	d.profileTTL = p.TTL
	d.Confined = t.Confined && !t.Unconfined
	d.Unconfined = t.Unconfined
	d.fullAuthority = p.FullAuthority
	if _, _, err = d.Sets(); err != nil {
		return d, err
	}
	d.Key = t.DPoPKey
	if d.Key != "" && !identity.IsThumbprint(d.Key) {
		return d, refusal.New(refusal.InvalidRequest, "dpop_jkt is the SHA-256 thumbprint of a public key (RFC 7638), as 43 characters of base64url")
	}
	fallback, err := span("default_ttl", t.DefaultTTL)
	if err != nil {
		return d, err
	}
	asked, err := span("ttl", t.TTL)
	d.ttl = cmp.Or(asked, p.TTL, min(cmp.Or(fallback, defaultTTL), c.Limits.Life))
	return d, err
}

// span reads a length of time that may be left out.
func span(what, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := timespan.Parse(text)
	if err != nil {
		return 0, refusal.New(refusal.InvalidRequest, "%s: %.200v", what, err)
	}
	return d, nil
}

func issued(s *task.State, ref task.Ref, token string) *zanjir.Issued {
	return &zanjir.Issued{
		TaskID: string(s.ID), GrantID: s.ID.Name(task.GrantPrefix, ref), StepID: s.ID.Name(task.StepPrefix, ref),
		Token: token, ExpiresAt: s.Grant(ref).Expires.Shown(),
	}
}
