package task

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// Asked opens an approval for a request that its grant holds only in ask.
type Asked struct {
	Grant  Ref               `json:"grant,omitempty"`
	Step   Ref               `json:"step,omitempty"`
	Target string            `json:"target,omitempty"`
	Scope  string            `json:"scope,omitempty"`
	Method string            `json:"method,omitempty"`
	Path   string            `json:"path,omitempty"`
	Fields permission.Fields `json:"fields,omitempty"`
	// Request is a hash of the query and the body. Without one, the request can
	// be approved only for the grant.
	Request Hash `json:"request_sha256,omitzero"`
	Expires Time `json:"expires,omitempty"`
	// Unread names the fields that could not be read, and so are absent from Fields.
	Unread []string `json:"unread,omitempty"`
}

func (a *Asked) fields(c *codec) {
	c.number(1, &a.Grant)
	c.number(2, &a.Step)
	c.text(3, &a.Target)
	c.text(4, &a.Scope)
	c.text(5, &a.Method)
	c.text(6, &a.Path)
	c.values(7, &a.Fields)
	c.hash(8, &a.Request)
	c.time(9, &a.Expires)
	c.texts(10, &a.Unread)
}

// Answered approves or refuses, until Expires.
type Answered struct {
	Approval Ref  `json:"approval,omitempty"`
	Approve  bool `json:"approve,omitempty"`
	// ForGrant, if set, is what the grant may then use for any number of requests.
	ForGrant []string `json:"for_grant,omitempty"`
	// By is a principal, or the id of an ancestor grant.
	By      string `json:"by,omitempty"`
	Expires Time   `json:"expires,omitempty"`
}

func (a *Answered) fields(c *codec) {
	c.number(1, &a.Approval)
	c.flag(2, &a.Approve)
	c.texts(3, &a.ForGrant)
	c.text(4, &a.By)
	c.time(5, &a.Expires)
}

// An Approval is a question and, once there is one, its answer.
type Approval struct {
	Ref    Ref
	Time   Time
	Asked  Asked
	Answer *Answered
	// Standing is the answer's ForGrant, read.
	Standing permission.Set
	// AnsweredAt is set with Answer. Sent counts the actions that it has served.
	AnsweredAt Time
	Sent       uint64
}

// Expires returns when the question lapses or, once there is one, the answer.
func (a *Approval) Expires() Time {
	if a.Answer != nil {
		return a.Answer.Expires
	}
	return a.Asked.Expires
}

// Pending reports whether a can still be answered, if its grant is live.
func (a *Approval) Pending(now Time) bool { return a.Answer == nil && now < a.Asked.Expires }

// Used reports whether an approval for one request has served it.
func (a *Approval) Used() bool { return a.Standing == nil && a.Sent > 0 }

func (a *Approval) spent(now Time) bool { return a.Used() || now >= a.Expires() }

// IsFor reports whether an action is the very request that was asked about.
func (a *Approval) IsFor(action *Action) bool {
	return a.Asked.Request == action.Request && a.recordedAs(action)
}

// recordedAs is IsFor without the query and the body.
func (a *Approval) recordedAs(action *Action) bool {
	q := &a.Asked
	return q.Method == action.Method && q.Path == action.Path &&
		q.Scope == action.Scope && q.Target == action.Target && sameFields(q.Fields, action.Fields)
}

// resembles reports whether the permission that is offered for the grant would admit this action too: on
// the web, anything of its scope on its host, and in a service, the same fields.
func (a *Approval) resembles(action *Action) bool {
	q := &a.Asked
	return q.Scope == action.Scope && q.Target == action.Target &&
		(strings.HasPrefix(q.Scope, "web.") || sameFields(q.Fields, action.Fields))
}

func sameFields(a, b permission.Fields) bool {
	return slices.EqualFunc(a, b, func(a, b permission.Field) bool { return a.Name == b.Name && slices.Equal(a.Values, b.Values) })
}

// serves reports whether a lets an action of g pass now.
func (a *Approval) serves(g *Grant, action *Action, now Time) bool {
	switch {
	case a.Asked.Grant != g.Ref || a.Answer == nil || !a.Answer.Approve || a.spent(now):
		return false
	case a.Standing != nil:
		return slices.Concat(g.allow, a.Standing).Matches(action.Scope, action.Fields)
	default:
		return action.Request != Hash{} && a.IsFor(action)
	}
}

// Approval returns an approval, or nil.
func (s *State) Approval(ref Ref) *Approval { return s.approvals[ref] }

// MaxPending bounds what one grant can put before its approvers. It is a limit, and no law.
const MaxPending = 100

// ApprovalFor returns the approval that bears on an action, or nil: one that serves it, or else one that
// refused it, or else one that it can wait for. It also counts the grant's pending approvals.
//
// Each request is a question of its own. One waits on another's only if they are pages of one
// host, or if the grant may ask no more; an answer for the grant then releases them together.
func (g *Grant) ApprovalFor(action *Action, now Time) (found *Approval, pending int) {
	if a := g.serving(action, now); a != nil {
		return a, 0
	}
	var refused, own, like *Approval
	for _, a := range g.approvals {
		switch {
		case a.Pending(now) && a.IsFor(action):
			own = a
		case a.Pending(now) && a.resembles(action):
			like = cmp.Or(like, a)
		case a.Answer != nil && !a.Answer.Approve && !a.spent(now) && a.IsFor(action):
			refused = a
		}
		if a.Pending(now) {
			pending++
		}
	}
	if action.Scope != "web.read" && pending < MaxPending {
		like = nil
	}
	return cmp.Or(refused, own, like), pending
}

// serving returns an approval that lets an action pass: if it can, the one that asked about it.
func (g *Grant) serving(action *Action, now Time) *Approval {
	for _, fits := range []func(*Approval) bool{
		func(a *Approval) bool { return a.IsFor(action) },
		func(a *Approval) bool { return a.Sent == 0 && a.recordedAs(action) },
		func(a *Approval) bool { return a.Standing != nil },
	} {
		for _, a := range g.approvals {
			if fits(a) && a.serves(g, action, now) {
				return a
			}
		}
	}
	return nil
}

// PendingWithin returns the pending approvals whose requests g could make if it held more outright.
func (g *Grant) PendingWithin(more permission.Set, now Time) []*Approval {
	held := slices.Concat(g.allow, more)
	return slices.DeleteFunc(slices.Clone(g.approvals), func(a *Approval) bool {
		return !a.Pending(now) || !held.Matches(a.Asked.Scope, a.Asked.Fields)
	})
}

func (s *State) reduceAsked(e *Entry, q *Asked) error {
	if !s.owns(q.Grant, q.Step) {
		return errNoGrant
	}
	g := s.Grant(q.Grant)
	a := &Approval{Ref: e.Seq, Time: e.Time, Asked: *q}
	g.approvals = slices.DeleteFunc(g.approvals, func(a *Approval) bool { return a.spent(e.Time) })
	s.Approvals = append(s.Approvals, a)
	s.linkApproval(a)
	return nil
}

func (s *State) linkApproval(a *Approval) {
	s.approvals[a.Ref] = a
	g := s.Grant(a.Asked.Grant)
	if !a.spent(s.Clock()) {
		g.approvals = append(g.approvals, a)
	}
}

func (s *State) reduceAnswered(e *Entry, answer *Answered) error {
	standing, err := permission.ParseSet(answer.ForGrant)
	a := s.approvals[answer.Approval]
	if a == nil || err != nil {
		return cmp.Or(err, errors.New("it answers no approval"))
	}
	a.Answer = answer
	a.AnsweredAt = e.Time
	a.Standing = standing
	return nil
}
