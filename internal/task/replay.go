package task

import (
	"errors"

	"github.com/zanjir/zanjir/internal/refusal"
)

// Withholdable reports whether a bundle may show an entry of this kind by its
// digest alone. None of these adds authority or takes it away.
func (k Kind) Withholdable() bool {
	return k == KindAction || k == KindOutcome || k == KindAsked || k == KindSession
}

// A Replay is a State built from history that nobody vouches for. Beyond Check,
// it holds what the server makes true by the order of its own writes, and so has
// no need to remember: whose outcome an outcome is, and which call a hop serves.
type Replay struct {
	*State
	// marks has one for each entry, from position 1.
	marks []mark
	// call is the last entry, if that is an allowed action.
	call *Action
}

type mark uint8

const (
	allowedAction mark = iota + 1
	withheldAction
	withheldQuestion
)

// NewReplay returns the replay of a sequence with no entries.
func NewReplay(id ID) *Replay { return &Replay{State: NewState(id)} }

func (r *Replay) markAt(ref Ref) mark {
	if ref == 0 || ref > Ref(len(r.marks)) {
		return 0
	}
	return r.marks[ref-1]
}

// Next checks the next entry, whose encoding is raw, and applies it.
func (r *Replay) Next(e *Entry, raw Raw) error {
	if err := r.fits(e); err != nil {
		return err
	}
	var call *Action
	var m mark
	switch b := e.Body.(type) {
	case *Action:
		if b.Allowed() {
			call = b
			m = allowedAction
		}
	case *Outcome:
		if r.markAt(b.Action) != allowedAction {
			return errors.New("it is the outcome of no action that is shown as allowed")
		}
	case *Granted:
		if err := r.checkHop(b); err != nil {
			return err
		}
	case *Answered:
		// With its question withheld, it serves no action that is shown.
		if r.markAt(b.Approval) == withheldQuestion {
			r.skip(KindAnswered, raw.Digest(), 0)
			return nil
		}
	}
	if err := r.Check(e); err != nil {
		return err
	}
	if err := r.Apply(e, raw); err != nil {
		return err
	}
	r.marks = append(r.marks, m)
	r.call = call
	return nil
}

// checkHop holds a tool proxy's grant to the call that it follows.
func (r *Replay) checkHop(g *Granted) error {
	switch {
	case g.ForAction == 0:
		return nil
	case g.ForAction != r.Head.Seq, r.call == nil && r.markAt(g.ForAction) != withheldAction,
		r.call != nil && (r.call.Grant != g.Parent || r.call.Step != g.Step):
		return errors.New("it is a tool proxy's grant, but follows no allowed call from the same step")
	}
	allow, _, err := g.Sets()
	if err == nil && (len(g.Ask) > 0 || g.FullAuthority != "" || r.call != nil && len(allow.InScopes(r.call.Scope)) > 0) {
		return refusal.New(refusal.NotSubset, "the tool proxy %s may hold only what its caller may use outright, and never the scope that was called", g.Actor)
	}
	return err
}

// Withhold moves past an entry of which only the digest is known. The laws still
// hold for what is shown, but budgets are undercounted.
func (r *Replay) Withhold(kind Kind, digest Hash) error {
	if r.Task == nil || !kind.Withholdable() {
		return errors.New("only an action, its outcome or its request for approval may be withheld")
	}
	var m mark
	switch kind {
	case KindAction:
		m = withheldAction
	case KindAsked:
		m = withheldQuestion
	}
	r.skip(kind, digest, m)
	return nil
}

func (r *Replay) skip(kind Kind, digest Hash, m mark) {
	r.Head = r.Head.Extend(kind, digest)
	r.marks = append(r.marks, m)
	r.call = nil
}
