package task

import "fmt"

// TaskPruned says that a task's entries were archived and removed. It is what
// tells a tombstone from a task that was deleted by hand.
type TaskPruned struct { //nolint:revive // It is the system's entry about a task.
	Task    string `json:"task,omitempty"`
	Entries Ref    `json:"entries,omitempty"`
	Head    Hash   `json:"head,omitzero"`
	// Summary is the Digest of the summary that stays.
	Summary Hash   `json:"summary,omitzero"`
	By      string `json:"by,omitempty"`
	// Hosts is the digest of the records that stay of its hosts.
	Hosts Hash `json:"hosts,omitzero"`
}

func (p *TaskPruned) fields(c *codec) {
	c.text(1, &p.Task)
	c.number(2, &p.Entries)
	c.hash(3, &p.Head)
	c.hash(4, &p.Summary)
	c.text(5, &p.By)
	c.hash(6, &p.Hosts)
}

// Kind implements Body.
func (*TaskPruned) Kind() Kind { return KindTaskPruned }

// Rotated says that the master key, the signing key or the proxy's CA was replaced.
type Rotated struct {
	Key string `json:"key,omitempty"`
	By  string `json:"by,omitempty"`
	// Compromised, if set, is the time from which the old signing key is no longer trusted.
	Compromised Time `json:"compromised,omitempty"`
}

func (r *Rotated) fields(c *codec) {
	c.text(1, &r.Key)
	c.text(2, &r.By)
	c.time(3, &r.Compromised)
}

// Kind implements Body.
func (*Rotated) Kind() Kind { return KindRotated }

// Restored says that the ledger was brought back from a backup, and so lacks whatever followed that.
type Restored struct {
	// KeptLive says that the backup's tasks and keys were left in force.
	KeptLive bool `json:"kept_live,omitempty"`
}

func (r *Restored) fields(c *codec) { c.flag(1, &r.KeptLive) }

// Kind implements Body.
func (*Restored) Kind() Kind { return KindRestored }

// Digest commits to all of a summary but Pruned. It is stored, so its form is fixed.
func (s Summary) Digest() Hash {
	return HashOf(fmt.Sprintf("%+q %+q %+q %+q %d %d %d %+q", s.ID, s.Principal, s.Resume, s.Labels, s.Opened, s.Expires, s.Ended, s.How))
}
