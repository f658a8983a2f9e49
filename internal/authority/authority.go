// Package authority is the only writer of tasks: it opens, spawns, decides and
// records, and revokes.
//
// The laws themselves are in package task, and the ledger refuses an entry that
// breaks them. This package adds what is not history: who may ask for what, the
// operator's limits, and cutting the streams of a grant that has ended.
//
// Act is the one way to a Permit, and no door sends a byte upstream without one.
package authority

import (
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// Hooks are told what the authority does. None of the functions may block.
type Hooks struct {
	// OwnerKey is given each new key of the owner.
	OwnerKey OwnerKeyFile
	// Asked is told of each new approval, once it is on disk.
	Asked func(zanjir.Approval)
	// Decided is told of each action: with nil for an allow, and else with the denial or the fault.
	Decided func(took time.Duration, err error)
	// Finished is told of each outcome.
	Finished func(*task.Outcome)
}

// An Authority is safe for concurrent use.
type Authority struct {
	ledger   *ledger.Ledger
	config   func() *config.Config
	hooks    Hooks
	streams  streams
	unlisted unlisted
	answers  answers
	waiting  waiting
	blocks   blockCache
	// permits counts those that are not finished.
	permits atomic.Int64
}

// New returns an Authority that writes to l, and expands permissions by the
// configuration that current returns.
func New(l *ledger.Ledger, current func() *config.Config, hooks Hooks) *Authority {
	return &Authority{ledger: l, config: current, hooks: hooks, unlisted: unlisted{ledger: l}}
}

// Close appends the counts that are still in memory. The ledger is closed after it.
func (a *Authority) Close() { a.unlisted.flush() }
