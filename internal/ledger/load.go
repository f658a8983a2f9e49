package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// LoadCopy returns a copy of a sequence's state as it is on disk. The copy is the
// caller's own, so a long question holds up no writer.
func (r *Reader) LoadCopy(ctx context.Context, id task.ID) (*task.State, error) {
	head, err := r.Head(ctx, id)
	if err != nil {
		return nil, r.Unavailable(err)
	}
	return r.LoadCopyAt(ctx, id, head)
}

// LoadCopyAt is LoadCopy for a caller who has just read the head. The copy may be ahead of that.
func (r *Reader) LoadCopyAt(ctx context.Context, id task.ID, head task.Head) (*task.State, error) {
	s, err := r.snapshot(ctx, id)
	if err == nil {
		s, err = r.advanceCopy(ctx, s, head, task.NewState)
	}
	return s, r.Unavailable(err)
}

// advanceCopy is advance from a snapshot that was read after head, and so may be ahead of it.
func (r *Reader) advanceCopy(ctx context.Context, s *task.State, head task.Head,
	empty func(task.ID) *task.State) (_ *task.State, err error) {
	if s.Head.Seq > head.Seq {
		if head, err = r.Head(ctx, s.ID); err != nil {
			return nil, err
		}
	}
	return r.advance(ctx, s, head, empty)
}

// NoTask is the refusal of a task that does not exist, or that the caller may not see.
func NoTask(id task.ID) error {
	return refusal.New(refusal.NotFound, "there is no task %s: `zanjir tasks` lists them", id)
}

// Head returns the stored head of a sequence, and refuses a task that does not exist.
func (r *Reader) Head(ctx context.Context, id task.ID) (task.Head, error) {
	heads, err := r.store.Heads(ctx, []task.ID{id})
	switch head, ok := heads[id]; {
	case err != nil || ok:
		return head, err
	case id == task.SystemID:
		return task.Genesis(id), nil
	default:
		return head, NoTask(id)
	}
}

// loadTo returns the state at head, fit to be shared, and the position of the snapshot that it began from.
func (r *Reader) loadTo(ctx context.Context, id task.ID, head task.Head) (_ *task.State, began task.Ref, err error) {
	s := task.NewState(id)
	if head.Seq > 0 {
		if s, err = r.snapshot(ctx, id); err != nil {
			return nil, 0, err
		}
	}
	began = s.Head.Seq
	if s, err = r.advance(ctx, s, head, task.NewState); err != nil {
		return nil, 0, err
	}
	s.BuildIndexes()
	return s, began, nil
}

// advance replays from a snapshot or, if that does not lead to head, from an empty state.
func (r *Reader) advance(ctx context.Context, s *task.State, head task.Head,
	empty func(task.ID) *task.State) (*task.State, error) {
	fromSnapshot := s.Head.Seq > 0
	err := r.Diagnose(ctx, s.ID, head, r.replay(ctx, s, head))
	if fromSnapshot && errors.Is(err, task.ErrDamaged) {
		return r.advance(ctx, empty(s.ID), head, empty)
	} else if errors.Is(err, task.ErrDamaged) {
		return nil, cmp.Or(r.CheckNotPruned(ctx, s.ID), err)
	} else if err != nil {
		return nil, err
	}
	return s, nil
}

// Diagnose returns err, unless that is a task.ErrNewer which comes of damage. A changed byte can
// look like an unknown field, but only what a newer version wrote still leads to the sequence's head.
func (r *Reader) Diagnose(ctx context.Context, id task.ID, head task.Head, err error) error {
	if !errors.Is(err, task.ErrNewer) {
		return err
	}
	chain := task.NewChain(id)
	for raw, unread := range r.Entries(ctx, id, 0) {
		if unread != nil {
			return unread
		}
		chain.Add(raw)
		if chain.Head == head {
			return err
		}
	}
	return OffHead(id, head)
}

// OffHead is the damage of a sequence whose entries do not hash to its head.
func OffHead(id task.ID, head task.Head) error {
	return fmt.Errorf("%w: the entries of %s do not lead to its head at entry %d", task.ErrDamaged, id, head.Seq)
}

// replay applies stored entries until s stands at head, whose hash proves that
// they are the ones that were written.
func (r *Reader) replay(ctx context.Context, s *task.State, head task.Head) error {
	return follow(s, r.Entries(ctx, s.ID, s.Head.Seq), head)
}

// follow is replay from the given entries, of which s may have the first already.
func follow(s *task.State, entries iter.Seq2[task.Raw, error], head task.Head) error {
	if had := s.Head.Seq; had < head.Seq {
		for raw, err := range entries {
			if err != nil {
				return err
			} else if _, seq, _ := raw.Peek(); seq <= had {
				continue
			}
			e, err := raw.Decode()
			if err != nil {
				return fmt.Errorf("%s: %w", s.ID, err)
			}
			if err := s.Apply(e, raw); err != nil {
				return fmt.Errorf("%w: %s: %w", task.ErrDamaged, s.ID, err)
			}
			if e.Seq == head.Seq {
				break
			}
		}
	}
	if s.Head != head {
		return OffHead(s.ID, head)
	}
	return nil
}
