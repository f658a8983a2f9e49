package quota

import (
	"io"
	"maps"
	"runtime"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

// To decompress and parse a large body takes a core for a while. An owner that has done little of that
// lately waits only for itself. The others take turns on all cores but one, which is left for everything else.

const (
	// An owner goes ahead while such work has taken no more than a tenth of its last second.
	workPrice, workCredit = 10, time.Second
	// longestTurn frees the turn of a request that has come to wait for something else.
	longestTurn = time.Second
	// After a long turn, its place stays empty for twice as long, which the collector needs for what it left.
	longTurn, restPrice = 20 * time.Millisecond, 2
)

type work struct {
	turns chan struct{}

	mu      sync.Mutex
	byOwner map[string]*worker
	swept   time.Time
}

type worker struct {
	// turns keeps one owner from filling the node's cores, or its queue.
	turns chan struct{}

	// The lock of work guards these. busy counts what works or waits.
	busy      int
	paidUntil time.Time
}

func newWork() *work {
	return &work{turns: make(chan struct{}, max(runtime.GOMAXPROCS(0)-1, 1)), byOwner: map[string]*worker{}}
}

func (all *work) enter(owner string) *worker {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := time.Now()
	if now.Sub(all.swept) > quietFor {
		all.swept = now
		maps.DeleteFunc(all.byOwner, func(_ string, w *worker) bool { return w.busy == 0 && w.paidUntil.Before(now) })
	}
	w := all.byOwner[owner]
	if w == nil {
		w = &worker{turns: make(chan struct{}, max(cap(all.turns)/2, 1))}
		all.byOwner[owner] = w
	}
	w.busy++
	return w
}

// overdrawn reports whether an owner must wait for one of the node's turns.
func (all *work) overdrawn(w *worker) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return time.Until(w.paidUntil) > workCredit
}

func (all *work) leave(w *worker, took time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w.busy--
	owed := max(time.Until(w.paidUntil), 0) + workPrice*took
	w.paidUntil = time.Now().Add(min(owed, workPrice*workCredit))
}

// Work waits for the claim's turn at costly work, and the caller must then call done. It refuses if
// cut is closed first. The work must then be left undone, or hanging up would be a way past the queue.
func (c *Claim) Work(cut <-chan struct{}) (done func(), _ *refusal.Error) {
	if c == nil {
		return func() {}, nil
	}
	all := c.node.work
	w := all.enter(c.owner)
	var held []chan struct{}
	take := func(turns chan struct{}) bool {
		select {
		case turns <- struct{}{}:
			held = append(held, turns)
			return true
		case <-cut:
			return false
		}
	}
	giveBack := func() {
		for _, turns := range held {
			<-turns
		}
	}
	// The owner's own turn comes first, so that the work before it has been charged by then.
	admitted := take(w.turns)
	queued := admitted && all.overdrawn(w)
	if queued {
		admitted = take(all.turns)
	}
	if !admitted {
		all.leave(w, 0)
		giveBack()
		return nil, refusal.New(refusal.InvalidRequest, "the request ended while it waited for its turn")
	}
	began := time.Now()
	end := sync.OnceFunc(func() {
		took := time.Since(began)
		all.leave(w, took)
		if queued && took > longTurn {
			time.AfterFunc(min(restPrice*took, longestTurn), giveBack)
		} else {
			giveBack()
		}
	})
	overdue := time.AfterFunc(longestTurn, end)
	return func() {
		overdue.Stop()
		end()
	}, nil
}

// A CostlyBody begins its claim's Work once it has been read to its end, unless it is small.
type CostlyBody struct {
	io.ReadCloser
	Claim *Claim
	Cut   <-chan struct{}
	// Free is how long it may be and still be small.
	Free int64

	read int64
	done func()
}

func (b *CostlyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	if err == io.EOF && b.read > b.Free && b.done == nil {
		done, why := b.Claim.Work(b.Cut)
		if why != nil {
			return n, why
		}
		b.done = done
	}
	return n, err
}

// Done ends the work. No later read begins it.
func (b *CostlyBody) Done() {
	if b.done != nil {
		b.done()
	}
	b.done = func() {}
}
