// Package identitytest plays the other parties of authentication in tests: an
// OIDC issuer on loopback, and the holder of a DPoP key.
package identitytest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// Claims are a JWT's. As a change to others, a nil value removes a claim.
type Claims = map[string]any

// A Key signs with ES256.
type Key struct{ jose.JSONWebKey }

// NewKey returns a key whose id is its thumbprint.
func NewKey() *Key {
	k := &Key{jose.JSONWebKey{Key: must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}}
	k.KeyID = base64.RawURLEncoding.EncodeToString(must.Get(k.Thumbprint(crypto.SHA256)))
	return k
}

// Sign returns a JWT of the claims, each set of which changes those before it.
func Sign(key jose.SigningKey, options *jose.SignerOptions, sets ...Claims) string {
	claims := Claims{}
	for _, set := range sets {
		maps.Copy(claims, set)
	}
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return must.Get(jwt.Signed(must.Get(jose.NewSigner(key, options))).Claims(claims).Serialize())
}

// ProofClaims returns the claims of a fresh DPoP proof.
func ProofClaims(method, url, token string) Claims {
	sum := sha256.Sum256([]byte(token))
	return Claims{"jti": rand.Text(), "htm": method, "htu": url, "iat": time.Now().Unix(), "ath": base64.RawURLEncoding.EncodeToString(sum[:])}
}

// Proof returns a fresh DPoP proof.
func (k *Key) Proof(method, url, token string, changes ...Claims) string {
	options := (&jose.SignerOptions{EmbedJWK: true}).WithType("dpop+jwt")
	return Sign(jose.SigningKey{Algorithm: jose.ES256, Key: k.Key}, options, append([]Claims{ProofClaims(method, url, token)}, changes...)...)
}
