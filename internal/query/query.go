// Package query answers questions about the record, in both directions.
//
// It works on copies, so that no writer waits for a question, and shows a
// caller only the tasks that its role may read. A task that the caller may not
// read looks like one that does not exist.
package query

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
)

// A Reader is safe for concurrent use.
type Reader struct {
	ledger  *ledger.Ledger
	catalog func() *config.Config
	walks   lastWalk
}

// New returns a Reader of l.
func New(l *ledger.Ledger, current func() *config.Config) *Reader {
	return &Reader{ledger: l, catalog: current}
}

// A position orders entries across tasks. As text it is a cursor.
type position struct {
	time task.Time
	task task.ID
	seq  task.Ref
}

func (p position) compare(q position) int {
	if p.time != q.time {
		return cmp.Compare(p.time, q.time)
	}
	return cmp.Or(cmp.Compare(p.task, q.task), cmp.Compare(p.seq, q.seq))
}

func (p position) String() string { return fmt.Sprintf("%d-%d-%s", p.time, p.seq, p.task) }

// A page is a zanjir.Page, read.
type page struct {
	since, until task.Time
	limit        int
	// cursor is the last item of the page before, if its time is set.
	cursor position
}

func readPage(p zanjir.Page) (page, error) {
	out := page{until: task.Forever, limit: cmp.Or(p.Limit, defaultLimit)}
	if !p.Since.IsZero() {
		out.since = max(task.At(p.Since), 0)
	}
	if !p.Until.IsZero() {
		out.until = task.At(p.Until)
	}
	if out.limit < 0 || out.limit > maxLimit {
		return out, refusal.New(refusal.InvalidRequest, "limit is from 1 to %d", maxLimit)
	}
	if out.since > out.until {
		return out, refusal.New(refusal.InvalidRequest, "since is later than until")
	}
	c := &out.cursor
	if p.Cursor != "" {
		if _, err := fmt.Sscanf(p.Cursor, "%d-%d-%s", &c.time, &c.seq, &c.task); err != nil || c.time <= 0 {
			return out, refusal.New(refusal.InvalidRequest, "the cursor is not one that this server gave: pass next as it came")
		}
	}
	return out, nil
}

var allTime = page{until: task.Forever}

func (p page) holds(t task.Time) bool { return t >= p.since && t < p.until }

// backward cuts the page's span, up to its cursor, into ever longer ones, latest first.
// A store reads forward, so this is how the latest few of many are found cheaply.
func (p page) backward(now task.Time) iter.Seq[page] {
	return func(yield func(page) bool) {
		span := p
		if p.cursor.time != 0 {
			span.until = min(p.until, p.cursor.time+1)
		}
		for width := task.Time(0).Add(time.Minute); span.until > p.since; width *= 8 {
			span.since = max(min(span.until, now)-width, p.since)
			if !yield(span) {
				return
			}
			span.until = span.since
		}
	}
}

// whose returns the principal to filter by, given a name, a pseudonym or "".
// Only for a caller who reads everything can it be "".
func (r *Reader) whose(ctx context.Context, c identity.Caller, name string) (string, error) {
	name = strings.TrimSpace(name)
	if name == "" {
		if c.Is(identity.Auditor) {
			return "", nil
		}
		return c.Principal, nil
	}
	var found string
	if err := r.ledger.ReadCurrent(ctx, task.SystemID, func(s *task.State) {
		if p := s.System.Named(name); p != nil {
			found = p.Name
		}
	}); err != nil {
		return "", err
	}
	if !c.Reads(found) {
		return "", c.Require(identity.Auditor)
	} else if found == "" {
		return "", identity.NoPrincipal(name)
	}
	return found, nil
}

// A View answers questions about one task's state.
type View struct{ *view.View }

// NewView returns a view of s at a time.
func NewView(s *task.State, now task.Time) *View { return &View{view.New(s, now)} }
