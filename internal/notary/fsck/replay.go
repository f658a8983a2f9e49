package fsck

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

func damage(err error) bool { return errors.Is(err, task.ErrDamaged) }

// take returns what the cut holds of a sequence, which is then accounted for.
func (c *checker) take(id task.ID) (sealed *trail, unsealed task.Head) {
	sealed = cmp.Or(c.trails[id], &trail{})
	unsealed = c.unsealed[id]
	delete(c.trails, id)
	delete(c.unsealed, id)
	return sealed, unsealed
}

func (c *checker) head(id task.ID) (task.Head, error) {
	heads, err := c.store.Heads(c.ctx, []task.ID{id})
	if err == nil && heads[id].Seq == 0 {
		err = errors.New("all its entries are missing")
	}
	return heads[id], err
}

// replay applies a sequence from its start under the laws, calling visit after each entry.
func (c *checker) replay(id task.ID, visit func(*task.State) error) (*task.State, error) {
	sealed, unsealed := c.take(id)
	// The snapshot is read first, so that it cannot be ahead of the head.
	snapshot, err := c.ledger.StoredSnapshot(c.ctx, id)
	if err != nil {
		return nil, err
	}
	head, err := c.head(id)
	if err != nil {
		return nil, err
	} else if reached := max(sealed.last.Seq, unsealed.Seq, snapshot.Head.Seq); head.Seq < reached {
		return nil, fmt.Errorf("entries %d to %d are missing", head.Seq+1, reached)
	}
	r := task.NewReplay(id)
	walked := &trail{}
	s := r.State
	for run, err := range c.store.Runs(c.ctx, id, 0) {
		if err != nil {
			return nil, err
		}
		if err := c.run(run, r, head, func() error {
			walked.follow(sealed, s.Head)
			if s.Head.Seq == snapshot.Head.Seq {
				if same, err := matches(s, snapshot); !same {
					return cmp.Or(err, fmt.Errorf("its snapshot at entry %d is not what its entries make", s.Head.Seq))
				}
			}
			return visit(s)
		}); err != nil {
			return nil, c.ledger.Diagnose(c.ctx, id, head, err)
		}
	}
	switch {
	case s.Head.Seq < head.Seq:
		return nil, fmt.Errorf("entries %d to %d are missing", s.Head.Seq+1, head.Seq)
	case walked.sum != sealed.sum:
		return nil, errors.New("its entries are not those that were sealed into the Merkle log")
	case s.Head != head:
		return nil, fmt.Errorf("its entries do not lead to its head at entry %d", head.Seq)
	}
	c.report.Entries += head.Seq
	return s, c.mark(id, sealed)
}

// matches compares a state with one from a snapshot.
func matches(s, stored *task.State) (bool, error) {
	if !slices.Equal(s.Packed, stored.Packed) {
		return false, nil
	}
	stored.Packed = s.Packed // Three copies of a large task's steps would be one too many.
	want, err := clone(s)
	return err == nil && reflect.DeepEqual(want, stored), err
}

// clone copies a state by way of a snapshot, which leaves out its caches.
func clone(s *task.State) (*task.State, error) {
	data, err := s.Snapshot()
	return task.FromSnapshot(s.ID, data), err
}

// run applies a run's entries as far as head, and checks what the store says of the run.
func (c *checker) run(run ledger.Run, r *task.Replay, head task.Head, applied func() error) error {
	s := r.State
	var index ledger.Index
	for raw, err := range run.Entries() {
		if err != nil {
			return err
		}
		targets := len(index.Targets)
		index.Add(raw)
		if s.Head.Seq >= head.Seq {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return err
		} else if e.Seq > s.Head.Seq+1 {
			return fmt.Errorf("entries %d to %d are missing", s.Head.Seq+1, e.Seq-1)
		} else if e.Encode() != raw {
			return fmt.Errorf("entry %d is not in its canonical encoding", e.Seq)
		} else if err := r.Next(e, raw); err != nil {
			return fmt.Errorf("entry %d breaks a law: %w", e.Seq, err)
		}
		if s.Task != nil && e.Seq == index.First {
			c.expect(ledger.RunFilter{}, s)
			c.expect(ledger.RunFilter{Principal: s.Task.Principal}, s)
		}
		if len(index.Targets) > targets {
			c.expect(ledger.RunFilter{Target: raw.Target()}, s)
		}
		if err := applied(); err != nil {
			return err
		}
	}
	if index.Span != run.Span {
		return fmt.Errorf("entries %d to %d are filed under other positions or times than their own", index.First, index.Last)
	}
	return nil
}
