package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task"
)

// A Leaf of the Merkle log is a head that one sequence reached.
type Leaf struct {
	Task task.ID
	// After is the position of the sequence's leaf before, or 0. It is not hashed.
	After task.Ref
	Head  task.Head
}

// A Checkpoint is a state of the Merkle log, with its signed note.
type Checkpoint struct {
	Tree tlog.Tree `json:"tree"`
	Note []byte    `json:"note"`
	Time task.Time `json:"time"`
}

// CheckpointKey names the record of the latest checkpoint. Older ones are not
// kept: each is implied by the log.
const CheckpointKey = "checkpoint"

// Checkpoint returns the latest checkpoint, whose Note is nil if there is none.
func (l *Ledger) Checkpoint(ctx context.Context) (c Checkpoint, err error) {
	data, err := l.Record(ctx, CheckpointKey)
	if data != nil && json.Unmarshal(data, &c) != nil {
		err = l.Unavailable(fmt.Errorf("%w: the checkpoint cannot be read", task.ErrDamaged))
	}
	return c, err
}

// A Signer signs a checkpoint. It runs under the system's lock, with the
// system's state, so it never overlaps a change of key.
type Signer func(ctx context.Context, system *task.System, tree tlog.Tree) (note []byte, err error)

// Seal makes a leaf of each head that has moved, and returns the checkpoint that
// then stands. It covers every commit that returned before the call.
func (l *Ledger) Seal(ctx context.Context, sign Signer) (c Checkpoint, err error) {
	err = l.Transact(ctx, func(tx *Tx, system *Writer) error {
		if c, err = l.Checkpoint(tx.ctx); err != nil {
			return err
		}
		leaves, err := l.store.Unsealed(tx.ctx)
		if err != nil || len(leaves) == 0 {
			return l.Unavailable(err)
		}
		slices.SortFunc(leaves, func(a, b Leaf) int { return cmp.Compare(a.Task, b.Task) })
		if c.Tree, err = l.extend(tx, c.Tree, leaves); err != nil {
			return l.Unavailable(err)
		}
		if c.Note, err = sign(tx.ctx, system.State.System, c.Tree); err != nil {
			return err
		}
		c.Time = system.Now
		// A crash leaves the leaves with their checkpoint, or neither.
		record, err := json.Marshal(c)
		tx.Put(CheckpointKey, record)
		return err
	})
	return c, err
}

// sealSize bounds the leaves of one row, all of which is read for one hash.
const sealSize = 256

// extend adds leaves to tx, and returns the tree that they make.
func (l *Ledger) extend(tx *Tx, old tlog.Tree, leaves []Leaf) (tlog.Tree, error) {
	stored := l.Hashes(tx.ctx)
	base := tlog.StoredHashCount(old.N)
	var added []tlog.Hash
	hashes := tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		found := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			if index >= base {
				found[i] = added[index-base]
				continue
			}
			one, err := stored.ReadHashes([]int64{index})
			if err != nil {
				return nil, err
			}
			found[i] = one[0]
		}
		return found, nil
	})
	// Signing a tree that does not extend the last would vouch for an edit.
	if root, err := tlog.TreeHash(old.N, hashes); err != nil || old.N > 0 && root != old.Hash {
		return old, cmp.Or(err, fmt.Errorf("%w: the Merkle log does not match its checkpoint", task.ErrDamaged))
	}
	n := old.N
	tx.batch.Marks = make(map[task.ID]Mark, len(leaves))
	for part := range slices.Chunk(leaves, sealSize) {
		first := n
		from := len(added)
		for _, leaf := range part {
			more, err := tlog.StoredHashes(n, leaf.Head.Leaf(leaf.Task), hashes)
			if err != nil {
				return old, err
			}
			added = append(added, more...)
			tx.batch.Marks[leaf.Task] = Mark{n, leaf.Head.Seq}
			n++
		}
		tx.batch.Seals = append(tx.batch.Seals, newSeal(first, part, added[from:]))
	}
	root, err := tlog.TreeHash(n, hashes)
	return tlog.Tree{N: n, Hash: root}, err
}
