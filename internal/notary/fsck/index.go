package fsck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A sample is an entry that a search must find. There is one for each run and
// search, rather than the run itself, because compaction may cut runs anew.
type sample struct {
	task task.ID
	seq  task.Ref
}

func (w sample) compare(v sample) int {
	return cmp.Or(cmp.Compare(w.task, v.task), cmp.Compare(w.seq, v.seq))
}

// expect notes that a search must find the last entry of s.
func (c *checker) expect(f ledger.RunFilter, s *task.State) {
	// The target shares the memory of a whole segment.
	f.Target = strings.Clone(f.Target)
	f.Until = task.Forever
	c.samples[f] = append(c.samples[f], sample{s.ID, s.Head.Seq})
}

// indexes runs every search, since an index that has lost a row hides actions from `why` and `log`.
func (c *checker) indexes() {
	name := func(f ledger.RunFilter) string { return cmp.Or(f.Target, f.Principal, "all tasks") }
	byName := func(a, b ledger.RunFilter) int { return cmp.Compare(name(a), name(b)) }
	for _, f := range slices.SortedFunc(maps.Keys(c.samples), byName) {
		c.note("the index for "+name(f), c.search(f))
	}
}

func (c *checker) search(f ledger.RunFilter) error {
	samples := c.samples[f]
	slices.SortFunc(samples, sample.compare)
	found := make([]bool, len(samples))
	for run, err := range c.store.Find(c.ctx, f) {
		if err != nil {
			return err
		}
		i, _ := slices.BinarySearchFunc(samples, sample{run.Task, run.First}, sample.compare)
		for ; i < len(samples) && samples[i].task == run.Task && samples[i].seq <= run.Last; i++ {
			found[i] = true
		}
	}
	for i, w := range samples {
		if found[i] {
			continue
		}
		if err := c.unlessPruned(w.task, fmt.Errorf("it does not lead to entry %d of %s", w.seq, w.task)); err != nil {
			return err
		}
	}
	return nil
}
