package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A role is the grants that share one profile.
type role struct {
	actor string
	// under is the chain of actors above it, if roles are told apart by that.
	under []string
	// hop marks a tool proxy. It has no profile, but takes a part of its caller's.
	hop bool
	// agentType is set for an agent's own sub-agents. host is the role that the agent runs
	// under, and ruledBy the one whose profile has the rule for them.
	agentType     string
	host, ruledBy *role

	grants  []*grant
	runs    []*run
	parents []*role
	// heldAllow and heldAll are what any of its grants held.
	heldAllow, heldAll permission.Set
	heldCache          map[heldKey]bool

	lists
	notes map[string]bool
	// profile is the name that it is given.
	profile string
}

// A roleKey is what the grants of a role have in common.
type roleKey struct {
	actor, hopScopes, agentType string
	host, parent                *role
}

// roles sorts the grants by actor, or a sub-agent's by type. With byChain, it goes by the roles above them too.
func (h *History) roles(byChain bool) (roles []*role) {
	found := map[roleKey]*role{}
	of := map[*grant]*role{}
	for _, g := range h.grants {
		parent := of[g.parent]
		k := h.keyOf(g, parent, roles)
		if byChain || g.ForAction != 0 {
			k.parent = parent
		}
		r := found[k]
		if r == nil {
			r = &role{
				actor: cmp.Or(k.agentType, g.Actor), hop: g.ForAction != 0, agentType: k.agentType, host: k.host,
				heldCache: map[heldKey]bool{}, notes: map[string]bool{},
			}
			found[k] = r
			roles = append(roles, r)
			if k.host != nil {
				r.ruledBy = cmp.Or(k.parent, k.host)
			}
			if byChain && parent != nil {
				r.under = append(slices.Clip(parent.under), parent.actor)
			}
		}
		of[g] = r
		r.join(g, parent)
	}
	for _, r := range roles {
		r.heldAllow = r.union(func(g *grant) permission.Set { return g.Allow() })
		r.heldAll = r.union(func(g *grant) permission.Set { return g.held })
	}
	return roles
}

func (h *History) keyOf(g *grant, parent *role, known []*role) roleKey {
	switch {
	case g.ForAction != 0:
		return roleKey{actor: g.Actor, hopScopes: fmt.Sprint(scopes(g.held))}
	case g.AgentID != "":
		return roleKey{agentType: typeOf(g, known), host: cmp.Or(parent.host, parent)}
	case parent == nil && h.options.Name != "":
		return roleKey{} // The tasks are of one kind, whatever their actors were called.
	}
	return roleKey{actor: g.Actor}
}

// typeOf returns a sub-agent's type as it was first spelled, or the type of all others if no rule can name it.
func typeOf(g *grant, known []*role) string {
	if g.AgentType == "" || g.AgentType != nameable(g.AgentType) || strings.Contains(g.AgentType, "=") {
		return config.AnyType
	}
	for _, r := range known {
		if r.host != nil && task.SameType(r.agentType, g.AgentType) {
			return r.agentType
		}
	}
	return g.AgentType
}

func (r *role) join(g *grant, parent *role) {
	r.grants = append(r.grants, g)
	if !slices.Contains(r.runs, g.run) {
		r.runs = append(r.runs, g.run)
	}
	if parent != nil && !slices.Contains(r.parents, parent) {
		r.parents = append(r.parents, parent)
	}
}

func scopes(set permission.Set) (names []string) {
	for _, p := range set {
		names = append(names, p.Scope)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *role) union(list func(*grant) permission.Set) (all permission.Set) {
	// Grants of one task that hold the same share one list.
	seen := map[*permission.Permission]bool{}
	for _, g := range r.grants {
		if set := list(g); len(set) > 0 && !seen[&set[0]] {
			seen[&set[0]] = true
			all = append(all, set...)
		}
	}
	return distinct(all)
}

func distinct(set permission.Set) (out permission.Set) {
	spelled := map[string]permission.Permission{}
	for _, p := range set {
		spelled[p.String()] = p
	}
	for _, text := range sortedKeys(spelled) {
		out = append(out, spelled[text])
	}
	return out
}

// gain gives a role more, and reports whether it lacked any of it.
func (r *role) gain(more lists) (grew bool, err error) {
	allow := more.allow
	ask := more.ask
	if r.hop {
		// A tool proxy has no ask, so what its children ask for it must hold outright.
		allow = slices.Concat(allow, ask)
		ask = nil
	}
	allow = allow.Outside(r.allow)
	ask = ask.Outside(slices.Concat(r.allow, r.ask))
	if len(allow)+len(ask) == 0 {
		return false, nil
	}
	r.allow = distinct(append(allow, r.allow...))
	r.ask = distinct(append(ask, r.ask...))
	for len(r.allow)+len(r.ask) > permission.MaxPermissions {
		if !r.coarsen(&r.allow, r.heldAllow) && !r.coarsen(&r.ask, r.heldAll) {
			return false, refusal.New(refusal.TooLarge, "one profile for %.100q would need more than %d permissions: give fewer tasks, or name its grants apart", r.actor, permission.MaxPermissions)
		}
	}
	r.ask = minimal(r.ask.Outside(r.allow))
	r.allow = minimal(r.allow)
	return true, nil
}

// coarsen puts the held permission that covers most of a set in their place.
func (r *role) coarsen(set *permission.Set, held permission.Set) bool {
	if len(held) > 4*permission.MaxPermissions {
		return false
	}
	best := permission.Permission{}
	most := 1
	for _, p := range held {
		n := 0
		for _, q := range *set {
			if p.Covers(q) {
				n++
			}
		}
		if n > most {
			best = p
			most = n
		}
	}
	if most > 1 {
		*set = distinct(append(set.Outside(permission.Set{best}), best))
		r.notes[fmt.Sprintf("%s stays as it was held, since its %d uses are too many to list", best, most)] = true
	}
	return most > 1
}

// minimal drops the permissions that another covers.
func minimal(set permission.Set) (out permission.Set) {
	for i, p := range set {
		if !set[:i].Covers(p) && !set[i+1:].Covers(p) {
			out = append(out, p)
		}
	}
	return out
}

// learn gives each role its own use and its descendants', with the usable parameters in the place of
// their values. It reports false if some actor would so gain what it never held.
func (h *History) learn(roles []*role, usable map[string]bool) (fits bool, err error) {
	for _, r := range roles {
		if _, err := r.gain(h.binder(r, usable).own()); err != nil {
			return false, err
		}
	}
	// Actors may spawn one another in a ring, so this goes on until nothing changes.
	for changed := true; changed; {
		changed = false
		for _, r := range slices.Backward(roles) {
			grew, err := r.passOn(roles)
			if err != nil {
				return false, err
			}
			changed = changed || grew
		}
	}
	for _, r := range roles {
		if r.hop {
			r.allow = r.parents[0].allow.InScopes(scopes(r.heldAll)...)
		}
	}
	return !slices.ContainsFunc(roles, (*role).overreaches), nil
}

// passOn gives what a role needs to those whose lists bound its own. They are its parents and, since
// a sub-agent of an unknown type holds only what every type would, the other types.
func (r *role) passOn(roles []*role) (grew bool, _ error) {
	needs := map[*role]lists{}
	for _, other := range roles {
		if r.agentType == config.AnyType && other.host == r.host {
			needs[other] = other.heldPart(r.lists)
		}
	}
	for _, parent := range r.parents {
		needs[parent] = r.lists
	}
	for other, l := range needs {
		gained, err := other.gain(l)
		if err != nil {
			return false, err
		}
		grew = grew || gained
	}
	return grew, nil
}

// heldPart returns those of some permissions that the role held.
func (r *role) heldPart(l lists) lists {
	return lists{
		allow: slices.DeleteFunc(slices.Clone(l.allow), func(p permission.Permission) bool { return !r.held(p, false) }),
		ask:   slices.DeleteFunc(slices.Clone(l.ask), func(p permission.Permission) bool { return !r.held(p, true) }),
	}
}

// overreaches reports whether a role's profile would give more than it held, or than a grant can hold.
func (r *role) overreaches() bool {
	// A profile with a reason and no lists stands for all that the parent has.
	holdsAny := func(parent *role) bool { return parent.size() > 0 }
	if r.size() == 0 && r.fullAuthority() != "" && slices.ContainsFunc(r.parents, holdsAny) {
		return true
	}
	tooMany := func(in *run) bool { return r.in(in).size() > permission.MaxPermissions }
	return r.heldPart(r.lists).size() < r.size() || slices.ContainsFunc(r.runs, tooMany)
}

// fullAuthority returns the reason that a role needs if, in some task, it is no narrower than a parent.
// The gateway gives a sub-agent or a tool proxy its own.
func (r *role) fullAuthority() string {
	if r.hop || r.host != nil {
		return ""
	}
	for _, parent := range r.parents {
		if slices.ContainsFunc(r.runs, func(in *run) bool { return parent.in(in).within(r.in(in)) }) {
			return fmt.Sprintf("in the recorded tasks, %s needed nothing that %s did not", parent.name(), r.name())
		}
	}
	return ""
}

func (r *role) name() string { return nameable(cmp.Or(r.actor, "agent")) }

// nameable replaces what a configuration file cannot hold.
var nameable = strings.NewReplacer("\uFFFD", "_", "\x00", "_").Replace
