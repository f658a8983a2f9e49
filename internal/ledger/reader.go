package ledger

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// A Reader reads what is on disk. It keeps no state and starts no worker, so it
// changes nothing in a store that may be damaged. It is safe for concurrent use.
type Reader struct {
	store         StoreReader
	log           *slog.Logger
	lastComplaint atomic.Int64
}

// NewReader returns a Reader of a store that may have no Ledger.
func NewReader(store StoreReader) *Reader {
	return &Reader{store: store, log: slog.New(slog.DiscardHandler)}
}

// Unavailable turns a store's error into the refusal that callers see. The cause
// goes to the log, at most once a second, since it may name the store's address.
func (r *Reader) Unavailable(cause error) error {
	if cause == nil || refusal.NameOf(cause) != "" || errors.Is(cause, context.Canceled) {
		return cause
	}
	if now := time.Now().Unix(); r.lastComplaint.Swap(now) != now {
		r.log.Error("the ledger is unavailable", "cause", cause)
	}
	if errors.Is(cause, task.ErrNewer) {
		return refusal.Fail(refusal.LedgerUnavailable, "%v", cause)
	}
	if errors.Is(cause, task.ErrDamaged) {
		return refusal.Fail(refusal.LedgerUnavailable, "%v: restore a backup", cause)
	}
	return refusal.Fail(refusal.LedgerUnavailable, "the ledger cannot be reached or written, "+
		"and nothing passes without a record: try again, and see the server's log for the cause")
}

// Record returns a record, or nil if there is none.
func (r *Reader) Record(ctx context.Context, key string) ([]byte, error) {
	records, err := r.store.Records(ctx, key, key+" ")
	return records[key], r.Unavailable(err)
}

// Records returns the records whose keys begin with folder and a slash.
func (r *Reader) Records(ctx context.Context, folder string) (map[string][]byte, error) {
	records, err := r.store.Records(ctx, folder+"/", folder+"0")
	return records, r.Unavailable(err)
}

// RecordsBetween returns the records whose keys lie in [from, to).
func (r *Reader) RecordsBetween(ctx context.Context, from, to string) (map[string][]byte, error) {
	return r.store.Records(ctx, from, to)
}

// Tasks yields the matching tasks, newest first. It ignores f.Limit.
func (r *Reader) Tasks(ctx context.Context, f TaskFilter) iter.Seq2[task.Summary, error] {
	return func(yield func(task.Summary, error) bool) {
		for f.Limit = 256; ; {
			page, err := r.store.Tasks(ctx, f)
			if err != nil {
				yield(task.Summary{}, r.Unavailable(err))
				return
			}
			for _, summary := range page {
				f.Before = summary.Opened
				f.BeforeID = summary.ID
				if !yield(summary, nil) {
					return
				}
			}
			if len(page) < f.Limit {
				return
			}
		}
	}
}

// Summary returns a task's summary, whose ID is empty if there is none.
func (r *Reader) Summary(ctx context.Context, id task.ID) (task.Summary, error) {
	found, err := r.store.Tasks(ctx, TaskFilter{ID: id, Limit: 1})
	if len(found) == 0 {
		return task.Summary{}, err
	}
	return found[0], err
}

// Heads is [StoreReader.Heads].
func (r *Reader) Heads(ctx context.Context, ids []task.ID) (map[task.ID]task.Head, error) {
	return r.store.Heads(ctx, ids)
}

// Find is [StoreReader.Find].
func (r *Reader) Find(ctx context.Context, f RunFilter) iter.Seq2[Run, error] {
	return r.store.Find(ctx, f)
}

// Targets is [StoreReader.Targets].
func (r *Reader) Targets(ctx context.Context, prefix string) ([]string, error) {
	return r.store.Targets(ctx, prefix)
}

// Unsealed is [SealReader.Unsealed].
func (r *Reader) Unsealed(ctx context.Context) ([]Leaf, error) { return r.store.Unsealed(ctx) }

// Mark is [SealReader.Mark].
func (r *Reader) Mark(ctx context.Context, id task.ID) (Mark, error) { return r.store.Mark(ctx, id) }

// Seals is [SealReader.Seals].
func (r *Reader) Seals(ctx context.Context, leaf int64, limit int) ([]Seal, error) {
	return r.store.Seals(ctx, leaf, limit)
}
