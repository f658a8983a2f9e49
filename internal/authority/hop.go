package authority

import (
	"context"
	"slices"

	"github.com/zanjir/zanjir/internal/catalog"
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
	d := hopDraft(w.State, r.Hop, r.action(from))
	issued, why := issueChild(w, d, &task.Granted{Parent: from.grant.Ref, Step: p.Step, ForAction: p.Head.Seq})
	if why != nil {
		// The action is allowed by now, so this is no denial.
		return refusal.Fail(refusal.Internal, "the tool proxy's grant could not be issued: %v", why)
	}
	p.HopToken = issued.Token
	p.hop = w.State.Head.Seq
	return nil
}

// hopDraft returns the terms of the tool proxy that an action calls.
func hopDraft(s *task.State, hop *catalog.Hop, call *task.Action) draft {
	allow := slices.DeleteFunc(s.Grant(call.Grant).Allow().InScopes(hop.Scopes...), func(held permission.Permission) bool {
		return held.Scope == call.Scope
	})
	for _, ref := range call.Among {
		allow = allow.Intersect(s.Grant(ref).Allow())
	}
	d := draft{ttl: hop.TTL}
	d.Actor = clip(hop.Actor, maxName)
	d.hold(allow, nil)
	return d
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
