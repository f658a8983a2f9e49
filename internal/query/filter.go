package query

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
)

// A Filter selects actions by what they did. Its members are as in a zanjir.ActionQuery.
type Filter struct {
	Target, Scope, Decision, Credential, Effect string
}

// A filter is a Filter, read. Its zero value selects every action and refused spawn.
type filter struct {
	Filter
	at place
	// targets are those on record at the place, once they have been looked up.
	targets []string
	// connected holds the actions since a time whose connections had the place's address.
	connected map[task.ID]map[task.Ref]bool
	since     task.Time
	// early holds, for some tasks, a position up to which all entries are from before that time.
	early map[task.ID]task.Ref
}

func (f Filter) read() (*filter, error) {
	if !slices.Contains([]string{"", "allow", "deny"}, f.Decision) {
		return nil, refusal.New(refusal.InvalidRequest, "the decision is allow or deny, not %.40q", f.Decision)
	}
	if !slices.Contains([]string{"", "read", "write"}, f.Effect) {
		return nil, refusal.New(refusal.InvalidRequest, "the effect is read or write, not %.40q", f.Effect)
	}
	f.Scope = strings.TrimSpace(f.Scope)
	f.Credential = strings.TrimPrefix(strings.TrimSpace(f.Credential), "secret:")
	at, err := readPlace(f.Target)
	return &filter{Filter: f, at: at, early: map[task.ID]task.Ref{}}, err
}

// Check refuses a filter that cannot be read.
func (f Filter) Check() error {
	_, err := f.read()
	return err
}

// onlyActions reports whether the filter asks for something that a refused spawn does not have.
func (f *filter) onlyActions() bool {
	return !f.at.anywhere() || f.Scope != "" || f.Credential != "" || f.Effect != ""
}

func (f *filter) coversScope(scope string) bool {
	return f.Scope == "" || permission.Permission{Scope: f.Scope}.Covers(permission.Permission{Scope: scope})
}

func (f *filter) coversCredential(recorded string) bool {
	return f.Credential == "" || f.Credential == recorded ||
		strings.Contains(recorded, f.Credential) &&
			slices.Contains(slices.Collect(task.CredentialNames(recorded)), f.Credential)
}

// mayMatch reports whether the filter matches the entries of a tally, as far as the tally can tell.
func (f *filter) mayMatch(l task.Like) bool {
	if f.Decision != "" && f.Decision != view.Decision(l.Allowed()) {
		return false
	}
	if l.Spawn() {
		return !f.onlyActions()
	}
	return (f.at.address || f.at.covers(l.Target)) && f.coversScope(l.Scope) &&
		f.coversCredential(l.Credential) &&
		(f.Effect == "" || f.Effect == view.Effect(l.Writes))
}

// matches reports whether an entry is an action or a refused spawn that the filter selects.
func (f *filter) matches(id task.ID, e *task.Entry) bool {
	like, counted := task.LikeOf(e.Body)
	if !counted || !f.mayMatch(like) {
		return false
	}
	a, isAction := e.Body.(*task.Action)
	return !isAction || f.reaches(id, e.Seq, a)
}

// scan visits the run's matching entries within a page's span, until visit returns false.
func (f *filter) scan(run ledger.Run, p page, visit func(*task.Entry) bool) error {
	for raw, err := range run.Entries() {
		if err != nil {
			return err
		}
		kind, _, time := raw.Peek()
		if time >= p.until {
			break
		}
		if time < p.since || kind != task.KindAction && kind != task.KindSpawnRefused {
			continue
		}
		if !f.at.address && !f.at.covers(raw.Target()) {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return err
		}
		if f.matches(run.Task, e) && !visit(e) {
			break
		}
	}
	return nil
}

// tallies counts a task's matching actions and refused spawns within a page's span.
// It reads the entries only where the counts that the state keeps will not do.
func (r *Reader) tallies(ctx context.Context, s *task.State, p page, f *filter) ([]task.Tally, error) {
	var rows []task.Tally
	exact := !s.Tallies.Partial && f.at.path == "" && !f.at.address
	for _, row := range s.Tallies.Rows {
		if f.mayMatch(*row.Like) && row.Last >= p.since && row.First < p.until {
			rows = append(rows, row)
			exact = exact && p.holds(row.First) && p.holds(row.Last)
		}
	}
	if exact {
		return rows, nil
	}
	if err := r.noteConnections(ctx, f, s.ID); err != nil {
		return nil, r.ledger.Unavailable(err)
	}
	counted := task.Tallies{Room: math.MaxInt}
	within := ledger.RunFilter{Task: s.ID, After: f.early[s.ID], Since: p.since, Until: p.until}
	for run, err := range r.ledger.Find(ctx, within) {
		if err == nil {
			err = f.scan(run, p, func(e *task.Entry) bool {
				if e.Seq <= s.Head.Seq {
					counted.Add(e)
				}
				return true
			})
		}
		if err != nil {
			return nil, r.ledger.Unavailable(err)
		}
	}
	return counted.Rows, nil
}

// filteredTallies returns all of a task's tallies, and those that a filter matches. If the state's
// own are partial, the matches are counted in full, so that no flood of other requests can hide them.
func (r *Reader) filteredTallies(ctx context.Context, v *View, by Filter) (all, matches []task.Tally, err error) {
	f, err := by.read()
	if err != nil || by == (Filter{}) {
		return v.Tallies.Rows, nil, err
	}
	matches, err = r.tallies(ctx, v.State, allTime, f)
	if err != nil || !v.Tallies.Partial {
		return v.Tallies.Rows, matches, err
	}
	all = slices.Clone(v.Tallies.Rows)
	type row struct {
		step task.Ref
		like task.Like
	}
	kept := make(map[row]bool, len(all))
	for _, t := range all {
		kept[row{t.Step, *t.Like}] = true
	}
	for _, t := range matches {
		if !kept[row{t.Step, *t.Like}] {
			all = append(all, t)
		}
	}
	return all, matches, nil
}
