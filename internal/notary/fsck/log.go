package fsck

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary/merkle"
	"github.com/zanjir/zanjir/internal/task"
)

// A trail is the leaves of one sequence, in about a byte for each.
type trail struct {
	// steps are the distances between their positions, as varints.
	steps []byte
	// sum is a chain over their hashes.
	sum  task.Head
	last task.Head
	mark ledger.Mark
}

func (t *trail) add(h task.Head) {
	t.steps = binary.AppendUvarint(t.steps, h.Seq-t.last.Seq)
	t.sum = t.sum.Extend(0, h.Hash)
	t.last = h
}

// follow adds h if the other trail's next leaf is at its position.
func (t *trail) follow(other *trail, h task.Head) {
	if step, size := binary.Uvarint(other.steps[len(t.steps):]); size > 0 && t.last.Seq+step == h.Seq {
		t.add(h)
	}
}

// log builds the Merkle log again from its leaves, and fills in the trails.
func (c *checker) log() error {
	tree := c.cut.Checkpoint.Tree
	if c.cut.Uncovered {
		return fmt.Errorf("it has leaves beyond its checkpoint, which covers %d", tree.N)
	}
	var r merkle.Retrace
	var misplaced error
	for seal, err := range c.merkle.Seals(c.ctx, tree.N) {
		if err == nil {
			err = r.Add(seal, func(leaf merkle.IndexedLeaf) {
				t := c.trails[leaf.Task]
				if t == nil {
					t = &trail{}
					c.trails[leaf.Task] = t
				}
				if leaf.After != t.last.Seq || leaf.Head.Seq <= leaf.After {
					misplaced = cmp.Or(misplaced,
						fmt.Errorf("leaf %d does not follow the leaf of %s before it", leaf.Index, leaf.Task))
				}
				t.add(leaf.Head)
				t.mark = ledger.Mark{Index: leaf.Index, Seq: leaf.Head.Seq}
			})
		}
		if err != nil {
			return err
		}
	}
	c.report.Leaves = r.N
	if r.N != tree.N || r.N > 0 && r.Root() != tree.Hash {
		return errors.New("its leaves do not hash to its checkpoint")
	}
	return misplaced
}

// extends checks the log against an earlier state of it. The stored hashes have been found right.
func (c *checker) extends(earlier tlog.Tree) error {
	if n := c.cut.Checkpoint.Tree.N; earlier.N > n {
		return fmt.Errorf("it covers %d leaves, and the log has only %d: history was cut off, "+
			"as by a restore from an older backup", earlier.N, n)
	}
	root, err := tlog.TreeHash(earlier.N, c.merkle.Hashes(c.ctx))
	if err == nil && root != earlier.Hash {
		return fmt.Errorf("the log's first %d leaves are not those that it covers: history was rewritten", earlier.N)
	}
	return err
}

// mark checks a sequence's note of its latest leaf, which may be from after the cut.
func (c *checker) mark(id task.ID, t *trail) error {
	mark, err := c.store.Mark(c.ctx, id)
	if err != nil || mark == t.mark {
		return err
	}
	if mark.Index >= c.cut.Checkpoint.Tree.N {
		for leaf, err := range c.merkle.Leaves(c.ctx, mark.Index) {
			if err != nil || leaf.Task == id && leaf.Head.Seq == mark.Seq {
				return err
			}
			break
		}
	}
	return fmt.Errorf("it is marked as sealed through entry %d by leaf %d, which the Merkle log does not bear out",
		mark.Seq, mark.Index)
}
