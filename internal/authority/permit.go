package authority

import (
	"context"
	"time"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A Permit is an allowed action that is on disk, and under way.
type Permit struct {
	Holder identity.Holder
	// Grant and Step are where the action is recorded. Among lists the other grants that may have sent it.
	Grant, Step task.Ref
	Among       []task.Ref
	// Head is the task's chain at the action's own entry.
	Head task.Head
	Time task.Time
	// HopToken is for the callee, if that is a tool proxy.
	HopToken string

	hop task.Ref

	stream    *stream
	authority *Authority
}

// permit is for the action that w has just added.
func (a *Authority) permit(ctx context.Context, w *ledger.Writer, h identity.Holder, from sender, action *task.Action) *Permit {
	a.permits.Add(1)
	p := &Permit{
		Holder: h, Grant: from.grant.Ref, Step: from.step, Among: from.among,
		Head: w.State.Head, Time: w.Now, authority: a,
	}
	p.stream = a.openStream(ctx, &p.Holder, from, w.State.Attempt(action), w.Now)
	return p
}

// ID returns the action's id.
func (p *Permit) ID() string { return p.Holder.Task.Name(task.ActionPrefix, p.Head.Seq) }

// Context ends with the request's own, or when the grant does. Its cause is then
// a refusal or a fault, and the door must stop the exchange at once.
func (p *Permit) Context() context.Context { return p.stream.ctx }

// Finish is Record and Release.
func (p *Permit) Finish(o task.Outcome) {
	p.Record(o)
	p.Release()
}

// Record adds the outcome, without waiting for the disk.
func (p *Permit) Record(o task.Outcome) {
	o.Action = p.Head.Seq
	o.MS = uint64(time.Since(p.stream.opened).Milliseconds())
	if o.Usage != (task.Usage{}) {
		o.Grant = p.Grant
	}
	p.authority.hooks.Finished(&o)
	p.authority.ledger.AppendAsync(context.Background(), p.Holder.Task, &o)
	p.closeHop()
}

// Release ends Context.
func (p *Permit) Release() {
	p.stream.release()
	p.authority.permits.Add(-1)
}
