package authority

import (
	"cmp"
	"context"
	"errors"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Spawn issues a child of the holder's grant, or records why it did not.
func (a *Authority) Spawn(ctx context.Context, h identity.Holder, r zanjir.GrantRequest) (*zanjir.Issued, error) {
	cat := a.catalog()
	d, err := expand(cat, r.Terms)
	if err != nil {
		return nil, err
	}
	if d.Actor == "" {
		return nil, refusal.New(refusal.InvalidRequest, "actor is required: say who holds the grant (--as ACTOR)")
	}
	if d.fullAuthority, err = accept("full_authority", cmp.Or(r.FullAuthority, d.fullAuthority), maxProse); err != nil {
		return nil, err
	}
	var answer *zanjir.Issued
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		parent, step, err := acting(w.State, h, r.ParentStep, w.Now)
		if err == nil {
			err = spend(w, h)
		}
		if err == nil {
			if why := cat.Limits.AdmitGrant(w.State, parent); why != nil {
				err = why
			} else {
				answer, err = issueChild(w, d, &task.Granted{Parent: parent.Ref, Step: step})
			}
		}
		if why, ok := errors.AsType[*refusal.Error](err); ok && parent != nil {
			refused := &task.SpawnRefused{Grant: parent.Ref, Step: step, Actor: d.Actor, Reason: why.Code, Detail: clip(why.Detail, maxProse)}
			if _, err := a.recordRefusal(w, parent, refused); err != nil {
				return err
			}
		}
		return err
	})
	return answer, err
}

// issueChild completes g from a draft, and adds it.
func issueChild(w *ledger.Writer, d draft, g *task.Granted) (*zanjir.Issued, error) {
	parent := w.State.Grant(g.Parent)
	g.Terms = d.Terms
	if d.fullAuthority != "" && len(d.allow)+len(d.ask) == 0 {
		g.Allow = parent.Allow().Strings()
		g.Ask = parent.Ask().Strings()
		g.FullAuthority = d.fullAuthority
	} else if d.fullAuthority != "" && !parent.Narrows(d.allow, d.ask) {
		// A reason that was not needed is left out, so that the mark means what it says.
		g.FullAuthority = d.fullAuthority
	}
	if g.ForAction == 0 {
		g.Key = cmp.Or(g.Key, parent.Key)
	}
	var token string
	token, g.Token = w.State.ID.NewToken()
	g.Expires = min(w.Now.Add(d.ttl), parent.Expires)
	if err := w.Add(g); err != nil {
		return nil, err
	}
	return issued(w.State, w.State.Head.Seq, token), nil
}

// Step declares a step of the holder's grant.
func (a *Authority) Step(ctx context.Context, h identity.Holder, r zanjir.StepRequest) (*zanjir.Declared, error) {
	name, err := require("a step's name", r.Name, maxName)
	if err != nil {
		return nil, err
	}
	var step task.Ref
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		_, parent, err := acting(w.State, h, r.ParentStep, w.Now)
		if err == nil {
			step, err = a.declare(w, h, parent, name)
		}
		return err
	})
	return &zanjir.Declared{StepID: h.Task.Name(task.StepPrefix, step)}, err
}

func (a *Authority) declare(w *ledger.Writer, h identity.Holder, parent task.Ref, name string) (task.Ref, error) {
	if r := a.catalog().Limits.AdmitStep(w.State); r != nil {
		return 0, r
	}
	err := w.Add(&task.StepDeclared{Grant: h.Grant, Parent: parent, Name: name})
	return w.State.Head.Seq, err
}

// acting returns the holder's grant and the step with the given id, or else its
// opening step. Both are set even with a refusal, so that it can be recorded,
// unless the token is unknown.
func acting(s *task.State, h identity.Holder, stepID string, now task.Time) (*task.Grant, task.Ref, error) {
	g, why := s.Holder(h.Token, now)
	if g == nil {
		return nil, 0, why
	}
	step := g.Ref
	if why == nil {
		why = h.Proven(g.Key)
	}
	if stepID != "" {
		id, ref, ok := task.Parse(task.StepPrefix, stepID)
		if found := s.Step(ref); ok && id == s.ID && found != nil && found.Grant == g.Ref {
			step = ref
		} else if why == nil {
			why = task.ForeignStep(stepID)
		}
	}
	if why != nil {
		return g, step, why
	}
	return g, step, nil
}
