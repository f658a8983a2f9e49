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

// A witness is an entry that a search must find. There is one for each run and
// search, rather than the run itself, because compaction may cut runs anew.
type witness struct {
	task task.ID
	seq  task.Ref
}

func (w witness) compare(v witness) int {
	return cmp.Or(cmp.Compare(w.task, v.task), cmp.Compare(w.seq, v.seq))
}

// expect notes that a search must find the last entry of s.
func (c *checker) expect(f ledger.RunFilter, s *task.State) {
	// The target shares the memory of a whole segment.
	f.Target = strings.Clone(f.Target)
	f.Until = task.Forever
	c.witnesses[f] = append(c.witnesses[f], witness{s.ID, s.Head.Seq})
}

// indexes runs every search, since an index that has lost a row hides actions from `why` and `log`.
func (c *checker) indexes() {
	name := func(f ledger.RunFilter) string { return cmp.Or(f.Target, f.Principal, "all tasks") }
	for _, f := range slices.SortedFunc(maps.Keys(c.witnesses), func(a, b ledger.RunFilter) int { return cmp.Compare(name(a), name(b)) }) {
		c.note("the index for "+name(f), c.search(f))
	}
}

func (c *checker) search(f ledger.RunFilter) error {
	witnesses := c.witnesses[f]
	slices.SortFunc(witnesses, witness.compare)
	found := make([]bool, len(witnesses))
	for run, err := range c.store.Find(c.ctx, f) {
		if err != nil {
			return err
		}
		i, _ := slices.BinarySearchFunc(witnesses, witness{run.Task, run.First}, witness.compare)
		for ; i < len(witnesses) && witnesses[i].task == run.Task && witnesses[i].seq <= run.Last; i++ {
			found[i] = true
		}
	}
	for i, w := range witnesses {
		if found[i] {
			continue
		}
		if err := c.unlessPruned(w.task, fmt.Errorf("it does not lead to entry %d of %s", w.seq, w.task)); err != nil {
			return err
		}
	}
	return nil
}
