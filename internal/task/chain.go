package task

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
)

// A Hash is a SHA-256 digest.
type Hash [sha256.Size]byte

// HashOf returns the hash under which a token or a key is recorded.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText writes h in hex.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads h in hex.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return fmt.Errorf("a hash has %d hex digits, not %d", hex.EncodedLen(len(h)), len(text))
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// A Head is the end of a sequence. Its Hash commits to the sequence's id and to
// every entry through Seq.
type Head struct {
	Seq  Ref
	Hash Hash
}

// Genesis returns the head of a sequence that has no entries.
func Genesis(id ID) Head { return Head{Hash: HashOf("zanjir chain v1\n" + string(id))} }

// Extend returns the head after one more entry, given the entry's digest.
//
// The kind is hashed outside the digest. So a history that shows only the
// digest of an action cannot be hiding a revocation behind it.
func (h Head) Extend(kind Kind, digest Hash) Head {
	var link [2*sha256.Size + 1]byte
	copy(link[:], h.Hash[:])
	link[sha256.Size] = byte(kind)
	copy(link[sha256.Size+1:], digest[:])
	return Head{h.Seq + 1, sha256.Sum256(link[:])}
}

// Leaf returns the record that stands in the Merkle log for this head of a sequence.
func (h Head) Leaf(id ID) []byte {
	return fmt.Appendf(nil, "zanjir head v1\n%s\n%d\n%s\n", id, h.Seq, base64.StdEncoding.EncodeToString(h.Hash[:]))
}

// A Chain follows the head of a sequence through its stored entries, without decoding them.
type Chain struct {
	Head Head
	seed Hash
}

// NewChain returns the chain of a sequence before its first entry.
func NewChain(id ID) *Chain { return &Chain{Head: Genesis(id)} }

// ResumeChain returns a chain that stands at head, in the sequence whose first entry is given.
func ResumeChain(first Raw, head Head) *Chain {
	_, seed := first.cutSeed()
	return &Chain{head, seed}
}

// Add moves the head past the next entry, and returns the salt that went into that entry's digest.
func (c *Chain) Add(raw Raw) Salt {
	if c.Head.Seq == 0 {
		_, c.seed = raw.cutSeed()
	}
	kind, _, _ := raw.Peek()
	salt := saltFor(c.seed, kind, c.Head.Seq+1)
	c.Head = c.Head.Extend(kind, raw.SaltedDigest(salt))
	return salt
}
