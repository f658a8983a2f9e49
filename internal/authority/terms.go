package authority

import (
	"cmp"
	"slices"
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
	ttl        time.Duration
	// fullAuthority is the profile's reason, if it has one.
	fullAuthority string
}

func expand(c *config.Config, t zanjir.Terms) (d draft, err error) {
	var p config.Profile
	if t.Profile != "" {
		if p, err = c.Profile(t.Profile); err != nil {
			return d, err
		}
	}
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
	d.Allow = d.allow.Strings()
	d.Ask = d.ask.Strings()
	d.Confined = t.Confined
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
