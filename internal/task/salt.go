package task

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
)

// A Salt goes into the digest of an entry that a bundle may withhold. Whoever
// sees only the digest then cannot confirm a guess at the entry. The zero Salt is none.
type Salt [16]byte

// MarshalText writes s in base64.
func (s Salt) MarshalText() ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, s[:]), nil }

// UnmarshalText reads s in base64.
func (s *Salt) UnmarshalText(text []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(s) {
		return fmt.Errorf("a salt is %d bytes in base64", len(s))
	}
	*s = Salt(decoded)
	return nil
}

// NewSeed gives the task a secret from which the salts of its entries are derived.
func (o *Opened) NewSeed() {
	rand.Read(o.Seed[:])
	o.SeedHash = sha256.Sum256(o.Seed[:])
}

// seedFits reports whether the seed, which is not hashed, is the one that the entry commits to.
// An entry from a bundle has no seed.
func (o *Opened) seedFits() bool { return o.Seed == Hash{} || sha256.Sum256(o.Seed[:]) == o.SeedHash }

// saltFor derives the salt of one entry. A task from before there were seeds has none.
func saltFor(seed Hash, kind Kind, seq Ref) Salt {
	if seed == (Hash{}) || !kind.Withholdable() {
		return Salt{}
	}
	var input [sha256.Size + 8]byte
	copy(input[:], seed[:])
	binary.BigEndian.PutUint64(input[sha256.Size:], seq)
	sum := sha256.Sum256(input[:])
	return Salt(sum[:len(Salt{})])
}

// salt returns the salt of the task's next entry.
func (s *State) salt(kind Kind) Salt {
	if s.Task == nil {
		return Salt{}
	}
	return saltFor(s.Task.Seed, kind, s.Head.Seq+1)
}

// SaltRequest returns what the task records in place of a request's hash. Like requests still
// get the same, but a reader of its bundle cannot test a guess at the query or the body.
func (s *State) SaltRequest(request Hash) Hash {
	if request == (Hash{}) || s.Task.Seed == (Hash{}) {
		return request
	}
	return sha256.Sum256(slices.Concat(s.Task.Seed[:], request[:]))
}

// cutSeed returns r without its seed, and the seed. The seed is field 0 of an
// opening entry, so it is found even in an entry that this version cannot decode.
func (r Raw) cutSeed() (Raw, Hash) {
	if r == "" || Kind(r[0]) != KindOpened {
		return r, Hash{}
	}
	c := codec{reading: true, in: string(r[1:])}
	var seq, time uint64
	c.uvarint(&seq)
	c.uvarint(&time)
	header := r[:len(r)-len(c.in)]
	var seed Hash
	c.hash(0, &seed)
	if c.damaged || seed == (Hash{}) {
		return r, Hash{}
	}
	return header + Raw(c.in), seed
}
