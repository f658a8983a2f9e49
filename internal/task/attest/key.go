// Package attest holds the forms of all that zanjir signs, for the side that
// writes them and the side that checks them. It does no I/O.
//
// One Ed25519 key signs checkpoints, statements and receipts. None can pass for
// another: a checkpoint begins with the key's name, which has no space, a
// statement with words, and a receipt's base with a quote.
package attest

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/zanjir/zanjir/internal/task"
)

// A Key is a public key. Its Name is the origin of the log, which outlasts any one key.
type Key struct {
	note.Verifier
	// Text is the key as a signed note's verifier key: NAME+HASH+KEY.
	Text   string
	Public ed25519.PublicKey
	// ID is the key's JWK thumbprint (RFC 7638), and a receipt's keyid.
	ID string
	// Compromised, if set, is the time from which someone else may have held the key.
	Compromised task.Time
}

// CompromisedMark begins the word that follows a compromised key where it is published.
const CompromisedMark = "compromised="

// Published returns the key's line in `zanjir pubkey`.
func (k Key) Published() string {
	if k.Compromised == 0 {
		return k.Text
	}
	since, _ := k.Compromised.MarshalText()
	return k.Text + " " + CompromisedMark + string(since)
}

// MarkCompromised marks the key from a time on, unless it is marked from an earlier one.
func (k *Key) MarkCompromised(since task.Time) {
	if since != 0 && (k.Compromised == 0 || since < k.Compromised) {
		k.Compromised = since
	}
}

// CompromisedAt reports whether the key was compromised by the given time.
func (k Key) CompromisedAt(t task.Time) bool { return k.Compromised != 0 && t >= k.Compromised }

// ParseKey reads what Published returns.
func ParseKey(published string) (Key, error) {
	text, since, marked := strings.Cut(published, " "+CompromisedMark)
	verifier, err := note.NewVerifier(text)
	if err != nil {
		return Key{}, fmt.Errorf("%.60q is not a public key as `zanjir pubkey` prints it", text)
	}
	typed, _ := base64.StdEncoding.DecodeString(strings.SplitN(text, "+", 3)[2])
	k := Key{Verifier: verifier, Text: text, Public: typed[1:]}
	thumbprint := sha256.Sum256([]byte(`{"crv":"Ed25519","kty":"OKP","x":"` + k.X() + `"}`))
	k.ID = base64.RawURLEncoding.EncodeToString(thumbprint[:])
	if marked && (k.Compromised.UnmarshalText([]byte(since)) != nil || k.Compromised <= 0) {
		return Key{}, fmt.Errorf("%.60q is not the time of a compromise as `zanjir pubkey` prints it", since)
	}
	return k, nil
}

// X is the key as a JWK holds it.
func (k Key) X() string { return base64.RawURLEncoding.EncodeToString(k.Public) }

// A Signer is a private key.
type Signer struct {
	Key
	private ed25519.PrivateKey
}

// NewSigner returns the key that a seed stands for, in the log of the given origin.
func NewSigner(origin string, seed []byte) (*Signer, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("a signing key has %d bytes, not %d", ed25519.SeedSize, len(seed))
	}
	private := ed25519.NewKeyFromSeed(seed)
	text, err := note.NewEd25519VerifierKey(origin, private.Public().(ed25519.PublicKey))
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(text)
	return &Signer{key, private}, err
}

// Sign implements note.Signer.
func (s *Signer) Sign(message []byte) ([]byte, error) { return ed25519.Sign(s.private, message), nil }
