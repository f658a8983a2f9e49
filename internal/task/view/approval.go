package view

import (
	"fmt"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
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
		ExpiresAt: a.Expires().Shown(), ForGrantOnly: q.Request == task.Hash{}, Warnings: warnings(&q), Sent: a.Sent,
	}
	unlimited := slices.Concat(permission.Unlimited(out.Needed, q.Fields), q.Unread)
	out.Unlimited = slices.Compact(slices.Sorted(slices.Values(unlimited)))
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
	case a.Used():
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

func warnings(q *task.Asked) (list []string) {
	for _, name := range q.Unread {
		list = append(list, "the field "+name+" could not be read, and may have any value")
	}
	for _, f := range q.Fields {
		if slices.ContainsFunc(f.Values, func(v permission.Value) bool { return v.SHA256 != "" }) {
			list = append(list, "the field "+f.Name+" is too long to record, so only its start is among the fields")
		}
	}
	if q.Request == (task.Hash{}) {
		list = append(list, "this request cannot be told from others like it, so it can be approved only for the grant")
	}
	return list
}

// ApprovalOutcome says what has come or will come of an approval, given the requests that wait
// on it at this node. shared says that there may be other nodes.
func ApprovalOutcome(a *zanjir.Approval, shared bool) string {
	grant := a.Grants[len(a.Grants)-1]
	waits := len(a.Waiting) > 0 && (!a.Waiting[0].Other || a.ForGrant != nil)
	absent := "The agent has stopped waiting"
	if shared {
		absent = "Unless it waits at another node, the agent has stopped waiting"
	}
	switch {
	case a.Sent == 1:
		return "It was sent."
	case a.Sent > 1:
		return fmt.Sprintf("%d requests were sent.", a.Sent)
	case a.State == "refused":
		return "It is not sent."
	case grant.State != "live" && grant.State != "suspended":
		return "Its grant is " + grant.State + ", so nothing will be sent."
	case a.State == "expired" && a.By == "":
		return "Nobody answered in time, so nothing was sent."
	case a.State == "expired":
		return "The agent did not try again in time, so nothing was sent."
	case a.State == "pending" && waits:
		return "The agent waits until " + a.Waiting[0].Until.Format(time.TimeOnly) + " UTC."
	case a.State == "pending":
		return absent + ", so the query and body are not shown. If approved, it passes when it is sent again."
	case waits:
		return "It goes on now."
	default:
		return absent + ": nothing is sent unless it tries again by " + a.ExpiresAt.Format(time.DateTime) + " UTC."
	}
}
