package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"
)

// An upstream is one nginx worker that answers everything with a small JSON body.
type upstream struct {
	plain, secure string
	// certificate names the file that makes secure trusted.
	certificate string
}

func (r *rig) upstream() upstream {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "bench upstream"
	write := func(name, kind string, der []byte) string {
		return r.write(name, "%s", pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	u := upstream{plain: freeAddress(), secure: freeAddress()}
	u.certificate = write("upstream.pem", "CERTIFICATE",
		must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))
	r.nginx("upstream", "1", u.plain, `access_log off;
  server {
    listen `+u.plain+` backlog=4096;
    listen `+u.secure+` ssl backlog=4096;
    ssl_certificate `+u.certificate+`;
    ssl_certificate_key `+write("upstream.key", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))+`;
    default_type application/json;
    return 200 '{"id":"evt_1","title":"Weekly planning","start":"2026-03-02T09:30:00Z","attendees":3}';
  }`)
	return u
}

func (r *rig) nginx(name, workers, address, http string) *process {
	config := r.write(name+".conf", `daemon off;
pid %[1]s.pid;
worker_processes %s;
events { worker_connections 4096; }
http {
  client_body_temp_path %[1]s-tmp; proxy_temp_path %[1]s-tmp; fastcgi_temp_path %[1]s-tmp; uwsgi_temp_path %[1]s-tmp; scgi_temp_path %[1]s-tmp;
  keepalive_requests 100000000;
  %[3]s
}
`, name, workers, http)
	return r.start(address, nil, "nginx", "-p", r.dir, "-e", "stderr", "-c", config)
}
