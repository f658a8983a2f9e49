package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// Suggest returns a profile for each actor or, where sharing one would widen
// some parent, for each chain of actors.
func (h *History) Suggest() (*zanjir.Suggestion, error) {
	roles := h.roles(false)
	if fits, _ := h.learn(roles); !fits {
		roles = h.roles(true)
		if _, err := h.learn(roles); err != nil {
			return nil, err
		}
	}
	s := &zanjir.Suggestion{Denied: []zanjir.Denial{}}
	namesakes := map[string]int{}
	taken := map[string]bool{}
	for _, r := range roles {
		if !r.hop {
			namesakes[r.actor]++
		}
	}
	for _, r := range roles {
		s.Denied = append(s.Denied, r.denials()...)
		if r.hop {
			continue
		}
		p := zanjir.SuggestedProfile{
			Name: r.name(), Actor: r.actor, Allow: compact(r.allow), Ask: compact(r.ask),
			FullAuthority: r.fullAuthority(), Unused: compact(r.unused()), Notes: r.allNotes(roles),
		}
		if namesakes[r.actor] > 1 && r.parents != nil {
			p.Name = r.parents[0].name() + "/" + p.Name
			p.Under = r.under
		}
		base := p.Name
		for n := 2; taken[p.Name]; n++ {
			p.Name = fmt.Sprintf("%s-%d", base, n)
		}
		taken[p.Name] = true
		s.Profiles = append(s.Profiles, p)
	}
	s.YAML = asYAML(s)
	return s, nil
}

func (r *role) unused() permission.Set {
	used := map[string]bool{}
	for _, g := range r.grants {
		for i := range g.used {
			used[g.held[i].String()] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(r.heldAll), func(p permission.Permission) bool { return used[p.String()] })
}

// allNotes takes in those of the tool proxies that a role called.
func (r *role) allNotes(roles []*role) []string {
	notes := sortedKeys(r.notes)
	for _, other := range roles {
		if other.hop && other.parents[0] == r {
			notes = append(notes, sortedKeys(other.notes)...)
		}
	}
	budgets := map[string]bool{}
	for _, g := range r.grants {
		for _, m := range g.Meters {
			budgets[m.Budget.String()] = true
		}
	}
	if len(budgets) > 0 {
		notes = append(notes, "its budgets are not carried over: "+strings.Join(sortedKeys(budgets), ", "))
	}
	return notes
}

func (r *role) denials() (list []zanjir.Denial) {
	index := map[zanjir.Denial]int{}
	for _, g := range r.grants {
		for _, key := range sortedKeys(g.denials) {
			d := g.denials[key]
			like := d.Denial
			like.Count = 0
			like.Admitted = r.admits(d)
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

// admits reports whether a role has the authority for want of which a request was denied.
func (r *role) admits(d *denial) bool {
	switch refusal.Code(d.Reason) {
	case refusal.ScopeNotGranted:
		return slices.Concat(r.allow, r.ask).Matches(d.Scope, d.fields)
	case refusal.ApprovalPending, refusal.ApprovalRefused:
		return r.allow.Matches(d.Scope, d.fields)
	default:
		return false
	}
}

// asYAML quotes whatever an agent chose, or keeps it to one line of a comment.
func asYAML(s *zanjir.Suggestion) string {
	var b strings.Builder
	comment := func(indent, format string, args ...any) {
		fmt.Fprintf(&b, "%s# %s\n", indent, plain.Line(fmt.Sprintf(format, args...)))
	}
	list := func(key string, texts []string) {
		if len(texts) > 0 {
			fmt.Fprintf(&b, "    %s:\n", key)
		}
		for _, text := range texts {
			fmt.Fprintf(&b, "      - %q\n", text)
		}
	}
	b.WriteString("profiles:\n")
	for _, p := range s.Profiles {
		fmt.Fprintf(&b, "  %q:\n", p.Name)
		if p.Under != nil {
			comment("    ", "for %s under %s", p.Actor, strings.Join(p.Under, " > "))
		}
		list("allow", p.Allow)
		if len(p.Allow) == 0 {
			b.WriteString("    allow: []\n")
		}
		list("ask", p.Ask)
		if p.FullAuthority != "" {
			fmt.Fprintf(&b, "    full_authority: %q\n", p.FullAuthority)
		}
		for _, note := range p.Notes {
			comment("    ", "%s", note)
		}
		for _, text := range p.Unused {
			comment("    ", "unused: %s", text)
		}
	}
	if len(s.Denied) > 0 {
		b.WriteString("\n# Denied, and so not learned from:\n")
	}
	for _, d := range s.Denied {
		what := strings.TrimSpace(d.Target + " " + d.Scope)
		if d.Needed != "" {
			what = d.Needed
		}
		comment("", "  ×%d %s: %s (%s)", d.Count, d.Actor, what, d.Reason)
		if d.Admitted {
			comment("", "    ADMITTED above all the same: another grant of this actor held that, and used it")
		}
	}
	return b.String()
}
