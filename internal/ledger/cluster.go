package ledger

import (
	"context"
	"time"

	"github.com/zanjir/zanjir/internal/task"
)

// A Cluster is what a shared store has beyond a Store. No decision rests on
// any of it but SystemSeq and Now.
type Cluster interface {
	// Recent returns, in one read, the entries that each sequence has after a
	// position. A run may lack those that have been compacted, or be missing.
	Recent(ctx context.Context, after map[task.ID]task.Ref) ([]Run, error)
	// SystemSeq returns, with no read, a position that the system's sequence has
	// reached. It counts every commit that returned before this node's last Lock or Heads began.
	SystemSeq() task.Ref
	// Now returns, with no read, about the time by the store's own clock.
	Now() time.Time
	// Revocations is signalled soon after any node commits a Batch that Revokes, or never.
	Revocations() <-chan struct{}

	// Report notes that a node is running or, given nil, that it has stopped.
	Report(ctx context.Context, node string, about []byte) error
	// Reports returns the latest of each node that has reported in the last few minutes.
	Reports(ctx context.Context) ([]Report, error)
}

// A Report is what a node last said of itself.
type Report struct {
	About []byte
	// Received and Age are by the store's clock.
	Received time.Time
	Age      time.Duration
}

// SystemSeq has moved if the system's sequence changed on another node before
// this node's last append or ReadCurrent began. So what is cached under it is current
// for any request that has been decided.
func (l *Ledger) SystemSeq() task.Ref {
	if c := l.store.Cluster(); c != nil {
		return c.SystemSeq()
	}
	return 0
}

// ViewEach is ReadCurrent for many sequences, in two reads. It passes the error of one
// that cannot be loaded to look, in place of its state.
func (l *Ledger) ViewEach(ctx context.Context, ids []task.ID, look func(task.ID, *task.State, error)) error {
	heads, err := l.store.Heads(ctx, ids)
	if err == nil {
		err = l.catchUp(ctx, heads)
	}
	if err != nil {
		return l.Unavailable(err)
	}
	for id, head := range heads {
		if err := l.readAt(ctx, id, head, func(s *task.State) { look(id, s, nil) }); err != nil {
			look(id, nil, err)
		}
	}
	return nil
}

// catchUp applies what other nodes have added to the sequences that are in
// memory. It only saves reads: what it leaves behind, reconcile brings up.
func (l *Ledger) catchUp(ctx context.Context, heads map[task.ID]task.Head) error {
	cluster := l.store.Cluster()
	if cluster == nil {
		return nil
	}
	behind := map[task.ID]task.Ref{}
	for id, head := range heads {
		l.cache.touchOrAdd(id).show(func(s *task.State) {
			if s.Head.Seq < head.Seq {
				behind[id] = s.Head.Seq
			}
		})
	}
	if len(behind) == 0 {
		return nil
	}
	runs, err := cluster.Recent(ctx, behind)
	for _, run := range runs {
		l.cache.touchOrAdd(run.Task).advance(run, heads[run.Task])
	}
	return err
}

// advance moves a cachedState to head, if run holds all that lies between.
func (r *cachedState) advance(run Run, head task.Head) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.state
	if s == nil || s.Head.Seq >= head.Seq || run.First > s.Head.Seq+1 || run.Last < head.Seq {
		return
	}
	r.stored = head.Seq
	if follow(s, run.Entries(), head) != nil {
		r.state = nil
	}
}
