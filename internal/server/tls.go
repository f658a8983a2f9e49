package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/zanjir/zanjir/internal/text/textfile"
)

// A certificate is the listeners' own. Its pair is nil if they have none.
type certificate struct {
	options Options
	pair    atomic.Pointer[tls.Certificate]
}

func loadCertificate(o Options) (*certificate, error) {
	c := &certificate{options: o}
	return c, c.load()
}

func (c *certificate) load() error {
	certFile := c.options.TLSCert
	keyFile := c.options.TLSKey
	if certFile == "" && keyFile == "" {
		return nil
	} else if certFile == "" || keyFile == "" {
		return errors.New("TLS needs both --tls-cert and --tls-key")
	}
	cert, noCert := textfile.Read(certFile)
	key, noKey := textfile.Read(keyFile)
	if err := errors.Join(noCert, noKey); err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM form: %w",
			certFile, keyFile, err)
	}
	if len(pair.Leaf.DNSNames)+len(pair.Leaf.IPAddresses) == 0 {
		return fmt.Errorf("%s names no host, so no client would accept it: issue one with a subjectAltName", certFile)
	}
	c.pair.Store(&pair)
	return nil
}

// announce tells local clients which certificate to expect.
func (c *certificate) announce() error {
	if pair := c.pair.Load(); pair != nil {
		return c.options.Home.AnnounceCertificate(pair.Leaf)
	}
	return nil
}

// renew puts a renewed certificate in force for new connections.
func (c *certificate) renew() error {
	if err := c.load(); err != nil {
		return err
	}
	return c.announce()
}

func (c *certificate) secure(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.pair.Load(), nil },
		// Clients that are offered HTTP/2 by a proxy take it, and then cannot CONNECT.
		NextProtos: []string{"http/1.1"},
	})
}
