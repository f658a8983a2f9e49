package view

import (
	"fmt"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
)

// PendingKey names the record that marks an unanswered approval. Keys sort by
// expiry, so those that have lapsed are never read.
func PendingKey(id task.ID, a *task.Approval) string {
	return PendingFrom(a.Asked.Expires) + id.Name(task.ApprovalPrefix, a.Ref)
}

// PendingFrom is the first key of the approvals that expire at the given time or later.
func PendingFrom(expires task.Time) string { return fmt.Sprintf("pending/%019d/", expires) }

// ShowApproval returns one approval, with the chain that leads to it.
func (v *View) ShowApproval(a *task.Approval) zanjir.Approval {
	q := a.Asked
	g := v.Grant(q.Grant)
	out := zanjir.Approval{
		ID: v.ID.Name(task.ApprovalPrefix, a.Ref), State: v.ApprovalState(a), Principal: v.Task.Principal,
		TaskID: string(v.ID), Purpose: v.Task.Purpose,
		GrantID: v.ID.Name(task.GrantPrefix, g.Ref), Actor: g.Actor, Scope: q.Scope, Target: q.Target,
		Method: q.Method, Path: q.Path,
		Fields: Fields(q.Fields), Needed: g.Needed(q.Scope, q.Fields), AskedAt: a.Time.Shown(),
		ExpiresAt: a.Expires().Shown(),
	}
	out.Grants, out.Steps = v.Path(q.Step)
	if a.Answer != nil {
		out.By = a.Answer.By
		out.ForGrant = a.Answer.ForGrant
	}
	return out
}

// ApprovalState says how an approval stands.
func (v *View) ApprovalState(a *task.Approval) string {
	switch {
	case a.Used:
		return "used"
	case a.Answer != nil && !a.Answer.Approve:
		return "refused"
	case a.Standing == nil && (v.Now >= a.Expires() || v.Grant(a.Asked.Grant).Status(v.Now) != task.StatusLive):
		return "expired"
	case a.Answer == nil:
		return "pending"
	default:
		return "approved"
	}
}
