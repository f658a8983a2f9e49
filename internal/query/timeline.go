package query

import (
	"context"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

const (
	timelinePage = 50
	// timelineReach is about how many entries one page may read.
	timelineReach = 200_000
	// firstWindow is read first, and also past the page's end for the outcomes of its actions.
	firstWindow = 2048
)

// A TimelineQuery selects what happened in a task.
type TimelineQuery struct {
	// Under is a step, with all that is below it.
	Under task.Ref
	Filter
	// Before is the Older of the page before.
	Before task.Ref
}

// A Timeline is a page of what happened, newest first.
type Timeline struct {
	Moments []Moment
	// Older is set if there may be more. A page can be short, or empty, and have it.
	Older task.Ref
}

// A Moment is an action, a spawn, a question or its answer, a revocation, or refusals that came too fast to list.
type Moment struct {
	Time time.Time
	// Kind is the entry's.
	Kind string
	// Action is without its outcome if that came much later.
	Action zanjir.Action
	// Grant is the one that was issued or revoked, or that asked for a spawn in vain.
	Grant    zanjir.Grant
	Refused  *task.SpawnRefused
	Unlisted uint64
	// Approval is the one that was asked for or answered, as it stands now.
	Approval zanjir.Approval
}

// A rewind reads a task backward, in windows that double.
type rewind struct {
	*View
	filter   *filter
	under    *task.Step
	below    func(task.Ref) bool
	outcomes map[task.Ref]*task.Outcome
}

// Timeline returns the latest moments. Whatever the filter, the revocations that bear on it are among them.
func (r *Reader) Timeline(ctx context.Context, v *View, q TimelineQuery) (*Timeline, error) {
	w := &rewind{
		View: v, under: v.Step(max(q.Under, task.Root)), below: v.below(q.Under),
		outcomes: map[task.Ref]*task.Outcome{},
	}
	var err error
	if w.filter, err = q.read(); err != nil {
		return nil, err
	}
	if err := r.noteConnections(ctx, w.filter, v.ID); err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	first, last := w.span()
	low := task.Ref(0)
	high := v.Head.Seq
	if first > last {
		return &Timeline{}, nil
	}
	// The tallies say when matches happened, so a filter need not wade through the rest.
	for i, at := range []task.Time{first, last} {
		for run, err := range r.ledger.Find(ctx, ledger.RunFilter{Task: v.ID, Since: at, Until: at + 1}) {
			if err != nil {
				return nil, r.ledger.Unavailable(err)
			} else if i == 0 {
				low = run.First - 1
				break
			}
			high = min(run.Last, v.Head.Seq)
		}
	}
	if q.Before != 0 {
		high = min(high, q.Before-1)
	}
	var found []*task.Entry
	ahead := task.Ref(firstWindow)
	for size := task.Ref(firstWindow); high > low && len(found) <= timelinePage && size < timelineReach; size *= 2 {
		from := high - min(size, high-low)
		more, err := w.read(ctx, r.ledger, from, high, ahead)
		if err != nil {
			return nil, r.ledger.Unavailable(err)
		}
		slices.Reverse(more)
		found = append(found, more...)
		high = from
		ahead = 0
	}
	t := &Timeline{}
	if len(found) > timelinePage {
		found = found[:timelinePage]
		t.Older = found[timelinePage-1].Seq
	} else if high > low {
		t.Older = high + 1
	}
	for _, e := range found {
		t.Moments = append(t.Moments, w.moment(e))
	}
	return t, nil
}

// span returns times between which all matches lie.
func (w *rewind) span() (first, last task.Time) {
	if w.Tallies.Partial {
		return w.under.Time, w.Time
	}
	first = task.Forever
	widen := func(from, to task.Time) {
		first = min(first, from)
		last = max(last, to)
	}
	for _, t := range w.Tallies.Rows {
		if w.filter.mayMatch(*t.Like) && w.below(t.Step) {
			widen(t.First, t.Last)
		}
	}
	for g := range w.Grants() {
		if w.matches(&task.Entry{Seq: g.Ref, Body: &task.Granted{}}) {
			widen(g.Issued, g.Issued)
		}
		if g.Unlisted > 0 && w.below(g.Ref) {
			widen(g.Issued, w.Time)
		}
		if g.End != nil && g.End.Status == task.StatusRevoked && w.below(g.Ref) {
			widen(g.End.Time, g.End.Time)
		}
	}
	for _, a := range w.Approvals {
		if w.showsApproval(a.Ref) {
			widen(a.Time, max(a.Time, a.AnsweredAt))
		}
	}
	if end := w.Grant(w.under.Grant).End; end != nil && end.Status == task.StatusRevoked {
		widen(end.Time, end.Time)
	}
	return first, last
}

func (w *rewind) matches(e *task.Entry) bool {
	switch b := e.Body.(type) {
	case *task.Action:
		return w.filter.matches(w.ID, e) && w.below(b.Step)
	case *task.SpawnRefused:
		return w.filter.matches(w.ID, e) && w.below(b.Step)
	case *task.Unlisted:
		return w.filter.Decision != "allow" && w.below(b.Grant) // Any of them may have matched.
	case *task.Opened, *task.Granted:
		return w.filter.Filter == Filter{} && w.below(e.Seq)
	case *task.Asked:
		return w.showsApproval(e.Seq)
	case *task.Answered:
		return w.showsApproval(b.Approval)
	case *task.Revoked:
		end := w.Grant(w.under.Grant).End
		return w.below(b.Grant) || end != nil && end.Entry == e.Seq
	}
	return false
}

func (w *rewind) showsApproval(ref task.Ref) bool {
	return w.filter.Filter == Filter{} && w.below(w.Approval(ref).Asked.Step)
}

// read returns the matches in (from, to], and notes the outcomes there and a little ahead.
func (w *rewind) read(ctx context.Context, l *ledger.Ledger, from, to, ahead task.Ref) (found []*task.Entry,
	err error) {
	for raw, err := range l.Entries(ctx, w.ID, from) {
		if err != nil {
			return nil, err
		}
		_, seq, _ := raw.Peek()
		if seq > to+ahead {
			break
		}
		e, err := raw.Decode()
		if err != nil {
			return nil, err
		}
		if o, ok := e.Body.(*task.Outcome); ok {
			w.outcomes[o.Action] = o
		} else if seq <= to && w.matches(e) {
			found = append(found, e)
		}
	}
	return found, nil
}

func (w *rewind) moment(e *task.Entry) Moment {
	m := Moment{Time: e.Time.Shown(), Kind: e.Body.Kind().String()}
	switch b := e.Body.(type) {
	case *task.Action:
		m.Action = view.Action(w.ID, w.Task.Principal, w.Grant(b.Grant).Actor, w.Step(b.Step).ToolCall, e)
		if o := w.outcomes[e.Seq]; o != nil {
			m.Action.Outcome = view.Outcome(o)
		}
	case *task.SpawnRefused:
		m.Grant = w.ShowGrant(w.Grant(b.Grant))
		m.Refused = b
	case *task.Unlisted:
		m.Grant = w.ShowGrant(w.Grant(b.Grant))
		m.Unlisted = b.Count
	case *task.Asked:
		m.Approval = w.ShowApproval(w.Approval(e.Seq))
	case *task.Answered:
		m.Approval = w.ShowApproval(w.Approval(b.Approval))
	case *task.Revoked:
		m.Grant = w.ShowGrant(w.Grant(b.Grant))
	default:
		m.Grant = w.ShowGrant(w.Grant(e.Seq))
	}
	return m
}
