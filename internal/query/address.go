package query

import (
	"context"
	"strings"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// An address may be an action's target, the client that called for it, or either end of its
// connection upstream. The last two are in the outcome, which no index covers. So a question
// about an address reads every run in its span of time, and each task's outcomes before its actions.

// noteConnections finds the task's actions whose connections had the filter's address, once.
func (r *Reader) noteConnections(ctx context.Context, f *filter, id task.ID) error {
	if !f.at.address || f.connected[id] != nil {
		return nil
	}
	host, _ := task.SplitTarget(f.at.target)
	found := map[task.Ref]bool{}
	for run, err := range r.ledger.Find(ctx, ledger.RunFilter{Task: id, Since: f.since, Until: task.Forever}) {
		if err != nil {
			return err
		}
		for raw, err := range run.Entries() {
			if err != nil {
				return err
			}
			if kind, _, _ := raw.Peek(); kind != task.KindOutcome || !strings.Contains(string(raw), host) {
				continue
			}
			e, err := raw.Decode()
			if err != nil {
				return err
			}
			if o := e.Body.(*task.Outcome); f.at.coversAddress(o.Local) || f.at.coversAddress(o.Remote) {
				found[o.Action] = true
			}
		}
	}
	if f.connected == nil {
		f.connected = map[task.ID]map[task.Ref]bool{}
	}
	f.connected[id] = found
	return nil
}

// coversAddress is covers for an address that has its port, even if that is a default.
func (p place) coversAddress(address string) bool {
	return p.covers(address) || p.covers(strings.TrimSuffix(strings.TrimSuffix(address, ":443"), ":80"))
}

// reaches reports whether an action is at the filter's place.
func (f *filter) reaches(id task.ID, seq task.Ref, a *task.Action) bool {
	if f.at.covers(a.Target) {
		return f.at.holds(a.Path)
	}
	return f.at.address && (f.connected[id][seq] || f.at.coversAddress(a.Client))
}
