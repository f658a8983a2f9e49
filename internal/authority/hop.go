package authority

import (
	"context"
	"slices"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Hop describes the grant that a tool proxy gets for each call.
type Hop = catalog.Hop

// issueHop gives the callee the caller's own allow permissions in the hop's
// scopes. The scope that was called is never among them, so the hop narrows.
func (a *Authority) issueHop(w *ledger.Writer, caller *task.Grant, r *Request, p *Permit) error {
	if r.Hop == nil {
		return nil
	}
	d := draft{ttl: r.Hop.TTL}
	d.allow = slices.DeleteFunc(caller.Allow().InScopes(r.Hop.Scopes...), func(held permission.Permission) bool { return held.Scope == r.Action.Scope })
	d.Actor = clip(r.Hop.Actor, maxName)
	d.Allow = d.allow.Strings()
	issued, err := issueChild(w, d, &task.Granted{Parent: caller.Ref, Step: p.Step, ForAction: p.Head.Seq})
	if err == nil {
		p.HopToken = issued.Token
		p.hop = w.State.Head.Seq
	}
	return err
}

// closeHop ends the callee's grant with the response. If that cannot be
// written, the grant's short life still bounds it.
func (p *Permit) closeHop() {
	if p.hop == 0 {
		return
	}
	a := p.authority
	_ = a.ledger.Append(context.Background(), p.Holder.Task, func(w *ledger.Writer) error {
		if w.State.Grant(p.hop).Status(w.Now) != task.StatusLive {
			return nil
		}
		return a.addEnding(w, &task.Closed{Ending: task.Ending{Grant: p.hop, By: "the gateway", Reason: "the call ended"}})
	})
}
