package query

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// prunedHosts reads what pruned tasks did at the targets with a prefix, between their
// first and last action there, if that meets a span. It returns the latest first.
func (r *Reader) prunedHosts(ctx context.Context, principal, prefix string, p page) ([]zanjir.PrunedHost, error) {
	from := view.PrunedHostsFolder + prefix
	records, err := r.ledger.RecordsBetween(ctx, from, from+"\U0010ffff")
	if err != nil {
		return nil, err
	}
	var found []zanjir.PrunedHost
	for key, record := range records {
		var h zanjir.PrunedHost
		if err := json.Unmarshal(record, &h); err != nil {
			return nil, fmt.Errorf("%w: the record %s cannot be read", task.ErrDamaged, key)
		}
		if (principal == "" || h.Principal == principal) && task.At(h.Last) >= p.since && task.At(h.First) < p.until {
			found = append(found, h)
		}
	}
	slices.SortFunc(found, func(a, b zanjir.PrunedHost) int {
		return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(a.TaskID, b.TaskID), cmp.Compare(a.Target, b.Target))
	})
	return found, nil
}

// pruned returns what pruned tasks did that a filter may match, and says what is not known of them.
func (r *Reader) pruned(ctx context.Context, principal string, f *filter, p page) (found []zanjir.PrunedHost,
	notes []string, err error) {
	if found, err = r.prunedHosts(ctx, principal, f.at.prefix(), p); err != nil {
		return nil, nil, err
	}
	found = slices.DeleteFunc(found, func(h zanjir.PrunedHost) bool {
		return h.Target == view.OtherHosts || !f.at.covers(h.Target) || f.Credential != "" &&
			!slices.Contains(h.Credentials, f.Credential)
	})
	if len(found) > 0 {
		notes = append(notes, "pruned tasks may match too. Only their totals by host are kept, for their whole life: "+
			"their paths, steps and actions are in the archive")
	}
	cut, err := r.prunedHosts(ctx, principal, view.OtherHosts+"/", p)
	if len(cut) > 0 {
		notes = append(notes,
			fmt.Sprintf("%d of the pruned tasks, such as %s, had more than the %d hosts that are kept: search the archive too",
				len(cut), cut[0].TaskID, view.MostPrunedHosts))
	}
	return found, notes, err
}
