package task

import (
	"slices"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Sets reads the two lists of permissions, and refuses terms that no grant may have.
func (t *Terms) Sets() (allow, ask permission.Set, err error) {
	if len(t.Allow)+len(t.Ask) > permission.MaxPermissions {
		return nil, nil, permission.TooMany()
	}
	if len(t.Budget) > permission.MaxBudgets {
		return nil, nil, refusal.New(refusal.TooLarge, "a grant has at most %d budgets", permission.MaxBudgets)
	}
	all, err := permission.ParseSet(slices.Concat(t.Allow, t.Ask))
	if err != nil {
		return nil, nil, err
	}
	if i := slices.IndexFunc(all, permission.Permission.Wildcard); i >= 0 {
		return nil, nil, refusal.New(refusal.InvalidRequest, "%s was not expanded", all[i])
	}
	allow = slices.Clip(all[:len(t.Allow)])
	ask = all[len(t.Allow):]
	if i := slices.IndexFunc(ask, allow.Covers); i >= 0 {
		return nil, nil, refusal.New(refusal.InvalidRequest, "ask holds %s, which allow already covers, so nobody would ever be asked: narrow allow, or drop it from ask", ask[i])
	}
	return allow, ask, nil
}

func checkOpened(o *Opened, now Time) error {
	allow, ask, err := o.Sets()
	if err != nil {
		return err
	}
	ceiling, err := permission.ParseSet(o.Ceiling)
	if err != nil {
		return err
	}
	if over := slices.Concat(allow, ask).Outside(ceiling); len(over) > 0 {
		return notSubset(over[0], "is above the ceiling of "+o.Principal+": ask for less, or have an admin raise it with `zanjir principal set`")
	}
	if o.Expires <= now {
		return refusal.New(refusal.InvalidRequest, "the task would expire as it opens: give a longer ttl")
	}
	return nil
}

func (s *State) checkGranted(g *Granted, now Time) error {
	parent, r := s.acting(g.Parent, g.Step, now)
	if r != nil {
		return r
	}
	if err := s.checkHosted(g, parent); err != nil {
		return err
	}
	allow, ask, err := g.Sets()
	if err != nil {
		return err
	}
	if over := allow.Outside(parent.allow); len(over) > 0 {
		return notSubset(over[0], "is more than "+parent.Actor+" may use outright: a child can only hold part of what its parent does")
	}
	if over := ask.Outside(slices.Concat(parent.allow, parent.ask)); len(over) > 0 {
		return notSubset(over[0], "is more than "+parent.Actor+" holds: a child can only hold part of what its parent does")
	}
	if g.FullAuthority == "" && !parent.Narrows(allow, ask) {
		return refusal.New(refusal.NotNarrower, "%s would hold all that %s does: leave something out, or state why with full_authority (--full-authority REASON)", g.Actor, parent.Actor)
	}
	// A tool proxy has no key, and its grant lasts for one call.
	if parent.Key != "" && g.Key == "" && g.ForAction == 0 {
		return refusal.New(refusal.NotSubset, "%s is bound to a key, so %s must be too", parent.Actor, g.Actor)
	}
	if g.Expires > parent.Expires {
		return refusal.New(refusal.NotSubset, "%s would outlive %s", g.Actor, parent.Actor)
	}
	return nil
}

func notSubset(p permission.Permission, why string) error {
	return refusal.New(refusal.NotSubset, "%.500s %s", p, why)
}
