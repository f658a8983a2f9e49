package ledger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task"
)

// Reading returns a ledger that only reads: it has no workers, and so changes
// nothing in a store that may be damaged. It must not be written to or closed.
func Reading(store Store) *Ledger { return prepare(store, Options{}) }

// A Cut is one instant of a store. History only grows, so this much fixes all of
// it: each sequence ends at its unsealed head, or else at its last leaf.
type Cut struct {
	// Records are all but the snapshots.
	Records    map[string][]byte
	Checkpoint Checkpoint
	System     task.Head
	Unsealed   []Leaf
	// Uncovered says that the log has leaves beyond the checkpoint, which is damage.
	Uncovered bool
}

// Cut holds the system's lock for a few reads, and writes nothing.
func (l *Ledger) Cut(ctx context.Context) (*Cut, error) {
	tx, err := l.store.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	heads, err := tx.Lock(ctx, []task.ID{task.SystemID})
	if err != nil {
		return nil, err
	}
	c := &Cut{Records: map[string][]byte{}, System: heads[task.SystemID]}
	for _, span := range [][2]string{{"", snapshotFolder + "/"}, {snapshotFolder + "0", "\x7f"}} {
		records, err := l.store.Records(ctx, span[0], span[1])
		if err != nil {
			return nil, err
		}
		maps.Copy(c.Records, records)
	}
	if data := c.Records[CheckpointKey]; data != nil && json.Unmarshal(data, &c.Checkpoint) != nil {
		return nil, fmt.Errorf("%w: the checkpoint cannot be read", task.ErrDamaged)
	}
	beyond, err := l.store.Seals(ctx, c.Checkpoint.Tree.N, 1)
	c.Uncovered = len(beyond) > 0
	if err == nil {
		c.Unsealed, err = l.store.Unsealed(ctx)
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
func (r *Retrace) Add(seal Seal, visit func(IndexedLeaf)) error {
	leaves, err := seal.Leaves()
	if err != nil {
		return err
	}
	var stored []tlog.Hash
	for _, leaf := range leaves {
		hashes, _ := tlog.StoredHashes(r.N, leaf.Head.Leaf(leaf.Task), r)
		copy(r.edge[:], hashes)
		stored = append(stored, hashes...)
		r.N++
		visit(IndexedLeaf{r.N - 1, leaf})
	}
	if !bytes.Equal(newSeal(seal.First, leaves, stored).Data, seal.Data) {
		return fmt.Errorf("%w: the hashes stored with leaves %d to %d are not theirs", task.ErrDamaged, seal.First, r.N-1)
	}
	return nil
}

// Seals yields the seals that hold the first n leaves.
func (l *Ledger) Seals(ctx context.Context, n int64) iter.Seq2[Seal, error] {
	return func(yield func(Seal, error) bool) {
		var page []Seal
		for next := int64(0); next < n; next, page = next+page[0].Count, page[1:] {
			var err error
			if len(page) == 0 {
				page, err = l.store.Seals(ctx, next, 64)
			}
			if len(page) == 0 || page[0].First != next || page[0].Count <= 0 {
				yield(Seal{}, cmp.Or(err, fmt.Errorf("%w: leaf %d of the Merkle log is missing", task.ErrDamaged, next)))
				return
			}
			if !yield(page[0], nil) {
				return
			}
		}
	}
}

// StoredSnapshot returns a sequence's snapshot, or the empty state if it has none
// that this version reads. Unlike loading, it does not pass over damage.
func (l *Ledger) StoredSnapshot(ctx context.Context, id task.ID) (*task.State, error) {
	key := SnapshotKey(id)
	records, err := l.store.Records(ctx, key, key+" ")
	if err != nil {
		return nil, err
	}
	data, err := unpack(records[key])
	if err != nil {
		return nil, fmt.Errorf("%w: its snapshot cannot be read: %w", task.ErrDamaged, err)
	}
	return task.FromSnapshot(id, data), nil
}
