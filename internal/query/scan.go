package query

import (
	"context"
	"math"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// tallies counts a task's actions and refused spawns within a page's span. It
// reads the entries only where the counts that the state keeps will not do.
func (r *Reader) tallies(ctx context.Context, s *task.State, p page, at place) ([]task.Tally, error) {
	var rows []task.Tally
	exact := !s.Tallies.Partial && at.path == ""
	for _, row := range s.Tallies.Rows {
		if at.target != "" && row.Like.Target != at.target || row.Last < p.since || row.First >= p.until {
			continue
		}
		rows = append(rows, row)
		exact = exact && p.holds(row.First) && p.holds(row.Last)
	}
	if exact {
		return rows, nil
	}
	counted := task.Tallies{Room: math.MaxInt}
	for run, err := range r.ledger.Find(ctx, ledger.RunFilter{Task: s.ID, Since: p.since, Until: p.until}) {
		if err == nil {
			err = scan(run, p, at, func(e *task.Entry) bool {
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

// scan visits, until visit returns false, the run's actions at a place within a
// page's span. If the place is anywhere, it visits refused spawns too.
func scan(run ledger.Run, p page, at place, visit func(*task.Entry) bool) error {
	for raw, err := range run.Entries() {
		if err != nil {
			return err
		}
		kind, _, time := raw.Peek()
		if time >= p.until {
			break
		}
		if time < p.since || kind != task.KindAction && kind != task.KindSpawnRefused || at.target != "" && raw.Target() != at.target {
			continue
		}
		e, err := raw.Decode()
		if err != nil {
			return err
		}
		if a, ok := e.Body.(*task.Action); (!ok || at.holds(a.Path)) && !visit(e) {
			break
		}
	}
	return nil
}
