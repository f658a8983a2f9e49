package authority

import (
	"cmp"
	"context"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
	"github.com/zanjir/zanjir/internal/token"
)

func principal(system *ledger.Writer, name string) (*task.Principal, error) {
	if p := system.State.System.Named(name); p != nil {
		return p, nil
	}
	return nil, identity.NoPrincipal(name)
}

func (a *Admin) ceiling(texts []string) (permission.Set, error) {
	if slices.ContainsFunc(texts, token.In) {
		return nil, refusal.New(refusal.InvalidRequest, "a permission holds a zanjir token or key, which must not be recorded")
	}
	return permission.ExpandCeiling(texts, a.config())
}

func newPrincipal(name string, role identity.Role, ceiling []string, by string) (*task.PrincipalSet, error) {
	if err := task.CheckName(name); err != nil {
		return nil, err
	}
	return &task.PrincipalSet{Name: name, Role: string(role), Ceiling: ceiling, Pseudonym: task.PseudonymKind + token.Random(16), By: by}, nil
}

// AddPrincipal adds a principal, and returns it with its key.
func (a *Admin) AddPrincipal(ctx context.Context, c identity.Caller, r zanjir.PrincipalRequest) (*zanjir.Principal, error) {
	role, err := identity.ParseRole(cmp.Or(r.Role, string(identity.Member)))
	if err != nil {
		return nil, err
	}
	ceiling, err := a.ceiling(r.Allow)
	if err != nil {
		return nil, err
	}
	set, err := newPrincipal(r.Name, role, ceiling.Strings(), c.Name())
	if err != nil {
		return nil, err
	}
	key := token.NewKey()
	var answer zanjir.Principal
	err = a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		if system.State.System.Named(r.Name) != nil {
			return refusal.New(refusal.Conflict, "%s exists already: change it with `zanjir principal set`", r.Name)
		}
		if err := system.Add(set); err != nil {
			return err
		}
		answer = view.Principal(system.State.System.Named(r.Name))
		return system.Add(&task.KeyIssued{Principal: r.Name, Key: task.HashOf(key), By: c.Name()})
	})
	answer.Key = key
	return &answer, err
}

// SetPrincipal changes a role or a ceiling, and revokes the tasks that exceed the new ceiling.
func (a *Admin) SetPrincipal(
	ctx context.Context, c identity.Caller, name string, r zanjir.PrincipalChange,
) (*zanjir.Principal, error) {
	var answer zanjir.Principal
	err := a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		p, err := principal(system, name)
		if err != nil {
			return err
		}
		set := changed(p, c)
		if err := a.amend(set, system.State.System, r); err != nil {
			return err
		}
		err = system.Add(set)
		answer = view.Principal(system.State.System.Named(name))
		return err
	})
	if err != nil || r.Allow == nil {
		return &answer, err
	}
	match := taskMatch{
		principal: answer.Name,
		loaded:    func(s *task.State) bool { return exceeds(s.Grant(task.Root), answer.Ceiling) },
	}
	ending := task.Ending{Grant: task.Root, By: c.Name(), Reason: "the ceiling of " + answer.Name + " was lowered"}
	var revoked zanjir.Ended
	err = a.tasks.revokeTasks(ctx, match, ending, &revoked)
	answer.Revoked = revoked.Tasks
	return &answer, err
}

// changed begins the entry of a change to p.
func changed(p *task.Principal, c identity.Caller) *task.PrincipalSet {
	set := p.PrincipalSet
	set.By = c.Name()
	set.Reason = ""
	return &set
}

func (a *Admin) amend(set *task.PrincipalSet, system *task.System, r zanjir.PrincipalChange) error {
	if err := notLocal(set); err != nil {
		return err
	}
	role, err := identity.ParseRole(cmp.Or(r.Role, set.Role))
	if err != nil {
		return err
	}
	if set.Role == string(identity.Admin) && role != identity.Admin && !otherAdmin(system, set.Name) {
		return refusal.New(refusal.Conflict, "%s is the only admin: make another first", set.Name)
	}
	set.Role = string(role)
	if r.Allow == nil {
		return nil
	}
	ceiling, err := a.ceiling(*r.Allow)
	set.Ceiling = ceiling.Strings()
	return err
}

func otherAdmin(system *task.System, name string) bool {
	for _, p := range system.Principals {
		if p.Name != name && identity.IsAdmin(p) {
			return true
		}
	}
	return false
}

// EnablePrincipal undoes a principal's revocation, but not that of its tasks or its keys.
// It returns a new key, unless that is the owner's and the caller is someone else.
func (a *Admin) EnablePrincipal(ctx context.Context, c identity.Caller, name string) (*zanjir.Principal, error) {
	var answer zanjir.Principal
	err := a.tasks.hooks.OwnerKey.Transact(ctx, func(system *ledger.Writer, offer func(string) error) error {
		p, err := principal(system, name)
		if err != nil {
			return err
		}
		set := changed(p, c)
		set.Disabled = false
		if p.Disabled {
			set.Account = "" // The next to sign in with its address has it.
		}
		if err := system.Add(set); err != nil {
			return err
		}
		answer = view.Principal(system.State.System.Named(name))
		if !p.Disabled || p.Provider != "" {
			return nil
		}
		key := token.NewKey()
		isOwner := p.Name == system.State.System.Owner
		if isOwner {
			if err := offer(key); err != nil {
				return err
			}
		}
		if !isOwner || p.Name == c.Name() {
			answer.Key = key
		}
		return system.Add(&task.KeyIssued{Principal: p.Name, Key: task.HashOf(key), By: c.Name()})
	})
	return &answer, err
}

// RotateKey gives a principal a new key. Only an admin may: if a key could
// replace itself, its thief could lock its owner out. The home's owner may have
// the server run programs, so no other admin gets a key of that principal.
func (a *Admin) RotateKey(
	ctx context.Context, c identity.Caller, name string, r zanjir.KeyRotation,
) (*zanjir.Principal, error) {
	overlap, err := span("overlap", r.Overlap)
	if err != nil {
		return nil, err
	}
	key := token.NewKey()
	file := a.tasks.hooks.OwnerKey
	var answer zanjir.Principal
	err = file.Transact(ctx, func(system *ledger.Writer, offer func(string) error) error {
		p, err := principal(system, name)
		if err != nil {
			return err
		}
		if err := notLocal(&p.PrincipalSet); err != nil {
			return err
		}
		isOwner := p.Name == system.State.System.Owner
		if isOwner && p.Name != c.Name() {
			return refusal.New(refusal.Forbidden, "%s is the owner, whose key no other admin may have: "+
				"on the server's host, make owner.key an empty file and restart. "+
				"If the key has leaked, `zanjir revoke` the principal", p.Name)
		}
		entry := &task.KeyIssued{Principal: p.Name, Key: task.HashOf(key), By: c.Name()}
		answer = view.Principal(p)
		if overlap > 0 {
			entry.OthersUntil = system.Now.Add(overlap)
		}
		if isOwner && file.Exists() {
			_ = offer(key) // The caller gets the key either way.
		}
		return system.Add(entry)
	})
	answer.Key = key
	return &answer, err
}
