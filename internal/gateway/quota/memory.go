package quota

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/zanjir/zanjir/internal/refusal"
)

const (
	// SmallBody is how much of a body a request may keep in memory without asking.
	SmallBody = 32 << 10
	// memoryShares is how many times one owner's limit the node has for bodies, and copyShares for questions.
	memoryShares, copyShares = 3, 4
	// overdrafts is how many owners at once may each hold one backlog that does not fit their share.
	overdrafts = 2
)

// await calls try, with the node locked, until it succeeds or either channel is ready.
func (c *Claim) await(try func() bool, cut <-chan struct{}, timeUp <-chan time.Time) *refusal.Error {
	n := c.node
	for {
		n.mu.Lock()
		done := c.slot == nil || try()
		if !done && n.freed == nil {
			n.freed = make(chan struct{})
		}
		freed := n.freed
		n.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-freed:
		case <-cut:
			return refusal.New(refusal.InvalidRequest, "the request ended while it waited for memory")
		case <-timeUp:
			return n.refuse(c.owner, "what %s has under way fills its share of this node's memory, "+
				"which is at most %s: wait for some of it to end, or raise limits.memory",
				c.owner, humanize.IBytes(uint64(n.options.Limits().Memory)))
		}
	}
}

// wake has those who wait for memory try again. The node must be locked.
func (n *Node) wake() {
	if n.freed != nil {
		close(n.freed)
		n.freed = nil
	}
}

// raise makes held, which is an owner's part of a pool, cover size.
func (p *pool) raise(owner string, held *int64, size, limit, total int64) bool {
	if size <= *held {
		return true
	}
	// What is held already must not count against it, or it would wait for itself.
	p.add(owner, -*held)
	taken := p.take(owner, size, limit, total)
	if taken {
		*held = size
	} else {
		p.add(owner, *held)
	}
	return taken
}

// drop gives back held, which is an owner's part of a pool.
func (p *pool) drop(owner string, held *int64) {
	if *held != 0 {
		p.add(owner, -*held)
		*held = 0
	}
}

// Grow makes the claim cover a body of size bytes. It waits a while for room, or until cut is closed.
func (c *Claim) Grow(size int64, cut <-chan struct{}) *refusal.Error {
	if c == nil {
		return nil
	}
	n := c.node
	limit := n.options.Limits().Memory
	return c.await(func() bool {
		return n.memory.raise(c.owner, &c.memory, size, limit, max(memoryShares*limit, 2*size))
	}, cut, time.After(n.options.Patience))
}

// Copy is Grow for a question's copy of a task. Those have a pool of their own, so that neither kind starves the other.
func (c *Claim) Copy(size int64, cut <-chan struct{}) *refusal.Error {
	if c == nil {
		return nil
	}
	n := c.node
	limit := n.options.Limits().Memory
	return c.await(func() bool {
		return n.copies.raise(c.owner, &c.copy, size, limit, max(copyShares*limit, size))
	}, cut, time.After(n.options.Patience))
}

// Backlog makes the claim cover size bytes that an allowed request has read and not yet passed on.
// The action has happened, so it waits until cut is closed. A backlog grows as it is read, and several
// could each wait for the others. So one that does not fit may take an overdraft, which covers any size.
func (c *Claim) Backlog(size int64, cut <-chan struct{}) *refusal.Error {
	if c == nil {
		return nil
	}
	n := c.node
	limit := n.options.Limits().Memory
	return c.await(func() bool {
		if c.overdraft > 0 || size <= limit && n.memory.raise(c.owner, &c.backlog, size, limit, memoryShares*limit) {
			return true
		}
		if !n.overdrafts.raise(c.owner, &c.overdraft, 1, 1, overdrafts) {
			return false
		}
		n.memory.drop(c.owner, &c.backlog)
		n.wake()
		return true
	}, cut, nil)
}

// ClearBacklog gives back what Backlog took.
func (c *Claim) ClearBacklog() {
	if c == nil {
		return
	}
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.clearBacklog()
}

func (c *Claim) clearBacklog() {
	if c.backlog+c.overdraft > 0 {
		c.node.memory.drop(c.owner, &c.backlog)
		c.node.overdrafts.drop(c.owner, &c.overdraft)
		c.node.wake()
	}
}

// Park reports whether the request may keep its body in memory while it waits for an approval.
// Such bodies get two thirds of an owner's memory, so that its other requests still have room.
func (c *Claim) Park() bool {
	if c == nil {
		return true
	}
	n := c.node
	limit := n.options.Limits().Memory * 2 / 3
	n.mu.Lock()
	defer n.mu.Unlock()
	return c.memory <= SmallBody || n.parked.raise(c.owner, &c.parked, c.memory, limit, memoryShares*limit)
}

// Shrink gives back the memory that the claim has for its body beyond size.
func (c *Claim) Shrink(size int64) {
	if c == nil {
		return
	}
	c.node.mu.Lock()
	defer c.node.mu.Unlock()
	c.shrink(size)
}

func (c *Claim) shrink(size int64) {
	n := c.node
	if size >= c.memory {
		return
	}
	n.memory.add(c.owner, size-c.memory)
	c.memory = size
	n.parked.drop(c.owner, &c.parked)
	n.wake()
}

func (c *Claim) releaseMemory() {
	c.shrink(0)
	c.clearBacklog()
	if c.copy > 0 {
		c.node.copies.drop(c.owner, &c.copy)
		c.node.wake()
	}
}
