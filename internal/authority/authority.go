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
	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

// An Authority is safe for concurrent use.
type Authority struct {
	// Announce, if set before first use, is told of each new approval once it is
	// on disk. It must not block.
	Announce func(zanjir.Approval)
	// Decided and Finished, if set before first use, are told of each action and each outcome.
	Decided  func(took time.Duration, err error)
	Finished func(*task.Outcome)

	ledger   *ledger.Ledger
	vault    *vault.Vault
	catalog  func() *config.Config
	streams  streams
	unlisted unlisted
	answers  answers
	held     heldBytes
	// permits counts those that are not finished.
	permits atomic.Int64
}

// New returns an Authority that writes to l, and expands permissions by the
// catalog that current returns.
func New(l *ledger.Ledger, v *vault.Vault, current func() *config.Config) *Authority {
	return &Authority{ledger: l, vault: v, catalog: current, unlisted: unlisted{ledger: l}}
}

// Close posts the counts that are still in memory. The ledger is closed after it.
func (a *Authority) Close() { a.unlisted.flush() }
