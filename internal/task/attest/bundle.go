package attest

import (
	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task"
)

// The format that a bundle's first line names. Each version can hold all that the one before could.
const (
	Format  = "zanjir-evidence"
	Version = 2
)

// A Header is a bundle's first line. All that is signed comes before the
// entries, so a reader knows how many to expect.
type Header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Statement and Checkpoint are signed notes.
	Statement  string `json:"statement"`
	Checkpoint string `json:"checkpoint"`
	Inclusion
	Earlier   *Earlier    `json:"earlier,omitempty"`
	Witnessed []Witnessed `json:"witnessed,omitempty"`
}

// Witnessed proves that the statement's head is in a log that a witness cosigned.
type Witnessed struct {
	// Checkpoint is a BareCheckpoint as a signed note.
	Checkpoint string `json:"checkpoint"`
	Inclusion
}

// MaxWitnesses bounds those of one server, and so of one bundle.
const MaxWitnesses = 32

// An Inclusion proves that a head is the leaf at an index of a tree.
type Inclusion struct {
	Leaf  int64            `json:"leaf"`
	Proof tlog.RecordProof `json:"inclusion"`
}

// Earlier ties a bundle to a checkpoint that its reader kept.
type Earlier struct {
	Size        int64          `json:"size"`
	Consistency tlog.TreeProof `json:"consistency"`
	// Entries counts those under the task's last leaf in that tree, if it has one.
	// A log that only grew could still hold a second history of the task.
	Entries task.Ref `json:"entries"`
	Inclusion
}

// A Line is an entry in a bundle. Head is the chain's hash after it: a verifier
// computes that anyway, but can now say which entry was changed.
type Line struct {
	task.Form
	Salt task.Salt `json:"salt,omitzero"`
	Head tlog.Hash `json:"head"`
}

// A Withheld stands for an entry that concerns another target.
type Withheld struct {
	Seq    task.Ref  `json:"seq"`
	Kind   string    `json:"kind"`
	Digest tlog.Hash `json:"withheld"`
	Head   tlog.Hash `json:"head"`
}
