package merkle

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// encodeSeal writes the hashes that tlog stores with these leaves, and then each
// leaf: its head's hash, After, its position, and its id behind its length.
func encodeSeal(first int64, leaves []ledger.Leaf, hashes []tlog.Hash) ledger.Seal {
	var data []byte
	for _, h := range hashes {
		data = append(data, h[:]...)
	}
	for _, leaf := range leaves {
		data = append(data, leaf.Head.Hash[:]...)
		for _, n := range []uint64{leaf.After, leaf.Head.Seq, uint64(len(leaf.Task))} {
			data = binary.AppendUvarint(data, n)
		}
		data = append(data, leaf.Task...)
	}
	return ledger.Seal{First: first, Count: int64(len(leaves)), Data: data}
}

func damagedAt(leaf int64) error {
	return fmt.Errorf("%w: the Merkle log cannot be read at leaf %d", task.ErrDamaged, leaf)
}

// splitSeal returns a seal's hashes and its leaves, both still encoded.
func splitSeal(s ledger.Seal) (hashes, leaves []byte, err error) {
	if s.First < 0 || s.Count <= 0 || s.Count > int64(len(s.Data)) || s.First > 1<<56 {
		return nil, nil, damagedAt(s.First)
	}
	size := (tlog.StoredHashCount(s.First+s.Count) - tlog.StoredHashCount(s.First)) * tlog.HashSize
	if size > int64(len(s.Data)) {
		return nil, nil, damagedAt(s.First)
	}
	return s.Data[:size], s.Data[size:], nil
}

// LeavesOf decodes a seal's leaves.
func LeavesOf(s ledger.Seal) ([]ledger.Leaf, error) {
	_, data, err := splitSeal(s)
	if err != nil {
		return nil, err
	}
	rest := bytes.NewBuffer(data)
	leaves := make([]ledger.Leaf, s.Count)
	for i := range leaves {
		leaf := &leaves[i]
		copy(leaf.Head.Hash[:], rest.Next(len(leaf.Head.Hash)))
		var size uint64
		for _, n := range []*uint64{&leaf.After, &leaf.Head.Seq, &size} {
			if *n, err = binary.ReadUvarint(rest); err != nil || size > uint64(rest.Len()) {
				return nil, damagedAt(s.First)
			}
		}
		leaf.Task = task.ID(rest.Next(int(size)))
	}
	return leaves, nil
}
