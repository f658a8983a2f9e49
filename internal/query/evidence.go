package query

import (
	"context"
	"strings"
	"unicode"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// Evidence prepares the bundle of a task that the caller may read.
func (r *Reader) Evidence(ctx context.Context, c identity.Caller, n *notary.Notary,
	q zanjir.EvidenceQuery) (*notary.Bundle, error) {
	id, _, ok := task.Parse(task.TaskPrefix, strings.TrimSpace(q.Task))
	if !ok {
		return nil, refusal.New(refusal.InvalidRequest, "%.60q is not a task's id: `zanjir tasks` lists them", q.Task)
	}
	place, err := readPlace(q.Target)
	if err != nil {
		return nil, err
	} else if place.path != "" || place.subdomains || place.target == "" && q.Target != "" ||
		strings.ContainsFunc(place.target, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return nil, refusal.New(refusal.InvalidRequest,
			"a bundle shows all the actions on its target: give a host, with no path, in place of %.100q", q.Target)
	}
	summary, err := r.ledger.Summary(ctx, id)
	if err != nil {
		return nil, r.ledger.Unavailable(err)
	} else if summary.ID == "" || !c.Reads(summary.Principal) {
		return nil, ledger.NoTask(id)
	} else if summary.Pruned {
		return nil, c.ExplainPruned(&ledger.PrunedError{Summary: summary})
	}
	return n.Export(ctx, notary.Export{Task: id, Target: place.target, Earlier: q.Earlier})
}
