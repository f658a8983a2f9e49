package task

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// Apply takes in the next entry, whose encoding is raw. It makes sure only that
// the entry fits the sequence: the laws are in Check, so that stored history
// always opens. An entry that does not fit changes nothing.
func (s *State) Apply(e *Entry, raw Raw) error {
	if err := s.fits(e); err != nil {
		return err
	}
	if !s.skips(e.Body) {
		if err := s.reduce(s.judged(e)); err != nil {
			return fmt.Errorf("entry %d: %w", e.Seq, err)
		}
	}
	s.count(e.Body)
	s.Head = s.Head.Extend(e.Body.Kind(), raw.SaltedDigest(s.salt(e.Body.Kind())))
	s.advanceClock(e)
	return nil
}

func (s *State) fits(e *Entry) error {
	switch kind := e.Body.Kind(); {
	case e.Seq != s.Head.Seq+1:
		return fmt.Errorf("entry %d stands where entry %d belongs", e.Seq, s.Head.Seq+1)
	case e.Time < s.Time:
		return fmt.Errorf("entry %d is dated before the entry that it follows", e.Seq)
	case kind.system() != (s.System != nil), s.System == nil && (kind == KindOpened) != (s.Task == nil):
		return fmt.Errorf("entry %d of %s cannot be of the kind %s", e.Seq, s.ID, kind)
	}
	return nil
}

// errNoEntry is for the parts of a state that embed an entry, and so pass for a Body.
var errNoEntry = errors.New("it is a part of the state, and no entry")

var errNoGrant = errors.New("it names a grant or a step that does not exist")

// owns reports whether both exist, and the step is the grant's.
func (s *State) owns(grant, step Ref) bool { return grant != 0 && s.Owner(step) == grant }

// reduce has a case for every kind of entry, and the linter holds it to that.
func (s *State) reduce(e *Entry) error {
	switch b := e.Body.(type) {
	case *Action:
		return s.reduceAction(e, b)
	case *Outcome:
		return s.reduceOutcome(e, b)
	case *Opened:
		if !b.seedFits() {
			return errors.New("its seed is not the one that it commits to")
		}
		if err := s.issue(e, &b.Terms, &Grant{Depth: 1}); err != nil {
			return err
		}
		s.Task = b
	case *Granted:
		if !s.owns(b.Parent, b.Step) {
			return errNoGrant
		}
		return s.issue(e, &b.Terms, &Grant{
			Parent: b.Parent, ParentStep: b.Step, ForAction: b.ForAction,
			Depth: s.Grant(b.Parent).Depth + 1, FullAuthority: b.FullAuthority,
			AgentID: b.AgentID, AgentType: b.AgentType, Host: b.Host,
		})
	case *SpawnRefused:
		if !s.owns(b.Grant, b.Step) {
			return errNoGrant
		}
		g := s.Grant(b.Grant)
		g.countRefusal(e.Time)
		s.keep(g)
		s.Tallies.Add(e)
	case *StepDeclared:
		if !s.owns(b.Grant, b.Parent) {
			return errNoGrant
		}
		s.addStep(&Step{Ref: e.Seq, Grant: b.Grant, Parent: b.Parent, Name: b.Name, Time: e.Time, ToolCall: b.ToolCall})
	case *Session:
		if !s.owns(b.Grant, b.Grant) {
			return errNoGrant
		}
	case *Closed:
		return s.end(&End{b.Ending, e.Seq, e.Time, StatusClosed})
	case *Revoked:
		return s.end(&End{b.Ending, e.Seq, e.Time, StatusRevoked})
	case *Suspended:
		s.Suspended = true
		s.closeChildren(e, b.By, "the task's process exited")
	case *Resumed:
		s.resume(e, b)
	case *ClockRead:
		s.setBack(b.Reading)
	case *Proved:
		return s.reduceProved(e, b)
	case *Asked:
		return s.reduceAsked(e, b)
	case *Answered:
		return s.reduceAnswered(e, b)
	case *Unlisted:
		g := s.Grant(b.Grant)
		if g == nil {
			return errNoGrant
		}
		g.Unlisted += b.Count
		s.keep(g)
	case *PrincipalSet, *KeyIssued, *SecretChanged, *CatalogLoaded, *TaskPruned, *Rotated, *Restored, *Blocked, *Unblocked:
		return s.System.reduce(e)
	case *Principal, *Block:
		return errNoEntry
	}
	return nil
}

func (s *State) reduceAction(e *Entry, a *Action) error {
	unknown := func(ref Ref) bool { return s.Grant(ref) == nil }
	if !s.owns(a.Grant, a.Step) || slices.ContainsFunc(a.Among, unknown) {
		return errNoGrant
	}
	g := s.Grant(a.Grant)
	if a.Allowed() {
		s.charge(a, e.Time)
		if approval := s.approvals[a.Approval]; approval != nil {
			approval.Sent++
		}
	} else {
		g.countRefusal(e.Time)
	}
	g.noteTurn(a, e.Seq)
	s.keep(g)
	s.Tallies.Add(e)
	return nil
}

func (s *State) reduceOutcome(e *Entry, o *Outcome) error {
	if o.Action <= Root || o.Action >= e.Seq {
		return errors.New("it is the outcome of no earlier action")
	}
	if g := s.Grant(o.Grant); g != nil {
		g.Usage.Add(o.Usage)
		s.keep(g)
	}
	return nil
}

// resume gives the root a new token, and closes all that was done under the last.
func (s *State) resume(e *Entry, r *Resumed) {
	root := s.Grant(Root)
	s.Suspended = false
	s.Tokens[r.Token] = Root
	root.Token = r.Token
	root.Resumed = e.Seq
	root.hosted = nil
	root.Subagents = r.Subagents
	root.Launcher = r.Launcher
	// The root is shown as confined only if every process that held it was.
	root.Confined = root.Confined && r.Confined
	root.Unconfined = root.Unconfined || r.Unconfined
	root.Key = cmp.Or(r.Key, root.Key)
	s.closeChildren(e, s.Task.Principal, "the task was resumed")
}

func (s *State) issue(e *Entry, t *Terms, g *Grant) (err error) {
	g.Ref = e.Seq
	g.Issued = e.Time
	g.Actor = t.Actor
	g.Expires = t.Expires
	g.Token = t.Token
	g.Confined = t.Confined
	g.Unconfined = t.Unconfined
	g.Key = t.Key
	g.Subagents = t.Subagents
	g.Params = t.Params
	g.Launcher = t.Launcher
	if g.AllowSet, err = s.intern(t.Allow); err != nil {
		return err
	}
	if g.AskSet, err = s.intern(t.Ask); err != nil {
		return err
	}
	for _, text := range t.Budget {
		b, err := permission.ParseBudget(text)
		if err != nil {
			return err
		}
		g.Meters = append(g.Meters, &Meter{Budget: b})
	}
	s.Unpacked[g.Ref] = g
	if g.AgentID == "" {
		s.Tokens[t.Token] = g.Ref
	}
	s.linkGrant(g)
	s.Packed = append(s.Packed, PackedStep{Ref: g.Ref, Grant: g.Ref})
	return nil
}

func (s *State) intern(texts []string) (int, error) {
	key := setKey(texts)
	if i, ok := s.sets[HashOf(key)]; ok && len(s.Sets[i]) == len(texts) {
		return i, nil
	}
	set, err := permission.ParseSet(texts)
	if err != nil {
		return 0, err
	}
	s.Sets = append(s.Sets, set)
	s.linkSet(key, len(s.Sets)-1)
	return len(s.Sets) - 1, nil
}

func (s *State) addStep(step *Step) {
	s.Packed = append(s.Packed, PackedStep{step.Ref, step.Grant, pack(step)})
	s.index.add(step.key(), step.Ref)
}

func (s *State) end(end *End) error {
	g := s.Grant(end.Grant)
	if g == nil {
		return errNoGrant
	}
	s.endBelow(g, end)
	if end.Status == StatusRevoked {
		s.EachUnbarred(g, func(sub *Grant) { sub.Barred = true })
	}
	if g.Ref == Root {
		s.Proofs = Proofs{}
	}
	return nil
}

// endBelow ends g and its descendants. It packs only the grant that the entry names, and those of
// tool proxies, which no limit counts. To pack a large subtree would hold up its revocation.
func (s *State) endBelow(g *Grant, end *End) {
	if !g.Unended() {
		return
	}
	if end.Time < g.Expires {
		g.End = end
	} else {
		g.Overdue = end
	}
	for _, child := range slices.Backward(g.children) {
		s.endBelow(child, end)
	}
	if g.ForAction != 0 {
		s.FinishedHops++
	}
	if g.ForAction != 0 || g.Ref == end.Grant {
		s.retire(g)
	}
}

func (s *State) closeChildren(e *Entry, by, reason string) {
	for _, child := range slices.Backward(s.Grant(Root).children) {
		s.endBelow(child, &End{Ending{child.Ref, by, reason}, e.Seq, e.Time, StatusClosed})
	}
}
