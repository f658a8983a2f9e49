package authority

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Request is what a door has made of a call.
type Request struct {
	Holder identity.Holder
	// StepID is the step that the caller is in, or "" for its opening step.
	// StepName, if set, names a step below that one, declared on first use.
	StepID, StepName string
	// Action describes the call. Its Grant, Step, Reason and Needed are ignored.
	Action task.Action
	// Refusal, if set, is why the door cannot let the call pass under any grant.
	Refusal *refusal.Error
	// Unread names fields that could not be read. They count as absent, and
	// UnreadWhy explains a denial that their absence caused.
	Unread    []string
	UnreadWhy *refusal.Error
	// Identify is called once, with no lock, and only if an approval is needed.
	Identify func() (Fingerprint, *refusal.Error)
	// Inspect, if set, is the door's last reason to refuse. It is called once, with
	// no lock, and only for a request that would otherwise be allowed.
	Inspect func() *refusal.Error
	// Hop, if set, says that the callee is a tool proxy, which gets a grant for this call.
	Hop *Hop
}

// errUninspected ends an attempt that would have allowed a request before its Inspect.
var errUninspected = errors.New("the request has yet to be inspected")

// Act decides a request and records it. It returns a Permit only once an allow
// is on disk, and the caller must then call Finish. A denial is a
// *refusal.Error that names its record. A request that needs an approval is held
// here, with no lock, and decided afresh when it wakes.
func (a *Authority) Act(ctx context.Context, r *Request) (*Permit, error) {
	r.prepare()
	var h hold
	for {
		began := time.Now()
		switch p, err := a.attempt(ctx, r, &h); {
		case errors.Is(err, errUninspected):
			r.Refusal = r.Inspect()
			r.Inspect = nil
		case errors.Is(err, errHeld):
			a.wait(ctx, r, &h)
		default:
			a.held.release(r.Holder.Task, h.size)
			if a.Decided != nil {
				a.Decided(time.Since(began), err)
			}
			return p, err
		}
	}
}

// attempt is the one function that decides and records.
func (a *Authority) attempt(ctx context.Context, r *Request, h *hold) (*Permit, error) {
	var p *Permit
	err := a.ledger.Append(ctx, r.Holder.Task, func(w *ledger.Writer) error {
		g, step, err := a.locate(w, r)
		if g == nil {
			return err
		}
		action := r.action(g, step)
		if err == nil {
			err = r.judge(g, action, func() error {
				h.attach(w.State, g, action, w.Now)
				return a.holdIfPending(w, g, action, h, a.allow(w, g, r, action))
			})
		}
		if why, denied := errors.AsType[*refusal.Error](err); denied {
			return a.deny(w, g, r, action, *why)
		} else if err == nil {
			// Under the lock, so that no revocation can fall between the allow and the watch.
			p = a.permit(ctx, w, r.Holder, g, step)
			err = a.issueHop(w, g, r, p)
		}
		return err
	})
	if err != nil && p != nil {
		p.release()
		return nil, err
	}
	return p, err
}

// action returns the entry of the request as if it were allowed.
func (r *Request) action(g *task.Grant, step task.Ref) *task.Action {
	action := r.Action
	action.Grant = g.Ref
	action.Step = step
	action.Reason = ""
	action.Needed = ""
	return &action
}

// allow adds an action as allowed, if the laws and the limits let it.
func (a *Authority) allow(w *ledger.Writer, g *task.Grant, r *Request, action *task.Action) error {
	if r.Inspect != nil && w.State.Decide(action, w.Now) == nil {
		return errUninspected
	}
	if r.Hop != nil {
		if why := cmp.Or(w.State.Decide(action, w.Now), a.catalog().Limits.AdmitGrant(w.State, g)); why != nil {
			return why
		}
	}
	return w.Add(action)
}

// prepare does the work on a request that needs no lock.
func (r *Request) prepare() {
	a := &r.Action
	a.Target = clip(a.Target, 300)
	a.Method = clip(a.Method, 64)
	a.Path = clean(a.Path)
	a.TraceID = clip(a.TraceID, maxName)
	if r.Refusal == nil {
		r.Refusal = screen(a.Fields)
	}
	if r.StepName != "" {
		var err error
		if r.StepName, err = accept("a step's name", r.StepName, maxName); err != nil && r.Refusal == nil {
			r.Refusal, _ = errors.AsType[*refusal.Error](err)
		}
	}
}

// locate is acting, and then spends the request's proof, and finds or declares the step that it names.
func (a *Authority) locate(w *ledger.Writer, r *Request) (*task.Grant, task.Ref, error) {
	g, step, err := acting(w.State, r.Holder, r.StepID, w.Now)
	if err == nil {
		err = spend(w, r.Holder)
	}
	if g == nil || r.StepName == "" {
		return g, step, err
	}
	if named := w.State.StepNamed(step, r.StepName); named != 0 {
		return g, named, err
	}
	// A grant in a loop of refusals must not fill the disk with steps instead.
	if err != nil || g.Noisy(w.Now) && (r.Refusal != nil || !g.Allow().Matches(r.Action.Scope, r.Action.Fields)) {
		return g, step, err
	}
	named, err := a.declare(w, r.Holder, step, r.StepName)
	if err != nil {
		return g, step, err
	}
	return g, named, nil
}

// judge puts the action's fields in their recorded form, which is what is
// decided on, and then calls decide.
func (r *Request) judge(g *task.Grant, action *task.Action, decide func() error) error {
	if r.Refusal != nil {
		return r.Refusal
	}
	tests := func(field string) bool { return g.Tests(action.Scope, field) }
	var size int
	action.Fields, size = condense(action.Fields, func(field string) int {
		if tests(field) {
			return math.MaxInt
		}
		return maxValue
	})
	if size > maxRecorded {
		return refusal.New(refusal.TooLarge, "the recorded fields of one request are limited to %d KiB, and those that the grant tests are recorded whole", maxRecorded>>10)
	}
	err := decide()
	if refusal.CodeOf(err) == refusal.ScopeNotGranted && slices.ContainsFunc(r.Unread, tests) {
		return r.UnreadWhy
	}
	return err
}

// deny records a denial. Anyone with a token can cause one, so its size is bounded.
func (a *Authority) deny(w *ledger.Writer, g *task.Grant, r *Request, action *task.Action, why refusal.Error) error {
	action.Credential = ""
	action.Path = clip(action.Path, maxProse)
	action.Reason = why.Code
	action.Needed = clean(why.Needed)
	action.Fields, _ = condense(cloneFields(r.Action.Fields, 32), func(field string) int {
		if g.Tests(action.Scope, field) {
			return maxProse
		}
		return maxValue
	})
	ref, err := a.recordRefusal(w, g, action)
	if err != nil {
		return err
	}
	why.ActionID = w.State.ID.Name(task.ActionPrefix, ref)
	return &why
}

// try returns what Act would, and records nothing.
func (a *Authority) try(ctx context.Context, r *Request) error {
	r.prepare()
	var verdict error
	err := a.ledger.ReadCurrent(ctx, r.Holder.Task, func(s *task.State) {
		now := max(a.ledger.Now(), s.Time)
		g, step, err := acting(s, r.Holder, r.StepID, now)
		verdict = err
		if err == nil {
			action := r.action(g, step)
			verdict = r.judge(g, action, func() error {
				new(hold).attach(s, g, action, now)
				return s.Check(&task.Entry{Seq: s.Head.Seq + 1, Time: now, Body: action})
			})
		}
	})
	return cmp.Or(err, verdict)
}

// Holds returns the two lists of a holder's grant, which never change.
func (a *Authority) Holds(ctx context.Context, h identity.Holder) (allow, ask permission.Set, err error) {
	err = a.ledger.ReadCached(ctx, h.Task, func(s *task.State) {
		if g := s.Grant(s.Tokens[h.Token]); g != nil {
			allow = g.Allow()
			ask = g.Ask()
		}
	})
	return allow, ask, err
}
