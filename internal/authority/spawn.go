package authority

import (
	"cmp"
	"context"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Spawn issues a child of the holder's grant, or records why it did not.
func (a *Authority) Spawn(ctx context.Context, h identity.Holder, r zanjir.GrantRequest) (*zanjir.Issued, error) {
	if err := a.ledger.CheckClock(); err != nil {
		return nil, err
	}
	inherited, err := a.paramsFor(ctx, h, r.Profile)
	if err != nil {
		return nil, err
	}
	d, err := expand(a.config(), r.Terms, inherited)
	if err != nil {
		return nil, err
	}
	if d.Actor == "" {
		return nil, refusal.New(refusal.InvalidRequest, "actor is required: say who holds the grant (--as ACTOR)")
	}
	if d.fullAuthority, err = accept("full_authority", cmp.Or(r.FullAuthority, d.fullAuthority), maxProse); err != nil {
		return nil, err
	}
	if r.Derive && (d.listed || d.fullAuthority != "") {
		return nil, refusal.New(refusal.InvalidRequest, "derive takes the place of allow, ask, profile and full_authority")
	}
	source := d.source()
	if r.Derive {
		source = task.FromRule
	}
	var answer *zanjir.Issued
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		from, why := a.delegator(w, h, r.ParentStep)
		if why == nil {
			why = a.drawFrom(source, &d, from.grant)
		}
		if why == nil {
			why = a.config().Limits.AdmitGrant(w.State, from.grant)
		}
		if why == nil {
			answer, why = issueChild(w, d, &task.Granted{Parent: from.grant.Ref, Step: from.step, Source: source})
		}
		if why == nil {
			return nil
		}
		if from.grant != nil {
			refused := &task.SpawnRefused{
				Grant: from.grant.Ref, Step: from.step, Actor: d.Actor, Reason: why.Code, Detail: clip(why.Detail, maxProse),
			}
			if _, err := a.recordRefusal(w, from.grant, refused); err != nil {
				return err
			}
		}
		return why
	})
	return answer, err
}

// delegator returns the grant and the step that a holder spawns from, and spends its proof.
func (a *Authority) delegator(w *ledger.Writer, h identity.Holder, stepID string) (sender, *refusal.Error) {
	from, why := soleSender(w.State, h, stepID, w.Now)
	if why == nil {
		why = spend(w, h)
	}
	if why == nil {
		why = a.declareCall(w, &from)
	}
	return from, why
}

// paramsFor returns the parameters of a holder's grant, which never change, if a profile has any to fill.
func (a *Authority) paramsFor(ctx context.Context, h identity.Holder, profile string) (permission.Params, error) {
	if p, _ := a.config().Profile(profile); len(p.Params) == 0 {
		return nil, nil
	}
	var params permission.Params
	err := a.ledger.ReadCurrent(ctx, h.Task, func(s *task.State) { params = s.Grant(h.Grant).AllParams() })
	return params, err
}

// source is FromParent for a draft that has a reason and no lists.
func (d *draft) source() task.Source {
	if d.fullAuthority != "" && !d.listed {
		return task.FromParent
	}
	return ""
}

// drawFrom gives a draft the lists that come from a source.
func (a *Authority) drawFrom(source task.Source, d *draft, parent *task.Grant) *refusal.Error {
	switch source {
	case task.FromRule:
		derived, why := a.derive(parent, [][]string{{d.Actor}}, permission.ReadParams(d.Params))
		d.hold(derived.allow, derived.ask)
		d.Budget = append(d.Budget, derived.Budget...)
		d.ttl = min(d.ttl, derived.ttl)
		d.fullAuthority = derived.fullAuthority
		return why
	case task.FromParent:
		d.hold(parent.Allow(), parent.Ask())
	case task.FromService:
		d.hold(commandList(a.config(), d.Actor).Intersect(parent.Allow()), nil)
	}
	return nil
}

// issueChild is addChild for a grant that has a token.
func issueChild(w *ledger.Writer, d draft, g *task.Granted) (*zanjir.Issued, *refusal.Error) {
	var token string
	token, d.Token = w.State.ID.NewToken()
	if why := addChild(w, d, g); why != nil {
		return nil, why
	}
	return issued(w.State, w.State.Head.Seq, token), nil
}

// addChild completes g from a draft, and adds it.
func addChild(w *ledger.Writer, d draft, g *task.Granted) *refusal.Error {
	d.complete(g, w.State.Grant(g.Parent), w.Now)
	return add(w, g)
}

// complete gives a child's entry the draft's terms.
func (d *draft) complete(g *task.Granted, parent *task.Grant, now task.Time) {
	g.Terms = d.Terms
	// A reason that was not needed is left out, so that the mark means what it says.
	if d.fullAuthority != "" && !parent.Narrows(d.allow, d.ask) {
		g.FullAuthority = d.fullAuthority
	}
	if g.ForAction == 0 {
		g.Key = cmp.Or(g.Key, parent.Key)
	}
	g.Expires = min(now.Add(d.ttl), parent.Expires)
}

// Step declares a step of the holder's grant.
func (a *Authority) Step(ctx context.Context, h identity.Holder, r zanjir.StepRequest) (*zanjir.Declared, error) {
	var step task.StepDeclared
	var err error
	if step.Name, err = require("a step's name", r.Name, maxName); err != nil {
		return nil, err
	}
	if step.Tool, err = accept("tool", r.Tool, maxName); err != nil {
		return nil, err
	}
	if step.CallID, err = accept("call_id", r.CallID, maxName); err != nil {
		return nil, err
	}
	var from sender
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		var why *refusal.Error
		from, why = soleSender(w.State, h, r.ParentStep, w.Now)
		if why == nil {
			why = a.declareCall(w, &from)
		}
		if why == nil {
			why = task.AdmitDepth(w.State, from.step)
		}
		if why == nil {
			why = a.declare(w, &from, step)
		}
		return why.OrNil()
	})
	return &zanjir.Declared{StepID: h.Task.Name(task.StepPrefix, from.step)}, err
}
