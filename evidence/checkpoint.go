package evidence

import (
	"fmt"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// slack allows for the clocks of several nodes, and for a commit under way as the log is sealed.
const slack = time.Minute

// kept holds a bundle to a checkpoint that the caller kept. A nil one holds it to nothing.
type kept struct {
	attest.Checkpoint
	// fixed is the task's head in that checkpoint's log. Its Seq is the bundle's
	// claim, and its Hash is computed here.
	fixed task.Head
	// next is the first entry after it that is shown.
	next *task.Entry
}

func openCheckpoint(what, text string, keys Keys) (attest.Checkpoint, error) {
	c, key, err := attest.OpenCheckpoint(text, keys.list)
	if err != nil {
		return c, badNote(what, err)
	}
	return c, trusted(what, key, c.Time)
}

func openKept(o Options, s *signed) (*kept, error) {
	if o.Checkpoint == "" {
		return nil, nil
	}
	c, err := openCheckpoint("your checkpoint", o.Checkpoint, o.Keys)
	if err != nil {
		return nil, err
	}
	k := &kept{Checkpoint: c}
	if c.Tree.N == s.Tree.N {
		k.fixed.Seq = s.Head.Seq
	} else if s.earlier != nil {
		k.fixed.Seq = s.earlier.Entries
	}
	return k, nil
}

func (k *kept) see(link link, head task.Head) {
	switch {
	case k == nil:
	case head.Seq == k.fixed.Seq:
		k.fixed = head
	case head.Seq > k.fixed.Seq && k.next == nil:
		k.next = link.entry
	}
}

func (k *kept) check(s *signed, v *Verdict) error {
	const again = "ask for a bundle that is exported with `--checkpoint` and this checkpoint"
	const rewritten = "history was rewritten: "
	switch {
	case k == nil:
		return nil
	case k.Origin != s.checkpoint.Origin:
		return reject(otherCheckpoint, 0, "your checkpoint is of the log %s, and the bundle of %s", k.Origin,
			s.checkpoint.Origin)
	case k.Tree.N == s.Tree.N:
		if k.Tree != s.Tree {
			return reject(contradictsCheckpoint, 0, rewritten+"the operator has signed two different logs of %d leaves",
				k.Tree.N)
		}
	case k.Tree.N > s.Tree.N && k.Time.Add(slack) < s.Time:
		return reject(contradictsCheckpoint, 0, rewritten+"the log had %d leaves at %s, and only %d at %s", k.Tree.N,
			k.Time, s.Tree.N, s.Time)
	case k.Tree.N > s.Tree.N:
		return reject(otherCheckpoint, 0, "your checkpoint has a longer log than the bundle: %s", again)
	case s.earlier == nil || s.earlier.Size != k.Tree.N:
		return reject(otherCheckpoint, 0, "the bundle has no proof from your checkpoint: %s", again)
	case tlog.CheckTree(s.earlier.Consistency, s.Tree.N, s.Tree.Hash, k.Tree.N, k.Tree.Hash) != nil:
		return reject(contradictsCheckpoint, 0,
			rewritten+"the bundle's log does not extend the one in your checkpoint of %s", k.Time)
	case k.fixed.Seq > 0 && !includes(k.Tree, s.earlier.Inclusion, s.Task, k.fixed):
		return reject(contradictsCheckpoint, k.fixed.Seq,
			rewritten+"the task's first %d entries are not those in your checkpoint of %s", k.fixed.Seq, k.Time)
	case k.next != nil && k.next.Time.Add(slack) < k.Time:
		return reject(contradictsCheckpoint, k.next.Seq,
			rewritten+"entry %d is dated %s, but is not in your checkpoint of %s", k.next.Seq, k.next.Time, k.Time)
	}
	fixes := fmt.Sprintf("which fixes this task through entry %d", k.fixed.Seq)
	if k.fixed.Seq == 0 {
		fixes = "but that fixes none of this task's entries"
	}
	v.Notes = append(v.Notes, fmt.Sprintf("The log extends your checkpoint of %s, %s.", k.Time, fixes))
	return nil
}
