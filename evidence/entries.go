package evidence

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// A link is one line of the chain. Its entry is nil if that is withheld.
type link struct {
	seq    task.Ref
	kind   task.Kind
	digest task.Hash
	// claimed is the chain's hash after it, as the line has it.
	claimed task.Hash
	entry   *task.Entry
	raw     task.Raw
}

func readLink(l *lines) (link, error) {
	// The kind says what to decode into. It is only a guess until decode has passed.
	before, rest, _ := bytes.Cut(l.text, []byte(`"kind"`))
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	name, _, closed := bytes.Cut(rest, []byte(`"`))
	kind, known := task.KindNamed(string(name))
	if !closed {
		return link{}, l.unreadable(errors.New("it has no kind"))
	} else if !known {
		return link{}, reject(unknownVersion, 0, "line %d is of the unknown kind %.40q: %s", l.number, name, upgrade)
	}
	var err error
	if !bytes.Contains(before, []byte(`"time"`)) {
		var w attest.Withheld
		if err = l.decode(&w); err == nil && w.Kind == kind.String() {
			return link{seq: w.Seq, kind: kind, digest: task.Hash(w.Digest), claimed: task.Hash(w.Head)}, nil
		}
	} else {
		line := attest.Line{Form: task.Form{Body: kind.New()}}
		if err = l.decode(&line); err == nil && line.Kind == kind.String() && line.Body != nil {
			e := line.Entry()
			raw := e.Encode()
			return link{e.Seq, kind, raw.SaltedDigest(line.Salt), task.Hash(line.Head), e, raw}, nil
		}
	}
	return link{}, cmp.Or(err, reject(malformed, 0, "line %d is not an entry", l.number))
}

// readChain hands each entry to visit, with the head after it, for as long as
// the chain holds. It fails unless the entries are exactly those that were signed.
func readChain(l *lines, s *signed, visit func(link, task.Head) error) error {
	head := task.Genesis(s.Task)
	// Whether entries were removed, added or moved shows only once all are counted.
	var count, broken, misplaced task.Ref
	var withheld attest.Counts
	for l.next() {
		link, err := readLink(l)
		if err != nil {
			return err
		}
		count++
		if count > s.Head.Seq {
			at := cmp.Or(broken, count)
			return reject(entryAdded, at, "an entry was added at position %d: only %d were signed", at, s.Head.Seq)
		}
		if link.entry == nil {
			withheld.Add(link.kind)
		}
		if link.seq != count {
			misplaced = cmp.Or(misplaced, count)
		}
		head = head.Extend(link.kind, link.digest)
		if link.seq != count || head.Hash != link.claimed {
			broken = cmp.Or(broken, count)
		}
		if broken == 0 {
			if err := visit(link, head); err != nil {
				return err
			}
		}
	}
	switch {
	case l.err != nil:
		return l.err
	case count < s.Head.Seq && broken == 0:
		return reject(cutOff, count+1, "the bundle ends after entry %d, but %d were signed: its tail was cut off", count,
			s.Head.Seq)
	case count < s.Head.Seq:
		return reject(entryRemoved, broken, "entry %d was removed: %d were signed, and the bundle has %d", broken,
			s.Head.Seq, count)
	case misplaced != 0:
		return reject(entryMoved, misplaced, "entries were moved: another stands where entry %d belongs", misplaced)
	case broken != 0:
		return reject(entryChanged, broken, "entry %d was changed: it does not have the hash that the chain gives it", broken)
	case head != s.Head:
		return reject(entryChanged, 0,
			"an entry was changed, and the hashes after it made anew: they do not lead to the signed head")
	case withheld != s.Withheld:
		return reject(entryWithheld, 0,
			"the bundle withholds %d actions and %d other entries, but was signed as withholding %d and %d",
			withheld.Actions, withheld.Others, s.Withheld.Actions, s.Withheld.Others)
	}
	return nil
}
