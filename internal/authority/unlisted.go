package authority

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A task's refusals may take so many bytes of the ledger a second, with bursts of refusalBurst's
// worth. Those of grants that have ended have an allowance of their own.
const (
	liveRefusalBytes = 64 << 10
	deadRefusalBytes = 2 << 10
	refusalBurst     = 32 * time.Second
)

// recordRefusal adds a refusal's entry and returns its position. Past the grant's allowance of entries,
// or the task's of bytes, it only counts it and returns 0, unless that would hide a host that the task has tried.
func (a *Authority) recordRefusal(w *ledger.Writer, g *task.Grant, entry task.Body) (task.Ref, error) {
	account := allowance{w.State.ID, liveRefusalBytes}
	if w.State.Live(g, w.Now) != nil {
		account.rate = deadRefusalBytes
	}
	overdrawn := a.unlisted.overdrawn(account)
	if overdrawn || g.Noisy(w.Now) {
		action, isAction := entry.(*task.Action)
		if !isAction || !w.State.Tallies.FirstDenial(action.Target) {
			a.unlisted.count(grantKey{w.State.ID, g.Ref})
			return 0, nil
		}
		if overdrawn {
			action.Path = clip(action.Path, maxName)
			action.Fields = nil
			action.AlsoFields = nil
			action.Needed = ""
		}
	}
	a.unlisted.spend(account, len((&task.Entry{Body: entry}).Encode()))
	err := w.Add(entry)
	return w.State.Head.Seq, err
}

// An allowance is one of a task's two, known by its bytes a second.
type allowance struct {
	task task.ID
	rate int
}

func (u *unlisted) overdrawn(account allowance) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return time.Until(u.paidUntil[account]) > refusalBurst
}

func (u *unlisted) spend(account allowance, size int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := time.Now()
	if now.Sub(u.swept) > refusalBurst {
		u.swept = now
		maps.DeleteFunc(u.paidUntil, func(_ allowance, until time.Time) bool { return until.Before(now) })
	}
	if u.paidUntil == nil {
		u.paidUntil = map[allowance]time.Time{}
	}
	owed := max(u.paidUntil[account].Sub(now), 0) + time.Duration(size)*time.Second/time.Duration(account.rate)
	u.paidUntil[account] = now.Add(owed)
}

type grantKey struct {
	task  task.ID
	grant task.Ref
}

// unlisted gathers a second's worth of such refusals into one entry for each grant.
type unlisted struct {
	ledger *ledger.Ledger
	mu     sync.Mutex
	counts map[grantKey]uint64
	// paidUntil is when each allowance will have earned what was spent of it.
	paidUntil map[allowance]time.Time
	swept     time.Time
}

func (u *unlisted) count(key grantKey) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.counts == nil {
		u.counts = map[grantKey]uint64{}
		time.AfterFunc(time.Second, u.flush)
	}
	u.counts[key]++
}

func (u *unlisted) flush() {
	u.mu.Lock()
	counts := u.counts
	u.counts = nil
	u.mu.Unlock()
	for key, n := range counts {
		u.ledger.AppendAsync(context.Background(), key.task, &task.Unlisted{Grant: key.grant, Count: n})
	}
}
