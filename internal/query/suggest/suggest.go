package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Suggest returns a profile for each actor and each type of sub-agent.
func (h *History) Suggest() (*zanjir.Suggestion, error) {
	roles, err := h.learnRoles()
	if err != nil {
		return nil, err
	}
	h.nameProfiles(roles)
	s := &zanjir.Suggestion{Denied: []zanjir.Denial{}}
	for _, r := range roles {
		s.Denied = append(s.Denied, r.denials()...)
		if !r.hop {
			s.Profiles = append(s.Profiles, h.profile(r, roles))
		}
	}
	s.YAML = asYAML(s)
	return s, nil
}

// learnRoles takes the most general profiles that widen nobody. It tells roles apart by
// their chains of actors, and then does without parameters, only where it must.
func (h *History) learnRoles() (roles []*role, err error) {
	choices := []map[string]bool{nil}
	if shared := h.sharedParams(); len(shared) > 0 {
		choices = []map[string]bool{shared, nil}
	}
	for _, usable := range choices {
		for _, byChain := range []bool{false, true} {
			roles = h.roles(byChain)
			var fits bool
			if fits, err = h.learn(roles, usable); fits {
				return roles, nil
			}
		}
	}
	return roles, err
}

// nameProfiles gives no two roles one name, and none a name that has a meaning of its own unless that was asked for.
func (h *History) nameProfiles(roles []*role) {
	roles = slices.DeleteFunc(slices.Clone(roles), func(r *role) bool { return r.hop })
	namesakes := map[string]int{}
	for _, r := range roles {
		namesakes[r.actor]++
	}
	taken := map[string]bool{}
	for _, r := range roles {
		name := r.name()
		if namesakes[r.actor] == 1 {
			r.under = nil
		}
		if r.under != nil && r.host == nil {
			name = r.parents[0].name() + "/" + name
		}
		switch {
		case r.host != nil:
			name = cmp.Or(r.ruledBy.profile, r.ruledBy.name()) + "/" + strings.ReplaceAll(name, config.AnyType, "other")
		case h.options.Name != "" && r.parents == nil:
			name = h.options.Name
		case h.options.Name != "":
			name = h.options.Name + "/" + name
		case name == config.CodingProfile, name == config.Inherit:
			name += "-learned"
		}
		r.profile = name
		for n := 2; taken[r.profile]; n++ {
			r.profile = fmt.Sprintf("%s-%d", name, n)
		}
		taken[r.profile] = true
	}
}

func (h *History) profile(r *role, roles []*role) zanjir.SuggestedProfile {
	p := zanjir.SuggestedProfile{
		Name: r.profile, Actor: r.actor, AgentType: r.agentType, Under: r.under,
		Allow: compact(r.allow), Ask: compact(r.ask), Budget: h.budgets(r), TTL: r.ttl(),
		Subagents: h.subagents(r, roles), FullAuthority: r.fullAuthority(), Unused: compact(r.unused()),
	}
	if slices.ContainsFunc(r.all(), hasParam) {
		// A launcher will go on giving them all, and one that no profile has is refused.
		p.Params = h.allParams()
		replaceEach(p.Allow, asTemplate)
		replaceEach(p.Ask, asTemplate)
	}
	p.Notes = r.allNotes(roles)
	if r.parents == nil {
		for _, name := range h.allParams()[len(h.sharedParams()):] {
			p.Notes = append(p.Notes, "the parameter "+name+" is not learned: a task lacks it, or a child has other values")
		}
	}
	replaceEach(p.Notes, asBraces)
	return p
}

func replaceEach(texts []string, r *strings.Replacer) {
	for i := range texts {
		texts[i] = r.Replace(texts[i])
	}
}

// unused returns what was held, and is neither used nor kept.
func (r *role) unused() permission.Set {
	used := map[string]bool{}
	for _, g := range r.grants {
		for i := range g.used {
			used[g.held[i].String()] = true
		}
	}
	unused := slices.DeleteFunc(slices.Clone(r.heldAll), func(p permission.Permission) bool { return used[p.String()] })
	for _, in := range r.runs {
		unused = unused.Outside(r.in(in).all())
	}
	return unused
}

// allNotes takes in those of the tool proxies that a role called.
func (r *role) allNotes(roles []*role) []string {
	notes := sortedKeys(r.notes)
	for _, other := range roles {
		if other.hop && other.parents[0] == r {
			notes = append(notes, sortedKeys(other.notes)...)
		}
	}
	return notes
}

func (r *role) denials() (list []zanjir.Denial) {
	index := map[zanjir.Denial]int{}
	for _, g := range r.grants {
		if len(g.denials) == 0 {
			continue
		}
		learned := r.in(g.run)
		for _, key := range sortedKeys(g.denials) {
			d := g.denials[key]
			like := d.Denial
			like.Count = 0
			like.Admitted = learned.admits(d)
			if d.Reason == string(refusal.ApprovalPending) && !like.Admitted && g.passed(d) {
				continue
			}
			if _, ok := index[like]; !ok {
				index[like] = len(list)
				list = append(list, like)
			}
			list[index[like]].Count += d.Count
		}
	}
	return list
}

// admits reports whether the lists have the authority for want of which a request was denied.
func (l lists) admits(d *denial) bool {
	switch refusal.Code(d.Reason) {
	case refusal.ScopeNotGranted:
		return l.all().Matches(d.Scope, d.fields)
	case refusal.ApprovalPending, refusal.ApprovalRefused:
		return l.allow.Matches(d.Scope, d.fields)
	default:
		return false
	}
}
