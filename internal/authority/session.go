package authority

import (
	"context"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// sessionBytes is a task's allowance for the entries of sessions, which no budget counts.
const sessionBytes = 8 << 10

// RecordSession puts on disk that a request, which Admit has passed, begins a session with a tool server.
func (a *Authority) RecordSession(ctx context.Context, r *Request) error {
	r.prepare()
	account := allowance{r.Holder.Task, sessionBytes}
	if a.unlisted.overdrawn(account) {
		why := refusal.New(refusal.RateLimited, "this task begins sessions too fast: keep one, and use it again")
		why.RetryAfter = time.Second
		return why
	}
	var why *refusal.Error
	err := a.ledger.Append(ctx, r.Holder.Task, func(w *ledger.Writer) error {
		var from sender
		from, why = senderOf(w.State, r.Holder, "", w.Now)
		if why != nil {
			return nil
		}
		entry := &task.Session{
			Grant: from.grant.Ref, Target: r.Action.Target, Credential: r.Action.Credential,
			Method: r.Action.Method, Node: r.Action.Node, Client: r.Action.Client,
		}
		a.unlisted.spend(account, len((&task.Entry{Body: entry}).Encode()))
		return w.Add(entry)
	})
	if err != nil {
		return err
	}
	return why.OrNil()
}
