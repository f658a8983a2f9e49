package identity

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	// ProofHeader carries an RFC 9449 proof. It is spelled as net/http keeps it.
	ProofHeader = "Dpop"
	maxProof    = 8 << 10
)

// A Proof is what one request showed of a key. Whether it is fresh and unused is
// decided under the task's lock, when the authority spends it.
type Proof struct {
	// Fault, if set, says why it proves nothing.
	Fault *refusal.Error
	// Key is the RFC 7638 thumbprint of the key that signed it.
	Key    string
	Digest string
	Signed task.Time
	// Spent belongs to the authority, which sets it under the task's lock.
	Spent bool
}

// Present is PresentFor, on a request that is addressed to this server.
func (h *Holder) Present(r *http.Request, token string) {
	if h.Key != "" {
		h.PresentFor(r, token, Addressed(r))
	} else if credential, proved := Authorization(r.Header); proved && credential == token {
		// Its sender believes that a copy of the token would be useless.
		h.Proof = faulty("this grant is not bound to a key: send its token as Authorization: Bearer, or ask for a bound one with dpop_jkt")
	}
}

// PresentFor reads the proof that came with a bound grant's token, on a request
// for target, and removes it from r. If the grant is not bound it leaves r alone:
// a proof there is between the agent and its upstream.
func (h *Holder) PresentFor(r *http.Request, token string, target *url.URL) {
	if h.Key == "" {
		return
	}
	h.Proof = ReadProof(r, target, h.Key, token)
	r.Header.Del(ProofHeader)
	if credential, proved := Authorization(r.Header); credential == token {
		r.Header.Del("Authorization")
		if !proved {
			h.Proof = faulty("this grant is bound to a key, so its token is no bearer token: send it as Authorization: DPoP, with a proof in the DPoP header")
		}
	}
}

// Proven returns nil if the holder has shown all that a grant bound to key, or to none, asks for.
func (h *Holder) Proven(key string) *refusal.Error {
	switch {
	case h.Proof != nil && h.Proof.Fault != nil:
		return h.Proof.Fault
	case key != "" && (h.Proof == nil || h.Proof.Key != key):
		return missingProof().Fault
	}
	return nil
}

func faulty(format string, args ...any) *Proof {
	return &Proof{Fault: refusal.New(refusal.InvalidProof, format, args...)}
}

func missingProof() *Proof {
	return faulty("this grant is bound to a key: send a proof of that key with each request, in the DPoP header (RFC 9449)")
}

// ReadProof makes the checks of RFC 9449, section 4.3, that need no state. With no
// key, any may sign; with no token, the proof need not name one.
func ReadProof(r *http.Request, target *url.URL, key, token string) *Proof {
	values := r.Header[ProofHeader]
	if len(values) == 0 {
		return missingProof()
	} else if len(values) > 1 || len(values[0]) > maxProof {
		return faulty("send one DPoP header, of at most %d KiB", maxProof>>10)
	}
	parsed, err := jwt.ParseSigned(values[0], oidc.Algorithms)
	if err != nil {
		return faulty("the DPoP proof is not a JWT with a public jwk, signed with one of %v", oidc.Algorithms)
	}
	header := parsed.Headers[0]
	jwk := header.JSONWebKey
	if header.ExtraHeaders[jose.HeaderType] != "dpop+jwt" || jwk == nil {
		return faulty("the DPoP proof's header needs typ dpop+jwt, and the public key as jwk")
	}
	if public, ok := jwk.Key.(*rsa.PublicKey); ok && (public.N.BitLen() < 2048 || public.N.BitLen() > 8192) {
		return faulty("an RSA key for DPoP has from 2048 to 8192 bits")
	}
	thumbprint, err := jwk.Thumbprint(crypto.SHA256)
	signer := base64.RawURLEncoding.EncodeToString(thumbprint)
	if err != nil || key != "" && signer != key {
		return faulty("the DPoP proof is signed by another key than the one that this grant is bound to")
	}
	var claims struct {
		ID     string           `json:"jti"`
		Method string           `json:"htm"`
		URL    string           `json:"htu"`
		Issued *jwt.NumericDate `json:"iat"`
		Token  string           `json:"ath"`
	}
	switch err := parsed.Claims(jwk.Key, &claims); {
	case err != nil:
		return faulty("the DPoP proof's signature does not verify, or its claims cannot be read")
	case claims.ID == "" || claims.Issued == nil || *claims.Issued < 0 || claims.Issued.Time().After(lastDate):
		return faulty("the DPoP proof needs a jti, and an iat in seconds since 1970")
	case claims.Method != r.Method || !sameTarget(claims.URL, target):
		return faulty("the DPoP proof is for another request: here htm is %.20s and htu is %.300s", r.Method, target.Scheme+"://"+target.Host+target.EscapedPath())
	case token != "" && claims.Token != digest(token, sha256.Size):
		return faulty("the DPoP proof's ath is not the SHA-256 hash of this token, in base64url")
	}
	// With the key in it, no other grant of the task can use up an id.
	return &Proof{Key: signer, Digest: digest(signer+claims.ID, 12), Signed: task.At(claims.Issued.Time())}
}

// lastDate keeps a time within what a task.Time can hold.
var lastDate = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:size])
}

// IsThumbprint reports whether text has the form of a key's SHA-256 thumbprint.
func IsThumbprint(text string) bool {
	sum, err := base64.RawURLEncoding.DecodeString(text)
	return err == nil && len(sum) == sha256.Size && base64.RawURLEncoding.EncodeToString(sum) == text
}

// sameTarget compares two URLs but for their queries, case in the host, a default
// port and the spelling of escapes.
func sameTarget(text string, target *url.URL) bool {
	claimed, err := url.Parse(text)
	return err == nil && claimed.User == nil && slices.Equal(parts(claimed), parts(target))
}

func parts(u *url.URL) []string {
	all := []string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])}
	for segment := range strings.SplitSeq(cmp.Or(u.RawPath, u.EscapedPath(), "/"), "/") {
		// The path has been unescaped before, so this cannot fail.
		segment, _ = url.PathUnescape(segment)
		all = append(all, segment)
	}
	return all
}

// Addressed returns the URL by which a request's sender knows this server's route.
// The sender can choose its scheme and host, so it must grant nothing.
func Addressed(r *http.Request) *url.URL {
	u := &url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath}
	if first, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ","); r.TLS != nil || strings.EqualFold(strings.TrimSpace(first), "https") {
		u.Scheme = "https"
	}
	return u
}

// Origin returns the scheme and host of Addressed.
func Origin(r *http.Request) string { return Addressed(r).Scheme + "://" + r.Host }

// ResourceMetadata is the path under which a door describes itself to OAuth clients.
const ResourceMetadata = "/.well-known/oauth-protected-resource"

// Challenge is the WWW-Authenticate header that leads a stranger at the MCP door to its metadata.
func Challenge(r *http.Request) string {
	return `Bearer realm="zanjir", resource_metadata="` + Origin(r) + ResourceMetadata + r.URL.EscapedPath() + `"`
}
