package task

import (
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// checkApproved is for an action that g holds only with an approval.
func (s *State) checkApproved(g *Grant, action *Action, now Time) *refusal.Error {
	a := s.approvals[action.Approval]
	if a != nil && a.serves(g, action, now) {
		return nil
	}
	r := &refusal.Error{Code: refusal.ApprovalPending, Needed: g.Needed(action.Scope, action.Fields), Detail: "this request needs an approval"}
	switch {
	case a == nil:
	case a.Answer != nil && !a.Answer.Approve:
		r.Code = refusal.ApprovalRefused
		r.ApprovalID = s.ID.Name(ApprovalPrefix, a.Ref)
		r.Detail = a.Answer.By + " refused this request: do not repeat it"
	case !a.IsFor(action) || action.Request == Hash{}:
		r.ApprovalID = s.ID.Name(ApprovalPrefix, a.Ref)
		r.Detail += ": send it again once someone has answered " + r.ApprovalID + ", which admits it only with `zanjir approve --for-grant`"
	default:
		r.ApprovalID = s.ID.Name(ApprovalPrefix, a.Ref)
		r.Detail += ": send it again, unchanged, once someone has run `zanjir approve " + r.ApprovalID + "`"
	}
	return r
}

func (s *State) checkAsked(q *Asked, now Time) error {
	g, r := s.acting(q.Grant, q.Step, now)
	if r != nil {
		return r
	}
	if !g.Asks(q.Scope, q.Fields) {
		return refusal.New(refusal.ScopeNotGranted, "%s holds nothing in ask that this request needs", g.Actor)
	}
	return nil
}

func (s *State) checkAnswered(answer *Answered, now Time) error {
	id := s.ID.Name(ApprovalPrefix, answer.Approval)
	a := s.approvals[answer.Approval]
	if a == nil {
		return refusal.New(refusal.NotFound, "there is no approval %s: `zanjir approvals` lists them", id)
	}
	g := s.Grant(a.Asked.Grant)
	standing, err := permission.ParseSet(answer.ForGrant)
	if err != nil {
		return err
	}
	if strings.HasPrefix(answer.By, string(GrantPrefix)) {
		task, ref, _ := Parse(GrantPrefix, answer.By)
		by := s.Grant(ref)
		if task != s.ID || by == nil || by.Ref == g.Ref || !g.Under(ref) || !by.allow.Matches(a.Asked.Scope, a.Asked.Fields) || !standing.Within(by.allow) {
			return refusal.New(refusal.Forbidden, "a grant answers only for its descendants, and only what it may itself do outright: leave %s to a principal", id)
		}
	}
	// A live grant's ancestors are live too. The root of a task that waits to be resumed can be answered.
	if g.Status(now) != StatusLive {
		return s.Live(g, now)
	}
	switch over := standing.Outside(slices.Concat(g.allow, g.ask)); {
	case a.Answer != nil:
		return refusal.New(refusal.Conflict, "%s has answered %s already", a.Answer.By, id)
	case !a.Pending(now):
		return refusal.New(refusal.Expired, "%s lapsed at %s: the agent must ask again", id, a.Asked.Expires)
	case standing == nil && answer.Approve && a.Asked.Request == Hash{}:
		return refusal.New(refusal.InvalidRequest, "the body of this request is too large to be known again, or has a field that could not be read, so it can be approved only for the grant: give for_grant (--for-grant PERMISSION)")
	case standing == nil:
		return nil
	case !answer.Approve:
		return refusal.New(refusal.InvalidRequest, "for_grant goes only with approve")
	case len(over) > 0:
		return notSubset(over[0], "is more than "+g.Actor+" may ask for")
	case !slices.Concat(g.allow, standing).Matches(a.Asked.Scope, a.Asked.Fields):
		return refusal.New(refusal.InvalidRequest, "for_grant does not admit the request that is waiting; %s would", g.Needed(a.Asked.Scope, a.Asked.Fields))
	}
	return nil
}
