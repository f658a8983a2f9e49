package authority

import (
	"context"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// recordRefusal adds a refusal's entry and returns its position. Past the
// grant's allowance for this second it only counts it, and returns 0,
// unless that would hide a host that the task has tried.
func (a *Authority) recordRefusal(w *ledger.Writer, g *task.Grant, entry task.Body) (task.Ref, error) {
	action, isAction := entry.(*task.Action)
	if g.Noisy(w.Now) && (!isAction || !w.State.Tallies.FirstDenial(action.Target)) {
		a.unlisted.count(grantKey{w.State.ID, g.Ref})
		return 0, nil
	}
	err := w.Add(entry)
	return w.State.Head.Seq, err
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
