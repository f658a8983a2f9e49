// Package identity says who is calling, and what that caller may see and do.
//
// A key, or a JWT of a configured issuer, proves a principal, which opens tasks and
// asks questions but passes no door. A token proves a grant, which passes doors and
// delegates but asks nothing about others. A bound grant's token proves nothing
// without a proof of its key.
package identity

import (
	"errors"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A Role includes all that the roles before it may do.
type Role string

// The roles, least first.
const (
	// Member opens, reads, approves and revokes its own tasks.
	Member Role = "member"
	// Auditor also reads all tasks.
	Auditor Role = "auditor"
	// Responder also revokes and approves in all tasks.
	Responder Role = "responder"
	// Admin also manages principals, secrets and the server.
	Admin Role = "admin"
)

// ParseRole reads a role's name.
func ParseRole(name string) (Role, error) {
	if !slices.Contains(task.Roles, name) {
		return "", refusal.New(refusal.InvalidRequest, "there is no role %.40q: choose member, auditor, responder or admin", name)
	}
	return Role(name), nil
}

// A Caller is a principal with its role or, if Holder is set, a grant.
type Caller struct {
	// Principal is, for a grant, its task's.
	Principal string
	Role      Role
	Holder    *Holder
	// Key is the hash of the key that proved the principal, if one did.
	Key task.Hash
	// Login is set if a JWT proved the principal.
	Login *Login
}

// A Holder is the bearer of a known token. Its grant may have ended: that is
// decided, and recorded, under the task's lock.
type Holder struct {
	Task                 task.ID
	Grant                task.Ref
	Token                task.Hash
	Principal, Pseudonym string
	// Key is the thumbprint of the key that the grant is bound to, if it is, and
	// Proof is then what the request showed of it.
	Key   string
	Proof *Proof
	// Host is the token's own grant. Place may move Grant below it, to a sub-agent's, and sets Placement.
	Host      task.Ref
	Placement task.Placement

	// launcher is the hash of the key of the nearest launcher, and watched says that it is the grant's own.
	launcher task.Hash
	watched  bool
}

// AsHost returns the holder as if it were the agent itself, for what is no action.
func (h Holder) AsHost() Holder {
	h.Grant = h.Host
	h.Placement = task.Placement{Age: task.Ageless}
	return h
}

// Name is how the caller is named in the record.
func (c Caller) Name() string {
	if c.Holder != nil {
		return c.Holder.Task.Name(task.GrantPrefix, c.Holder.Grant)
	}
	return c.Principal
}

// Is reports whether the caller is a principal with the role, or a higher one.
func (c Caller) Is(least Role) bool {
	return c.Holder == nil && slices.Index(task.Roles, string(c.Role)) >= slices.Index(task.Roles, string(least))
}

// Require refuses a caller for whom Is is false.
func (c Caller) Require(least Role) error {
	switch {
	case c.Is(least):
		return nil
	case c.Holder != nil:
		return refusal.New(refusal.Forbidden, "this needs a principal's key, not a grant's token: call it from outside the run")
	default:
		return refusal.New(refusal.Forbidden, "this needs the role %s, and %s has the role %s", least, c.Principal, c.Role)
	}
}

// Reads reports whether the caller may see the tasks of a principal.
func (c Caller) Reads(principal string) bool {
	return c.Is(Auditor) || c.Is(Member) && c.Principal == principal
}

// Controls reports whether the caller may end and approve in the tasks of a principal.
func (c Caller) Controls(principal string) bool {
	return c.Is(Responder) || c.Is(Member) && c.Principal == principal
}

// ExplainPruned turns the error of a pruned task into the answer for a principal, who
// learns of the task only if it may read it. Other errors pass.
func (c Caller) ExplainPruned(err error) error {
	pruned, ok := errors.AsType[*ledger.PrunedError](err)
	switch {
	case !ok:
		return err
	case c.Reads(pruned.Principal):
		return refusal.New(refusal.NotFound, "%v", pruned)
	default:
		return ledger.NoTask(pruned.ID)
	}
}

// NoPrincipal is the refusal of a name that no principal has.
func NoPrincipal(name string) error {
	return refusal.New(refusal.NotFound, "there is no principal %.100q: `zanjir principal list` lists them", name)
}

// IsAdmin reports whether p is an admin in good standing. An issuer's
// principals do not count: they may have no way to sign in.
func IsAdmin(p *task.Principal) bool { return Role(p.Role) == Admin && !p.Disabled && p.Provider == "" }

// HasAdmin reports whether IsAdmin holds for any principal. While it holds for none, the
// owner acts as one even if it is revoked, or nobody could ever be enabled again.
func HasAdmin(s *task.System) bool {
	for _, p := range s.Principals {
		if IsAdmin(p) {
			return true
		}
	}
	return false
}
