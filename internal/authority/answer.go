package authority

import (
	"context"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// answerLife is how long an answer for one request holds.
const answerLife = 15 * time.Minute

// Answer approves or refuses a pending request, and wakes those that wait for it.
func (a *Authority) Answer(ctx context.Context, c identity.Caller, approvalID string, r zanjir.ApprovalAnswer) (*zanjir.Approval, error) {
	id, ref, ok := task.Parse(task.ApprovalPrefix, approvalID)
	if !ok {
		return nil, refusal.New(refusal.NotFound, "%.60q is not an approval's id, which begins apr_: `zanjir approvals` lists them", approvalID)
	}
	answer := &task.Answered{Approval: ref, Approve: r.Approve, By: c.Name()}
	if r.ForGrant != "" {
		d, err := expand(a.config(), zanjir.Terms{Allow: []string{r.ForGrant}}, nil)
		if err != nil {
			return nil, err
		}
		answer.ForGrant = d.Allow
	}
	// Which grants may answer is a law, and is checked with the entry.
	own := task.Root
	if c.Holder != nil {
		own = c.Holder.Grant
	}
	var shown zanjir.Approval
	defer a.answers.wake(id)
	err := a.within(ctx, c, id, own, func(w *ledger.Writer, _ *task.Grant) error {
		if err := stillHolds(w, c); err != nil {
			return err
		}
		approval := w.State.Approval(ref)
		answer.Expires = w.Now.Add(answerLife)
		if approval != nil && answer.ForGrant != nil {
			answer.Expires = w.State.Grant(approval.Asked.Grant).Expires
		}
		if err := w.Add(answer); err != nil {
			return err
		}
		w.Put(view.PendingKey(id, approval), nil)
		shown = view.New(w.State, w.Now).ShowApproval(approval)
		return nil
	})
	return &shown, err
}
