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
		if err := addAnswer(w, answer); err != nil {
			return err
		}
		shown = view.New(w.State, w.Now).ShowApproval(approval)
		shown.Released = answerOthers(w, approval)
		a.show(c, &shown, a.waiting.on(shown.ID))
		return nil
	})
	return &shown, err
}

func addAnswer(w *ledger.Writer, answer *task.Answered) error {
	if err := w.Add(answer); err != nil {
		return err
	}
	w.Put(view.PendingKey(w.State.ID, w.State.Approval(answer.Approval)), nil)
	return nil
}

// answerOthers gives an answer for the grant to each other question whose request it admits, since
// those will pass now, and must not seem open to a refusal. It returns their ids.
func answerOthers(w *ledger.Writer, answered *task.Approval) (ids []string) {
	if answered.Standing == nil {
		return nil
	}
	for _, other := range w.State.Grant(answered.Asked.Grant).PendingWithin(answered.Standing, w.Now) {
		answer := *answered.Answer
		answer.Approval = other.Ref
		if err := addAnswer(w, &answer); err != nil {
			w.Fail(err) // The laws that admitted the first admit these.
		}
		ids = append(ids, w.State.ID.Name(task.ApprovalPrefix, other.Ref))
	}
	return ids
}
