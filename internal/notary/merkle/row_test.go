package merkle

import (
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

func TestRowsOfEitherFormGiveEveryHashAndLeaf(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var all []tlog.Hash
	stored := hashReader(func(index int64) (tlog.Hash, error) { return all[index], nil })
	var retrace Retrace
	for n := int64(0); n < 3000; {
		written := &row{first: n, full: random.IntN(2) == 0}
		from := len(all)
		for range 1 + random.IntN(1<<random.IntN(9)) {
			id := []task.ID{task.SystemID, "tsk_nxonxkfkpnieq6tz"}[random.IntN(2)]
			seq := random.Uint64() >> random.IntN(64)
			leaf := ledger.Leaf{Task: id, After: seq / 2, Head: task.Head{Seq: seq, Hash: task.Hash{byte(n)}}}
			written.leaves = append(written.leaves, leaf)
			all = append(all, must.Get(tlog.StoredHashes(n, leaf.Head.Leaf(id), stored))...)
			n++
		}
		seal := written.encode(all[from:])
		read := must.Get(readRow(seal))
		if read.full != written.full || !slices.Equal(read.leaves, written.leaves) {
			t.Fatalf("the row at %d reads as %+v", written.first, read)
		}
		for index := from; index < len(all); index++ {
			if read.hash(tlog.SplitStoredHashIndex(int64(index))) != all[index] {
				t.Fatalf("hash %d is wrong", index)
			}
		}
		must.Do(t, retrace.Add(seal, func(IndexedLeaf) {}))
	}
}
