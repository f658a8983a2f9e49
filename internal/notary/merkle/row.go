package merkle

import (
	"bytes"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// A row is a seal's data: some hashes in tlog's order, and then each leaf as its
// head's hash, After, its position, and its id behind its length.
//
// A row keeps only the hashes that its own leaves do not give, of the nodes that reach back to
// earlier rows, and it packs a task's id. A full row, which the first schemas wrote, has every
// hash and no packed id. The two are told apart by size: see readRow.
type row struct {
	first  int64
	full   bool
	leaves []ledger.Leaf
	// kept holds the hashes, by tlog's index.
	kept map[int64]tlog.Hash
}

// leastLeaf is the size of a leaf with no id. A packed id and two numbers add less than a hash to it.
const leastLeaf = tlog.HashSize + 3

// keptIndexes lists, in order, the hashes that a row of count leaves keeps.
func (r *row) keptIndexes(count int64) (indexes []int64) {
	for leaf := r.first; leaf < r.first+count; leaf++ {
		// A node is stored with the last leaf below it.
		for level := 0; (leaf+1)%(1<<level) == 0; level++ {
			if r.full || leaf+1-1<<level < r.first {
				indexes = append(indexes, tlog.StoredHashIndex(level, leaf>>level))
			}
		}
	}
	return indexes
}

// encode takes all the hashes that tlog stores with the row's leaves.
func (r *row) encode(hashes []tlog.Hash) ledger.Seal {
	seal := ledger.Seal{First: r.first, Count: int64(len(r.leaves))}
	base := tlog.StoredHashCount(r.first)
	for _, index := range r.keptIndexes(seal.Count) {
		seal.Data = append(seal.Data, hashes[index-base][:]...)
	}
	for _, leaf := range r.leaves {
		id := []byte(leaf.Task)
		length := len(id)
		if packed, ok := packID(leaf.Task); ok && !r.full {
			id = packed
			length = 0
		}
		seal.Data = append(seal.Data, leaf.Head.Hash[:]...)
		for _, n := range []uint64{leaf.After, leaf.Head.Seq, uint64(length)} {
			seal.Data = binary.AppendUvarint(seal.Data, n)
		}
		seal.Data = append(seal.Data, id...)
	}
	return seal
}

// A packed id is the bytes that a task's id spells. Its length is written as 0.
const packedSize = 10

var idEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

func packID(id task.ID) ([]byte, bool) {
	packed, _ := idEncoding.DecodeString(strings.TrimPrefix(string(id), string(task.TaskPrefix)))
	return packed, len(packed) == packedSize && unpackID(packed) == id
}

func unpackID(packed []byte) task.ID {
	return task.ID(string(task.TaskPrefix) + idEncoding.EncodeToString(packed))
}

func damagedAt(leaf int64) error {
	return fmt.Errorf("%w: the Merkle log cannot be read at leaf %d", task.ErrDamaged, leaf)
}

func readRow(s ledger.Seal) (*row, error) {
	if s.First < 0 || s.Count <= 0 || s.Count > int64(len(s.Data)) || s.First > 1<<56 {
		return nil, damagedAt(s.First)
	}
	// Any other row lacks at least one hash for each leaf, which its ids and numbers cannot make up for.
	allHashes := tlog.StoredHashCount(s.First+s.Count) - tlog.StoredHashCount(s.First)
	full := int64(len(s.Data)) >= allHashes*tlog.HashSize+s.Count*leastLeaf
	r := &row{first: s.First, full: full, leaves: make([]ledger.Leaf, s.Count), kept: map[int64]tlog.Hash{}}
	rest := bytes.NewBuffer(s.Data)
	for _, index := range r.keptIndexes(s.Count) {
		var hash tlog.Hash
		copy(hash[:], rest.Next(len(hash)))
		r.kept[index] = hash
	}
	for i := range r.leaves {
		if !readLeaf(rest, &r.leaves[i]) {
			return nil, damagedAt(s.First)
		}
	}
	return r, nil
}

func readLeaf(rest *bytes.Buffer, leaf *ledger.Leaf) (ok bool) {
	copy(leaf.Head.Hash[:], rest.Next(len(leaf.Head.Hash)))
	var length uint64
	for _, n := range []*uint64{&leaf.After, &leaf.Head.Seq, &length} {
		var err error
		if *n, err = binary.ReadUvarint(rest); err != nil {
			return false
		}
	}
	switch {
	case length == 0 && rest.Len() >= packedSize:
		leaf.Task = unpackID(rest.Next(packedSize))
	case length > 0 && length <= uint64(rest.Len()):
		leaf.Task = task.ID(rest.Next(int(length)))
	default:
		return false
	}
	return true
}

// hash returns that of a node whose last leaf is in the row.
func (r *row) hash(level int, n int64) tlog.Hash {
	if hash, ok := r.kept[tlog.StoredHashIndex(level, n)]; ok {
		return hash
	}
	if level > 0 {
		return tlog.NodeHash(r.hash(level-1, 2*n), r.hash(level-1, 2*n+1))
	}
	leaf := r.leaves[n-r.first]
	return tlog.RecordHash(leaf.Head.Leaf(leaf.Task))
}

// LeavesOf decodes a seal's leaves.
func LeavesOf(s ledger.Seal) ([]ledger.Leaf, error) {
	r, err := readRow(s)
	if err != nil {
		return nil, err
	}
	return r.leaves, nil
}
