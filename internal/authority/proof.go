package authority

import (
	"context"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Prove refuses a holder that lacks the proof which its grant asks for, and spends
// the proof that it has. Act and Spawn do the same in their own commits, and
// record the refusal.
func (a *Authority) Prove(ctx context.Context, h identity.Holder) error {
	if why := h.Proven(h.Key); why != nil {
		return why
	} else if h.Proof == nil {
		return nil
	}
	return a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		if _, why := senderOf(w.State, h, "", w.Now); why != nil {
			return why
		}
		return spend(w, h).OrNil()
	})
}

// spend records a request's proof, once, however often the request is decided.
func spend(w *ledger.Writer, h identity.Holder) *refusal.Error {
	p := h.Proof
	if p == nil || p.Spent {
		return nil
	}
	why := add(w, &task.Proved{Grant: h.Grant, Proof: p.Digest, Signed: p.Signed})
	p.Spent = why == nil
	return why
}
