package merkle

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A Cut is one instant of a store. History only grows, so this much fixes all of
// it: each sequence ends at its unsealed head, or else at its last leaf.
type Cut struct {
	// Records are all but the snapshots.
	Records    map[string][]byte
	Checkpoint Checkpoint
	System     task.Head
	Unsealed   []ledger.Leaf
	// Uncovered says that the log has leaves beyond the checkpoint, which is damage.
	Uncovered bool
}

// TakeCut holds the system's lock for a few reads, and writes nothing.
func TakeCut(ctx context.Context, store ledger.Store) (*Cut, error) {
	tx, err := store.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	heads, err := tx.Lock(ctx, []task.ID{task.SystemID})
	if err != nil {
		return nil, err
	}
	c := &Cut{System: heads[task.SystemID]}
	if c.Records, err = ledger.NewReader(store).RecordsButSnapshots(ctx); err != nil {
		return nil, err
	}
	if c.Checkpoint, err = decodeCheckpoint(c.Records[checkpointKey]); err != nil {
		return nil, err
	}
	beyond, err := store.Seals(ctx, c.Checkpoint.Tree.N, 1)
	c.Uncovered = len(beyond) > 0
	if err == nil {
		c.Unsealed, err = store.Unsealed(ctx)
	}
	return c, err
}

// A Retrace builds the Merkle log again from its leaves, trusting no stored hash.
type Retrace struct {
	// N counts the leaves so far.
	N int64
	// edge holds the last whole subtree of each height, which is all that tlog asks for.
	edge [64]tlog.Hash
}

// ReadHashes implements tlog.HashReader.
func (r *Retrace) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, _ := tlog.SplitStoredHashIndex(index)
		hashes[i] = r.edge[level]
	}
	return hashes, nil
}

// Root returns the hash of the tree so far.
func (r *Retrace) Root() tlog.Hash {
	root, _ := tlog.TreeHash(r.N, r) // Only the reader could fail.
	return root
}

// Add adds the next seal, visiting each leaf once it is in the tree. It fails
// unless the seal is byte for byte what its leaves make.
func (r *Retrace) Add(seal ledger.Seal, visit func(IndexedLeaf)) error {
	read, err := readRow(seal)
	if err != nil {
		return err
	}
	var stored []tlog.Hash
	for _, leaf := range read.leaves {
		hashes, _ := tlog.StoredHashes(r.N, leaf.Head.Leaf(leaf.Task), r)
		copy(r.edge[:], hashes)
		stored = append(stored, hashes...)
		r.N++
		visit(IndexedLeaf{r.N - 1, leaf})
	}
	if !bytes.Equal(read.encode(stored).Data, seal.Data) {
		return fmt.Errorf("%w: the hashes stored with leaves %d to %d are not theirs",
			task.ErrDamaged, seal.First, r.N-1)
	}
	return nil
}
