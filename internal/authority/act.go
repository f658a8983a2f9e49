package authority

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A Request is what a door has made of a call.
type Request struct {
	Holder identity.Holder
	// StepID is the step that the caller is in, or "" for its opening step.
	// StepName, if set, names a step below that one, declared on first use.
	StepID, StepName string
	// Subagent is set for a model call that an agent makes for one of its own sub-agents.
	Subagent *task.Subagent
	// Action describes the call. Who sent it, and the decision, are filled in here.
	Action task.Action
	// Refusal, if set, is why the door cannot let the call pass under any grant.
	Refusal *refusal.Error
	// Unread names fields that could not be read. They count as absent, and
	// UnreadWhy explains a denial that their absence caused.
	Unread    []string
	UnreadWhy *refusal.Error
	// Unrouted and Also are those of a catalog.Call.
	Unrouted *refusal.Error
	Also     *catalog.Need
	// Uninspected says that the door has a last check to make, but only of a
	// request that would otherwise be allowed.
	Uninspected bool
	// Optional marks a call that an agent makes for its own sake, and works without.
	Optional bool
	// Hop, if set, says that the callee is a tool proxy, which gets a grant for this call.
	Hop *catalog.Hop
	// Outlasts says that the action may go on after its client has left, and its Permit with it.
	Outlasts bool

	prepared bool
	hold     hold
}

// Describe returns the Request for an HTTP call, as a catalog classified it.
func Describe(c *config.Config, method string, call catalog.Call) *Request {
	r := &Request{Refusal: call.Refusal, Unread: call.Unread, UnreadWhy: call.UnreadWhy}
	r.Unrouted = call.Unrouted
	r.Also = call.Also
	r.Action = task.Action{
		Scope: call.Scope, Target: call.Target, Method: method, Path: call.Path, Fields: call.Fields,
		Writes: call.Scope != "" && c.Writes(&call), Catalog: c.Version,
	}
	if call.Service != nil {
		r.Hop = call.Service.Hop
	}
	return r
}

// A Verdict says how far Act has got with a request.
type Verdict uint8

// The first two verdicts are final, and on disk. After any other, the door does
// what it names, with no lock held, and calls Act again.
const (
	Denied Verdict = iota
	Allowed
	// NeedsInspection asks the door for its last check. See Request.Inspected.
	NeedsInspection
	// NeedsFingerprint asks which request this is, as it needs an approval. See Authority.Hold.
	NeedsFingerprint
	// NeedsAnswer says that an approval is pending. See Authority.Await.
	NeedsAnswer
)

// A Decision is the result of Act.
type Decision struct {
	Verdict Verdict
	// Permit is set if the request is allowed. The door must then call its Finish.
	Permit *Permit
	// Denial is set if it is denied, and names the record if there is one.
	Denial *refusal.Error
}

func denied(why *refusal.Error) Decision { return Decision{Verdict: Denied, Denial: why} }

// Inspected gives the result of the door's last check, which is nil if that passed.
func (r *Request) Inspected(why *refusal.Error) {
	r.Uninspected = false
	r.Refusal = why
}

// Act is the one function that decides a request and records it. It returns a
// Permit only once the allow is on disk. An error is a fault, never a denial.
func (a *Authority) Act(ctx context.Context, r *Request) (Decision, error) {
	d, err := a.act(ctx, r)
	if d.Verdict != NeedsAnswer {
		a.waiting.leave(&r.hold)
	}
	return d, err
}

func (a *Authority) act(ctx context.Context, r *Request) (Decision, error) {
	began := time.Now()
	if err := a.ledger.CheckClock(); err != nil {
		a.hooks.Decided(0, err)
		return Decision{}, err
	}
	r.prepare()
	d, err := a.lockAndDecide(ctx, r)
	if err != nil && d.Permit != nil {
		d.Permit.Release()
	}
	if why := refusal.In(err); why != nil {
		// The task is gone, so there is nowhere to record that.
		d = denied(why)
		err = nil
	}
	switch {
	case err != nil:
		a.hooks.Decided(time.Since(began), err)
		d = Decision{}
	case d.Verdict == Denied:
		a.hooks.Decided(time.Since(began), d.Denial)
	case d.Verdict == Allowed:
		a.hooks.Decided(time.Since(began), nil)
	}
	return d, err
}

// lockAndDecide locks the task and decides. If the lock shows that this node's copy of the
// blocks is out of date, it decides nothing, renews the copy, and locks the task again.
func (a *Authority) lockAndDecide(ctx context.Context, r *Request) (d Decision, _ error) {
	stale := false
	decide := func(w *ledger.Writer) (err error) {
		d, err = a.decideAndRecord(ctx, w, r)
		return err
	}
	err := a.ledger.Append(ctx, r.Holder.Task, func(w *ledger.Writer) error {
		stale = a.blocksStale()
		if stale {
			return nil
		}
		return decide(w)
	})
	if err != nil || !stale {
		return d, err
	}
	if err := a.renewBlocks(context.WithoutCancel(ctx)); err != nil {
		return d, err
	}
	err = a.ledger.Append(ctx, r.Holder.Task, decide)
	return d, err
}

// decideAndRecord runs with the task locked, so that no revocation can fall between
// the decision, its record, and the watch on its stream.
func (a *Authority) decideAndRecord(ctx context.Context, w *ledger.Writer, r *Request) (Decision, error) {
	r.weigh(w.State, r.Holder)
	from, why := a.locate(w, r)
	if from.grant == nil {
		return denied(why), nil
	}
	action := r.action(from)
	from.blocks = a.blocks.copy.Load()
	d := denied(why)
	if why == nil {
		d = a.decide(w.State, r, action, w.Now)
	}
	if d.Verdict == Denied && d.Denial.Code == refusal.ApprovalPending {
		d = a.holdForApproval(w, r, action, d.Denial)
	}
	//exhaustive:enforce
	switch d.Verdict {
	case Allowed:
		if err := w.Add(action); err != nil {
			return d, err
		}
		if r.Outlasts {
			ctx = context.WithoutCancel(ctx)
		}
		d.Permit = a.permit(ctx, w, r.Holder, from, action)
		return d, a.issueHop(w, from, r, d.Permit)
	case Denied:
		return a.deny(w, from.grant, r, action, *d.Denial)
	case NeedsInspection, NeedsFingerprint, NeedsAnswer:
	}
	return d, nil
}

// decide applies the laws and the operator's limits to an action, and changes no state.
// It leaves the action's fields in their recorded form, which is what is decided on.
func (a *Authority) decide(s *task.State, r *Request, action *task.Action, now task.Time) Decision {
	if r.Refusal != nil {
		return denied(r.Refusal)
	}
	if why := a.blocked(s.Attempt(action), now); why != nil {
		return denied(why)
	}
	g := s.Grant(action.Grant)
	tests := func(field string) bool {
		return g.Tests(action.Scope, field) ||
			slices.ContainsFunc(action.Among, func(ref task.Ref) bool { return s.Grant(ref).Tests(action.Scope, field) })
	}
	var size int
	action.Fields, size = condense(action.Fields, func(field string) int {
		if tests(field) {
			return math.MaxInt
		}
		return maxValue
	})
	if size > maxRecorded {
		return denied(refusal.New(refusal.TooLarge,
			"the recorded fields of one request are limited to %d KiB, and those that the grant tests are recorded whole",
			maxRecorded>>10))
	}
	r.hold.attach(s, g, action, now)
	why := r.withNeeds(s, action, s.Decide(action, now))
	if why == nil && r.Hop != nil {
		why = a.config().Limits.AdmitGrant(s, g)
	}
	switch {
	case why != nil && why.Code == refusal.ScopeNotGranted && slices.ContainsFunc(r.Unread, tests):
		return denied(r.UnreadWhy)
	case why != nil:
		return denied(why)
	case r.Uninspected:
		return Decision{Verdict: NeedsInspection}
	default:
		return Decision{Verdict: Allowed}
	}
}

// prepare does the work on a request that needs no lock.
func (r *Request) prepare() {
	if r.prepared {
		return
	}
	r.prepared = true
	a := &r.Action
	a.Target = clip(a.Target, 300)
	a.Method = clip(a.Method, 64)
	a.Path = clean(a.Path)
	a.TraceID = clip(a.TraceID, maxName)
	a.Program = clip(r.Holder.Placement.Program, 64)
	a.Agent = clip(a.Agent, 64)
	if r.Also != nil {
		a.AlsoScope = r.Also.Scope
		a.AlsoFields, _ = condense(cloneFields(r.Also.Fields, maxDeniedValues), func(string) int { return maxProse })
	}
	if r.Refusal == nil {
		r.Refusal = screen(a.Fields)
	}
	var tooLong error
	r.StepName, tooLong = accept("a step's name", r.StepName, maxName)
	r.Refusal = cmp.Or(r.Refusal, refusal.In(tooLong))
}

// action returns the entry of the request as if it were allowed.
func (r *Request) action(from sender) *task.Action {
	action := r.Action
	action.Grant = from.grant.Ref
	action.Step = from.step
	action.Basis = from.basis
	action.Among = from.among
	if action.Agent == from.grant.Agent {
		action.Agent = "" // The grant's earlier actions have said it.
	}
	if len(from.among) > 0 {
		action.Reader = 0 // It is no turn of this grant's for certain.
	}
	return &action
}

// deny records a denial. Anyone with a token can cause one, so its size is bounded.
func (a *Authority) deny(w *ledger.Writer, g *task.Grant, r *Request, action *task.Action, why refusal.Error) (Decision, error) {
	if r.Optional && (why.Code == refusal.ScopeNotGranted || why.Code == refusal.NoRoute) {
		why.Needed = ""
		why.Detail = "the agent makes this call for its own sake and works without it, so there is nothing to do"
	}
	action.Credential = ""
	action.Path = clip(action.Path, maxProse)
	action.Among = action.Among[:min(len(action.Among), 32)]
	action.Reason = why.Code
	action.Needed = clean(why.Needed)
	action.Fields, _ = condense(cloneFields(r.Action.Fields, maxDeniedValues), func(field string) int {
		if g.Tests(action.Scope, field) {
			return maxProse
		}
		return maxValue
	})
	ref, err := a.recordRefusal(w, g, action)
	why.ActionID = w.State.ID.Name(task.ActionPrefix, ref)
	return denied(&why), err
}
