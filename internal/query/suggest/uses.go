package suggest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// lists are a profile's permissions.
type lists struct{ allow, ask permission.Set }

func (l lists) with(ask bool, more ...permission.Permission) lists {
	if ask {
		l.ask = append(l.ask, more...)
	} else {
		l.allow = append(l.allow, more...)
	}
	return l
}

func (l lists) all() permission.Set { return slices.Concat(l.allow, l.ask) }

func (l lists) size() int { return len(l.allow) + len(l.ask) }

func (l lists) within(outer lists) bool {
	return l.allow.Within(outer.allow) && l.ask.Within(outer.all())
}

// in returns the lists as they are with a task's parameters.
func (l lists) in(r *run) lists { return lists{r.fillAll(l.allow), r.fillAll(l.ask)} }

// own returns what a role needs for its own actions, and what the options keep of what it held.
func (b binder) own() (l lists) {
	families := map[string]map[string]use{}
	named := map[scopedField]bool{}
	for _, g := range b.role.grants {
		maps.Copy(named, g.named)
		for _, u := range g.uses {
			if b.keeps(u.under.Scope) {
				continue
			}
			if b.options.KeepReads && u.under.Scope == catalog.WebRead {
				b.keep(&l, g, b.onItsHost(u), u.ask)
				continue
			}
			u = b.bindUse(g.run, u)
			key := fmt.Sprintf("%t %q", u.ask, u.under)
			for _, f := range u.values {
				key += " " + f.Name
			}
			if families[key] == nil {
				families[key] = map[string]use{}
			}
			families[key][spell(u.under.Scope, u.values)] = u
		}
	}
	for uses := range maps.Values(families) {
		b.learnFamily(&l, uses, named)
	}
	if !b.role.hop {
		b.keepHeld(&l)
	}
	return l
}

// keeps reports whether a scope's permissions stay as they were held.
func (h *History) keeps(scope string) bool {
	return h.options.KeepReads && scope != catalog.WebRead && h.config.Effect(scope) == catalog.Read
}

// onItsHost returns the permission that admitted a use, cut to that use's host.
func (h *History) onItsHost(u use) permission.Permission {
	for _, f := range u.values {
		if f.Name != "host" {
			continue
		}
		if p := limited(u.under, permission.Pattern{Field: f.Name, Text: f.Values[0].Text}); h.loads(p) {
			return p
		}
	}
	return u.under
}

func (b binder) keepHeld(l *lists) {
	// Grants of one task that hold the same share one list.
	seen := map[*permission.Permission]bool{}
	for _, g := range b.role.grants {
		if len(g.held) == 0 || seen[&g.held[0]] {
			continue
		}
		seen[&g.held[0]] = true
		for i, p := range g.held {
			if kept := b.keeps(p.Scope); (kept || b.options.AskRest) && b.loads(p) {
				b.keep(l, g, p, !kept || i >= len(g.Allow()))
			}
		}
	}
}

func (b binder) keep(l *lists, g *grant, p permission.Permission, ask bool) {
	p, _ = b.bind(g.run, p, p, ask)
	*l = l.with(ask, p)
}

func (b binder) learnFamily(l *lists, uses map[string]use, named map[scopedField]bool) {
	notes := b.role.notes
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
		has := func(f permission.Field) bool { return f.Name == n.field }
		if n.scope == u.under.Scope && !slices.ContainsFunc(u.values, has) {
			notes[fmt.Sprintf("%s is not always limited by %s, which some request left out or made too long to record",
				n.scope, n.field)] = true
		}
	}
	if !b.loads(u.under) {
		notes[fmt.Sprintf("%s was used and is left out, as today's catalog has no such scope or field", u.under)] = true
		return
	}
	*l = l.with(u.ask, family{b.History, u.under, u.ask, notes}.learn(rows, columns)...)
}
