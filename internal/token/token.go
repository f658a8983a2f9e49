// Package token makes and recognises zanjir's own secrets: keys and tokens.
//
// Both have a fixed shape, so that one can be spotted in any text and kept out
// of records, logs and upstream requests.
package token

import (
	"crypto/rand"
	"encoding/base32"
	"strings"
)

const (
	// KeyPrefix begins a principal's key.
	KeyPrefix = "zk_"
	// TokenPrefix begins a grant's token.
	TokenPrefix = "zt_"

	// HintLength is the length of the public part that says where a token's hash is kept.
	HintLength = 16
	// randomLength characters hold 160 bits.
	randomLength = 32
	length       = len(KeyPrefix) + HintLength + randomLength
	// fragment is the shortest start of a secret that goes beyond its public part.
	fragment = len(KeyPrefix) + HintLength + 1
	alphabet = "abcdefghijklmnopqrstuvwxyz234567"
)

var encoding = base32.NewEncoding(alphabet).WithPadding(base32.NoPadding)

// Random returns n random letters and digits, of five bits each.
func Random(n int) string {
	b := make([]byte, n)
	rand.Read(b)
	return encoding.EncodeToString(b)[:n]
}

// Plain reports whether text could have come from Random.
func Plain(text string) bool {
	for i := range len(text) {
		if c := text[i]; (c < 'a' || c > 'z') && (c < '2' || c > '7') {
			return false
		}
	}
	return true
}

// NewKey returns a principal's key.
func NewKey() string { return KeyPrefix + Random(HintLength+randomLength) }

// NewToken returns a token that carries hint.
func NewToken(hint string) string { return TokenPrefix + hint + Random(randomLength) }

// Trim drops what a file adds around a secret: white space, and a byte order mark.
func Trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

// IsKey reports whether text has the shape of a key.
func IsKey(text string) bool { return len(text) == length && starts(text, length) && text[1] == 'k' }

// Hint returns the public part of a token, if text has the shape of one.
func Hint(text string) (string, bool) {
	if len(text) != length || !starts(text, length) || text[1] != 't' {
		return "", false
	}
	return text[len(TokenPrefix):][:HintLength], true
}

func starts(text string, n int) bool {
	return len(text) >= n && (text[:3] == KeyPrefix || text[:3] == TokenPrefix) && Plain(text[3:n])
}

// index finds the first n characters of a key or a token.
func index(text string, n int) int {
	for at := 0; ; at++ {
		i := strings.IndexByte(text[at:], 'z')
		if i < 0 {
			return -1
		}
		at += i
		if starts(text[at:], n) {
			return at
		}
	}
}

// In reports whether text holds a key or a token, plain or percent-encoded.
func In(text string) bool { return index(unescape(text), length) >= 0 }

// Mask replaces each key and token in text, plain or percent-encoded. It also
// replaces one that was cut short, as it is in a message that quotes only the
// start of a value.
func Mask(text string) string {
	rest := unescape(text)
	i := index(rest, fragment)
	if i < 0 {
		return text
	}
	var b strings.Builder
	for ; i >= 0; i = index(rest, fragment) {
		b.WriteString(rest[:i+len(KeyPrefix)] + "[masked]")
		end := i + fragment
		for end < min(len(rest), i+length) && Plain(rest[end:end+1]) {
			end++
		}
		rest = rest[end:]
	}
	return b.String() + rest
}

// unescape decodes the percent-escapes of those characters that a secret can
// hold. Unlike url.PathUnescape it goes on past a malformed one.
func unescape(text string) string {
	if len(text) < fragment || !strings.Contains(text, "%") {
		return text
	}
	return unescaper.Replace(text)
}

var unescaper = func() *strings.Replacer {
	var pairs []string
	for _, c := range []byte(alphabet + "_") {
		for _, hex := range []string{"0123456789abcdef", "0123456789ABCDEF"} {
			pairs = append(pairs, string([]byte{'%', hex[c>>4], hex[c&15]}), string(c))
		}
	}
	return strings.NewReplacer(pairs...)
}()

// Algorithms are those that a JWT or a DPoP proof may be signed with, as a
// challenge lists them. None has a shared secret.
const Algorithms = "ES256 ES384 ES512 EdDSA PS256 PS384 PS512 RS256 RS384 RS512"
