package intercept

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"
)

const (
	leafLife    = 7 * 24 * time.Hour
	renewBefore = 24 * time.Hour
	maxLeaves   = 1024
	maxName     = 253
)

// Leaf returns a certificate for a DNS name or an IP address, without a port.
func (c *CA) Leaf(host string) (*tls.Certificate, error) {
	if signer := c.signer(); signer != c {
		return signer.Leaf(host)
	}
	host = strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
	now := c.now()
	if !now.Before(c.root.Leaf.NotAfter) {
		return nil, errors.New(c.Warning())
	}
	c.mu.Lock()
	leaf := c.leaves[host]
	c.mu.Unlock()
	if leaf != nil && c.fresh(leaf.Leaf, now) {
		return leaf, nil
	}

	leaf, err := c.issue(host, now)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for %.80q: %w", host, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// A leaf costs one signature, so any may go.
	for other := range c.leaves {
		if len(c.leaves) < maxLeaves {
			break
		}
		delete(c.leaves, other)
	}
	c.leaves[host] = leaf
	return leaf, nil
}

// fresh reports whether a new leaf would be no better. The clock may have gone back.
func (c *CA) fresh(leaf *x509.Certificate, now time.Time) bool {
	return !now.Before(leaf.NotBefore) &&
		(leaf.NotAfter.Sub(now) > renewBefore || leaf.NotAfter.Equal(c.root.Leaf.NotAfter))
}

func (c *CA) issue(host string, now time.Time) (*tls.Certificate, error) {
	template := &x509.Certificate{
		// The host is not the common name, which holds only 64 bytes.
		Subject:               pkix.Name{Organization: []string{"zanjir"}, CommonName: "zanjir proxy"},
		NotBefore:             now.Add(-skew),
		NotAfter:              now.Add(leafLife),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if end := c.root.Leaf.NotAfter; template.NotAfter.After(end) {
		template.NotAfter = end
	}
	switch address, err := netip.ParseAddr(host); {
	case err == nil:
		template.IPAddresses = []net.IP{address.AsSlice()}
	case host == "" || len(host) > maxName || strings.Contains(host, "*"):
		return nil, errors.New("it is not the name or address of one host")
	default:
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, c.root.Leaf, c.leafKey.Public(), c.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: c.leafKey, Leaf: parsed}, nil
}
