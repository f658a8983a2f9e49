package merkle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// sealSize bounds the leaves of one row, all of which is read for one hash.
const sealSize = 256

// checkpointKey names the record of the latest checkpoint. Older ones are not
// kept: each is implied by the log.
const checkpointKey = "checkpoint"

// ErrUnsigned says that the stored leaves are not those that the stored checkpoint covers.
var ErrUnsigned = fmt.Errorf("%w: the Merkle log does not match its checkpoint", task.ErrDamaged)

// A Checkpoint is a state of the log, with its signed note.
type Checkpoint struct {
	Tree tlog.Tree `json:"tree"`
	Note []byte    `json:"note"`
	Time task.Time `json:"time"`
}

// Checkpoint returns the latest checkpoint, whose Note is nil if there is none.
func (g *Log) Checkpoint(ctx context.Context) (Checkpoint, error) {
	data, err := g.source.Record(ctx, checkpointKey)
	if err != nil {
		return Checkpoint{}, err
	}
	return decodeCheckpoint(data)
}

func decodeCheckpoint(record []byte) (Checkpoint, error) {
	var c Checkpoint
	if record != nil && json.Unmarshal(record, &c) != nil {
		return c, fmt.Errorf("%w: the checkpoint cannot be read", task.ErrDamaged)
	}
	return c, nil
}

// A Signer signs a checkpoint. It runs under the system's lock, so it never overlaps a change of key.
type Signer func(ctx context.Context, tree tlog.Tree) (note []byte, err error)

// Seal makes a leaf of each head that has moved in l, whose log this is, and returns the
// checkpoint that then stands. It covers every commit that returned before the call.
func (g *Log) Seal(ctx context.Context, l *ledger.Ledger, sign Signer) (c Checkpoint, err error) {
	err = l.Transact(ctx, func(tx *ledger.Tx, system *ledger.Writer) error {
		if c, err = g.Checkpoint(tx.Context()); err != nil {
			return l.Unavailable(err)
		}
		leaves, err := g.source.Unsealed(tx.Context())
		if err != nil || len(leaves) == 0 {
			return l.Unavailable(err)
		}
		slices.SortFunc(leaves, func(a, b ledger.Leaf) int { return cmp.Compare(a.Task, b.Task) })
		if c.Tree, err = g.extend(tx, c.Tree, leaves); err != nil {
			return l.Unavailable(err)
		}
		if c.Note, err = sign(tx.Context(), c.Tree); err != nil {
			return err
		}
		c.Time = system.Now
		// A crash leaves the leaves with their checkpoint, or neither.
		record, err := json.Marshal(c)
		tx.Put(checkpointKey, record)
		return err
	})
	return c, err
}

// extend adds leaves to tx, and returns the tree that they make.
func (g *Log) extend(tx *ledger.Tx, old tlog.Tree, leaves []ledger.Leaf) (tlog.Tree, error) {
	base := tlog.StoredHashCount(old.N)
	var added []tlog.Hash
	hashes := hashReader(func(index int64) (tlog.Hash, error) {
		if index >= base {
			return added[index-base], nil
		}
		return g.storedHash(tx.Context(), index)
	})
	// Signing a tree that does not extend the last would vouch for an edit.
	if root, err := tlog.TreeHash(old.N, hashes); err != nil || old.N > 0 && root != old.Hash {
		return old, cmp.Or(err, ErrUnsigned)
	}
	n := old.N
	for part := range slices.Chunk(leaves, sealSize) {
		r := &row{first: n, leaves: part}
		from := len(added)
		for _, leaf := range part {
			more, err := tlog.StoredHashes(n, leaf.Head.Leaf(leaf.Task), hashes)
			if err != nil {
				return old, err
			}
			added = append(added, more...)
			n++
		}
		tx.AddSeal(r.encode(added[from:]), part)
	}
	root, err := tlog.TreeHash(n, hashes)
	return tlog.Tree{N: n, Hash: root}, err
}
