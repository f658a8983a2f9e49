// Package intercept is the certificate authority with which the forward proxy
// reads HTTPS. Its certificates satisfy the strictest common verifiers. It does
// no I/O: the caller keeps the key.
package intercept

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	caYears    = 10
	warnBefore = 180 * 24 * time.Hour
	// skew allows for a client whose clock is behind.
	skew = time.Hour
)

// A CA issues certificates for hosts. It is safe for concurrent use.
type CA struct {
	root tls.Certificate
	now  func() time.Time
	// leafKey serves every leaf and is never stored.
	leafKey *ecdsa.PrivateKey
	// previous, if not nil, is the CA before a rotation, which signs until handover.
	previous *CA
	handover time.Time

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// Generate returns a new CA as PEM: its key, then its certificate.
func Generate(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// Trust stores look roots up by name, so no two may share one.
		Subject:               pkix.Name{Organization: []string{"zanjir"}, CommonName: "zanjir CA " + rand.Text()[:8]},
		NotBefore:             now.Add(-skew),
		NotAfter:              now.AddDate(caYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return append(encode("PRIVATE KEY", private), encode("CERTIFICATE", certificate)...), nil
}

// Load reads what Generate or Rotate returned.
func Load(pem []byte, now func() time.Time) (*CA, error) {
	root, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		return nil, fmt.Errorf("reading the proxy's CA: %w", err)
	}
	if !root.Leaf.IsCA {
		return nil, errors.New("reading the proxy's CA: its certificate may not sign others")
	}
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	c := &CA{root: root, now: now, leafKey: leafKey, leaves: map[string]*tls.Certificate{}}
	return c, c.loadPrevious(pem)
}

// PEM returns the certificates that clients must trust, without the key.
func (c *CA) PEM() []byte {
	var out []byte
	for _, certificate := range c.root.Certificate {
		out = append(out, encode("CERTIFICATE", certificate)...)
	}
	if signer := c.signer(); signer != c {
		out = append(out, signer.PEM()...)
	}
	return out
}

// Warning is empty until half a year before the CA expires.
func (c *CA) Warning() string {
	end := c.root.Leaf.NotAfter
	left := end.Sub(c.now())
	if left > warnBefore {
		return ""
	}
	verb := "expires"
	if left <= 0 {
		verb = "expired"
	}
	return fmt.Sprintf("the proxy's CA %s on %s, and HTTPS through the proxy ends with it: run `zanjir rotate ca`",
		verb, end.UTC().Format(time.DateOnly))
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
