package intercept

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

func newCA(now *time.Time) *CA {
	return must.Get(Load(must.Get(Generate(*now)), func() time.Time { return *now }))
}

func verify(t *testing.T, ca *CA, host string) *tls.Certificate {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.PEM())
	leaf := must.Get(ca.Leaf(host))
	if _, err := leaf.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots, CurrentTime: ca.now()}); err != nil {
		t.Fatalf("%s: %v", host, err)
	}
	return leaf
}

var longName = strings.Repeat("long-label.", 12) + "example"

func TestLeavesVerify(t *testing.T) {
	ca := newCA(new(time.Now()))
	for _, host := range []string{"a.example", "A.Example.", "my_host.example", "127.0.0.1", "::1", "[::1]", longName} {
		verify(t, ca, host)
	}
	for _, host := range []string{"", "*.example", "bücher.example", strings.Repeat("a", 254)} {
		if _, err := ca.Leaf(host); err == nil {
			t.Errorf("made a leaf for %q", host)
		}
	}
	if bytes.Contains(ca.PEM(), []byte("KEY")) {
		t.Error("PEM holds the key")
	}
	if _, err := Load(ca.PEM(), time.Now); err == nil {
		t.Error("loaded a CA with no key")
	}
}

func TestLeafIsRenewedBeforeItsEnd(t *testing.T) {
	now := time.Now()
	ca := newCA(&now)
	first := verify(t, ca, "a.example")
	if now = now.Add(time.Hour); verify(t, ca, "a.example") != first {
		t.Error("the leaf was not cached")
	}
	now = first.Leaf.NotAfter.Add(-time.Hour)
	second := verify(t, ca, "a.example")
	if second == first {
		t.Error("a leaf was served in its last hour")
	}
	now = second.Leaf.NotAfter.Add(time.Hour)
	verify(t, ca, "a.example")
	now = now.Add(-48 * time.Hour)
	verify(t, ca, "a.example")
}

func TestCacheIsBounded(t *testing.T) {
	ca := newCA(new(time.Now()))
	for i := range maxLeaves + 10 {
		must.Get(ca.Leaf(fmt.Sprintf("h%d.example", i)))
	}
	if len(ca.leaves) != maxLeaves {
		t.Errorf("%d leaves are cached", len(ca.leaves))
	}
}

func TestExpiryIsWarnedOf(t *testing.T) {
	now := time.Now()
	ca := newCA(&now)
	end := ca.root.Leaf.NotAfter
	if now = end.AddDate(-1, 0, 0); ca.Warning() != "" {
		t.Errorf("a year ahead: %s", ca.Warning())
	}
	if now = end.AddDate(0, -5, 0); !strings.Contains(ca.Warning(), end.Format(time.DateOnly)) {
		t.Errorf("five months ahead: %q", ca.Warning())
	}
	if now = end.Add(-time.Hour); verify(t, ca, "a.example").Leaf.NotAfter.After(end) {
		t.Error("a leaf outlives the CA")
	}
	now = end.Add(time.Hour)
	if _, err := ca.Leaf("a.example"); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("after the end: %v", err)
	}
}

func TestPythonVerifiesStrictly(t *testing.T) {
	python := testenv.Program(t, "python3")
	ca := newCA(new(time.Now()))
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{*must.Get(ca.Leaf("127.0.0.1"))},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return ca.Leaf(hello.ServerName)
		},
	}
	server.StartTLS()
	defer server.Close()
	const script = `
import socket, ssl, sys
context = ssl.create_default_context(cadata=sys.stdin.read())
context.verify_flags |= ssl.VERIFY_X509_STRICT
for name in sys.argv[2:]:
    context.wrap_socket(socket.create_connection(("127.0.0.1", sys.argv[1].split(":")[-1])), server_hostname=name).close()
`
	cmd := exec.Command(python, "-c", script, server.URL, "a.example", "127.0.0.1", longName)
	cmd.Stdin = bytes.NewReader(ca.PEM())
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}
