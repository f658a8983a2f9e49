package authority

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// streams holds all that is open on this node under a grant.
type streams struct {
	mu     sync.Mutex
	byTask map[task.ID]map[*stream]struct{}
}

type stream struct {
	owner  *streams
	holder identity.Holder
	// grant is read only for its ancestry, which never changes.
	grant  *task.Grant
	ctx    context.Context
	cancel context.CancelCauseFunc
	expiry *time.Timer
	opened time.Time
}

func (all *streams) open(ctx context.Context, h identity.Holder, g *task.Grant, now task.Time) *stream {
	s := &stream{owner: all, holder: h, grant: g, opened: time.Now()}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.expiry = time.AfterFunc(g.Expires.Sub(now), func() {
		s.cancel(refusal.New(refusal.Expired, "the grant expired while this was under way"))
	})
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTask == nil {
		all.byTask = map[task.ID]map[*stream]struct{}{}
	}
	if all.byTask[h.Task] == nil {
		all.byTask[h.Task] = map[*stream]struct{}{}
	}
	all.byTask[h.Task][s] = struct{}{}
	return s
}

func (s *stream) release() {
	s.expiry.Stop()
	s.cancel(nil)
	all := s.owner
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byTask[s.holder.Task], s)
	if len(all.byTask[s.holder.Task]) == 0 {
		delete(all.byTask, s.holder.Task)
	}
}

// cutDead cuts the streams whose tokens are no longer good in state.
func (all *streams) cutDead(state *task.State, now task.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for s := range all.byTask[state.ID] {
		if g, why := state.Holder(s.holder.Token, now); g != nil && why != nil {
			s.cancel(why)
		}
	}
}

// cutIf cuts matching streams without the ledger's help.
func (all *streams) cutIf(why *refusal.Error, match func(*stream) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, streams := range all.byTask {
		for s := range streams {
			if match(s) {
				s.cancel(why)
			}
		}
	}
}

// Streams counts the requests and tunnels that are open on this node.
func (a *Authority) Streams() int {
	a.streams.mu.Lock()
	defer a.streams.mu.Unlock()
	n := 0
	for _, streams := range a.streams.byTask {
		n += len(streams)
	}
	return n
}

// Watch returns a context that ends when the holder's grant does, for what is
// open under a grant without being an action, such as an idle tunnel. It fails
// if the grant has ended already. Otherwise the caller must call release.
func (a *Authority) Watch(ctx context.Context, h identity.Holder) (_ context.Context, release func(), _ error) {
	var s *stream
	var dead error
	err := a.ledger.ReadCurrent(ctx, h.Task, func(state *task.State) {
		now := a.ledger.Now()
		// Being watched permits nothing, so it takes no proof.
		if g, why := state.Holder(h.Token, now); why != nil {
			dead = why
		} else {
			s = a.streams.open(ctx, h, g, now)
		}
	})
	if s == nil {
		return nil, nil, cmp.Or(err, dead)
	}
	return s.ctx, s.release, nil
}

// Drain lets the actions that are still under way, such as WebSockets, run until
// ctx ends. It then cuts all streams, and gives them a moment to post their outcomes.
func (a *Authority) Drain(ctx context.Context) {
	a.awaitActions(ctx)
	a.streams.cutIf(refusal.New(refusal.LedgerUnavailable, "the gateway is stopping: try again"), func(*stream) bool { return true })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	a.awaitActions(ctx)
}

func (a *Authority) awaitActions(ctx context.Context) {
	for a.permits.Load() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}
