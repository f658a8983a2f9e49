package authority

import (
	"context"
	"slices"
	"sync"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// A request's query and body are in no entry. An approver sees them only here, in the
// memory of the node that holds the request, and only for as long as it waits.

// mostShown bounds the waiting requests that one approval lists.
const mostShown = 20

// waiting lists the holds of this node by their approval's id, in order of arrival.
type waiting struct {
	mu    sync.Mutex
	holds map[string][]*waiter
}

// A waiter does not change once it is listed.
type waiter struct {
	approval string
	request  zanjir.WaitingRequest
}

// enter lists a hold under an approval, and under no other.
func (w *waiting) enter(h *hold, approval string, request zanjir.WaitingRequest) {
	if h.waiter != nil && h.waiter.approval == approval {
		return
	}
	w.leave(h)
	h.waiter = &waiter{approval, request}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holds == nil {
		w.holds = map[string][]*waiter{}
	}
	w.holds[approval] = append(w.holds[approval], h.waiter)
}

func (w *waiting) leave(h *hold) {
	leaving := h.waiter
	if leaving == nil {
		return
	}
	h.waiter = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	id := leaving.approval
	w.holds[id] = slices.DeleteFunc(w.holds[id], func(other *waiter) bool { return other == leaving })
	if len(w.holds[id]) == 0 {
		delete(w.holds, id)
	}
}

// on returns the requests that wait on an approval, those that it asks about first.
func (w *waiting) on(approval string) []zanjir.WaitingRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	var asked, others []zanjir.WaitingRequest
	for _, waiter := range w.holds[approval] {
		if waiter.request.Other {
			others = append(others, waiter.request)
		} else {
			asked = append(asked, waiter.request)
		}
	}
	return append(asked, others...)
}

// ShowWaiting adds to an approval, which the caller may read, what waits on it and what will come of it.
func (a *Authority) ShowWaiting(ctx context.Context, c identity.Caller, approval *zanjir.Approval) error {
	requests := a.waiting.on(approval.ID)
	if approval.State == "approved" && len(requests) == 0 {
		// Its request may have been sent since the approval was read.
		id, ref, _ := task.Parse(task.ApprovalPrefix, approval.ID)
		if err := a.ledger.ReadCurrent(ctx, id, func(s *task.State) { approval.Sent = s.Approval(ref).Sent }); err != nil {
			return err
		}
	}
	a.show(c, approval, requests)
	return nil
}

func (a *Authority) show(c identity.Caller, approval *zanjir.Approval, requests []zanjir.WaitingRequest) {
	approval.WaitingCount = len(requests)
	approval.Waiting = requests[:min(len(requests), mostShown)]
	approval.Outcome = view.ApprovalOutcome(approval, a.ledger.Shared())
	// What is not in the record is only for those who must judge it.
	if c.Holder == nil && !c.Controls(approval.Principal) {
		approval.Waiting = nil
	}
}
