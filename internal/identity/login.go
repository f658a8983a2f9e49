package identity

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A Login is a principal's proof by an outside issuer. Its role and ceiling are
// those of its own claims, whatever other JWTs of that principal have earned.
type Login struct {
	oidc.Login
	Ceiling []string
}

// Ceiling returns the most that the caller's tasks may hold.
func (c Caller) Ceiling(p *task.Principal) []string {
	if c.Login != nil {
		return c.Login.Ceiling
	}
	return p.Ceiling
}

func (a *Authenticator) byJWT(ctx context.Context, text string) (Caller, error) {
	login, err := a.Verifier.Verify(ctx, a.Providers(), text)
	if r, ok := errors.AsType[*refusal.Error](err); ok && r.Code == refusal.Unauthenticated {
		return Caller{}, a.stranger(r)
	} else if err != nil {
		return Caller{}, err
	}
	return a.Admit(ctx, login)
}

// Admit returns the caller that a verified login maps to. A principal is added
// at its first login, so that it can be listed, traced and revoked like any other.
func (a *Authenticator) Admit(ctx context.Context, login oidc.Login) (Caller, error) {
	standing, err := a.Providers().Map(login)
	if err != nil {
		return Caller{}, err
	}
	var current bool
	unread := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) { current, err = Enrolled(s.System, standing) })
	if err = cmp.Or(unread, err); err == nil && !current {
		err = a.Recorder.Enrol(ctx, standing)
	}
	if err != nil {
		return Caller{}, err
	}
	return loggedIn(login, standing), nil
}

func loggedIn(login oidc.Login, s oidc.Standing) Caller {
	return Caller{Principal: s.Principal, Role: Role(s.Role), Login: &Login{login, s.Ceiling}}
}

// Enrolled reports whether a principal is on record as it now stands. It refuses
// one that is revoked, or that is not the provider's to vouch for.
func Enrolled(s *task.System, standing oidc.Standing) (bool, error) {
	switch p := s.Principals[standing.Principal]; {
	case p == nil:
		return false, nil
	case p.Provider != standing.Provider:
		owner := "has a key"
		if p.Provider != "" {
			owner = "belongs to oidc." + p.Provider
		}
		return false, refusal.New(refusal.Conflict, "oidc.%s maps this JWT to %s, which %s: give the rule's name another kind or prefix", standing.Provider, p.Name, owner)
	case p.Disabled:
		return false, Disabled(p)
	case p.Account != "" && standing.Account != "" && p.Account != standing.Account:
		return false, refusal.New(refusal.Forbidden, "%s is another account's at oidc.%s: if the address has changed hands, "+
			"an admin can free it with `zanjir revoke %[1]s` and then `zanjir principal enable %[1]s`", p.Name, p.Provider)
	default:
		bound := p.Account != "" || standing.Account == ""
		return bound && p.Role == standing.Role && slices.Equal(p.Ceiling, standing.Ceiling), nil
	}
}
