package authority

import (
	"cmp"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A sender is the grant and the step that a request is recorded on.
type sender struct {
	// grant is nil only for a token that the task does not know.
	grant *task.Grant
	step  task.Ref
	basis task.Basis
	// among lists the other grants that may have sent the request.
	among []task.Ref
	// call, if set, is a tool call below step that has no step of its own yet.
	call *task.OpenCall
	// blocks, if set, is a copy of the blocks that is no newer than the one that the request was decided by.
	blocks *blockCopy
}

// senderOf finds who acts with a holder's token, at the step with the given id if there is one.
// The sender is set even with a refusal, so that the refusal can be recorded.
func senderOf(s *task.State, h identity.Holder, stepID string, now task.Time) (sender, *refusal.Error) {
	host, why := s.Holder(h.Token, now)
	if host == nil {
		return sender{}, why
	}
	from := sender{basis: h.Placement.Basis}
	from.grant, from.among = s.Senders(host, &h.Placement, now)
	from.step = from.grant.Ref
	if why == nil {
		why = cmp.Or(h.Proven(host.Key), s.Live(from.grant, now))
	}
	if len(from.among) > 0 {
		from.basis = task.Unplaced
	} else if call := h.Placement.Call; call != nil && s.Owner(call.Parent) == from.grant.Ref {
		from.step = call.Parent
		from.call = call
	}
	if stepID != "" {
		why = cmp.Or(why, from.enter(s, host, stepID))
	}
	if from.call != nil && s.StepOfCall(from.call.ToolCall) != 0 {
		from.step = s.StepOfCall(from.call.ToolCall)
		from.call = nil
	}
	return from, why
}

// enter moves the sender to the step that the request names. An agent's commands inherit
// the step that it was launched at, so that one gives way to a sub-agent or a tool call.
func (from *sender) enter(s *task.State, host *task.Grant, stepID string) *refusal.Error {
	id, step, ok := task.Parse(task.StepPrefix, stepID)
	switch g := s.Grant(s.Owner(step)); {
	case !ok || id != s.ID || g == nil || !g.Under(host.Ref) || !from.grant.Under(g.Ref):
		return task.ForeignStep(stepID)
	case g.Ref != from.grant.Ref, step == g.Ref, step == from.step:
	default:
		from.step = step
		from.call = nil
		if g.Ref == host.Ref && from.basis != task.Unplaced {
			from.basis = task.ByToken
		}
	}
	return nil
}

// soleSender is senderOf for what only one grant can do: delegate, answer, close and revoke.
func soleSender(s *task.State, h identity.Holder, stepID string, now task.Time) (sender, *refusal.Error) {
	from, why := senderOf(s, h, stepID, now)
	if why == nil && (len(from.among) > 0 || from.grant.Ref != h.Grant) {
		why = refusal.New(refusal.AmbiguousRequest,
			"this cannot be traced to one sub-agent: send it from a command of its own, in the foreground")
	}
	return from, why
}

// locate finds a request's sender, and records what must come before its action: the proof
// that it spends, the grant of a new sub-agent, and the steps that it is the first to use.
func (a *Authority) locate(w *ledger.Writer, r *Request) (sender, *refusal.Error) {
	from, why := senderOf(w.State, r.Holder, r.StepID, w.Now)
	if from.grant == nil {
		return from, why
	}
	if why == nil {
		why = spend(w, r.Holder)
	}
	if r.Subagent != nil && len(from.among) == 0 {
		from, why = a.enterSubagent(w, from, why, r.Subagent)
	}
	// A grant in a loop of refusals must not fill the disk with steps instead.
	looping := from.grant.Noisy(w.Now) && (r.Refusal != nil || !from.grant.Allow().Matches(r.Action.Scope, r.Action.Fields))
	if why == nil && !looping {
		why = a.declareCall(w, &from)
	}
	if r.StepName == "" {
		return from, why
	}
	if named := w.State.StepNamed(from.step, r.StepName); named != 0 {
		from.step = named
	} else if why == nil && !looping {
		why = a.declare(w, &from, task.StepDeclared{Name: r.StepName})
	}
	return from, why
}

// declareCall gives the sender's tool call a step, if it has none yet.
func (a *Authority) declareCall(w *ledger.Writer, from *sender) *refusal.Error {
	if from.call == nil {
		return nil
	}
	call := from.call.ToolCall
	from.call = nil
	return a.declare(w, from, task.StepDeclared{Name: call.Tool, ToolCall: call})
}

// declare adds a step below the sender's, and moves the sender to it.
func (a *Authority) declare(w *ledger.Writer, from *sender, step task.StepDeclared) *refusal.Error {
	if why := a.config().Limits.AdmitStep(w.State); why != nil {
		return why
	}
	step.Grant = from.grant.Ref
	step.Parent = from.step
	if why := add(w, &step); why != nil {
		return why
	}
	from.step = w.State.Head.Seq
	return nil
}

// add is Writer.Add for an entry that only the laws can refuse. Any other error
// is a mistake in this package, and fails the whole commit.
func add(w *ledger.Writer, entry task.Body) *refusal.Error {
	err := w.Add(entry)
	why := refusal.In(err)
	if err != nil && why == nil {
		w.Fail(err)
		return refusal.New(refusal.InvalidRequest, "%v", err)
	}
	return why
}
