package task

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unsafe"
)

// reduceVersion goes up when Apply changes what it makes of existing entries, or how it packs them.
const reduceVersion = 4

// snapshotMark begins every snapshot. A snapshot is only a cache of the fold,
// so one of another shape or version is dropped rather than migrated.
var snapshotMark = func() []byte {
	mark := HashOf(fmt.Sprint(reduceVersion, string(gobHeader)))
	return mark[:8]
}()

// A preface comes first in a snapshot, so that a list of tasks need read no further.
type preface struct {
	Outline Outline
	Root    *Grant
}

// Snapshot encodes s, so that loading it need not replay its entries. The tallies and
// steps, which are most of it, come last and in the codec's form, which is read without copying.
func (s *State) Snapshot() ([]byte, error) {
	s.Tallies.derive()
	rest := *s
	rest.Outline = Outline{}
	rest.Packed = nil
	rest.Tallies.Rows = nil
	var b bytes.Buffer
	encoder := newEncoder(&b)
	b.Reset()
	b.Write(snapshotMark)
	err := errors.Join(encoder.Encode(preface{s.Outline, s.Grant(Root)}), encoder.Encode(&rest))
	size := 32 * len(s.Tallies.Rows)
	for _, p := range s.Packed {
		size += len(p.Data) + 12
	}
	c := &codec{out: slices.Grow(b.Bytes(), size)}
	list(c, &s.Tallies.Rows, s.Tallies.row)
	list(c, &s.Packed, (*codec).packedStep)
	return c.out, err
}

func (c *codec) packedStep(p *PackedStep) {
	c.uvarint(&p.Ref)
	c.uvarint(&p.Grant)
	c.bytes(&p.Data)
}

// readValues reads a snapshot's preface and, if rest is given, what follows into that. It
// returns nil if this version cannot use the snapshot, or it is not of the sequence id.
func readValues(id ID, snapshot io.Reader, rest *State) *preface {
	mark := make([]byte, len(snapshotMark))
	if _, err := io.ReadFull(snapshot, mark); err != nil || !bytes.Equal(mark, snapshotMark) {
		return nil
	}
	d := newDecoder(snapshot)
	defer d.release()
	var first preface
	if !d.decode(&first) || first.Outline.ID != id || rest != nil && !d.decode(rest) {
		return nil
	}
	return &first
}

// FromSnapshot returns the state in a snapshot of the sequence id or, if this version
// cannot use it, the state with no entries. The state keeps the bytes, so they must not change.
func FromSnapshot(id ID, snapshot []byte) *State {
	unread := bytes.NewReader(snapshot)
	s := &State{}
	first := readValues(id, unread, s)
	if first == nil {
		return NewState(id)
	}
	tail := snapshot[len(snapshot)-unread.Len():]
	c := &codec{reading: true, in: unsafe.String(unsafe.SliceData(tail), len(tail))}
	list(c, &s.Tallies.Rows, s.Tallies.row)
	list(c, &s.Packed, (*codec).packedStep)
	if c.damaged || (first.Root == nil) != (len(s.Unpacked) == 0) {
		return NewState(id)
	}
	s.Outline = first.Outline
	if first.Root != nil {
		s.Unpacked[Root] = first.Root
	}
	s.derive()
	return s
}

// OutlineFromSnapshot is FromSnapshot for a state such as NewOutline's. It reads only the snapshot's start.
func OutlineFromSnapshot(id ID, snapshot io.Reader) *State {
	s := NewOutline(id)
	if first := readValues(id, snapshot, nil); first != nil && first.Root != nil {
		s.Outline = first.Outline
		s.Unpacked[Root] = first.Root
		s.Packed = []PackedStep{{Ref: Root, Grant: Root}}
	}
	return s
}

// Size estimates the work of writing a snapshot, in entries.
func (s *State) Size() uint64 { return uint64(len(s.Unpacked) + len(s.Packed) + len(s.Tallies.Rows)) }
