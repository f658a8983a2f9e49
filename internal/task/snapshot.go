package task

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// reduceVersion goes up when Apply changes what it makes of existing entries.
const reduceVersion = 2

// snapshotMark begins every snapshot. A snapshot is only a cache of the fold,
// so one of another shape or version is dropped rather than migrated.
var snapshotMark = sync.OnceValue(func() []byte {
	var shape strings.Builder
	describe(&shape, reflect.TypeFor[State]())
	mark := HashOf(fmt.Sprint(reduceVersion, shape.String()))
	return mark[:8]
})

func describe(b *strings.Builder, t reflect.Type) {
	b.WriteString(t.String())
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			if f.IsExported() {
				b.WriteString(f.Name)
				describe(b, f.Type)
			}
		}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		describe(b, t.Elem())
	}
}

// Snapshot encodes s, so that loading it need not replay its entries.
func (s *State) Snapshot() ([]byte, error) {
	b := bytes.NewBuffer(bytes.Clone(snapshotMark()))
	err := gob.NewEncoder(b).Encode(s)
	return b.Bytes(), err
}

// FromSnapshot returns the state in a snapshot of the sequence id or, if this
// version cannot use it, the state with no entries.
func FromSnapshot(id ID, snapshot []byte) *State {
	data, ok := bytes.CutPrefix(snapshot, snapshotMark())
	s := &State{}
	if !ok || gob.NewDecoder(bytes.NewReader(data)).Decode(s) != nil || s.ID != id {
		return NewState(id)
	}
	s.derive()
	return s
}

// Size estimates the work of writing a snapshot, in entries.
func (s *State) Size() uint64 { return uint64(len(s.Grants) + len(s.Steps) + len(s.Tallies.Rows)) }
