package evidence

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// Keys are the public keys that the caller trusts. The zero value trusts none.
type Keys struct{ list []attest.Key }

// ParseKeys reads what `zanjir pubkey` prints, or the gateway's key directory.
// A key that is marked there as compromised vouches only for what is dated before the mark.
// Get them from the operator before any dispute, and never from a bundle's sender.
func ParseKeys(text string) (Keys, error) {
	text = attest.Tidy(text)
	var directory struct{ Keys []struct{ Note string } }
	if json.Unmarshal([]byte(text), &directory) == nil {
		var notes []string
		for _, key := range directory.Keys {
			notes = append(notes, key.Note)
		}
		text = strings.Join(notes, "\n")
	}
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if strings.HasPrefix(word, attest.CompromisedMark) && len(lines) > 0 {
			lines[len(lines)-1] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	if len(lines) == 0 {
		return Keys{}, errors.New("there is no public key: the operator's `zanjir pubkey` prints them")
	}
	slices.Sort(lines)
	var keys Keys
	for _, line := range lines {
		key, err := attest.ParseKey(line)
		if err != nil {
			return Keys{}, err
		}
		// A key that is given twice, as from an older list and a newer one, keeps its mark.
		if last := len(keys.list) - 1; last >= 0 && keys.list[last].Text == key.Text {
			keys.list[last].MarkCompromised(key.Compromised)
		} else {
			keys.list = append(keys.list, key)
		}
	}
	return keys, nil
}

// trusted rejects what is dated after its key was compromised.
func trusted(what string, key attest.Key, signed task.Time) error {
	if !key.CompromisedAt(signed) {
		return nil
	}
	return reject(compromisedKey, 0, "%s is of %s, and its key is marked as compromised from %s on: "+
		"anyone may have signed it", what, signed, key.Compromised)
}

const askForKeys = "which is not among the keys given: " +
	"if the operator has rotated keys, `zanjir pubkey` lists them all"

// badNote explains why a signed note did not open.
func badNote(what string, err error) error {
	if e, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		by := e.Note.UnverifiedSigs[0]
		return reject(unknownKey, 0, "%s is signed by %.100s+%08x, %s", what, by.Name, by.Hash, askForKeys)
	} else if _, ok := errors.AsType[*note.InvalidSignatureError](err); ok {
		return reject(badSignature, 0, "%s was changed after it was signed", what)
	}
	return reject(malformed, 0,
		"%s cannot be read (%v): it must be whole, in UTF-8, with its line of signature", what, err)
}
