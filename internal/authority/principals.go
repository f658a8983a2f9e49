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

// changePrincipal stores what change makes of a principal.
func (a *Admin) changePrincipal(ctx context.Context, c identity.Caller, name string, change func(*ledger.Tx, *task.System, *task.PrincipalSet) error) (*zanjir.Principal, error) {
	var answer zanjir.Principal
	err := a.ledger.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		p, err := principal(system, name)
		if err != nil {
			return err
		}
		set := p.PrincipalSet
		set.By = c.Name()
		set.Reason = ""
		if err := change(tx, system.State.System, &set); err != nil {
			return err
		}
		err = system.Add(&set)
		answer = view.Principal(system.State.System.Named(name))
		return err
	})
	return &answer, err
}

// SetPrincipal changes a role or a ceiling, and revokes the tasks that exceed the new ceiling.
func (a *Admin) SetPrincipal(ctx context.Context, c identity.Caller, name string, r zanjir.PrincipalChange) (*zanjir.Principal, error) {
	var revoked zanjir.Ended
	answer, err := a.changePrincipal(ctx, c, name, func(tx *ledger.Tx, system *task.System, set *task.PrincipalSet) error {
		role, err := identity.ParseRole(cmp.Or(r.Role, set.Role))
		if err = cmp.Or(notLocal(set), err); err != nil {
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
		if err != nil {
			return err
		}
		set.Ceiling = ceiling.Strings()
		ending := task.Ending{Grant: task.Root, By: c.Name(), Reason: "the ceiling of " + set.Name + " was lowered"}
		return a.tasks.revokeTasks(ctx, tx, set.Name, ending, &revoked, func(s *task.State) bool { return exceeds(s.Grant(task.Root), set.Ceiling) })
	})
	answer.Revoked = revoked.Tasks
	return answer, err
}

func otherAdmin(system *task.System, name string) bool {
	for _, p := range system.Principals {
		if p.Name != name && p.Provider == "" && p.Role == string(identity.Admin) && !p.Disabled {
			return true
		}
	}
	return false
}

// EnablePrincipal undoes a principal's revocation, but not that of its tasks.
func (a *Admin) EnablePrincipal(ctx context.Context, c identity.Caller, name string) (*zanjir.Principal, error) {
	return a.changePrincipal(ctx, c, name, func(_ *ledger.Tx, _ *task.System, set *task.PrincipalSet) error {
		set.Disabled = false
		return nil
	})
}

// RotateKey gives a principal a new key. Only an admin may: if a key could
// replace itself, its thief could lock its owner out. The home's owner may have
// the server run programs, so no other admin gets a key of that principal.
// It shows the key to offer before the commit.
func (a *Admin) RotateKey(ctx context.Context, c identity.Caller, name string, r zanjir.KeyRotation, offer func(principal, key string)) (*zanjir.Principal, error) {
	overlap, err := span("overlap", r.Overlap)
	if err != nil {
		return nil, err
	}
	key := token.NewKey()
	var answer zanjir.Principal
	err = a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		p, err := principal(system, name)
		if err != nil {
			return err
		} else if err := notLocal(&p.PrincipalSet); err != nil {
			return err
		} else if p.Name == system.State.System.Owner && p.Name != c.Name() {
			return refusal.New(refusal.Forbidden, "%s is the owner, whose key no other admin may have: on the server's host, make owner.key an empty file and restart. If the key has leaked, `zanjir revoke` the principal first", p.Name)
		}
		entry := &task.KeyIssued{Principal: p.Name, Key: task.HashOf(key), By: c.Name()}
		answer = view.Principal(p)
		if overlap > 0 {
			entry.OthersUntil = system.Now.Add(overlap)
		}
		offer(p.Name, key)
		return system.Add(entry)
	})
	answer.Key = key
	return &answer, err
}

// EnsureOwner adds the first admin if there is no principal yet or, if reissue is
// set, gives that admin a new key. It passes the key to save before the commit,
// so that a crash cannot leave an owner whose key nobody has.
func (a *Admin) EnsureOwner(ctx context.Context, name string, reissue bool, save func(key string) error) (owner string, err error) {
	const by = "the server"
	err = a.ledger.Transact(ctx, func(_ *ledger.Tx, system *ledger.Writer) error {
		owner = system.State.System.Owner
		if owner != "" && !reissue {
			return nil
		}
		if owner == "" {
			set, err := newPrincipal(name, identity.Admin, []string{"*"}, by)
			if err != nil {
				return err
			}
			if err := system.Add(set); err != nil {
				return err
			}
			owner = name
		}
		key := token.NewKey()
		if err := save(key); err != nil {
			return err
		}
		return system.Add(&task.KeyIssued{Principal: owner, Key: task.HashOf(key), By: by})
	})
	return owner, err
}
