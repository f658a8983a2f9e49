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
func (l *Ledger) LoadCopy(ctx context.Context, id task.ID) (*task.State, error) {
	// The snapshot is read first, so that it cannot be ahead of the head.
	s, err := l.snapshot(ctx, id)
	if err != nil {
		return nil, l.Unavailable(err)
	}
	head, err := l.head(ctx, id)
	if err == nil {
		s, err = l.advance(ctx, s, head)
	}
	return s, l.Unavailable(err)
}

// NoTask is the refusal of a task that does not exist, or that the caller may not see.
func NoTask(id task.ID) error {
	return refusal.New(refusal.NotFound, "there is no task %s: `zanjir tasks` lists them", id)
}

func (l *Ledger) head(ctx context.Context, id task.ID) (task.Head, error) {
	heads, err := l.store.Heads(ctx, []task.ID{id})
	switch head, ok := heads[id]; {
	case err != nil || ok:
		return head, err
	case id == task.SystemID:
		return task.Genesis(id), nil
	default:
		return head, NoTask(id)
	}
}

// loadTo returns the state at head, and the position of the snapshot that it began from.
func (l *Ledger) loadTo(ctx context.Context, id task.ID, head task.Head) (*task.State, task.Ref, error) {
	if head.Seq == 0 {
		return task.NewState(id), 0, nil
	}
	s, err := l.snapshot(ctx, id)
	if err != nil {
		return nil, 0, err
	}
	began := s.Head.Seq
	s, err = l.advance(ctx, s, head)
	return s, began, err
}

// advance replays from a snapshot or, if that does not lead to head, from the start.
func (l *Ledger) advance(ctx context.Context, s *task.State, head task.Head) (*task.State, error) {
	fromSnapshot := s.Head.Seq > 0
	err := l.replay(ctx, s, head)
	if fromSnapshot && errors.Is(err, task.ErrDamaged) {
		return l.advance(ctx, task.NewState(s.ID), head)
	} else if errors.Is(err, task.ErrDamaged) {
		return nil, cmp.Or(l.CheckNotPruned(ctx, s.ID), err)
	} else if err != nil {
		return nil, err
	}
	return s, nil
}

// replay applies stored entries until s stands at head, whose hash proves that
// they are the ones that were written.
func (l *Ledger) replay(ctx context.Context, s *task.State, head task.Head) error {
	return follow(s, l.Entries(ctx, s.ID, s.Head.Seq), head)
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
		return fmt.Errorf("%w: the entries of %s do not lead to its head at entry %d", task.ErrDamaged, s.ID, head.Seq)
	}
	return nil
}

// Entries yields the stored entries of a sequence that come after a position.
func (l *Ledger) Entries(ctx context.Context, id task.ID, after task.Ref) iter.Seq2[task.Raw, error] {
	return func(yield func(task.Raw, error) bool) {
		for run, err := range l.store.Runs(ctx, id, after) {
			if err != nil {
				yield("", err)
				return
			}
			for raw, err := range run.Entries() {
				if _, seq, _ := raw.Peek(); (err != nil || seq > after) && (!yield(raw, err) || err != nil) {
					return
				}
			}
		}
	}
}

// Entry returns one stored entry, or nil if there is none at ref.
func (l *Ledger) Entry(ctx context.Context, id task.ID, ref task.Ref) (*task.Entry, error) {
	for raw, err := range l.Entries(ctx, id, ref-1) {
		if err != nil {
			return nil, l.Unavailable(err)
		}
		e, err := raw.Decode()
		return e, l.Unavailable(err)
	}
	return nil, nil
}

// Record returns a record, or nil if there is none.
func (l *Ledger) Record(ctx context.Context, key string) ([]byte, error) {
	records, err := l.store.Records(ctx, key, key+" ")
	return records[key], l.Unavailable(err)
}

// Records returns the records whose keys begin with folder and a slash.
func (l *Ledger) Records(ctx context.Context, folder string) (map[string][]byte, error) {
	records, err := l.store.Records(ctx, folder+"/", folder+"0")
	return records, l.Unavailable(err)
}

// Tasks yields the matching tasks, newest first. It ignores f.Limit.
func (l *Ledger) Tasks(ctx context.Context, f TaskFilter) iter.Seq2[task.Summary, error] {
	return func(yield func(task.Summary, error) bool) {
		for f.Limit = 256; ; {
			page, err := l.store.Tasks(ctx, f)
			if err != nil {
				yield(task.Summary{}, l.Unavailable(err))
				return
			}
			for _, summary := range page {
				f.Before = summary.Opened
				f.BeforeID = summary.ID
				if !yield(summary, nil) {
					return
				}
			}
			if len(page) < f.Limit {
				return
			}
		}
	}
}
