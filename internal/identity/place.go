package identity

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/place"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A token says which agent is calling. This file finds which of its sub-agents is.

// maxReports bounds those of one request. Each launcher that it passes adds one, the outermost first.
const maxReports = 32

// reports are what launchers have said of one connection.
type reports struct {
	byKey   map[task.Hash]*agent.Report
	arrived time.Time
}

// A connection remembers the reports of its first request for the later ones.
type connection struct {
	mu   sync.Mutex
	last *reports
}

type (
	connectionKey struct{}
	reportsKey    struct{}
)

// WithConnection returns the context for a new connection to the server.
func WithConnection(ctx context.Context) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{})
}

// WithReportsOf gives a tunnel's context the reports of the request that opened it.
func WithReportsOf(ctx, opener context.Context) context.Context {
	return context.WithValue(ctx, reportsKey{}, opener.Value(reportsKey{}))
}

// TakeReports moves the launchers' reports from a request's headers, or from its connection, into its context.
func TakeReports(r *http.Request) *http.Request {
	conn, ok := r.Context().Value(connectionKey{}).(*connection)
	if !ok {
		return r
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	current := conn.last
	if values := r.Header[agent.ReportHeader]; values != nil {
		delete(r.Header, agent.ReportHeader)
		current = &reports{byKey: map[task.Hash]*agent.Report{}, arrived: time.Now()}
		conn.last = current
		for _, value := range values[:min(len(values), maxReports)] {
			report, err := agent.ParseReport(value)
			if err != nil {
				continue
			}
			current.byKey[task.HashOf(report.Key)] = report
			if report.Own {
				conn.last = nil // A launcher says so with each request of its own.
			}
		}
	}
	if current == nil {
		return r
	}
	return r.WithContext(context.WithValue(r.Context(), reportsKey{}, current))
}

// RelayedAt reports whether a request has come through a launcher's relay at an address.
func RelayedAt(ctx context.Context, address string) bool {
	all, ok := ctx.Value(reportsKey{}).(*reports)
	if !ok {
		return false
	}
	for _, report := range all.byKey {
		if report.Address == address {
			return true
		}
	}
	return false
}

// complete adds to a request what its holder and its launcher say.
func (h *Holder) complete(ctx context.Context, r *place.Request) {
	r.Token = h.Token
	r.Grant = h.Host
	r.Watched = h.watched
	if all, ok := ctx.Value(reportsKey{}).(*reports); ok {
		r.Report = all.byKey[h.launcher]
		r.Arrived = all.arrived
	}
}

// move takes the holder down to the sub-agent that sent its request, if that is known.
func (h *Holder) move(p task.Placement) {
	h.Placement = p
	if len(p.Grants) == 1 {
		h.Grant = p.Grants[0]
	}
}

// noCalls stands for the tracker of a task that has made no model call on this node.
var noCalls = place.NewTracker(time.Now)

// Place finds the grant and the tool call that a holder's request comes from.
func (a *Authenticator) Place(ctx context.Context, h *Holder, r *place.Request) {
	h.complete(ctx, r)
	if tracker, ok := a.trackers.Load(h.Task); ok {
		h.move(tracker.(*place.Tracker).Place(r))
	} else if r.Report != nil {
		h.move(noCalls.Place(r))
	}
}

// PlaceTurn is Place for a model call, with its headers and its body.
func (a *Authenticator) PlaceTurn(ctx context.Context, h *Holder, r *place.Request, header http.Header, body []byte) *place.Turn {
	h.complete(ctx, r)
	tracker, ok := a.trackers.Load(h.Task)
	if !ok {
		tracker, ok = a.trackers.LoadOrStore(h.Task, place.NewTracker(time.Now))
	}
	if !ok {
		a.dropWhenIdle(h.Task, tracker.(*place.Tracker))
	}
	turn := tracker.(*place.Tracker).Turn(r, header, body)
	h.move(turn.Placement)
	return turn
}

// trackerCheck is how often a tracker is checked for tokens that have died.
const trackerCheck = time.Minute

// dropWhenIdle drops a task's tracker once no token that it knows of is good.
func (a *Authenticator) dropWhenIdle(id task.ID, tracker *place.Tracker) {
	time.AfterFunc(trackerCheck, func() {
		inUse := false
		err := a.ledger.ReadCached(context.Background(), id, func(s *task.State) {
			inUse = tracker.Forget(func(token task.Hash) bool {
				_, why := s.Holder(token, a.ledger.Now())
				return why == nil
			})
		})
		if inUse || refusal.FaultOf(err) != "" {
			a.dropWhenIdle(id, tracker)
		} else {
			a.trackers.Delete(id)
		}
	})
}
