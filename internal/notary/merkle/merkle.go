// Package merkle keeps the one log that commits to every sequence of a ledger.
//
// Each leaf is a head that a sequence reached. A seal adds a leaf for each head
// that has moved, and stores them in one commit with the checkpoint that covers
// them. The tree is that of RFC 6962.
package merkle

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// maxCachedHashes bounds a Log's memory.
const maxCachedHashes = 4096

// A Source holds the log's rows. A *ledger.Reader is one.
type Source interface {
	ledger.SealReader
	Record(ctx context.Context, key string) ([]byte, error)
}

// A Log is safe for concurrent use.
type Log struct {
	source Source

	mu sync.Mutex
	// hashes are stored hashes, which never change. Each checkpoint needs much the same few as the one before.
	hashes map[int64]tlog.Hash
}

// New returns the log that source holds.
func New(source Source) *Log { return &Log{source: source, hashes: map[int64]tlog.Hash{}} }

// An IndexedLeaf is a leaf with its place in the log.
type IndexedLeaf struct {
	Index int64
	ledger.Leaf
}

// Leaves yields the log's leaves from an index on.
func (g *Log) Leaves(ctx context.Context, from int64) iter.Seq2[IndexedLeaf, error] {
	return func(yield func(IndexedLeaf, error) bool) {
		for next := from; ; {
			seals, err := g.source.Seals(ctx, next, 16)
			if err != nil {
				yield(IndexedLeaf{}, err)
				return
			}
			if len(seals) == 0 {
				return
			}
			for _, seal := range seals {
				leaves, err := LeavesOf(seal)
				if err == nil && seal.First > next {
					err = damagedAt(next)
				}
				if err != nil {
					yield(IndexedLeaf{}, err)
					return
				}
				for ; next < seal.First+seal.Count; next++ {
					if !yield(IndexedLeaf{next, leaves[next-seal.First]}, nil) {
						return
					}
				}
			}
		}
	}
}

// Seals yields the seals that hold the first n leaves.
func (g *Log) Seals(ctx context.Context, n int64) iter.Seq2[ledger.Seal, error] {
	return func(yield func(ledger.Seal, error) bool) {
		var page []ledger.Seal
		for next := int64(0); next < n; {
			var err error
			if len(page) == 0 {
				page, err = g.source.Seals(ctx, next, 64)
			}
			if len(page) == 0 || page[0].First != next || page[0].Count <= 0 {
				missing := fmt.Errorf("%w: leaf %d of the Merkle log is missing", task.ErrDamaged, next)
				yield(ledger.Seal{}, cmp.Or(err, missing))
				return
			}
			if !yield(page[0], nil) {
				return
			}
			next += page[0].Count
			page = page[1:]
		}
	}
}

// LatestLeaf returns a sequence's last leaf among the log's first size. Its
// Task is empty if there is none. Nothing indexes a sequence's older leaves, so
// this reads the log backwards, but no further than to the sequence's first.
func (g *Log) LatestLeaf(ctx context.Context, id task.ID, size int64) (IndexedLeaf, error) {
	mark, err := g.source.Mark(ctx, id)
	if err != nil || mark.Seq == 0 {
		return IndexedLeaf{}, err
	}
	end := mark.Index + 1
	for span := int64(1); end > 0; span = min(4*span, 16*sealSize) {
		from := max(0, end-span)
		var own []IndexedLeaf
		for leaf, err := range g.Leaves(ctx, from) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return IndexedLeaf{}, err
			}
			if leaf.Task == id {
				own = append(own, leaf)
			}
			if leaf.Index == end-1 {
				break
			}
		}
		for _, leaf := range slices.Backward(own) {
			if leaf.Index < size {
				return leaf, nil
			} else if leaf.After == 0 {
				return IndexedLeaf{}, nil
			}
		}
		end = from
	}
	return IndexedLeaf{}, damagedAt(mark.Index)
}

// Hashes returns a reader of the log's stored hashes, for tlog's proofs.
func (g *Log) Hashes(ctx context.Context) tlog.HashReader {
	return hashReader(func(index int64) (tlog.Hash, error) { return g.storedHash(ctx, index) })
}

// A hashReader is a tlog.HashReader that reads one hash at a time.
type hashReader func(index int64) (tlog.Hash, error)

func (read hashReader) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		hash, err := read(index)
		if err != nil {
			return nil, err
		}
		hashes[i] = hash
	}
	return hashes, nil
}

func (g *Log) storedHash(ctx context.Context, index int64) (tlog.Hash, error) {
	g.mu.Lock()
	hash, ok := g.hashes[index]
	g.mu.Unlock()
	if ok {
		return hash, nil
	}
	// A node's hash is stored with the last leaf below it.
	level, n := tlog.SplitStoredHashIndex(index)
	leaf := (n+1)<<level - 1
	seals, err := g.source.Seals(ctx, leaf, 1)
	if err != nil || len(seals) == 0 || seals[0].First > leaf {
		return hash, cmp.Or(err, damagedAt(leaf))
	}
	r, err := readRow(seals[0])
	if err != nil {
		return hash, err
	}
	hash = r.hash(level, n)
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.hashes) >= maxCachedHashes {
		clear(g.hashes)
	}
	g.hashes[index] = hash
	return hash, nil
}
