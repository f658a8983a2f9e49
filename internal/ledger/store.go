package ledger

import (
	"context"
	"iter"

	"github.com/zanjir/zanjir/internal/task"
)

// A Store keeps bytes, and knows no rule of delegation. It must keep these rules, on
// which the laws rest, and which ledgertest.Conformance tests:
//
//   - A commit is atomic. After a crash, all of its Batch is there or none of it.
//   - A commit that returns nil is on disk. One that returns an error may be too.
//   - A sequence has one writer at a time, among all processes, from Lock until Commit or
//     Rollback. Lock returns the heads as the writer before left them.
//   - A read sees every commit that returned before the read began, on any node. It may
//     see later ones too, so two reads together are not a view of one instant.
//   - A read never waits for a lock, so a writer may read while it holds one.
//   - Entries and seals are only ever added. The one exception is a Tombstone.
type Store interface {
	StoreReader

	// Begin starts a write.
	Begin(ctx context.Context) (StoreTx, error)
	// Compact moves recent runs into compressed segments, if there are enough of
	// them or force is set. No read can tell the difference.
	Compact(ctx context.Context, force bool) error
	// Check looks for damage that no read would show, as in the store's own
	// files and caches, and returns task.ErrDamaged with what it found.
	Check(ctx context.Context) error
	// Shared reports whether other processes may write to the store too.
	Shared() bool
	// Cluster is nil unless the store is shared.
	Cluster() Cluster
	// String names the store for people, without any password.
	String() string
	Close() error
}

// A StoreReader is the part of a Store that changes nothing.
type StoreReader interface {
	SealReader

	// Heads returns the heads of those of the sequences that have entries.
	Heads(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error)
	// Runs yields in order the runs of one sequence that end after a position.
	Runs(ctx context.Context, id task.ID, after task.Ref) iter.Seq2[Run, error]
	// Find yields the runs of tasks that may hold a matching entry, in order of From.
	// No entry comes twice, even if the store is compacted meanwhile.
	Find(ctx context.Context, f RunFilter) iter.Seq2[Run, error]
	// Targets lists in order the targets with a prefix that Find would yield a run for, and perhaps a few more.
	Targets(ctx context.Context, prefix string) ([]string, error)
	// Tasks lists matching tasks, newest first: by Opened, and then by ID.
	Tasks(ctx context.Context, f TaskFilter) ([]task.Summary, error)
	// Records returns the records whose keys lie in [from, to).
	Records(ctx context.Context, from, to string) (map[string][]byte, error)
}

// A SealReader reads the rows of the Merkle log, which only package merkle can decode.
type SealReader interface {
	// Unsealed returns a leaf for each sequence whose head is past its Mark.
	Unsealed(ctx context.Context) ([]Leaf, error)
	// Mark returns a sequence's latest leaf, or the zero Mark if it has none.
	Mark(ctx context.Context, id task.ID) (Mark, error)
	// Seals returns up to limit seals in order, from the one that holds a leaf.
	Seals(ctx context.Context, leaf int64, limit int) ([]Seal, error)
}

// A StoreTx is one write. It ends with Commit or Rollback.
type StoreTx interface {
	// Lock keeps other writers from the sequences, which it takes in the order
	// given, and returns what Heads would. An id that has no entries is locked
	// only if it is task.SystemID: every task is opened under that lock.
	Lock(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error)
	// Commit stores all of b or none, and returns once it is on disk. After an
	// error, either may have happened.
	Commit(ctx context.Context, b *Batch) error
	// Rollback does nothing after Commit.
	Rollback()
}

// A Batch is what one commit stores.
type Batch struct {
	// Appends holds at most one for each locked sequence.
	Appends []Append
	// Tasks are added or replaced. Each has an Append.
	Tasks []task.Summary
	// Records are set or, if nil, deleted.
	Records map[string][]byte
	// Seals extend the Merkle log, and Marks are the latest leaves among them.
	// They are written only under the lock of task.SystemID.
	Seals []Seal
	Marks map[task.ID]Mark
	// Tombstones take the place of locked tasks, which have no Append here.
	Tombstones []Tombstone
	// Revokes says that an Append holds a revocation or a block, which other nodes would like to hear of.
	Revokes bool
}

// A Tombstone is what stays of a pruned task. Storing it deletes the task's runs
// and their place in every index, and keeps its Mark. The task may be new to the
// store, as in a restore.
type Tombstone struct {
	// Summary has Pruned set.
	task.Summary
	Head task.Head
}

// A Leaf of the Merkle log is a head that one sequence reached.
type Leaf struct {
	Task task.ID
	// After is the position of the sequence's leaf before, or 0. It is not hashed.
	After task.Ref
	Head  task.Head
}

// A Seal is the Count leaves from First on that one checkpoint added to the Merkle log.
type Seal struct {
	First, Count int64
	Data         []byte
}

// A Mark says that the leaf at Index is a sequence's head at Seq.
type Mark struct {
	Index int64
	Seq   task.Ref
}

// Plain reports whether b holds nothing but Appends.
func (b *Batch) Plain() bool {
	return len(b.Tasks)+len(b.Records)+len(b.Seals)+len(b.Marks)+len(b.Tombstones) == 0
}

// An Append is the next entries of one sequence.
type Append struct {
	Task      task.ID
	Principal string
	// Head is the sequence's head after them.
	Head task.Head
	// Data is a run of entries, as task.Split reads it.
	Data []byte
}

// A RunFilter selects runs that overlap [Since, Until).
type RunFilter struct {
	// Task, Principal and Target are ignored if empty.
	Task         task.ID
	Principal    string
	Target       string
	Since, Until task.Time
	// After, which needs Task, leaves out the runs that end at or before a position.
	After task.Ref
}

// Key returns the narrowest of Segment.Keys that all matching segments have.
func (f RunFilter) Key() string {
	switch {
	case f.Target != "":
		return "t:" + f.Target
	case f.Principal != "":
		return "p:" + f.Principal
	default:
		return ""
	}
}

// TargetKeys returns the range [from, to) of the keys of the targets with a prefix.
func TargetKeys(prefix string) (from, to string) { return "t:" + prefix, "t:" + prefix + "\U0010ffff" }

// A TaskFilter selects tasks. Its zero value, given a Limit, selects all.
type TaskFilter struct {
	ID                task.ID
	Principal, Resume string
	// OpenAfter selects tasks that had neither ended nor expired by that time.
	OpenAfter task.Time
	// Before and BeforeID, if Before is set, select tasks that come later in the list.
	Before   task.Time
	BeforeID task.ID
	Limit    int
}
