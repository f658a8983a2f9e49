package attest

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const (
	// cosignatureV1 is the type of a witness's key in c2sp.org/tlog-cosignature.
	cosignatureV1 = 4
	timestampSize = 8
)

// A BareCheckpoint is a Checkpoint with no extension line, which some witnesses refuse.
type BareCheckpoint struct {
	Origin string
	Tree   tlog.Tree
}

func (c BareCheckpoint) String() string {
	return fmt.Sprintf("%s\n%d\n%s\n", c.Origin, c.Tree.N, c.Tree.Hash)
}

// A WitnessKey is the public key with which a witness cosigns checkpoints. It is a note.Verifier.
type WitnessKey struct {
	// Text is the key as a signed note's verifier key: NAME+HASH+KEY.
	Text string

	name   string
	hash   uint32
	public ed25519.PublicKey
}

// ParseWitnessKey reads a key's Text.
func ParseWitnessKey(text string) (WitnessKey, error) {
	notKey := errors.New("a witness's key is NAME+HASH+KEY, of the type cosignature/v1, as its operator publishes it")
	parts := strings.SplitN(text, "+", 3)
	if len(parts) != 3 || parts[0] == "" {
		return WitnessKey{}, notKey
	}
	typed, err := base64.StdEncoding.DecodeString(parts[2])
	if err != nil || len(typed) != 1+ed25519.PublicKeySize || typed[0] != cosignatureV1 {
		return WitnessKey{}, notKey
	}
	sum := sha256.Sum256(append([]byte(parts[0]+"\n"), typed...))
	k := WitnessKey{Text: text, name: parts[0], hash: binary.BigEndian.Uint32(sum[:]), public: typed[1:]}
	if fmt.Sprintf("%08x", k.hash) != parts[1] {
		return WitnessKey{}, notKey
	}
	return k, nil
}

// Name implements note.Verifier.
func (k WitnessKey) Name() string { return k.name }

// KeyHash implements note.Verifier.
func (k WitnessKey) KeyHash() uint32 { return k.hash }

// Verify implements note.Verifier. A cosignature is a time, and a signature of that time with the text.
func (k WitnessKey) Verify(text, signature []byte) bool {
	if len(signature) != timestampSize+ed25519.SignatureSize {
		return false
	}
	message := fmt.Appendf(nil, "cosignature/v1\ntime %d\n%s", binary.BigEndian.Uint64(signature), text)
	return ed25519.Verify(k.public, message, signature[timestampSize:])
}

// A Cosigned is a checkpoint that a witness found to extend all that it had seen of the log before.
type Cosigned struct {
	BareCheckpoint
	// Time is by the witness's clock.
	Time time.Time
	// Note is the checkpoint with its signatures.
	Note string
}

// Open reads a checkpoint that the witness cosigned. Its errors are mostly those of note.Open.
func (k WitnessKey) Open(signed string) (Cosigned, error) {
	n, err := note.Open([]byte(signed), note.VerifierList(k))
	if err != nil {
		return Cosigned{}, err
	}
	c := Cosigned{Note: signed}
	var root string
	_, _ = fmt.Sscanf(n.Text, "%s\n%d\n%s\n", &c.Origin, &c.Tree.N, &root)
	c.Tree.Hash, _ = tlog.ParseHash(root)
	if n.Text != c.String() || c.Tree.N < 1 || c.Tree.N > maxLeaves {
		return Cosigned{}, errors.New("it is not a checkpoint of three lines")
	}
	// The signature has been verified, so it is whole. It begins with the key's hash.
	signature, _ := base64.StdEncoding.DecodeString(n.Sigs[0].Base64)
	seconds := binary.BigEndian.Uint64(signature[4:])
	if seconds > 1<<37 {
		return Cosigned{}, errors.New("its time is thousands of years away")
	}
	c.Time = time.Unix(int64(seconds), 0).UTC()
	return c, nil
}
