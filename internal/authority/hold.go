package authority

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

const (
	// questionLife is how long an approval can be answered.
	questionLife = time.Hour
	// maxUnanswered bounds what a whole task can put before its approvers, in which grants come and go.
	maxUnanswered = 1000
	// maxAsked bounds the request in an approval, all of which is shown and kept in memory.
	maxAsked = 32 << 10
	// pollEvery is how often a waiting request looks for an answer given on another node.
	pollEvery = 250 * time.Millisecond
)

// A hold is what a request that needs an approval carries from one call of Act to the next.
type hold struct {
	// deadline is set, with request, once the body has been hashed.
	deadline time.Time
	request  task.Hash
	// shown is what an approver sees of the request, and waiter its place in the list of those that wait.
	shown  zanjir.WaitingRequest
	waiter *waiter
	// gone says that the caller has left, so that an approval is not spent on it.
	gone bool

	approval task.Ref
	answered <-chan struct{}
	// asked is set if the last call opened the approval.
	asked *zanjir.Approval
}

// attach names in an action the approval that bears on it, if it needs one.
func (h *hold) attach(s *task.State, g *task.Grant, action *task.Action, now task.Time) {
	if !g.Asks(action.Scope, action.Fields) {
		return
	}
	action.Request = s.SaltRequest(h.request)
	if a, _ := g.ApprovalFor(action, now); a != nil && (!h.gone || a.Answer == nil) {
		action.Approval = a.Ref
	}
}

// holdForApproval is for a request that lacks only an approval. It opens one if there is
// none to wait for, and denies the request as pending once it may wait no longer.
func (a *Authority) holdForApproval(w *ledger.Writer, r *Request, action *task.Action, pending *refusal.Error) Decision {
	h := &r.hold
	if h.gone {
		return denied(pending)
	}
	if h.deadline.IsZero() {
		return Decision{Verdict: NeedsFingerprint}
	}
	if action.Approval == 0 {
		if why := a.ask(w, w.State.Grant(action.Grant), action, r); why != nil {
			return denied(why)
		}
	}
	h.approval = action.Approval
	if h.asked == nil && !time.Now().Before(h.deadline) {
		return denied(pending)
	}
	h.shown.Method = action.Method
	h.shown.Path = clip(action.Path, maxProse)
	h.shown.Other = !w.State.Approval(h.approval).IsFor(action)
	a.waiting.enter(h, w.State.ID.Name(task.ApprovalPrefix, h.approval), h.shown)
	h.answered = a.answers.next(w.State.ID)
	return Decision{Verdict: NeedsAnswer}
}

// ask opens an approval.
func (a *Authority) ask(w *ledger.Writer, g *task.Grant, action *task.Action, r *Request) *refusal.Error {
	h := &r.hold
	var why *refusal.Error
	if _, pending := g.ApprovalFor(action, w.Now); pending >= task.MaxPending {
		why = refusal.New(refusal.RateLimited,
			"the limit is %d pending approvals for a grant: wait for answers to those", task.MaxPending)
	} else if unanswered(w.State, w.Now) >= maxUnanswered {
		why = refusal.New(refusal.RateLimited, "the limit is %d unanswered approvals in a task within an hour: wait for answers to those", maxUnanswered)
	}
	if why != nil {
		why.RetryAfter = time.Minute
		return why
	}
	q := &task.Asked{
		Grant: g.Ref, Step: action.Step, Target: action.Target, Scope: action.Scope, Method: action.Method, Path: action.Path,
		Fields: action.Fields, Request: w.State.SaltRequest(h.request), Expires: min(w.Now.Add(questionLife), g.Expires),
		Unread: r.Unread,
	}
	if len((&task.Entry{Body: q}).Encode()) > maxAsked {
		return refusal.New(refusal.TooLarge, "the path and fields of a request that needs an approval are limited to %d KiB", maxAsked>>10)
	}
	if why := add(w, q); why != nil {
		return why
	}
	approval := w.State.Approval(w.State.Head.Seq)
	w.Put(view.PendingKey(w.State.ID, approval), []byte{})
	action.Approval = approval.Ref
	h.asked = new(view.New(w.State, w.Now).ShowApproval(approval))
	return nil
}

// unanswered counts the questions of the last questionLife that have no answer.
func unanswered(s *task.State, now task.Time) (n int) {
	for _, a := range slices.Backward(s.Approvals) {
		if now.Sub(a.Time) >= questionLife {
			break
		} else if a.Answer == nil {
			n++
		}
	}
	return n
}

// Await returns when another call of Act could end differently: at an answer, at the
// grant's end, or when the request may wait no longer.
func (a *Authority) Await(ctx context.Context, r *Request) {
	h := &r.hold
	if h.asked != nil {
		a.hooks.Asked(*h.asked)
	}
	h.asked = nil
	live, release, err := a.Watch(ctx, r.Holder)
	h.gone = err != nil
	if h.gone {
		return
	}
	defer release()
	timeUp := time.After(time.Until(h.deadline))
	for answered := false; !answered; {
		var poll <-chan time.Time
		if a.ledger.Shared() {
			poll = time.After(pollEvery)
		}
		select {
		case <-live.Done():
			h.gone = true
			return
		case <-timeUp:
			return
		case <-h.answered:
			return
		case <-poll:
			if a.ledger.ReadCurrent(ctx, r.Holder.Task, func(s *task.State) {
				approval := s.Approval(h.approval)
				answered = approval == nil || approval.Answer != nil
			}) != nil {
				return
			}
		}
	}
}

// Hold notes which request this is, so that an approval serves only the one that was approved. The
// fingerprint is zero if that cannot be known. A request that may not wait gets approval_pending
// at once, and passes when it is sent again.
func (a *Authority) Hold(r *Request, fingerprint task.Hash, shown zanjir.WaitingRequest, wait time.Duration) {
	h := &r.hold
	// An approver would take an unread field for an absent one, so only a
	// permission that leaves it free can admit such a request.
	if len(r.Unread) == 0 {
		h.request = fingerprint
	}
	h.deadline = time.Now().Add(wait)
	h.shown = shown
	h.shown.Until = task.At(h.deadline).Shown()
}

// answers wakes the requests that wait in a task. Tasks share a few channels, so
// nothing is left behind by those that are never answered; a request that is
// woken for another's answer is decided, and waits again.
type answers struct {
	mu    sync.Mutex
	lanes [256]chan struct{}
}

func (a *answers) lane(id task.ID) *chan struct{} { return &a.lanes[task.HashOf(string(id))[0]] }

func (a *answers) next(id task.ID) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	lane := a.lane(id)
	if *lane == nil {
		*lane = make(chan struct{})
	}
	return *lane
}

func (a *answers) wake(id task.ID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if lane := a.lane(id); *lane != nil {
		close(*lane)
		*lane = nil
	}
}
