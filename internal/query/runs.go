package query

import (
	"context"
	"iter"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger"
)

// mostMerged is how many targets are looked up in the index. For more, it is cheaper to read every run.
const mostMerged = 32

// A foundRun is a run, with the filter to scan it by.
type foundRun struct {
	ledger.Run
	filter *filter
}

// runs yields those that may hold what a filter selects, in order of From.
//
// The index knows whole targets only. So for a place with several, a run comes once
// for each that it holds, with a filter for that one alone, and no entry is seen twice.
func (r *Reader) runs(ctx context.Context, within ledger.RunFilter, f *filter) iter.Seq2[foundRun, error] {
	find := func(target string, f *filter) iter.Seq2[foundRun, error] {
		within.Target = target
		runs := r.ledger.Find(ctx, within)
		return func(yield func(foundRun, error) bool) {
			for run, err := range runs {
				if err == nil {
					err = r.noteConnections(ctx, f, run.Task)
				}
				if !yield(foundRun{run, f}, err) {
					return
				}
			}
		}
	}
	if within.Task != "" || f.at.anywhere() || f.at.address {
		return find("", f)
	}
	targets, err := r.targetsAt(ctx, f)
	if err != nil {
		return func(yield func(foundRun, error) bool) { yield(foundRun{}, err) }
	}
	if len(targets) > mostMerged {
		return find("", f)
	}
	var each []iter.Seq2[foundRun, error]
	for _, target := range targets {
		each = append(each, find(target, &filter{Filter: f.Filter, at: place{target: target, path: f.at.path}}))
	}
	return merge(each)
}

// targetsAt lists the recorded targets at a filter's place, which it asks the store for once.
func (r *Reader) targetsAt(ctx context.Context, f *filter) ([]string, error) {
	if !f.at.anyPort && !f.at.subdomains {
		return []string{f.at.target}, nil
	}
	if f.targets == nil {
		all, err := r.ledger.Targets(ctx, f.at.prefix())
		if err != nil {
			return nil, err
		}
		f.targets = append([]string{}, slices.DeleteFunc(all, func(target string) bool { return !f.at.covers(target) })...)
	}
	return f.targets, nil
}

// merge joins sequences of runs that are each in order of From.
func merge(each []iter.Seq2[foundRun, error]) iter.Seq2[foundRun, error] {
	type source struct {
		next func() (foundRun, error, bool)
		run  foundRun
		more bool
	}
	return func(yield func(foundRun, error) bool) {
		advance := func(s *source) (err error) {
			s.run, err, s.more = s.next()
			return err
		}
		sources := make([]source, len(each))
		for i, runs := range each {
			next, stop := iter.Pull2(runs)
			defer stop()
			sources[i].next = next
			if err := advance(&sources[i]); err != nil {
				yield(foundRun{}, err)
				return
			}
		}
		for {
			var first *source
			for i, s := range sources {
				if s.more && (first == nil || s.run.Compare(first.run.Span) < 0) {
					first = &sources[i]
				}
			}
			if first == nil || !yield(first.run, nil) {
				return
			}
			if err := advance(first); err != nil {
				yield(foundRun{}, err)
				return
			}
		}
	}
}
