package query

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// newSpan is how far back a question about new hosts looks, if it does not say.
const newSpan = 24 * time.Hour

// Hosts lists the targets of the actions in a span, the most recently first seen first.
func (r *Reader) Hosts(ctx context.Context, c identity.Caller, q zanjir.HostQuery) (*zanjir.Hosts, error) {
	if q.New && q.Since.IsZero() {
		q.Since = cmp.Or(q.Until, r.ledger.Now().Shown()).Add(-newSpan)
	}
	p, err := readPage(zanjir.Page{Since: q.Since, Until: q.Until})
	if err != nil {
		return nil, err
	}
	principal, err := r.whose(ctx, c, "")
	if err != nil {
		return nil, err
	}
	r.ledger.Flush()
	counter, err := r.countHosts(ctx, principal, p)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	pruned, notes, err := r.pruned(ctx, principal, &filter{}, p)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	for _, h := range pruned {
		counted := counter.seen(h.Target, task.ID(h.TaskID), h.First, h.Last)
		counted.Reads += h.Reads
		counted.Writes += h.Writes
		counted.Denied += h.Denied
	}
	answer := &zanjir.Hosts{Hosts: []zanjir.Host{}, Since: q.Since, Notes: notes}
	for _, host := range counter.list() {
		if q.New {
			before, err := r.Reached(ctx, principal, host.Target, p.since)
			if err != nil {
				return nil, r.ledger.Unavailable(err)
			}
			if before {
				continue
			}
		}
		answer.Hosts = append(answer.Hosts, host)
	}
	return answer, nil
}

func (r *Reader) countHosts(ctx context.Context, principal string, p page) (hostCounter, error) {
	counter := hostCounter{}
	all := &filter{}
	for run, err := range r.runs(ctx, ledger.RunFilter{Principal: principal, Since: p.since, Until: p.until}, all) {
		if err == nil {
			err = all.scan(run.Run, p, func(e *task.Entry) bool {
				like, _ := task.LikeOf(e.Body)
				counter.add(run.Task, e.Time, like)
				return true
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return counter, nil
}

// Reached reports whether a target has an action before a time, in a principal's tasks or, given "", in any.
func (r *Reader) Reached(ctx context.Context, principal, target string, before task.Time) (bool, error) {
	owners := r.owners()
	found := false
	only := &filter{at: place{target: target}}
	for run, err := range r.ledger.Find(ctx, ledger.RunFilter{Principal: principal, Target: target, Until: before}) {
		mine := false
		if err == nil {
			mine, err = owners.owns(ctx, principal, run.Task)
		}
		if mine && err == nil {
			err = only.scan(run, page{until: before}, func(*task.Entry) bool {
				found = true
				return false
			})
		}
		if err != nil || found {
			return found, err
		}
	}
	pruned, err := r.prunedHosts(ctx, principal, target+"/", page{until: before})
	return len(pruned) > 0, err
}

// A hostCounter adds up actions by target.
type hostCounter map[string]*countedHost

type countedHost struct {
	zanjir.Host
	tasks map[task.ID]bool
}

// seen returns the counts of a target, which a task reached from one time to another.
func (c hostCounter) seen(target string, id task.ID, first, last time.Time) *countedHost {
	h := c[target]
	if h == nil {
		h = &countedHost{Host: zanjir.Host{Target: strings.Clone(target), First: first}, tasks: map[task.ID]bool{}}
		c[h.Target] = h
	}
	h.tasks[id] = true
	h.Tasks = len(h.tasks)
	if first.Before(h.First) {
		h.First = first
	}
	if last.After(h.Last) {
		h.Last = last
	}
	return h
}

func (c hostCounter) add(id task.ID, at task.Time, like task.Like) {
	if like.Target == "" {
		return
	}
	view.CountOn(&c.seen(like.Target, id, at.Shown(), at.Shown()).Host, like, 1)
}

func (c hostCounter) list() []zanjir.Host {
	all := make([]zanjir.Host, 0, len(c))
	for _, h := range c {
		all = append(all, h.Host)
	}
	slices.SortFunc(all, func(a, b zanjir.Host) int {
		return cmp.Or(b.First.Compare(a.First), cmp.Compare(a.Target, b.Target))
	})
	return all
}
