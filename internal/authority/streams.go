package authority

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// streams holds all that is open on this node under a grant.
type streams struct {
	mu     sync.Mutex
	byTask map[task.ID][]*stream
}

type stream struct {
	owner *streams
	// place is its index among its task's, under the owner's lock.
	place  int
	holder *identity.Holder
	// grant is read only for its ancestry, which never changes.
	grant *task.Grant
	// among lists the other grants that may have sent it.
	among []task.Ref
	// attempt is nil for what no block covers, such as an idle tunnel.
	attempt *task.Attempt
	ctx     context.Context
	cancel  context.CancelCauseFunc
	expiry  *time.Timer
	opened  time.Time
}

// openStream opens a stream, and cuts it at once if a block has come since it was decided on.
func (a *Authority) openStream(ctx context.Context, h *identity.Holder, from sender, attempt *task.Attempt, now task.Time) *stream {
	s := a.streams.open(ctx, h, from, attempt, now)
	if a.blocks.copy.Load() == from.blocks {
		return s
	}
	if why := a.blocked(attempt, now); why != nil {
		s.cancel(why)
	}
	return s
}

func (all *streams) open(ctx context.Context, h *identity.Holder, from sender, attempt *task.Attempt, now task.Time) *stream {
	s := &stream{owner: all, holder: h, grant: from.grant, among: from.among, attempt: attempt, opened: time.Now()}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.expiry = time.AfterFunc(from.grant.Expires.Sub(now), func() {
		s.cancel(refusal.New(refusal.Expired, "the grant expired while this was under way"))
	})
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTask == nil {
		all.byTask = map[task.ID][]*stream{}
	}
	open := all.byTask[h.Task]
	s.place = len(open)
	all.byTask[h.Task] = append(open, s)
	return s
}

func (s *stream) release() {
	s.expiry.Stop()
	s.cancel(nil)
	all := s.owner
	all.mu.Lock()
	defer all.mu.Unlock()
	open := all.byTask[s.holder.Task]
	last := len(open) - 1
	switch {
	case s.place > last || open[s.place] != s: // It was released before.
	case last == 0:
		delete(all.byTask, s.holder.Task)
	default:
		open[last].place = s.place
		open[s.place] = open[last]
		all.byTask[s.holder.Task] = slices.Delete(open, last, last+1)
	}
}

// cutDead cuts the streams whose tokens are no longer good in state.
func (all *streams) cutDead(state *task.State, now task.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, s := range all.byTask[state.ID] {
		if why := s.dead(state, now); why != nil {
			s.cancel(why)
		}
	}
}

// dead says why a stream may not go on. A state that is too old to know its grants says nothing.
func (s *stream) dead(state *task.State, now task.Time) *refusal.Error {
	if host, why := state.Holder(s.holder.Token, now); host == nil {
		return nil
	} else if why != nil {
		return why
	}
	for _, ref := range s.among {
		if g := state.Grant(ref); g != nil && g.Barred {
			return refusal.New(refusal.Revoked, "%s was revoked, and this request may be its own", state.Subject(ref))
		}
	}
	if g := state.Grant(s.grant.Ref); g != nil {
		return state.Live(g, now)
	}
	return nil
}

// cutIf cuts matching streams without the ledger's help.
func (all *streams) cutIf(why error, match func(*stream) bool) {
	all.each(func(s *stream) {
		if match(s) {
			s.cancel(why)
		}
	})
}

func (all *streams) each(visit func(*stream)) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, streams := range all.byTask {
		for _, s := range streams {
			visit(s)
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
	return a.WatchService(ctx, h, "")
}

// WatchService is Watch for what is open to a service, and so also ends with a block that covers reading it.
func (a *Authority) WatchService(ctx context.Context, h identity.Holder, service string) (_ context.Context, release func(), _ error) {
	var s *stream
	var dead error
	err := a.ledger.ReadCurrent(ctx, h.Task, func(state *task.State) {
		now := a.ledger.Now()
		// Being watched permits nothing, so it takes no proof.
		host, why := state.Holder(h.Token, now)
		if why == nil {
			g := cmp.Or(state.Grant(h.Grant), host)
			why = state.Live(g, now)
			if why == nil {
				s = a.openStream(ctx, &h, sender{grant: g}, a.serviceAttempt(state, g, service), now)
			}
		}
		dead = why.OrNil()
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
	a.streams.cutIf(refusal.Fail(refusal.LedgerUnavailable, "the gateway is stopping: try again"), func(*stream) bool { return true })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	a.awaitActions(ctx)
}

func (a *Authority) awaitActions(ctx context.Context) {
	for a.permits.Load() > 0 && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}
