package authority

import (
	"context"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// issueHop gives the callee the caller's own allow permissions in the hop's
// scopes. The scope that was called is never among them, so the hop narrows.
func (a *Authority) issueHop(w *ledger.Writer, from sender, r *Request, p *Permit) error {
	if r.Hop == nil {
		return nil
	}
	allow := slices.DeleteFunc(from.grant.Allow().InScopes(r.Hop.Scopes...), func(held permission.Permission) bool {
		return held.Scope == r.Action.Scope
	})
	for _, ref := range from.among {
		allow = allow.Intersect(w.State.Grant(ref).Allow())
	}
	d := draft{ttl: r.Hop.TTL}
	d.Actor = clip(r.Hop.Actor, maxName)
	d.hold(allow, nil)
	issued, why := issueChild(w, d, &task.Granted{Parent: from.grant.Ref, Step: p.Step, ForAction: p.Head.Seq})
	if why != nil {
		// The action is allowed by now, so this is no denial.
		return refusal.Fail(refusal.Internal, "the tool proxy's grant could not be issued: %v", why)
	}
	p.HopToken = issued.Token
	p.hop = w.State.Head.Seq
	return nil
}

// closeHop ends the callee's grant with the response. If that cannot be
// written, the grant's short life still bounds it.
func (p *Permit) closeHop() {
	if p.hop == 0 {
		return
	}
	a := p.authority
	_ = a.ledger.Append(context.Background(), p.Holder.Task, func(w *ledger.Writer) error {
		if !w.State.Grant(p.hop).Unended() {
			return nil
		}
		return a.addEnding(w, &task.Closed{Ending: task.Ending{Grant: p.hop, By: byGateway, Reason: "the call ended"}})
	})
}
