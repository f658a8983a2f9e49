package authority

import (
	"cmp"
	"context"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/timespan"
)

// Enrol records a provider's principal as it stands at a login.
func (a *Authority) Enrol(ctx context.Context, s oidc.Standing) error {
	set, err := newPrincipal(s.Principal, identity.Role(s.Role), s.Ceiling, "oidc."+s.Provider)
	if err != nil {
		return refusal.New(refusal.Forbidden, "oidc.%s must name this principal by another claim, since %v", s.Provider, err)
	}
	set.Provider = s.Provider
	set.Account = s.Account
	return a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		if current, err := identity.Enrolled(system.State.System, s); current || err != nil {
			return err
		}
		if old := system.State.System.Principals[s.Principal]; old != nil {
			set.Pseudonym = old.Pseudonym
			set.Account = cmp.Or(old.Account, s.Account)
		}
		return system.Add(set)
	})
}

// notLocal refuses a change to a principal that only its provider's rules decide.
// A key for one would outlast its account with the issuer.
func notLocal(p *task.PrincipalSet) error {
	if p.Provider == "" {
		return nil
	}
	return refusal.New(refusal.Conflict, "%s signs in through oidc.%s and has no key: its role and ceiling are set by the rules there, in zanjir.yaml", p.Name, p.Provider)
}

// vouch completes an opening with who asks for it. A login is mapped again, under
// the system's lock, so that no task slips between a reload and ApplyRules.
func (a *Authority) vouch(o *task.Opened, c identity.Caller, p *task.Principal) (err error) {
	o.Principal = p.Name
	o.Pseudonym = p.Pseudonym
	o.Ceiling = p.Ceiling
	if c.Login != nil {
		o.Issuer = c.Login.Issuer
		o.Subject = c.Login.Subject
		o.Claims = c.Login.Claims
		o.Ceiling, err = a.earned(o)
	}
	return err
}

// earned returns the ceiling that today's rules give the login which opened a task.
func (a *Authority) earned(o *task.Opened) ([]string, error) {
	s, err := a.config().OIDC.Map(oidc.Login{Issuer: o.Issuer, Subject: o.Subject, Claims: o.Claims})
	if err == nil && s.Principal != o.Principal {
		return nil, refusal.New(refusal.Conflict, "the rules of oidc.%s have just changed: try again", s.Provider)
	}
	return s.Ceiling, err
}

func exceeds(root *task.Grant, ceiling []string) bool {
	set, err := permission.ParseSet(ceiling)
	return err != nil || !slices.Concat(root.Allow(), root.Ask()).Within(set)
}

// ApplyRules revokes the open tasks whose logins could no longer open them under
// the catalog in force, as lowering any ceiling does. It returns their ids.
func (a *Authority) ApplyRules(ctx context.Context) ([]string, error) {
	enrolled := map[string]bool{}
	// Once this has had the system's lock, every task that the old rules allowed is in the list.
	err := a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		for name, p := range system.State.System.Principals {
			if p.Provider != "" {
				enrolled[name] = true
			}
		}
		return nil
	})
	if err != nil || len(enrolled) == 0 {
		return nil, err
	}
	now := a.ledger.Now()
	match := taskMatch{
		// This runs at each start, so it does not load every task that ever expired.
		listed: func(t task.Summary) bool { return enrolled[t.Principal] && now.Sub(t.Expires) < timespan.Day },
		loaded: func(s *task.State) bool {
			ceiling, err := a.earned(s.Task)
			return err != nil || exceeds(s.Grant(task.Root), ceiling)
		},
	}
	const reason = "the rules under oidc no longer give its login what it holds"
	var ended zanjir.Ended
	err = a.revokeTasks(ctx, match, task.Ending{Grant: task.Root, By: byServer, Reason: reason}, &ended)
	return ended.Tasks, err
}
