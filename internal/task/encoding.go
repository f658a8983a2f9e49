package task

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// ErrDamaged marks stored bytes that are not what was written.
var ErrDamaged = errors.New("the ledger is damaged")

// ErrNewer marks an entry that has a kind or a field which this version does not know.
var ErrNewer = errors.New("the ledger has an entry from a newer zanjir, so upgrade this one")

// A Raw is an entry in its canonical encoding: its kind, its position, its time,
// and its body's fields.
type Raw string

// Encode returns the canonical encoding of e.
func (e *Entry) Encode() Raw {
	c := encoders.Get().(*codec)
	defer encoders.Put(c)
	c.out = append(c.out[:0], byte(e.Body.Kind()))
	time := uint64(e.Time)
	c.uvarint(&e.Seq)
	c.uvarint(&time)
	e.Body.fields(c)
	return Raw(c.out)
}

var encoders = sync.Pool{New: func() any { return new(codec) }}

// SaltedDigest returns the hash that extends the chain. No entry begins
// with the byte 0, so a salted entry cannot be read as another without a salt.
func (r Raw) SaltedDigest(salt Salt) Hash {
	if salt == (Salt{}) {
		return r.Digest()
	}
	salted := make([]byte, 1, 512)
	salted = append(salted, salt[:]...)
	return sha256.Sum256(append(salted, r...))
}

// Digest is SaltedDigest for an entry that has no salt. It leaves out a task's seed, which no bundle shows.
func (r Raw) Digest() Hash {
	r, _ = r.cutSeed()
	// The hash only reads the bytes, so the copy that a conversion makes is saved.
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(string(r)), len(r)))
}

// Peek returns what a scan needs in order to skip an entry without decoding it.
func (r Raw) Peek() (Kind, Ref, Time) {
	if r == "" {
		return 0, 0, 0
	}
	seq, size := uvarint(string(r[1:]))
	time, _ := uvarint(string(r[1+size:]))
	return Kind(r[0]), seq, Time(time)
}

// Target returns the target of an action, or "" for any other entry.
func (r Raw) Target() string {
	if r == "" || Kind(r[0]) != KindAction {
		return ""
	}
	c := codec{reading: true, in: string(r[1:])}
	var a Action
	var header uint64
	c.uvarint(&header)
	c.uvarint(&header)
	a.leadingFields(&c)
	return a.Target
}

// Decode reads an entry. The strings of an action or an outcome share r's
// memory, so clone one to keep it for long.
func (r Raw) Decode() (*Entry, error) {
	kind, seq, _ := r.Peek()
	if kinds[kind].make == nil {
		return nil, fmt.Errorf("%w: entry %d is of the unknown kind %d", ErrNewer, seq, kind)
	}
	c := codec{reading: true, in: string(r[1:])}
	if kind != KindAction && kind != KindOutcome {
		c.in = strings.Clone(c.in)
	}
	e := &Entry{Body: kinds[kind].make()}
	var time uint64
	c.uvarint(&e.Seq)
	c.uvarint(&time)
	e.Time = Time(time)
	e.Body.fields(&c)
	if c.damaged {
		return nil, fmt.Errorf("%w: entry %d cannot be read", ErrDamaged, seq)
	}
	if c.in != "" {
		return nil, fmt.Errorf("%w: entry %d has the unknown field %d", ErrNewer, seq, c.in[0])
	}
	return e, nil
}

// AppendTo adds r, behind its length, to a run of entries.
func (r Raw) AppendTo(run []byte) []byte {
	run = slices.Grow(run, binary.MaxVarintLen32+len(r))
	return append(binary.AppendUvarint(run, uint64(len(r))), r...)
}

// Split yields the entries of a run.
func Split(run string) iter.Seq2[Raw, error] {
	return func(yield func(Raw, error) bool) {
		for rest := run; rest != ""; {
			n, size := uvarint(rest)
			if n == 0 || n > uint64(len(rest)-size) {
				yield("", fmt.Errorf("%w: a run of entries is cut short", ErrDamaged))
				return
			}
			raw := Raw(rest[size:][:n])
			rest = rest[size+len(raw):]
			if !yield(raw, nil) {
				return
			}
		}
	}
}
