package intercept

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"
)

const previousBlock, untilHeader = "PREVIOUS CA", "Signs-Until"

// Rotate returns a new CA for Load, and the time at which it takes over.
//
// A running agent trusts only what PEM held at its start. So through the overlap
// the present CA goes on signing, while PEM hands both to agents that start.
func (c *CA) Rotate(overlap time.Duration) (next []byte, handover time.Time, err error) {
	now := c.now()
	signer := c.signer()
	if next, err = Generate(now); err != nil {
		return nil, now, err
	}
	handover = now.Add(min(overlap, signer.root.Leaf.NotAfter.Sub(now)))
	if !handover.After(now) {
		return next, now, nil
	}
	private, err := x509.MarshalPKCS8PrivateKey(signer.root.PrivateKey)
	return append(next, pem.EncodeToMemory(&pem.Block{
		Type: previousBlock, Headers: map[string]string{untilHeader: handover.UTC().Format(time.RFC3339Nano)},
		Bytes: append(encode("PRIVATE KEY", private), encode("CERTIFICATE", signer.root.Certificate[0])...),
	})...), handover, err
}

func (c *CA) loadPrevious(data []byte) (err error) {
	for block, rest := pem.Decode(data); block != nil && err == nil; block, rest = pem.Decode(rest) {
		if block.Type != previousBlock {
			continue
		}
		if c.handover, err = time.Parse(time.RFC3339, block.Headers[untilHeader]); err != nil {
			return fmt.Errorf("reading the proxy's previous CA: %w", err)
		}
		c.previous, err = Load(block.Bytes, c.now)
	}
	return err
}

// signer returns the CA that signs now.
func (c *CA) signer() *CA {
	if c.previous != nil && c.now().Before(c.handover) {
		return c.previous
	}
	return c
}
