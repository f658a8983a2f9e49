package config

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Profile is a named set of a grant's settings, as they were written.
type Profile struct {
	Allow, Ask, Budget []string
	TTL                time.Duration
	FullAuthority      string
	// Params are the names that Allow and Ask may hold in braces.
	Params []string
	// Subagents names the profile for each type of the holder's own sub-agents.
	Subagents map[string]string
	// Confinement is for the launcher to apply.
	Confinement zanjir.Confinement
}

// In a rule for sub-agents, AnyType stands for the types that no other rule names,
// and Inherit stands in a profile's place for all that the parent holds.
const (
	AnyType = "*"
	Inherit = "inherit"
)

// Profile finds a profile, or refuses with the nearest name.
func (c *Config) Profile(name string) (Profile, error) {
	p, ok := c.profiles[name]
	switch {
	case ok:
		// Clipped, so that a caller who appends makes a copy.
		p.Allow = slices.Clip(p.Allow)
		p.Ask = slices.Clip(p.Ask)
		p.Budget = slices.Clip(p.Budget)
		return p, nil
	case name == CodingProfile:
		return p, refusal.New(refusal.InvalidRequest, "the profile %s is made from the presets in use, and there are none: add one with `zanjir service add`", name)
	case len(c.profiles) == 0:
		return p, refusal.New(refusal.InvalidRequest, "there is no profile %.100q: define it under profiles in zanjir.yaml", name)
	}
	return p, refusal.New(refusal.InvalidRequest, "there is no profile %.100q; the nearest is %s", name, permission.Nearest(name, slices.Sorted(maps.Keys(c.profiles))))
}

// CheckSubagentRule refuses a rule that gives a type of sub-agent a profile which does not exist.
func (c *Config) CheckSubagentRule(agentType, profile string) error {
	if agentType == "" || strings.Contains(agentType, "=") {
		return refusal.New(refusal.InvalidRequest, "a rule for sub-agents is TYPE=PROFILE, such as Explore=reader or *=reader")
	}
	if profile == Inherit {
		return nil
	}
	_, err := c.Profile(profile)
	return err
}

func (d *decoder) profile(c *Config, n *node) Profile {
	d.keys(n, "confine", "write", "read", "env", "socket",
		"allow", "ask", "budget", "ttl", "full_authority", "subagents", "params")
	params := d.params(n.get("params"))
	permissions := func(texts []string) error { return c.checkTemplates(params, texts) }
	budgets := func(texts []string) error {
		_, err := permission.ExpandBudgets(texts, c)
		return err
	}
	reason := n.get("full_authority")
	if text := strings.ToLower(d.text(reason)); slices.Contains([]string{"true", "false", "yes", "no", "on", "off"}, text) {
		d.fail(reason, "full_authority takes the reason why the child needs all of its parent's permissions: write that, or remove the key")
	}
	subagents := map[string]string{}
	for _, rule := range d.pairs(n.get("subagents")) {
		subagents[rule.key.text] = d.text(rule.value)
	}
	return Profile{
		Params:        params,
		Subagents:     subagents,
		Confinement:   d.confinement(n, n.get("env")),
		Allow:         d.checked(n.get("allow"), permissions),
		Ask:           d.checked(n.get("ask"), permissions),
		Budget:        d.checked(n.get("budget"), budgets),
		TTL:           d.span(n.get("ttl"), 0),
		FullAuthority: d.text(reason),
	}
}

// checked returns a list of texts that pass a check, each alone and all together.
func (d *decoder) checked(n *node, check func([]string) error) []string {
	var texts []string
	for _, item := range d.list(n) {
		// A value may end in a space, which quotes keep.
		d.text(item)
		text := strings.Trim(item.text, "\n")
		d.check(item, check([]string{text}))
		texts = append(texts, text)
	}
	if len(texts) > 1 {
		d.check(n, check(texts))
	}
	return texts
}
