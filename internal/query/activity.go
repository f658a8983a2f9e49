package query

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Bounds on what Activity reads, however large the ledger is. Work is counted in entries.
const (
	activityWork = 300_000
	// runWork is what it costs to fetch and open a run.
	runWork = 100
	// listedWork bounds the runs that are fetched only to find the latest among them.
	listedWork = 20 * activityWork
	mostHosts  = 100
	bars       = 60
)

// Activity counts the latest actions that a caller may read.
type Activity struct {
	// From is later than was asked for if Cut is set: there was too much to read.
	From, To        time.Time
	Cut             bool
	Allowed, Denied uint64
	// Bars divide the span evenly.
	Bars []Edge
	// Seen lists the targets, latest first, and New those with no action before the span asked for.
	Seen, New []Sighting
	// Unchecked counts the targets of which it is not known whether they are new.
	Unchecked int
}

// A Sighting counts the actions on a target.
type Sighting struct {
	Edge
	First time.Time
}

// A survey reads the runs of all tasks backward in time.
type survey struct {
	*Reader
	principal string
	owners    owners
	work      int
	// unread holds, for each task, the position below which nothing has been counted.
	unread  map[task.ID]task.Ref
	actions []blip
}

type blip struct {
	time   task.Time
	target string
	denied bool
}

// Activity describes a span that ends now.
func (r *Reader) Activity(ctx context.Context, c identity.Caller, span time.Duration) (*Activity, error) {
	s := &survey{Reader: r, owners: owners{r.ledger, map[task.ID]string{}}, unread: map[task.ID]task.Ref{}}
	var err error
	if s.principal, err = r.whose(ctx, c, ""); err != nil {
		return nil, err
	}
	// Entries are stamped apart, so a burst can run a little ahead of the clock.
	// The bars keep their places from one call to the next.
	to := task.At(r.ledger.Now().UTC().Add(time.Second + span/bars).Truncate(span / bars))
	since := to.Add(-span)
	from := to
	for width := 10 * time.Second; from > since; width *= 4 {
		start := max(min(from, r.ledger.Now()).Add(-width), since)
		if from, err = s.window(ctx, start, from); err != nil {
			return nil, r.ledger.Unavailable(err)
		} else if from > start {
			break
		}
	}
	a := &Activity{From: from.Shown(), To: to.Shown(), Cut: from > since, Bars: make([]Edge, bars)}
	seen := map[string]*Sighting{}
	var hosts []*Sighting
	for _, b := range s.actions {
		if b.time < from || b.time >= to {
			continue
		}
		host := seen[b.target]
		if host == nil {
			host = &Sighting{Edge{Target: strings.Clone(b.target)}, b.time.Shown()}
			seen[b.target] = host
			hosts = append(hosts, host)
		}
		if t := b.time.Shown(); t.Before(host.First) {
			host.First = t
		}
		bar := &a.Bars[(b.time-from)*bars/(to-from)]
		if b.denied {
			a.Denied = a.Denied + 1
			bar.Denied = bar.Denied + 1
			host.Denied = host.Denied + 1
		} else {
			a.Allowed = a.Allowed + 1
			bar.Allowed = bar.Allowed + 1
			host.Allowed = host.Allowed + 1
		}
	}
	hosts = slices.DeleteFunc(hosts, func(h *Sighting) bool { return h.Target == "" })
	slices.SortStableFunc(hosts, func(a, b *Sighting) int { return b.First.Compare(a.First) })
	for _, host := range hosts {
		a.Seen = append(a.Seen, *host)
	}
	s.work = 0
	for i, host := range hosts {
		before, err := s.reached(ctx, host.Target, since)
		if err != nil {
			return nil, r.ledger.Unavailable(err)
		} else if i == mostHosts || s.work > activityWork {
			a.Unchecked = len(hosts) - i
			break
		} else if !before {
			a.New = append(a.New, *host)
		}
	}
	return a, nil
}

// mine reports whether the survey covers a run. The store may have narrowed its search by something else.
func (s *survey) mine(ctx context.Context, run ledger.Run) (bool, error) {
	s.work += runWork
	if s.principal == "" {
		return true, nil
	}
	owner, err := s.owners.of(ctx, run.Task)
	return owner == s.principal, err
}

// window reads the runs in [since, until), latest first, and returns the time from which it has read all.
func (s *survey) window(ctx context.Context, since, until task.Time) (task.Time, error) {
	var runs []ledger.Run
	listed := 0
	for run, err := range s.ledger.Find(ctx, ledger.RunFilter{Principal: s.principal, Since: since, Until: until}) {
		listed += 4*runWork + int(run.Last-run.First)
		if err != nil || listed > listedWork {
			return until, err
		}
		runs = append(runs, run)
	}
	slices.SortFunc(runs, func(a, b ledger.Run) int { return cmp.Or(cmp.Compare(b.To, a.To), cmp.Compare(b.First, a.First)) })
	for _, run := range runs {
		unread := cmp.Or(s.unread[run.Task], run.Last+1)
		if run.First >= unread {
			continue
		} else if s.work > activityWork {
			return min(run.To+1, until), nil
		}
		if mine, err := s.mine(ctx, run); err != nil {
			return until, err
		} else if !mine {
			continue
		}
		s.unread[run.Task] = run.First
		s.work = s.work + int(run.Last-run.First)
		if err := scan(run, page{until: task.Forever}, place{}, func(e *task.Entry) bool {
			if a, ok := e.Body.(*task.Action); ok && e.Seq < unread {
				s.actions = append(s.actions, blip{e.Time, a.Target, !a.Allowed()})
			}
			return true
		}); err != nil {
			return until, err
		}
	}
	return since, nil
}

// reached reports whether a target has an action before a time, unless the work runs out first.
func (s *survey) reached(ctx context.Context, target string, before task.Time) (found bool, err error) {
	for run, err := range s.ledger.Find(ctx, ledger.RunFilter{Principal: s.principal, Target: target, Until: before}) {
		var mine bool
		if err == nil {
			mine, err = s.mine(ctx, run)
		}
		if mine && err == nil {
			// Looking for a target decodes nothing else, so it is much the cheaper.
			s.work += int(run.Last-run.First) / 8
			err = scan(run, page{until: before}, place{target: target}, func(*task.Entry) bool { found = true; return false })
		}
		if err != nil || found || s.work > activityWork {
			return found, err
		}
	}
	return false, nil
}

// CountOpen counts the open tasks that the caller may read, up to most.
func (r *Reader) CountOpen(ctx context.Context, c identity.Caller, most int) (int, error) {
	found, _, err := r.summaries(ctx, c, "", page{since: r.ledger.Now(), until: task.Forever, limit: most}, func(task.Summary) bool { return true })
	return len(found), err
}
