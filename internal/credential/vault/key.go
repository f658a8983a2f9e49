package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/zanjir/zanjir/internal/text/textfile"
)

// format is the first byte of each stored value: AES-256-GCM, nonce first.
const format = 1

var errWrongKey = errors.New("cannot be decrypted with this master key")

// A key is one line of the key file.
type key struct {
	line string
	aead cipher.AEAD
}

func newKey(secret []byte) *key {
	block, _ := aes.NewCipher(secret)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return &key{hex.EncodeToString(secret), aead}
}

func randomKey() *key {
	secret := make([]byte, 32)
	rand.Read(secret)
	return newKey(secret)
}

func (k *key) seal(name string, value []byte) []byte {
	return k.aead.Seal([]byte{format}, nil, value, []byte(name))
}

func (k *key) open(name string, stored []byte) ([]byte, error) {
	if len(stored) > 0 && stored[0] == format {
		if value, err := k.aead.Open([]byte{}, nil, stored[1:], []byte(name)); err == nil {
			return value, nil
		}
	}
	return nil, fmt.Errorf("%s %w", name, errWrongKey)
}

// A keyring is the key file's keys, newest first.
type keyring []*key

func readKeys(file string) (keyring, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("the database's secrets need its master key: put the file back, or name it in ZANJIR_MASTER_KEY_FILE: %w", err)
	}
	bad := fmt.Errorf("%s is not a master key, which is 64 hex digits, as `openssl rand -hex 32` prints", file)
	var keys keyring
	for line := range strings.FieldsSeq(string(text)) {
		secret, err := hex.DecodeString(line)
		if err != nil || len(secret) != 32 {
			return nil, bad
		}
		keys = append(keys, newKey(secret))
	}
	if keys == nil {
		return nil, bad
	}
	return keys, nil
}

func (keys keyring) text() (text []byte) {
	for _, k := range keys {
		text = fmt.Appendln(text, k.line)
	}
	return text
}

// opening returns the key under which a value was stored, or nil.
func (keys keyring) opening(name string, stored []byte) *key {
	for _, k := range keys {
		if _, err := k.open(name, stored); err == nil {
			return k
		}
	}
	return nil
}

func mismatch(file string) error {
	return fmt.Errorf("the master key in %s does not match the database: use the one that it was made with, or last rotated to", file)
}
