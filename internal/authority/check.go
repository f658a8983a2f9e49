package authority

import (
	"cmp"
	"context"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// This file has the decisions that record nothing.

// Try is Act without the record, and so without a Permit or a wait for an approval. It decides
// under the caller's grant or, for a principal, under its ceiling.
func (a *Authority) Try(ctx context.Context, c identity.Caller, r *Request) (d Decision, err error) {
	r.prepare()
	if err := a.currentBlocks(ctx); err != nil {
		return d, err
	}
	if c.Holder == nil {
		return a.tryCeiling(ctx, c, r)
	}
	err = a.ledger.ReadCurrent(ctx, c.Holder.Task, func(s *task.State) {
		now := s.Now(a.ledger.Now())
		r.weigh(s, *c.Holder)
		from, why := senderOf(s, *c.Holder, r.StepID, now)
		d = denied(why)
		if why == nil {
			d = a.decide(s, r, r.action(from), now)
		}
	})
	return d, err
}

func (a *Authority) tryCeiling(ctx context.Context, c identity.Caller, r *Request) (Decision, error) {
	if r.Refusal != nil {
		return denied(r.Refusal), nil
	}
	action := r.Action
	attempt := &task.Attempt{Principal: c.Principal, Target: action.Target, Credential: action.Credential, Writes: action.Writes}
	if why := a.blocked(attempt, a.ledger.Now()); why != nil {
		return denied(why), nil
	}
	var texts []string
	if err := a.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		if p := s.System.Principals[c.Principal]; p != nil && !p.Disabled {
			texts = c.Ceiling(p)
		}
	}); err != nil {
		return Decision{}, err
	}
	ceiling, err := permission.ParseSet(texts)
	if err != nil {
		return Decision{}, err
	}
	named := slices.ContainsFunc(ceiling, func(p permission.Permission) bool { return p.Scope == action.Scope })
	switch {
	// A task could name the scope for what no route takes, but one with the ceiling's wildcards would be refused.
	case r.Unrouted != nil && !named:
		return denied(r.Unrouted), nil
	case !couldGrant(ceiling, action.Scope, action.Fields),
		r.Also != nil && !couldGrant(ceiling, r.Also.Scope, r.Also.Fields):
		return denied(refusal.New(refusal.ScopeNotGranted,
			"the ceiling of %s does not admit this request, so no task of its could", c.Principal)), nil
	case r.Uninspected:
		return Decision{Verdict: NeedsInspection}, nil
	default:
		return Decision{Verdict: Allowed}, nil
	}
}

// couldGrant reports whether a task under the ceiling could be given a scope with these fields.
func couldGrant(ceiling permission.Set, scope string, fields permission.Fields) bool {
	var held permission.Set
	for _, p := range ceiling {
		if (permission.Permission{Scope: p.Scope}).Covers(permission.Permission{Scope: scope}) {
			held = append(held, permission.Permission{Scope: scope, Patterns: p.Patterns})
		}
	}
	return held.Matches(scope, fields)
}

// Explain returns the final decision of Try as the API shows it.
func (r *Request) Explain(d Decision) *zanjir.Verdict {
	fields, _ := condense(cloneFields(r.Action.Fields, permission.MaxCombinations), func(string) int { return maxValue })
	v := &zanjir.Verdict{Decision: "allow", Scope: r.Action.Scope, Target: r.Action.Target, Fields: view.Fields(fields)}
	if r.Refusal == nil {
		v.Needed = task.Needed(v.Scope, fields, nil)
	}
	if why := d.Denial; why != nil {
		v.Decision = "deny"
		v.Reason = string(why.Code)
		v.Detail = clean(why.Detail)
		v.Needed = cmp.Or(why.Needed, v.Needed)
	}
	return v
}

// Admit decides what a client says to a service without acting, such as MCP's
// handshake. That needs a live grant with some permission in the service. It
// returns those permissions, from both of the grant's lists.
func (a *Authority) Admit(ctx context.Context, h identity.Holder, service string) (held permission.Set, err error) {
	if err := a.currentBlocks(ctx); err != nil {
		return nil, err
	}
	all := service + ".*"
	var why *refusal.Error
	err = a.ledger.ReadCurrent(ctx, h.Task, func(s *task.State) {
		var from sender
		from, why = senderOf(s, h, "", s.Now(a.ledger.Now()))
		if why == nil {
			why = a.blocked(a.serviceAttempt(s, from.grant, service), a.ledger.Now())
			held = slices.Concat(from.grant.Allow().InScopes(all), from.grant.Ask().InScopes(all))
		}
	})
	if err != nil {
		return nil, err
	}
	if why == nil && len(held) == 0 {
		why = refusal.New(refusal.ScopeNotGranted,
			"the grant holds nothing of the service %s: `zanjir scopes %[1]s` lists what to allow", service)
		why.Needed = all
	}
	return held, why.OrNil()
}

// Holds returns the two lists of a holder's grant, which never change.
func (a *Authority) Holds(ctx context.Context, h identity.Holder) (allow, ask permission.Set, err error) {
	err = a.ledger.ReadCached(ctx, h.Task, func(s *task.State) {
		if g := s.Grant(h.Grant); g != nil {
			allow = g.Allow()
			ask = g.Ask()
		}
	})
	return allow, ask, err
}
