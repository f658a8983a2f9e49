package query

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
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
	// Unlisted counts those of the Denied that are no action: refused spawns, and refusals too fast to list.
	Unlisted uint64
	// Bars divide the span evenly, but that the first may be shorter.
	Bars []Bar
	// Seen lists the targets, latest first, and New those with no action before the span.
	Seen, New []zanjir.Host
	// Unchecked counts the targets of which it is not known whether they are new.
	Unchecked int
}

// A Bar counts what was decided in [From, To).
type Bar struct {
	From, To        time.Time
	Allowed, Denied uint64
}

// A survey reads the runs of all tasks backward in time.
type survey struct {
	*Reader
	principal string
	owners    owners
	work      int
	// unread holds, for each task, the position below which nothing has been read.
	unread map[task.ID]task.Ref
	found  []sighting
}

// A sighting is an action, or some refusals that are none.
type sighting struct {
	time     task.Time
	task     task.ID
	like     task.Like
	unlisted uint64
}

// Activity describes a span that ends now.
func (r *Reader) Activity(ctx context.Context, c identity.Caller, span time.Duration) (*Activity, error) {
	principal, err := r.whose(ctx, c, "")
	if err != nil {
		return nil, err
	}
	s := &survey{Reader: r, principal: principal, owners: r.owners(), unread: map[task.ID]task.Ref{}}
	now := r.ledger.Now()
	since := task.At(now.UTC().Add(-span).Truncate(time.Second))
	// Entries are stamped apart, so a burst can run a little ahead of the clock.
	// The end is rounded, so that the bars keep their places from one call to the next.
	width := span / bars
	to := task.At(now.UTC().Add(time.Second + width).Truncate(width))
	from, err := s.read(ctx, page{since: since, until: to})
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	a := &Activity{From: from.UTC(), To: to.UTC(), Cut: from > since}
	if a.Cut {
		width = max(to.Sub(from)/bars, time.Second).Truncate(time.Second)
	}
	for end := to; end > from; end = end.Add(-width) {
		a.Bars = append(a.Bars, Bar{From: max(end.Add(-width), from).UTC(), To: end.UTC()})
	}
	hosts := hostCounter{}
	for _, seen := range s.found {
		if seen.time >= from && seen.time < to {
			a.count(&a.Bars[(to-1).Sub(seen.time)/width], seen)
			hosts.add(seen.task, seen.time, seen.like)
		}
	}
	slices.Reverse(a.Bars)
	a.Seen = hosts.list()
	return a, r.ledger.Unavailable(s.findNew(ctx, a, since))
}

func (a *Activity) count(bar *Bar, seen sighting) {
	if seen.unlisted == 0 && seen.like.Allowed() {
		a.Allowed++
		bar.Allowed++
		return
	}
	a.Unlisted += seen.unlisted
	a.Denied += max(seen.unlisted, 1)
	bar.Denied += max(seen.unlisted, 1)
}

// findNew looks for an earlier action on each of the latest hosts.
func (s *survey) findNew(ctx context.Context, a *Activity, since task.Time) error {
	for _, host := range a.Seen[:min(len(a.Seen), mostHosts)] {
		before, err := s.Reached(ctx, s.principal, host.Target, since)
		if err != nil {
			return err
		}
		if !before {
			a.New = append(a.New, host)
		}
	}
	a.Unchecked = max(len(a.Seen)-mostHosts, 0)
	return nil
}

// read goes back through a span as far as its work allows, and returns the time from which it has read all.
func (s *survey) read(ctx context.Context, whole page) (from task.Time, err error) {
	from = whole.until
	for span := range whole.backward(s.ledger.Now()) {
		from, err = s.readSpan(ctx, span.since, span.until)
		if err != nil || from > span.since {
			break
		}
	}
	return from, err
}

func (s *survey) readSpan(ctx context.Context, since, until task.Time) (from task.Time, _ error) {
	var runs []ledger.Run
	listed := 0
	for run, err := range s.ledger.Find(ctx, ledger.RunFilter{Principal: s.principal, Since: since, Until: until}) {
		listed += 4*runWork + int(run.Last-run.First)
		if err != nil || listed > listedWork {
			return until, err
		}
		runs = append(runs, run)
	}
	slices.SortFunc(runs, func(a, b ledger.Run) int {
		return cmp.Or(cmp.Compare(b.To, a.To), cmp.Compare(b.First, a.First))
	})
	for _, run := range runs {
		unread := cmp.Or(s.unread[run.Task], run.Last+1)
		if run.First >= unread {
			continue
		}
		if s.work > activityWork {
			return min(run.To+1, until), nil
		}
		s.work += runWork
		mine, err := s.owners.owns(ctx, s.principal, run.Task)
		if mine && err == nil {
			s.unread[run.Task] = run.First
			s.work += int(run.Last - run.First)
			err = s.readRun(run, unread)
		}
		if err != nil {
			return until, err
		}
	}
	return since, nil
}

// readRun notes the decisions before a position.
func (s *survey) readRun(run ledger.Run, before task.Ref) error {
	for raw, err := range run.Entries() {
		if err != nil {
			return err
		}
		kind, seq, _ := raw.Peek()
		if seq >= before || kind != task.KindAction && kind != task.KindSpawnRefused && kind != task.KindUnlisted {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return err
		}
		seen := sighting{time: e.Time, task: run.Task}
		switch b := e.Body.(type) {
		case *task.Unlisted:
			seen.unlisted = b.Count
		case *task.SpawnRefused:
			seen.unlisted = 1
		default:
			seen.like, _ = task.LikeOf(b)
		}
		s.found = append(s.found, seen)
	}
	return nil
}

// CountOpen counts the open tasks that the caller may read, up to most.
func (r *Reader) CountOpen(ctx context.Context, c identity.Caller, most int) (int, error) {
	open := page{since: r.ledger.Now(), until: task.Forever, limit: most}
	found, _, err := r.summaries(ctx, c, "", open, func(task.Summary) bool { return true })
	return len(found), err
}
