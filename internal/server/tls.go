package server

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
)

// loadCertificate reads the listeners' certificate, if they have one.
func (s *Server) loadCertificate() error {
	certFile := s.options.TLSCert
	keyFile := s.options.TLSKey
	if certFile == "" && keyFile == "" {
		return nil
	} else if certFile == "" || keyFile == "" {
		return errors.New("TLS needs both --tls-cert and --tls-key")
	}
	cert, noCert := os.ReadFile(certFile)
	key, noKey := os.ReadFile(keyFile)
	if err := errors.Join(noCert, noKey); err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	mark := []byte("\ufeff")
	pair, err := tls.X509KeyPair(bytes.TrimPrefix(cert, mark), bytes.TrimPrefix(key, mark))
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM form: %w", certFile, keyFile, err)
	}
	if len(pair.Leaf.DNSNames)+len(pair.Leaf.IPAddresses) == 0 {
		return fmt.Errorf("%s names no host, so no client would accept it: issue one with a subjectAltName", certFile)
	}
	s.certificate.Store(&pair)
	return nil
}

// announceCertificate tells local clients which certificate to expect.
func (s *Server) announceCertificate() error {
	if pair := s.certificate.Load(); pair != nil {
		return s.options.Home.AnnounceCertificate(pair.Leaf)
	}
	return nil
}

// renewCertificate puts a renewed certificate in force for new connections.
func (s *Server) renewCertificate() error {
	if err := s.loadCertificate(); err != nil {
		return err
	}
	return s.announceCertificate()
}

func (s *Server) secure(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
		// Clients that are offered HTTP/2 by a proxy take it, and then cannot CONNECT.
		NextProtos: []string{"http/1.1"},
	})
}
