package query

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/prune"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	// maxLeaves bounds the work of one page, for a caller who may see few of them.
	maxLeaves = 5000
	// sealWait is how long a page waits for the entries that are not sealed yet.
	sealWait = 3 * time.Second
)

// A bookmark is a place in the feed. As text it is a cursor.
type bookmark struct {
	// leaves counts those that were begun. The last has been read through seq.
	leaves int64
	seq    task.Ref
	// check is part of that leaf's hash, and tells this log from another.
	check uint64
	// began is how far the system's entries went when the reader began. A task that
	// was pruned before then is skipped. One that is pruned later, unread, is an error.
	began task.Ref
}

const bookmarkFormat = "e1-%d-%d-%d-%x"

func (b bookmark) String() string {
	return fmt.Sprintf(bookmarkFormat, b.leaves, b.seq, b.began, b.check)
}

func checkOf(leaf ledger.Leaf) uint64 { return binary.BigEndian.Uint64(leaf.Head.Hash[:]) }

// A stretch is consecutive entries of one sequence, with the places on a page that they fill.
type stretch struct {
	principal string
	after     task.Ref
	places    []int
}

// A feed is one page in the making. It is planned from the leaves alone, so
// that each sequence is then read only once.
type feed struct {
	ledger *ledger.Ledger
	caller identity.Caller
	at     bookmark
	limit  int

	size      int
	stretches map[task.ID]*stretch
	prunings  *prune.Index
}

// Events returns entries in the order of the Merkle log's leaves. That order
// never changes, so a late commit cannot fall behind a cursor. The server keeps
// nothing for a reader, and so a slow one costs it nothing.
func (r *Reader) Events(ctx context.Context, c identity.Caller, q zanjir.EventQuery) (*zanjir.Events, error) {
	p, err := readPage(zanjir.Page{Limit: q.Limit})
	if err != nil {
		return nil, err
	}
	f := &feed{ledger: r.ledger, caller: c, limit: p.limit, stretches: map[task.ID]*stretch{}}
	if err := f.begin(ctx, q.Cursor); err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	f.prunings = prune.IndexAfter(r.ledger.Reader, f.at.began)
	more, err := f.plan(ctx)
	if err == nil && !more {
		if err = f.awaitSeal(ctx); err == nil {
			more, err = f.plan(ctx)
		}
	}
	page := &zanjir.Events{Events: make([]zanjir.Event, f.size), Next: f.at.String(), More: more}
	for id, s := range f.stretches {
		if err == nil && s != nil && len(s.places) > 0 {
			err = r.fill(ctx, id, s, page.Events)
		}
	}
	return page, r.ledger.Unavailable(err)
}

func (f *feed) begin(ctx context.Context, cursor string) error {
	b := &f.at
	if cursor == "" {
		heads, err := f.ledger.Heads(ctx, []task.ID{task.SystemID})
		b.began = heads[task.SystemID].Seq
		return err
	}
	_, _ = fmt.Sscanf(cursor, bookmarkFormat, &b.leaves, &b.seq, &b.began, &b.check)
	if b.String() != cursor || b.leaves < 0 {
		return refusal.New(refusal.InvalidRequest, "the cursor is not one that the feed gave: pass next as it came")
	} else if b.leaves == 0 {
		return nil
	}
	for leaf, err := range merkle.New(f.ledger).Leaves(ctx, b.leaves-1) {
		if err != nil || checkOf(leaf.Leaf) == b.check && leaf.After < b.seq && b.seq <= leaf.Head.Seq {
			return err
		}
		break
	}
	return refusal.New(refusal.Conflict,
		"the cursor is not of this history: it is another server's, or from after a backup that was restored. %s", startOver)
}

const startOver = "Begin again without a cursor, and what is kept comes again under the same ids"

// plan moves the bookmark on until the page is full, and reports whether there is more.
func (f *feed) plan(ctx context.Context) (more bool, err error) {
	seen := 0
	for leaf, err := range merkle.New(f.ledger).Leaves(ctx, max(0, f.at.leaves-1)) {
		after := leaf.After
		if leaf.Index < f.at.leaves {
			after = f.at.seq
		}
		if err == nil && after == leaf.Head.Seq {
			continue
		}
		seen++
		if err != nil || f.size == f.limit || seen > maxLeaves {
			return true, err
		}
		s, known := f.stretches[leaf.Task]
		if !known {
			if s, err = f.admit(ctx, leaf.Task, after); err != nil {
				return false, err
			}
			f.stretches[leaf.Task] = s
		}
		through := leaf.Head.Seq
		if s != nil {
			for through = after; through < leaf.Head.Seq && f.size < f.limit; through++ {
				s.places = append(s.places, f.size)
				f.size++
			}
		}
		f.at.leaves = leaf.Index + 1
		f.at.seq = through
		f.at.check = checkOf(leaf.Leaf)
		if through < leaf.Head.Seq {
			return true, nil
		}
	}
	return false, nil
}

// admit returns nil for a sequence that the reader passes over.
func (f *feed) admit(ctx context.Context, id task.ID, after task.Ref) (*stretch, error) {
	var summary task.Summary
	var err error
	if id != task.SystemID {
		if summary, err = f.ledger.Summary(ctx, id); err != nil || summary.ID == "" {
			return nil, cmp.Or(err, fmt.Errorf("%w: %s is missing from the list of tasks", task.ErrDamaged, id))
		}
	}
	switch {
	case !f.caller.Reads(summary.Principal):
		return nil, nil
	case !summary.Pruned:
		return &stretch{principal: summary.Principal, after: after}, nil
	}
	if pruning, err := f.prunings.Of(ctx, id); err != nil || pruning == nil {
		return nil, err
	}
	return nil, prunedUnread(id)
}

func prunedUnread(id task.ID) error {
	return refusal.New(refusal.Conflict,
		"the cursor leads into pruned history: task %s was pruned before it was read, and is in the archive. %s", id, startOver)
}

// awaitSeal waits until the log covers what has been committed. Forcing a seal
// would be quicker, but would let a reader make the log grow.
func (f *feed) awaitSeal(ctx context.Context) error {
	f.ledger.Flush()
	waiting, err := f.ledger.Unsealed(ctx)
	for deadline := time.Now().Add(sealWait); err == nil && len(waiting) > 0 && time.Now().Before(deadline); {
		var mark ledger.Mark
		mark, err = f.ledger.Mark(ctx, waiting[0].Task)
		if mark.Seq >= waiting[0].Head.Seq {
			waiting = waiting[1:]
		} else {
			time.Sleep(50 * time.Millisecond)
		}
	}
	return err
}
