package authority

import (
	"context"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// addEnding adds an entry that ends grants, and cuts their streams. They are cut
// before the commit, and so even if it fails.
func (a *Authority) addEnding(w *ledger.Writer, entry task.Body) error {
	if err := w.Add(entry); err != nil {
		return err
	}
	a.streams.cutDead(w.State, w.Now)
	return nil
}

// end counts the live grants from g down into result and, unless that is a dry run, adds the entry
// that ends them. It does so even if they have all expired, since the clock may be wrong.
func (a *Authority) end(w *ledger.Writer, g *task.Grant, entry task.Body, result *zanjir.Ended) error {
	var live, finished int
	g.EachLive(w.Now, func(*task.Grant) { live++ })
	if entry.Kind() == task.KindRevoked {
		// A sub-agent that has finished may be given more work, or have left a process behind.
		w.State.EachUnbarred(g, func(*task.Grant) { finished++ })
	}
	result.Grants += live
	if live+finished > 0 {
		result.Tasks = append(result.Tasks, string(w.State.ID))
	}
	if result.DryRun || !g.Unended() && finished == 0 {
		return nil
	}
	return a.addEnding(w, entry)
}

// controlled returns the grant at ref if the caller may end it: a principal who
// controls the task, or the holder of that grant or of an ancestor.
func controlled(s *task.State, c identity.Caller, ref task.Ref) (*task.Grant, error) {
	if c.Holder == nil && !c.Reads(s.Task.Principal) {
		return nil, ledger.NoTask(s.ID)
	}
	g := s.Grant(ref)
	switch {
	case g == nil:
		return nil, refusal.New(refusal.NotFound, "there is no grant %s: `zanjir trace %s` shows the task's", s.Subject(ref), s.ID)
	case c.Holder != nil && !g.Under(c.Holder.Grant):
		return nil, refusal.New(refusal.Forbidden, "a token reaches only its own grant's descendants, and %s is not one", s.Subject(ref))
	case c.Holder == nil && !c.Controls(s.Task.Principal):
		return nil, c.Require(identity.Responder)
	}
	return g, nil
}

// within runs change on a grant that the caller controls. Success is
// answered only after a commit, even if change adds nothing.
func (a *Authority) within(ctx context.Context, c identity.Caller, id task.ID, ref task.Ref, change func(*ledger.Writer, *task.Grant) error) error {
	if c.Holder != nil && c.Holder.Task != id {
		return refusal.New(refusal.Forbidden, "a token reaches nothing outside its own task")
	}
	write := a.ledger.AppendUrgent
	if c.Holder != nil {
		write = a.ledger.Append // A task's own holders wait their turn.
	}
	return c.ExplainPruned(write(ctx, id, func(w *ledger.Writer) error {
		g, err := controlled(w.State, c, ref)
		if err != nil {
			return err
		}
		if err := change(w, g); err != nil {
			return err
		}
		w.Confirm()
		return nil
	}))
}

// stillHolds refuses a caller whose token is no longer good.
func stillHolds(w *ledger.Writer, c identity.Caller) error {
	if c.Holder == nil {
		return nil
	}
	_, why := soleSender(w.State, *c.Holder, "", w.Now)
	return why.OrNil()
}

// CloseSubject ends a task or a grant, whichever prefix says. Closing the root
// grant of a task with a resume name only suspends the task. What has ended
// already stays as it ended.
func (a *Authority) CloseSubject(ctx context.Context, c identity.Caller, prefix task.Prefix, subject string) (*zanjir.Ended, error) {
	id, ref, ok := task.Parse(prefix, subject)
	if !ok {
		return nil, refusal.New(refusal.NotFound, "%.60q is not an id that begins %s", subject, prefix)
	}
	result := &zanjir.Ended{Subject: subject}
	return result, a.within(ctx, c, id, ref, func(w *ledger.Writer, g *task.Grant) error {
		suspend := prefix == task.GrantPrefix && ref == task.Root && w.State.Task.Resume != ""
		if !g.Unended() || suspend && w.State.Suspended {
			return nil
		}
		expired := g.Status(w.Now) == task.StatusExpired
		if err := stillHolds(w, c); err != nil && (!expired || refusal.CodeOf(err) != refusal.Expired) {
			return err
		}
		// An expired task cannot be suspended. It is closed, so that its token stays dead if the clock was wrong.
		if suspend && !expired {
			return a.end(w, g, &task.Suspended{By: c.Name()}, result)
		}
		return a.end(w, g, &task.Closed{Ending: task.Ending{Grant: ref, By: c.Name()}}, result)
	})
}

// Confirm returns once what this node has seen of a task is as durable as an ending must be.
func (a *Authority) Confirm(ctx context.Context, id task.ID) error {
	return a.ledger.Append(ctx, id, func(w *ledger.Writer) error {
		w.Confirm()
		return nil
	})
}
