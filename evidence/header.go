package evidence

import (
	"cmp"
	"encoding/json"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// maxEntries bounds a task, since a replay keeps a byte for each entry.
const maxEntries = 100_000_000

// signed is a bundle's first line, with its signatures and its proof checked.
type signed struct {
	attest.Statement
	key        attest.Key
	checkpoint attest.Checkpoint
	earlier    *attest.Earlier
	witnessed  []attest.Witnessed
}

func readHeader(l *lines, keys Keys) (*signed, error) {
	if !l.next() {
		return nil, cmp.Or(l.err, reject(malformed, 0, "the file is empty"))
	}
	var first struct {
		Format  string
		Version json.Number
	}
	if err := json.Unmarshal(l.text, &first); err != nil {
		return nil, l.unreadable(err)
	} else if first.Format != attest.Format {
		return nil, reject(malformed, 0,
			"the first line does not name the format %s: `zanjir evidence` writes a bundle", attest.Format)
	}
	l.version, _ = first.Version.Int64()
	if l.version < 1 || l.version > attest.Version {
		return nil, reject(unknownVersion, 0, "the bundle is of version %.20q, and this verifier reads up to version %d: "+
			"upgrade to a newer zanjir", first.Version, attest.Version)
	}
	var h attest.Header
	if err := l.decode(&h); err != nil {
		return nil, err
	}
	text, key, err := attest.Open(h.Statement, keys.list)
	s := &signed{key: key, earlier: h.Earlier, witnessed: h.Witnessed}
	if err == nil {
		s.Statement, err = attest.ParseStatement(text)
	}
	if err != nil {
		return nil, badNote("the bundle's statement", err)
	}
	if err := trusted("the bundle's statement", key, s.Time); err != nil {
		return nil, err
	}
	if s.checkpoint, err = openCheckpoint("the bundle's checkpoint", h.Checkpoint, keys); err != nil {
		return nil, err
	}
	if len(h.Witnessed) > attest.MaxWitnesses {
		return nil, reject(tooLarge, 0, "a bundle is limited to %d witnesses", attest.MaxWitnesses)
	}
	if s.checkpoint.Tree != s.Tree || s.checkpoint.Origin != key.Name() ||
		!includes(s.Tree, h.Inclusion, s.Task, s.Head) {
		return nil, reject(notInLog, 0,
			"the bundle does not prove that the task's head is in the log of its checkpoint")
	}
	if s.Head.Seq > maxEntries {
		return nil, reject(tooLarge, 0,
			"a bundle is limited to %d entries, and this one claims %d", maxEntries, s.Head.Seq)
	}
	return s, nil
}

func includes(tree tlog.Tree, in attest.Inclusion, id task.ID, head task.Head) bool {
	return tlog.CheckRecord(in.Proof, tree.N, tree.Hash, in.Leaf, tlog.RecordHash(head.Leaf(id))) == nil
}
