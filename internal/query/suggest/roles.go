package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A role is the grants that share one profile.
type role struct {
	actor string
	// under is the chain of actors above it, if roles are told apart by that.
	under []string
	// hop marks a tool proxy. It has no profile, but takes a part of its caller's.
	hop     bool
	grants  []*grant
	parents []*role
	// heldAllow and heldAll are what any of its grants held.
	heldAllow, heldAll permission.Set

	allow, ask permission.Set
	notes      map[string]bool
}

// roles sorts the grants by actor or, with byChain, by the actors above them too.
func (h *History) roles(byChain bool) (roles []*role) {
	type key struct {
		actor, hopScopes string
		parent           *role
	}
	found := map[key]*role{}
	of := map[*grant]*role{}
	for _, g := range h.grants {
		k := key{actor: g.Actor}
		parent := of[g.parent]
		if g.ForAction != 0 {
			k.hopScopes = fmt.Sprint(scopes(g.held))
		}
		if byChain || g.ForAction != 0 {
			k.parent = parent
		}
		r := found[k]
		if r == nil {
			r = &role{actor: g.Actor, hop: g.ForAction != 0, notes: map[string]bool{}}
			found[k] = r
			roles = append(roles, r)
			if byChain && parent != nil {
				r.under = append(slices.Clip(parent.under), parent.actor)
			}
		}
		of[g] = r
		r.grants = append(r.grants, g)
		if parent != nil && !slices.Contains(r.parents, parent) {
			r.parents = append(r.parents, parent)
		}
	}
	for _, r := range roles {
		r.heldAllow = r.union(func(g *grant) permission.Set { return g.Allow() })
		r.heldAll = r.union(func(g *grant) permission.Set { return g.held })
	}
	return roles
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

// ownUse returns what a role's own actions need.
func (h *History) ownUse(r *role) (allow, ask permission.Set) {
	families := map[string]map[string]use{}
	named := map[scopedField]bool{}
	for _, g := range r.grants {
		maps.Copy(named, g.named)
		for spelled, u := range g.uses {
			key := fmt.Sprintf("%t %q", u.ask, u.under)
			for _, f := range u.values {
				key += " " + f.Name
			}
			if families[key] == nil {
				families[key] = map[string]use{}
			}
			families[key][spelled] = u
		}
	}
	for uses := range maps.Values(families) {
		var u use
		var rows []permission.Fields
		for _, spelled := range sortedKeys(uses) {
			u = uses[spelled]
			rows = append(rows, u.values)
		}
		var columns []int
		for c := range u.values {
			columns = append(columns, c)
		}
		for n := range named {
			if n.scope == u.under.Scope && !slices.ContainsFunc(u.values, func(f permission.Field) bool { return f.Name == n.field }) {
				r.notes[fmt.Sprintf("%s is not always limited by %s, which some request left out or made too long to record", n.scope, n.field)] = true
			}
		}
		if !h.loads(u.under) {
			r.notes[fmt.Sprintf("%s was used and is left out, as today's catalog has no such scope or field", u.under)] = true
			continue
		}
		set := family{h, u.under, u.ask, r.notes}.learn(rows, columns)
		if u.ask {
			ask = append(ask, set...)
		} else {
			allow = append(allow, set...)
		}
	}
	return allow, ask
}

// add gives a role more, and reports whether it lacked any of it.
func (r *role) add(allow, ask permission.Set) (grew bool, err error) {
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

// learn gives each role its own use and its descendants'. It reports false if
// some actor would so gain what it never held.
func (h *History) learn(roles []*role) (fits bool, err error) {
	for _, r := range roles {
		if _, err := r.add(h.ownUse(r)); err != nil {
			return false, err
		}
	}
	// Actors may spawn one another in a ring, so this goes on until nothing changes.
	for changed := true; changed; {
		changed = false
		for _, r := range slices.Backward(roles) {
			for _, parent := range r.parents {
				grew, err := parent.add(r.allow, r.ask)
				if err != nil {
					return false, err
				}
				changed = changed || grew
			}
		}
	}
	for _, r := range roles {
		if r.hop {
			r.allow = r.parents[0].allow.InScopes(scopes(r.heldAll)...)
		}
	}
	return !slices.ContainsFunc(roles, func(r *role) bool {
		// A profile with a reason and no lists stands for all that the parent has.
		inherits := r.empty() && r.fullAuthority() != "" && slices.ContainsFunc(r.parents, func(parent *role) bool { return !parent.empty() })
		return inherits || !r.allow.Within(r.heldAllow) || !r.ask.Within(r.heldAll)
	}), nil
}

func (r *role) empty() bool { return len(r.allow)+len(r.ask) == 0 }

// fullAuthority returns the reason that a role needs if it is no narrower than a parent.
func (r *role) fullAuthority() string {
	for _, parent := range r.parents {
		if !r.hop && parent.allow.Within(r.allow) && parent.ask.Within(slices.Concat(r.allow, r.ask)) {
			return fmt.Sprintf("in the recorded tasks, %s needed nothing that %s did not", parent.name(), r.name())
		}
	}
	return ""
}

func (r *role) name() string {
	return strings.NewReplacer("\uFFFD", "_", "\x00", "_").Replace(cmp.Or(r.actor, "agent"))
}
