// Package place finds the grant and the tool call that a request comes from.
//
// A Tracker remembers, for one task, the tool calls that its models have asked for. It
// keeps digests, and no text. It never guesses: where several grants may have sent a
// request it names them all, and the laws in package task let it pass only if each would.
//
// The memory is one node's. A node that has missed a model call is found out by the task's
// own record (see task.Placement), and then counts that grant among the possible senders.
package place

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// Bounds on what is kept for one task.
const (
	maxCalls = 2048
	// maxConversations bounds agents' processes and their unfinished sub-agents together.
	maxConversations = 8192
)

// A Tracker is safe for concurrent use.
type Tracker struct {
	// reader is this memory's name in the record.
	reader uint64
	now    func() time.Time

	mu            sync.Mutex
	hosts         map[task.Hash]*host
	calls         []*call
	conversations int
}

// NewTracker returns a Tracker that knows nothing.
func NewTracker(now func() time.Time) *Tracker {
	// JSON holds a number exactly up to 2^53.
	return &Tracker{reader: 1 + rand.Uint64N(1<<48), now: now, hosts: map[task.Hash]*host{}}
}

// A host is what runs under one token.
type host struct {
	grant    task.Ref
	sessions map[processID]*session
	// commands has the time of the first shell call of each grant that has made one.
	commands map[task.Ref]time.Time
	// forgotten has the end of the latest call of each grant that was dropped for room.
	forgotten map[task.Ref]time.Time
	clock     clock
	// gone says that its token is no longer good.
	gone bool
}

type processID struct {
	pid   int
	start time.Duration
}

// A session is one process of an agent that is known. Where no process can be traced, it is all of them.
type session struct {
	agent agent.Agent
	// base is where the process itself was placed.
	base    spot
	threads map[string]*thread
	// attachesCommands says that a command of its has been seen in its own session of processes.
	attachesCommands bool
}

// A thread is one conversation with a model.
type thread struct {
	id string
	// subagent is nil for the main conversation.
	subagent *task.Subagent
	// grant and lastTurn are those of its latest model calls.
	grant, lastTurn task.Ref
	// underWay counts its model calls that have not ended, and finished says that the last turn was final.
	underWay int
	finished bool
}

// A call is a tool call that a model has asked for.
type call struct {
	task.OpenCall
	agent.Intent
	host *host
	// session and thread are nil for an agent that is not known.
	session *session
	thread  *thread
	grant   task.Ref
	content content
	// ended is zero until its result goes to the model.
	opened, ended time.Time
	// loose says that no result may ever come, so it ends with its thread's next turn.
	loose bool
	// process is the one that it has been found to be, and taken says that its sub-agent has begun.
	process processID
	taken   bool
}

func (c *call) open() bool { return c.ended.IsZero() }

// tick is the unit in which the kernel gives the time at which a process began.
const tick = 10 * time.Millisecond

// covers reports whether the call was open when a process began.
func (c *call) covers(started time.Time) bool {
	return !started.Before(c.opened.Add(-2*tick)) && (c.open() || !started.After(c.ended))
}

// callsOf returns those of a host's calls that pass a test.
func (t *Tracker) callsOf(h *host, test func(*call) bool) (found []*call) {
	for _, c := range t.calls {
		if c.host == h && test(c) {
			found = append(found, c)
		}
	}
	return found
}

// remember adds a call. To make room it drops the oldest, and one that has ended if it can.
func (t *Tracker) remember(c *call) {
	if _, has := c.host.commands[c.grant]; c.Shell && !has {
		c.host.commands[c.grant] = c.opened
	}
	if len(t.calls) == maxCalls {
		i := max(0, slices.IndexFunc(t.calls, func(old *call) bool { return !old.open() }))
		t.calls[i].forget()
		t.calls = slices.Delete(t.calls, i, i+1)
	}
	t.calls = append(t.calls, c)
}

// never is later than any process begins.
var never = time.Now().AddDate(100, 0, 0)

// forget leaves a note that the call's grant may have sent whatever began in its time.
func (c *call) forget() {
	until := c.ended
	if c.open() {
		until = never
	}
	if (c.Shell || c.Remote) && until.After(c.host.forgotten[c.grant]) {
		c.host.forgotten[c.grant] = until
	}
}

const maxID = 200

var idShape = regexp.MustCompile(`^[\w.:/|-]+$`)

// recordable reports whether an id or a name that an agent or a model chose can go into the record as it is.
func recordable(id string) bool {
	return len(id) <= maxID && idShape.MatchString(id) && token.Mask(id) == id
}

// A clock turns the times in a launcher's reports into this node's.
type clock struct {
	// zero is when the launcher's clock read 0, by the report that came quickest.
	zero, checked time.Time
}

// drift is how far two machines' clocks may run apart: one part in so many.
const drift = 5000

// observe takes a report that was sent at one time on the launcher's clock, and arrived at another on ours.
func (c *clock) observe(sent time.Duration, arrived time.Time) {
	zero := arrived.Add(-sent)
	if arrived.After(c.checked) {
		c.zero = c.zero.Add(arrived.Sub(c.checked) / drift)
	}
	if c.checked.IsZero() || zero.Before(c.zero) {
		c.zero = zero
	}
	if arrived.After(c.checked) {
		c.checked = arrived
	}
}

func (c *clock) local(reading time.Duration) time.Time { return c.zero.Add(reading) }
