// Package evidence checks what a zanjir gateway signed, without trusting its
// operator and without a network.
//
// A service that agents call checks each request's receipt with [VerifyRequest],
// and keeps it. In a dispute the operator exports the task's bundle, and
// [Verify] replays it under the very laws that the gateway decides by:
//
//   - no entry was changed, removed, added or moved since it was signed;
//   - every child grant holds less than its parent, or says why not;
//   - every allowed action lay within a live grant and its budgets, and had any
//     approval that it needed;
//   - the history agrees with the receipt, the body or the checkpoint that the caller kept;
//   - each witness that the caller names has seen this history in the log.
//
// All input may come from an adversary. The memory that it can take is bounded,
// and the time is in proportion to its size.
package evidence

import (
	"fmt"

	"github.com/zanjir/zanjir/internal/text/plain"
)

// An Error says why a bundle or a receipt was rejected. Any other error is the reader's own.
type Error struct {
	// Reason is a stable name, such as entry_changed. They are listed in docs/formats.md.
	Reason string `json:"reason"`
	// Entry is the position of the entry at fault, or 0.
	Entry uint64 `json:"entry,omitempty"`
	// Detail is safe to print on a terminal.
	Detail string `json:"detail"`
}

func (e *Error) Error() string { return e.Reason + ": " + e.Detail }

func reject(reason string, entry uint64, format string, args ...any) error {
	return &Error{reason, entry, plain.Line(fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...)))}
}

// The reasons, but for those that a broken law shares with the gateway's refusals.
const (
	malformed             = "malformed"
	unknownVersion        = "unknown_version"
	tooLarge              = "too_large"
	unknownKey            = "unknown_key"
	badSignature          = "bad_signature"
	compromisedKey        = "compromised_key"
	notWitnessed          = "not_witnessed"
	otherContent          = "other_content"
	notInLog              = "not_in_log"
	entryChanged          = "entry_changed"
	entryRemoved          = "entry_removed"
	entryAdded            = "entry_added"
	entryMoved            = "entry_moved"
	entryWithheld         = "entry_withheld"
	cutOff                = "cut_off"
	impossibleEntry       = "impossible_entry"
	noReceipt             = "no_receipt"
	staleReceipt          = "stale_receipt"
	otherTask             = "other_task"
	shorterThanReceipt    = "shorter_than_receipt"
	contradictsReceipt    = "contradicts_receipt"
	otherCheckpoint       = "other_checkpoint"
	contradictsCheckpoint = "contradicts_checkpoint"
)
