package task

import (
	"cmp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Check says whether the laws let e come next. It is the server's decision and
// the verifier's test. A refusal is a *refusal.Error.
//
// It has a case for every kind of entry, and the linter holds it to that, so no kind is lawful by omission.
func (s *State) Check(e *Entry) error {
	if err := s.fits(e); err != nil {
		return err
	}
	e = s.judged(e)
	switch b := e.Body.(type) {
	case *Action:
		if b.Allowed() {
			return s.Decide(b, e.Time).OrNil()
		}
	case *Opened:
		return checkOpened(b, e.Time)
	case *Granted:
		return s.checkGranted(b, e.Time)
	case *Proved:
		return s.checkProved(b, e.Time)
	case *Asked:
		return s.checkAsked(b, e.Time)
	case *Answered:
		return s.checkAnswered(b, e.Time)
	case *ClockRead:
		if b.Reading <= 0 || b.Reading > s.Time {
			return refusal.New(refusal.InvalidRequest, "a clock's reading is recorded only while it is behind")
		}
	case *StepDeclared:
		_, r := s.acting(b.Grant, b.Parent, e.Time)
		return r.OrNil()
	case *Session:
		_, r := s.acting(b.Grant, b.Grant, e.Time)
		return r.OrNil()
	case *Suspended, *Resumed:
		if root := s.Grant(Root); root.Status(e.Time) != StatusLive {
			return s.Live(root, e.Time)
		}
		if s.Task.Resume == "" {
			return refusal.New(refusal.Conflict, "task %s has no resume name", s.ID)
		}
	case *Closed, *Revoked, *SpawnRefused, *Outcome, *Unlisted:
		// These take authority away or only report, and so are lawful at any time.
	case *PrincipalSet, *KeyIssued, *SecretChanged, *CatalogLoaded, *TaskPruned, *Rotated, *Restored, *Blocked, *Unblocked:
		// The system's entries are no part of any task's authority.
	case *Principal, *Block:
		return errNoEntry
	}
	return nil
}

// acting returns a grant if it is live and the step is its own.
func (s *State) acting(grant, step Ref, now Time) (*Grant, *refusal.Error) {
	g := s.Grant(grant)
	if g == nil {
		return nil, refusal.New(refusal.NotFound, "there is no grant %s", s.ID.Name(GrantPrefix, grant))
	}
	if r := s.Live(g, now); r != nil {
		return nil, r
	}
	if !s.owns(grant, step) {
		return nil, ForeignStep(s.ID.Name(StepPrefix, step))
	}
	return g, nil
}

// ForeignStep is the refusal of a step that is not the caller's.
func ForeignStep(id string) *refusal.Error {
	return refusal.New(refusal.ForeignStep, "%.60q is not a step of this grant: name one of its own, or none", id)
}

// Decide returns nil if a may be allowed at the given time, or else why not.
func (s *State) Decide(a *Action, now Time) *refusal.Error {
	g, r := s.acting(a.Grant, a.Step, now)
	if r != nil {
		return r
	}
	if r := s.checkAmong(a, now); r != nil {
		return r
	}
	switch {
	case g.allow.Matches(a.Scope, a.Fields):
		return s.checkBudgets(g, a.Scope, now)
	case g.Asks(a.Scope, a.Fields):
		// Nobody is asked about what a budget would refuse anyway.
		return cmp.Or(s.checkBudgets(g, a.Scope, now), s.checkApproved(g, a, now))
	}
	needed := g.Needed(a.Scope, a.Fields)
	return &refusal.Error{Code: refusal.ScopeNotGranted, Needed: needed,
		Detail: "the grant of " + g.Actor + " does not admit this request: whoever issues it would have to allow " + needed}
}

// Needed spells a permission that admits a request which held does not. If held
// limits the scope, so does the answer, on the same fields. If not, the answer
// limits every field but a web path, which would admit only one page.
func Needed(scope string, fields permission.Fields, held permission.Set) string {
	held = held.InScopes(scope)
	limited := slices.ContainsFunc(held, func(p permission.Permission) bool { return len(p.Patterns) > 0 })
	needed := permission.Needed(scope, fields, func(field string) bool {
		if limited {
			return held.Tests(scope, field) || field == "host"
		}
		return field != "path" || !strings.HasPrefix(scope, "web.")
	})
	if len(needed) > 2048 {
		return scope
	}
	return needed
}
