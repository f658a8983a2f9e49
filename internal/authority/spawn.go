package authority

import (
	"cmp"
	"context"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Spawn issues a child of the holder's grant, or records why it did not.
func (a *Authority) Spawn(ctx context.Context, h identity.Holder, r zanjir.GrantRequest) (*zanjir.Issued, error) {
	if err := a.ledger.CheckClock(); err != nil {
		return nil, err
	}
	d, err := expand(a.config(), r.Terms)
	if err != nil {
		return nil, err
	}
	if d.Actor == "" {
		return nil, refusal.New(refusal.InvalidRequest, "actor is required: say who holds the grant (--as ACTOR)")
	}
	if d.fullAuthority, err = accept("full_authority", cmp.Or(r.FullAuthority, d.fullAuthority), maxProse); err != nil {
		return nil, err
	}
	if r.Derive && (len(d.allow)+len(d.ask) > 0 || d.fullAuthority != "") {
		return nil, refusal.New(refusal.InvalidRequest, "derive takes the place of allow, ask, profile and full_authority")
	}
	var answer *zanjir.Issued
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		from, why := a.delegator(w, h, r.ParentStep)
		if why == nil && r.Derive {
			why = a.deriveInto(&d, from.grant)
		} else if why == nil && d.fullAuthority != "" && len(d.allow)+len(d.ask) == 0 {
			d.hold(from.grant.Allow(), from.grant.Ask())
		}
		if why == nil {
			why = a.config().Limits.AdmitGrant(w.State, from.grant)
		}
		if why == nil {
			answer, why = issueChild(w, d, &task.Granted{Parent: from.grant.Ref, Step: from.step})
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

// deriveInto gives a draft what an agent's own sub-agent would hold, if its type were the draft's actor.
func (a *Authority) deriveInto(d *draft, parent *task.Grant) *refusal.Error {
	derived, why := a.derive(parent, [][]string{{d.Actor}})
	d.hold(derived.allow, derived.ask)
	d.Budget = append(d.Budget, derived.Budget...)
	d.ttl = min(d.ttl, derived.ttl)
	d.fullAuthority = derived.fullAuthority
	return why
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
	parent := w.State.Grant(g.Parent)
	g.Terms = d.Terms
	// A reason that was not needed is left out, so that the mark means what it says.
	if d.fullAuthority != "" && !parent.Narrows(d.allow, d.ask) {
		g.FullAuthority = d.fullAuthority
	}
	if g.ForAction == 0 {
		g.Key = cmp.Or(g.Key, parent.Key)
	}
	g.Expires = min(w.Now.Add(d.ttl), parent.Expires)
	return add(w, g)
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
