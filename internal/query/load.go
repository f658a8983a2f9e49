package query

import (
	"cmp"
	"context"
	"errors"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A copy of a task takes about bytesPerEntry, unless its actions repeat. Up to freeCopy it is on no account.
const (
	bytesPerEntry = 64
	freeCopy      = 256 << 10
	largestCopy   = 96 << 20
)

type accountKey struct{}

// WithAccount makes a question call reserve before it copies a large task, with about the size of the copy.
func WithAccount(ctx context.Context, reserve func(size int64) error) context.Context {
	return context.WithValue(ctx, accountKey{}, reserve)
}

func (r *Reader) loadCopy(ctx context.Context, id task.ID) (*task.State, error) {
	head, err := r.ledger.Head(ctx, id)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	size := int64(head.Seq) * bytesPerEntry
	reserve, counted := ctx.Value(accountKey{}).(func(int64) error)
	if !counted || size <= freeCopy {
		return r.ledger.LoadCopyAt(ctx, id, head)
	}
	if err := reserve(min(size, largestCopy)); err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	// That may have been a long wait, so the head is read again.
	return r.ledger.LoadCopy(ctx, id)
}

// A loader returns a task's state, whole or in outline.
type loader func(context.Context, task.ID) (*task.State, error)

// Load returns the state of a task that the caller may read.
func (r *Reader) Load(ctx context.Context, c identity.Caller, id task.ID) (*task.State, error) {
	return loader(r.loadCopy).readBy(ctx, c, id)
}

func (load loader) readBy(ctx context.Context, c identity.Caller, id task.ID) (*task.State, error) {
	s, err := load(ctx, id)
	if err == nil && (s.Task == nil || !c.Reads(s.Task.Principal)) {
		return nil, ledger.NoTask(id)
	}
	return s, c.ExplainPruned(err)
}

// loadListed returns nil for a task that is pruned, even if only since it was
// listed, and then leaves its tombstone in t.
func (r *Reader) loadListed(ctx context.Context, t *task.Summary) (*task.State, error) {
	return loader(r.loadCopy).listed(ctx, t)
}

func (load loader) listed(ctx context.Context, t *task.Summary) (*task.State, error) {
	if t.Pruned {
		return nil, nil
	}
	s, err := load(ctx, t.ID)
	if pruned, ok := errors.AsType[*ledger.PrunedError](err); ok {
		*t = pruned.Summary
		return nil, nil
	}
	return s, err
}

// pathOf returns the part of a task that leads to a token's grant, and that grant, or why the token is no good.
func (r *Reader) pathOf(ctx context.Context, id task.ID, token task.Hash) (*View, *task.Grant, error) {
	var part *task.State
	var holder *task.Grant
	var dead error
	now := r.ledger.Now()
	err := r.ledger.ReadCurrent(ctx, id, func(s *task.State) {
		g, why := s.Holder(token, s.Now(now))
		dead = why.OrNil()
		if dead == nil {
			part = s.Excerpt(g.Ref)
			holder = part.Grant(g.Ref)
		}
	})
	if part == nil {
		return nil, nil, cmp.Or(err, dead)
	}
	return NewView(part, now), holder, nil
}
