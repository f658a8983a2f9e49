package fsck

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zanjir/zanjir/internal/ledger/prune"
	"github.com/zanjir/zanjir/internal/task"
)

// task checks one row of the list of tasks, and all that it stands for.
func (c *checker) task(listed task.Summary) error {
	id := listed.ID
	if listed.Pruned {
		return c.tombstone(listed)
	}
	atCut := c.unsealed[id].Seq
	if t := c.trails[id]; t != nil {
		atCut = max(atCut, t.last.Seq)
	}
	s, err := c.replay(id, func(*task.State) error { return nil })
	if err != nil {
		return c.unlessPruned(id, err)
	}
	c.report.Tasks++
	want := s.Summary()
	root := s.Grant(task.Root)
	if end := cmp.Or(root.End, root.Overdue); end != nil && end.Entry > atCut && listed.How == "" {
		// It may have ended after it was listed.
		if listed, err = c.ledger.Summary(c.ctx, id); err != nil {
			return err
		}
	}
	if listed.Digest() != want.Digest() {
		return errors.New("its row in the list of tasks is not what its entries make")
	}
	return nil
}

// tombstone checks what stays of a pruned task against the system's entry about it.
func (c *checker) tombstone(listed task.Summary) error {
	id := listed.ID
	sealed, _ := c.take(id)
	entry, err := c.prunings.Of(c.ctx, id)
	if err != nil || entry == nil {
		return cmp.Or(err, errors.New("it is marked as pruned, and there is no record of that"))
	}
	if entry.At > c.cut.System.Seq {
		return nil // It was pruned during this check, perhaps after more entries.
	}
	c.report.Pruned++
	if c.hosts[listed.ID].Digest() != entry.Hosts {
		return errors.New("the hosts that are kept of it are not those that it had when it was pruned")
	}
	head, err := c.head(id)
	archived := task.Head{Seq: entry.Entries, Hash: entry.Head}
	if err != nil || head != archived || sealed.last != archived {
		return cmp.Or(err, errors.New("its tombstone does not have the head that was archived and sealed"))
	} else if listed.Digest() != entry.Summary {
		return errors.New("its row in the list of tasks is not the one that pruning left")
	}
	for run, err := range c.store.Runs(c.ctx, id, 0) {
		return cmp.Or(err, fmt.Errorf("it was pruned, and yet has entries %d to %d", run.First, run.Last))
	}
	return c.mark(id, sealed)
}

// readHosts reads what is kept of pruned tasks' hosts, and fails on hosts of any other task.
func (c *checker) readHosts() error {
	c.hosts = prune.HostsAmong(c.cut.Records)
	for _, id := range slices.Sorted(maps.Keys(c.hosts)) {
		if pruned, err := c.prunings.Of(c.ctx, id); pruned == nil {
			return cmp.Or(err, fmt.Errorf("%.60q has some, and was never pruned", id))
		}
	}
	return nil
}

// unlessPruned excuses entries that went missing because the task was pruned during this check.
func (c *checker) unlessPruned(id task.ID, problem error) error {
	if listed, _ := c.ledger.Summary(c.ctx, id); !listed.Pruned {
		return problem
	}
	if entry, _ := c.prunings.Of(c.ctx, id); entry != nil && entry.At > c.cut.System.Seq {
		return nil
	}
	return problem
}
