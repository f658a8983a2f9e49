// Package quota shares a node's connections, memory and cores among tasks, so that none can crowd out another.
//
// One rule holds for every resource: an owner may take more only while it stays within its own
// limit and holds no more than is left. So the first greedy task gets at most half of the node,
// the next at most half of the rest, and a task that holds little finds room. Requests that end
// authority draw on a reserve, which nothing else can use.
package quota

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

const (
	// reservePerOwner bounds the revocations and closes that one owner has under way.
	reservePerOwner = 256
	// quietFor is how long the log stays silent about an owner that it has named.
	quietFor = time.Minute
)

// Limits are the operator's settings for one owner on one node.
type Limits struct {
	// Connections counts requests and tunnels, and Memory the bytes of bodies.
	Connections, Memory int64
}

// Options describe a node.
type Options struct {
	Limits func() Limits
	// Descriptors is how many files the process may have open.
	Descriptors int64
	// Patience is how long a body waits for memory.
	Patience time.Duration
	Log      *slog.Logger
}

// A Node keeps the accounts of one server. It is safe for concurrent use.
type Node struct {
	options Options
	sockets sockets
	work    *work

	mu                              sync.Mutex
	connections, reserve, strangers pool
	memory, overdrafts, copies      pool
	// parked is the part of memory whose requests wait for approvals.
	parked pool
	// freed is closed when memory is given back, if anyone waits for that.
	freed chan struct{}
	// named holds the owners that the log has named since namedSince.
	named      map[string]bool
	namedSince time.Time
}

// New returns a Node on which nothing is held.
func New(o Options) *Node {
	// Each client's socket may need another upstream, and a fifth is left for idle ones and for files.
	return &Node{options: o, work: newWork(), sockets: sockets{limit: min(o.Descriptors*2/5, maxSockets)}}
}

// IdleUpstreams is how many idle connections one of the gateway's four pools may keep.
func (n *Node) IdleUpstreams() int { return int(min(n.sockets.limit/16, 4096)) }

// A pool is one resource.
type pool struct {
	used    int64
	byOwner map[string]int64
}

// take applies the package's rule. An owner that holds nothing may have all that is
// left, so that a request as large as any limit allows can always be served.
func (p *pool) take(owner string, amount, limit, total int64) bool {
	held := p.byOwner[owner]
	left := total - p.used - amount
	if left < 0 || held > 0 && held+amount > min(limit, left) {
		return false
	}
	p.add(owner, amount)
	return true
}

// add counts an amount with no check. A negative one gives back.
func (p *pool) add(owner string, amount int64) {
	if p.byOwner == nil {
		p.byOwner = map[string]int64{}
	}
	p.used += amount
	p.byOwner[owner] += amount
	if p.byOwner[owner] == 0 {
		delete(p.byOwner, owner)
	}
}

// A Claim is what one request or tunnel holds. All methods of a nil Claim succeed and do nothing.
type Claim struct {
	node   *Node
	owner  string
	socket *socket

	// The node's lock guards these. slot is nil once the claim is released.
	slot                     *pool
	memory, parked           int64
	backlog, overdraft, copy int64
}

// Admit counts a request or a tunnel against its owner, which is a task or a principal.
// The connection that it came by is kept open until the claim is released.
func (n *Node) Admit(ctx context.Context, owner string) (*Claim, *refusal.Error) {
	return n.admit(ctx, owner, &n.connections, n.options.Limits().Connections, n.sockets.limit*3/4)
}

// AdmitEnding is Admit for a principal's revocation or close.
func (n *Node) AdmitEnding(ctx context.Context, owner string) (*Claim, *refusal.Error) {
	return n.admit(ctx, owner, &n.reserve, reservePerOwner, n.sockets.limit/8)
}

// AdmitTaskEnding is AdmitEnding for a token's. It cannot take the last quarter
// of the reserve, so that no number of tasks can keep a principal from revoking them.
func (n *Node) AdmitTaskEnding(ctx context.Context, owner string) (*Claim, *refusal.Error) {
	return n.admit(ctx, owner, &n.reserve, reservePerOwner, n.sockets.limit/8*3/4)
}

// AdmitStranger is for a request whose sender is not known yet. The claim is only for memory.
func (n *Node) AdmitStranger(owner string) *Claim {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.strangers.add(owner, 1)
	return &Claim{node: n, owner: owner, slot: &n.strangers}
}

func (n *Node) admit(ctx context.Context, owner string, from *pool, limit, total int64) (*Claim, *refusal.Error) {
	n.mu.Lock()
	held := from.byOwner[owner]
	taken := from.take(owner, 1, limit, total)
	n.mu.Unlock()
	if taken {
		return &Claim{node: n, owner: owner, slot: from, socket: n.sockets.pin(ctx)}, nil
	}
	remedy := "give the server more file descriptors"
	if from == &n.reserve {
		remedy = "send fewer revocations and closes at once"
	} else if held >= limit {
		remedy = "raise limits.connections"
	}
	return nil, n.refuse(owner,
		"%s has %d requests and tunnels open, which is its limit on this node: wait for some to end, or %s",
		owner, held, remedy)
}

// Release gives everything back. It may be called more than once.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.slot == nil {
		return
	}
	c.releaseMemory()
	c.slot.add(c.owner, -1)
	c.slot = nil
	n.sockets.unpin(c.socket)
}

// refuse returns a refusal, and logs it unless the log has lately named its owner.
func (n *Node) refuse(owner, format string, args ...any) *refusal.Error {
	why := refusal.New(refusal.RateLimited, format, args...)
	why.RetryAfter = time.Second
	if n.firstLately(owner) {
		n.options.Log.Warn("refusing requests past a limit", "cause", why.Detail)
	}
	return why
}

func (n *Node) firstLately(owner string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.named == nil || time.Since(n.namedSince) > quietFor {
		n.named = map[string]bool{}
		n.namedSince = time.Now()
	}
	first := !n.named[owner]
	n.named[owner] = true
	return first
}
