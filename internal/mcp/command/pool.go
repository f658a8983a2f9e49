package command

import (
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// MaxPerTask bounds the processes that one task has on a node, of all services together.
const MaxPerTask = 32

// An Owner is all that may use a process.
type Owner struct {
	Task task.ID
	// Token is the hash of the grant's token.
	Token   task.Hash
	Service string
}

type seat struct {
	Owner
	// session is "" for the process that serves an owner's requests outside any session.
	session string
}

// A Pool holds a node's processes. The zero Pool is ready for use.
type Pool struct {
	// Home and Environment are the server's, for whoever describes a [Cell].
	Home        home.Dir
	Environment func() *zanjir.Environment

	mu     sync.Mutex
	byTask map[task.ID]map[seat]*Process
	// starting holds, for each process that is being started, a channel that is then closed.
	starting map[seat]chan struct{}
	closed   bool
	running  sync.WaitGroup
}

// Find returns the process of a session, or nil if it has ended or is another's.
func (all *Pool) Find(o Owner, session string) *Process {
	all.mu.Lock()
	p := all.live(seat{o, session})
	all.mu.Unlock()
	if p == nil || !p.current() {
		return nil
	}
	return p
}

func (all *Pool) live(at seat) *Process {
	if p := all.byTask[at.Task][at]; p != nil && p.ctx.Err() == nil {
		return p
	}
	return nil
}

// Shared returns the process for an owner's requests outside any session, and starts it if need be.
func (all *Pool) Shared(o Owner, prepare func() (Spec, error)) (*Process, error) {
	if p := all.Find(o, ""); p != nil {
		return p, nil
	}
	return all.start(seat{o, ""}, prepare)
}

// Begin returns a new session, and its process.
func (all *Pool) Begin(o Owner, prepare func() (Spec, error)) (*Process, string, error) {
	at := seat{o, rand.Text()}
	p := all.adopt(at)
	if p != nil && p.current() {
		return p, at.session, nil
	}
	p, err := all.start(at, prepare)
	return p, at.session, err
}

// adopt gives a session the process that has only turned down a client's probe
// for a stateless revision, as the client would itself have gone on with it.
func (all *Pool) adopt(at seat) *Process {
	all.mu.Lock()
	defer all.mu.Unlock()
	shared := seat{at.Owner, ""}
	p := all.live(shared)
	if p == nil {
		return nil
	}
	if idle, served, _ := p.state(); !idle || served {
		return nil
	}
	delete(all.byTask[at.Task], shared)
	all.byTask[at.Task][at] = p
	return p
}

// start holds no lock while the process starts, so that no other task waits for it.
func (all *Pool) start(at seat, prepare func() (Spec, error)) (*Process, error) {
	if p, err := all.reserve(at); p != nil || err != nil {
		return p, err
	}
	defer all.running.Done()
	var p *Process
	spec, err := prepare()
	if err == nil {
		if p, err = start(spec); err != nil {
			spec.Release()
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	close(all.starting[at])
	delete(all.starting, at)
	if err != nil {
		return nil, err
	}
	all.add(at, p)
	if all.closed {
		p.stop(errStopping)
	}
	return p, nil
}

// reserve takes a seat for a new process, unless another caller has just put one there.
func (all *Pool) reserve(at seat) (*Process, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for all.starting[at] != nil {
		started := all.starting[at]
		all.mu.Unlock()
		<-started
		all.mu.Lock()
	}
	if p := all.live(at); p != nil {
		return p, nil
	}
	if err := all.makeRoom(at.Owner); err != nil {
		return nil, err
	}
	if all.starting == nil {
		all.starting = map[seat]chan struct{}{}
	}
	all.starting[at] = make(chan struct{})
	all.running.Add(1)
	return nil, nil
}

var errStopping = errors.New("the gateway is stopping")

// makeRoom ends, if the task is at its limit, the grant's process that has been idle longest.
func (all *Pool) makeRoom(o Owner) error {
	if all.closed {
		return errStopping
	}
	var oldest *Process
	count := 0
	for at := range all.starting {
		if at.Task == o.Task {
			count++
		}
	}
	since := time.Now()
	for at, p := range all.byTask[o.Task] {
		if p.ctx.Err() != nil {
			continue
		}
		count++
		if idle, _, used := p.state(); idle && at.Token == o.Token && !used.IsZero() && used.Before(since) {
			oldest = p
			since = used
		}
	}
	if count < MaxPerTask {
		return nil
	} else if oldest != nil {
		oldest.stop(errClosed)
		return nil
	}
	why := refusal.New(refusal.RateLimited, "the limit is %d running tool servers for a task: close a session, or a grant that has one", MaxPerTask)
	why.RetryAfter = time.Second
	return why
}

func (all *Pool) add(at seat, p *Process) {
	if all.byTask == nil {
		all.byTask = map[task.ID]map[seat]*Process{}
	}
	if all.byTask[at.Task] == nil {
		all.byTask[at.Task] = map[seat]*Process{}
	}
	all.byTask[at.Task][at] = p
	all.running.Go(func() {
		<-p.gone
		all.mu.Lock()
		defer all.mu.Unlock()
		seats := all.byTask[at.Task]
		for at, other := range seats {
			if other == p {
				delete(seats, at)
			}
		}
		if len(seats) == 0 {
			delete(all.byTask, at.Task)
		}
	})
}

// End ends a session, and waits until its process is gone. It reports whether
// there was one. Outside a session, it spares a process that another client is using.
func (all *Pool) End(o Owner, session string) bool {
	p := all.Find(o, session)
	if p == nil {
		return false
	}
	// The streams that the leaving client has just closed take a moment to go.
	for deadline := time.Now().Add(exitTimeout); session == ""; time.Sleep(exitTimeout / 50) {
		if idle, _, _ := p.state(); idle {
			break
		} else if time.Now().After(deadline) {
			return true
		}
	}
	p.stop(errClosed)
	<-p.gone
	return true
}

// Close ends all processes, and waits until they are gone.
func (all *Pool) Close() {
	all.mu.Lock()
	all.closed = true
	for _, seats := range all.byTask {
		for _, p := range seats {
			p.stop(errStopping)
		}
	}
	all.mu.Unlock()
	all.running.Wait()
}
