package ledger

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/task"
)

// A cachedState is the state of a sequence that is in use.
type cachedState struct {
	mu sync.RWMutex
	// state is nil until it is loaded, and again once it cannot be trusted.
	state *task.State
	// stored is the last position at which state is known to be the store's. What
	// follows it may be a commit that will fail, in whose place other nodes have written.
	stored task.Ref
	// snapshot is the position of the stored snapshot.
	snapshot task.Ref
	// idle counts the rounds of upkeep since the last use.
	idle atomic.Int32
}

// A cache has a slot for each sequence that is in use.
type cache struct {
	mu    sync.RWMutex
	slots map[task.ID]*cachedState
}

// peek returns a sequence's slot, or nil. It does not count as a use.
func (c *cache) peek(id task.ID) *cachedState {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.slots[id]
}

// touch is peek for a caller who keeps the sequence in memory.
func (c *cache) touch(id task.ID) *cachedState {
	r := c.peek(id)
	if r != nil {
		r.idle.Store(0)
	}
	return r
}

// touchOrAdd is touch, but makes a slot if there is none.
func (c *cache) touchOrAdd(id task.ID) *cachedState {
	if r := c.touch(id); r != nil {
		return r
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.slots[id] == nil {
		c.slots[id] = &cachedState{}
	}
	return c.slots[id]
}

func (c *cache) all() map[task.ID]*cachedState {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.slots)
}

func (c *cache) evict(id task.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.slots, id)
}

func (l *Ledger) forget(id task.ID) {
	r := l.cache.touchOrAdd(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = nil
}

// evictSoon lets the next round of upkeep drop a sequence, unless it is used meanwhile.
func (l *Ledger) evictSoon(id task.ID) { l.cache.touchOrAdd(id).idle.Store(leaveRounds) }

// ReadCached shows look a sequence as this node last knew it, which may be behind
// the store or a commit ahead of it. It is for preparing an append. Writers wait
// meanwhile, so look must be quick, and must keep nothing that can change.
func (l *Ledger) ReadCached(ctx context.Context, id task.ID, look func(*task.State)) error {
	return l.readCached(ctx, id, func(r *cachedState) { look(r.state) })
}

func (l *Ledger) readCached(ctx context.Context, id task.ID, look func(*cachedState)) error {
	for {
		if r := l.cache.touch(id); r != nil && r.inspect(look) {
			return nil
		}
		// One load serves all who wait for it, and holds no lock while it reads.
		_, err, _ := l.loading.Do(string(id), func() (any, error) { return nil, l.admit(context.WithoutCancel(ctx), id) })
		if err != nil {
			return l.Unavailable(err)
		}
	}
}

// ReadCurrent is ReadCached, but never behind the store.
func (l *Ledger) ReadCurrent(ctx context.Context, id task.ID, look func(*task.State)) error {
	if !l.store.Shared() {
		return l.ReadCached(ctx, id, look)
	}
	head, err := l.Head(ctx, id)
	if err != nil {
		return l.Unavailable(err)
	}
	return l.readAt(ctx, id, head, look)
}

// readAt is ReadCached, but never behind head.
func (l *Ledger) readAt(ctx context.Context, id task.ID, head task.Head, look func(*task.State)) error {
	for {
		var shown bool
		if err := l.readCached(ctx, id, func(r *cachedState) {
			shown = r.includes(head)
			if shown {
				look(r.state)
			}
		}); err != nil || shown {
			return err
		}
		if err := l.refresh(ctx, id, head); err != nil {
			return l.Unavailable(err)
		}
	}
}

// includes reports whether a locked cachedState holds every entry up to head.
func (r *cachedState) includes(head task.Head) bool {
	return r.state != nil && (r.state.Head == head || r.stored >= head.Seq && r.state.Head.Seq > head.Seq)
}

func (l *Ledger) refresh(ctx context.Context, id task.ID, head task.Head) error {
	r := l.cache.touchOrAdd(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.includes(head) {
		return nil
	}
	return l.reconcile(ctx, id, r, head)
}

func (r *cachedState) show(look func(*task.State)) bool {
	return r.inspect(func(r *cachedState) { look(r.state) })
}

func (r *cachedState) inspect(look func(*cachedState)) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.state != nil {
		look(r)
	}
	return r.state != nil
}

// admit brings a sequence into memory. A task that does not exist leaves nothing there.
func (l *Ledger) admit(ctx context.Context, id task.ID) error {
	head, err := l.Head(ctx, id)
	if err != nil {
		return err
	}
	state, snapshot, err := l.loadTo(ctx, id, head)
	if err != nil {
		return err
	}
	r := l.cache.touchOrAdd(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == nil {
		r.state = state
		r.stored = head.Seq
		r.snapshot = snapshot
	}
	return nil
}

// reconcile makes a locked cachedState stand exactly at head.
func (l *Ledger) reconcile(ctx context.Context, id task.ID, r *cachedState, head task.Head) (err error) {
	if r.state == nil || l.replay(ctx, r.state, head) != nil {
		r.state, r.snapshot, err = l.loadTo(ctx, id, head)
	}
	r.stored = head.Seq
	return err
}
