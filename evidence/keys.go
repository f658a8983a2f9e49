package evidence

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/zanjir/zanjir/internal/task/attest"
)

// Keys are the public keys that the caller trusts. The zero value trusts none.
type Keys struct{ list []attest.Key }

// ParseKeys reads what `zanjir pubkey` prints, or the gateway's key directory.
// Get them from the operator before any dispute, and never from a bundle's sender.
func ParseKeys(text string) (Keys, error) {
	text = attest.Tidy(text)
	texts := strings.Fields(text)
	var directory struct{ Keys []struct{ Note string } }
	if json.Unmarshal([]byte(text), &directory) == nil {
		texts = nil
		for _, key := range directory.Keys {
			texts = append(texts, key.Note)
		}
	}
	if len(texts) == 0 {
		return Keys{}, errors.New("there is no public key: the operator's `zanjir pubkey` prints them")
	}
	slices.Sort(texts)
	var keys Keys
	for _, text := range slices.Compact(texts) {
		key, err := attest.ParseKey(text)
		if err != nil {
			return Keys{}, err
		}
		keys.list = append(keys.list, key)
	}
	return keys, nil
}

const askForKeys = "which is not among the keys given: if the operator has rotated keys, `zanjir pubkey` lists them all"

// badNote explains why a signed note did not open.
func badNote(what string, err error) error {
	if e, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		by := e.Note.UnverifiedSigs[0]
		return reject(unknownKey, 0, "%s is signed by %.100s+%08x, %s", what, by.Name, by.Hash, askForKeys)
	} else if _, ok := errors.AsType[*note.InvalidSignatureError](err); ok {
		return reject(badSignature, 0, "%s was changed after it was signed", what)
	}
	return reject(malformed, 0, "%s cannot be read (%v): it must be whole, in UTF-8, with its line of signature", what, err)
}
