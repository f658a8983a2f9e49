package authority

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// byGateway is who closes a grant whose work the gateway has seen end.
const byGateway = "the gateway"

// enterSubagent moves the sender of a model call from an agent to its sub-agent, whose
// grant it issues if this is the first call. why is the sender's refusal so far.
func (a *Authority) enterSubagent(w *ledger.Writer, from sender, why *refusal.Error, sub *task.Subagent) (sender, *refusal.Error) {
	host := from.grant
	g := w.State.Subagent(host.Ref, sub.ID)
	if why == nil && g == nil {
		g, why = a.issueSubagent(w, from, sub)
	} else if why == nil {
		g, why = a.reopen(w, g)
	}
	if g == nil {
		from.basis = task.Unplaced
		return from, why
	}
	return sender{grant: g, step: g.Ref, basis: task.Claimed}, cmp.Or(why, w.State.Live(g, w.Now))
}

// issueSubagent issues a sub-agent's first grant, under its parent and the tool call that started it.
func (a *Authority) issueSubagent(w *ledger.Writer, from sender, sub *task.Subagent) (*task.Grant, *refusal.Error) {
	host := from.grant.Ref
	if sub.ParentID != "" {
		parent := w.State.Subagent(host, sub.ParentID)
		if parent == nil {
			return nil, refusal.New(refusal.AmbiguousRequest, "this sub-agent names a parent that has made no model call")
		}
		parent, why := a.reopen(w, parent)
		if why != nil {
			return nil, why
		}
		from = sender{grant: parent, step: parent.Ref}
	}
	if why := w.State.Live(from.grant, w.Now); why != nil {
		return nil, why
	}
	if call := sub.StartedBy; call != nil && w.State.Owner(call.Parent) == from.grant.Ref {
		from.step = cmp.Or(w.State.StepOfCall(call.ToolCall), call.Parent)
		from.call = nil
		if from.step == call.Parent {
			from.call = call
		}
	}
	if why := a.declareCall(w, &from); why != nil {
		return nil, why
	}
	d, why := a.derive(from.grant, sub.Types, nil)
	if why != nil {
		return nil, why
	}
	d.Actor = clip(cmp.Or(sub.Name, "sub-agent"), maxName)
	granted := &task.Granted{Parent: from.grant.Ref, Step: from.step, AgentID: sub.ID, Host: host}
	if len(sub.Types) == 1 && len(sub.Types[0]) > 0 {
		granted.AgentType = clip(sub.Types[0][0], maxName)
	}
	return a.issueHosted(w, d, granted)
}

// reopen returns a sub-agent's grant or, if it was closed as finished and has been
// given more work, a new one that holds the same.
func (a *Authority) reopen(w *ledger.Writer, old *task.Grant) (*task.Grant, *refusal.Error) {
	if old.AgentID == "" || old.Status(w.Now) != task.StatusClosed || old.End.By != byGateway {
		return old, nil
	}
	parent := w.State.Grant(old.Parent)
	if parent.AgentID != "" {
		parent = w.State.Subagent(parent.Host, parent.AgentID)
	}
	parent, why := a.reopen(w, parent)
	if why != nil {
		return old, why
	}
	granted := &task.Granted{Parent: parent.Ref, Step: parent.Ref, AgentID: old.AgentID, AgentType: old.AgentType, Host: old.Host}
	if parent.Ref == old.Parent {
		granted.Step = old.ParentStep
	}
	g, why := a.issueHosted(w, successor(old, w.Now), granted)
	return cmp.Or(g, old), why
}

// successor returns the terms of a grant that takes over from a finished sub-agent's.
func successor(old *task.Grant, now task.Time) draft {
	d := draft{ttl: old.Expires.Sub(now), fullAuthority: old.FullAuthority}
	d.Actor = old.Actor
	d.Subagents = old.Subagents
	d.hold(old.Allow(), old.Ask())
	for _, m := range old.Meters {
		d.Budget = append(d.Budget, m.Remainder())
	}
	return d
}

func (a *Authority) issueHosted(w *ledger.Writer, d draft, granted *task.Granted) (*task.Grant, *refusal.Error) {
	parent := w.State.Grant(granted.Parent)
	if why := a.config().Limits.AdmitGrant(w.State, parent); why != nil {
		return nil, why
	}
	d.Confined = parent.Confined
	d.Unconfined = parent.Unconfined
	if why := addChild(w, d, granted); why != nil {
		return nil, why
	}
	return w.State.Grant(w.State.Head.Seq), nil
}

// derive returns what a sub-agent of parent holds. Each item of types has the names that
// a rule may know it by, best first. With several items it could be any of them, and with
// none it could be anything, so it holds only what each would. own are the parameters that it is given.
func (a *Authority) derive(parent *task.Grant, types [][]string, own permission.Params) (draft, *refusal.Error) {
	var profiles []string
	for _, names := range types {
		profiles = append(profiles, parent.SubagentProfile(append(slices.Clip(names), config.AnyType)...))
	}
	if len(types) == 0 {
		profiles = append(slices.Sorted(maps.Values(parent.SubagentRules())), parent.SubagentProfile(config.AnyType))
	}
	c := a.config()
	d := draft{allow: parent.Allow(), ask: parent.Ask(), ttl: c.Limits.Life}
	for _, profile := range slices.Compact(profiles) {
		if why := d.narrowTo(c, profile, own.Over(parent.AllParams())); why != nil {
			return d, why
		}
	}
	return d, nil
}

// narrowTo leaves in d only what a sub-agent's rule gives too. The profile "" is the default rule.
func (d *draft) narrowTo(c *config.Config, profile string, params permission.Params) *refusal.Error {
	held := slices.Concat(d.allow, d.ask)
	switch profile {
	case config.Inherit:
		d.fullAuthority = config.Inherit
	case "":
		d.allow = slices.DeleteFunc(slices.Clone(d.allow), func(p permission.Permission) bool {
			return c.Effect(p.Scope) == catalog.Write
		})
		d.fullAuthority = "its parent holds only reads"
	default:
		rule, err := expand(c, zanjir.Terms{Profile: profile}, params)
		if err != nil {
			return refusal.New(refusal.InvalidRequest, "the rule for this sub-agent cannot be used: %v", err)
		}
		d.allow = d.allow.Intersect(rule.allow)
		held = held.Intersect(slices.Concat(rule.allow, rule.ask))
		d.Budget = append(d.Budget, rule.Budget...)
		d.Subagents = rule.Subagents
		d.ttl = min(d.ttl, cmp.Or(rule.profileTTL, d.ttl))
		d.fullAuthority = cmp.Or(rule.fullAuthority, "the profile "+profile+" holds all that its parent does")
	}
	d.hold(d.allow, held.Outside(d.allow))
	return nil
}

// CloseFinished closes the grants of sub-agents that have given their last answer. turns has
// that model call for each. One that has made another since, or has a live child, stays open.
// It returns the grants that need not be offered again.
func (a *Authority) CloseFinished(ctx context.Context, id task.ID, turns map[task.Ref]task.Ref) (done []task.Ref, err error) {
	err = a.ledger.Append(ctx, id, func(w *ledger.Writer) error {
		// Children come after their parents, and so are closed first.
		for _, ref := range slices.Backward(slices.Sorted(maps.Keys(turns))) {
			g := w.State.Grant(ref)
			live := 0
			g.EachLive(w.Now, func(*task.Grant) { live++ })
			finished := g.AgentID != "" && g.LastTurn == turns[ref]
			if finished && live > 1 {
				continue
			}
			done = append(done, ref)
			if !finished || live == 0 {
				continue
			}
			ending := task.Ending{Grant: ref, By: byGateway, Reason: "the sub-agent finished"}
			if err := a.addEnding(w, &task.Closed{Ending: ending}); err != nil {
				return err
			}
		}
		return nil
	})
	return done, err
}
