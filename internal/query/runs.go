package query

import (
	"context"
	"iter"

	"github.com/zanjir/zanjir/internal/ledger"
)

// A foundRun is a run, with the filter to scan it by.
type foundRun struct {
	ledger.Run
	filter *filter
}

// runs yields those that may hold what a filter selects, in order of From.
func (r *Reader) runs(ctx context.Context, within ledger.RunFilter, f *filter) iter.Seq2[foundRun, error] {
	within.Target = f.at.target
	return func(yield func(foundRun, error) bool) {
		for run, err := range r.ledger.Find(ctx, within) {
			if !yield(foundRun{run, f}, err) {
				return
			}
		}
	}
}
