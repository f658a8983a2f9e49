package launch

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
)

func block(kind, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
}

// enter returns the environment that a launch makes of env, and its notices. named are more variables that the catalog names.
func enter(t *testing.T, env environ, token string, named ...string) (environ, string) {
	env = slices.Clone(env)
	var notices string
	notice := func(format string, args ...any) { notices += fmt.Sprintf(format, args...) }
	dir := filepath.Join(t.TempDir(), dirPrefix+"1")
	server := &url.URL{Scheme: "http", Host: "gateway.test:7400"}
	proxy := &url.URL{Scheme: "http", Host: server.Host, User: url.UserPassword("stp_1", token)}
	needs := &zanjir.Environment{CA: block("CERTIFICATE", "gateway"), Hidden: append(named, "SECRET", "BOTH"), Placeholders: append(named, "BOTH")}
	if err := errors.Join(os.Mkdir(dir, 0o700), env.writeRoots(dir, needs.CA, notice), env.enter(dir, needs, server, proxy, notice)); err != nil {
		t.Fatal(err)
	}
	return env, notices
}

// A tool's command may be given the server's HTTPS_PROXY, which is then among the hidden variables.
func TestNoCatalogUndoesTheWayToTheGateway(t *testing.T) {
	env, _ := enter(t, environ{"HTTPS_PROXY=http://corporate.test"}, "zt_1", "HTTPS_PROXY", "ZANJIR_TOKEN", "NODE_EXTRA_CA_CERTS")
	got := fmt.Sprint(env.get("HTTPS_PROXY"), " ", env.get("ZANJIR_TOKEN"), " ", filepath.Base(env.get("NODE_EXTRA_CA_CERTS")))
	if want := "http://stp_1:zt_1@gateway.test:7400 zt_1 roots.pem"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheUsersHostsAndRootsStayWhenTheCatalogNamesTheirVariables(t *testing.T) {
	own := environ{
		"NO_PROXY=intranet.test", "NODE_EXTRA_CA_CERTS=" + file(t, block("CERTIFICATE", "node")),
		"ZANJIR_CA=" + file(t, block("CERTIFICATE", "listener")), "WGETRC=" + file(t, "tries = 2\n"),
	}
	env, _ := enter(t, own, "zt_1", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "ZANJIR_CA", "WGETRC")
	if got, want := env.get("NO_PROXY"), "intranet.test,gateway.test:7400"; got != want {
		t.Errorf("NO_PROXY is %s, want %s", got, want)
	}
	roots := block("CERTIFICATE", "node") + block("CERTIFICATE", "listener") + block("CERTIFICATE", "gateway")
	if !bytes.HasSuffix(read(t, env.get("SSL_CERT_FILE")), []byte(roots)) {
		t.Error("the bundle lacks the user's roots")
	}
	if got := read(t, env.get("WGETRC")); !bytes.HasSuffix(got, []byte("tries = 2\n")) {
		t.Errorf("wget is told %q", got)
	}
}

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestOneBundleHoldsEveryRootOnce(t *testing.T) {
	private := "\ufeff" + strings.ReplaceAll(block("CERTIFICATE", "private")+block("PRIVATE KEY", "key"), "\n", "\r\n")
	outer, notices := enter(t, environ{
		"SSL_CERT_FILE=" + file(t, private), "NODE_EXTRA_CA_CERTS=" + file(t, block("CERTIFICATE", "node")), "PIP_CERT=" + t.TempDir() + "/gone",
		"WGETRC=" + file(t, "tries = 2\nCA-Certificate=/old\nhttps_proxy = http://other.test\n"),
	}, "zt_1")
	bundle := read(t, outer.get("SSL_CERT_FILE"))
	want := string(merge([][]byte{systemRoots()})) + block("CERTIFICATE", "private") + block("CERTIFICATE", "node") + block("CERTIFICATE", "gateway")
	if string(bundle) != want {
		t.Errorf("the bundle has %d bytes, want %d", len(bundle), len(want))
	}
	if !strings.Contains(notices, "PIP_CERT") {
		t.Errorf("no word of the missing file: %q", notices)
	}
	inner, _ := enter(t, outer, "zt_2")
	for _, name := range rootVariables {
		if !bytes.Equal(read(t, inner.get(name)), bundle) {
			t.Errorf("in a nested launch, %s names another bundle", name)
		}
	}
	if got := string(read(t, inner.get("WGETRC"))); got != "ca_certificate = "+inner.get("SSL_CERT_FILE")+"\ntries = 2\n" {
		t.Errorf("wget is told %q", got)
	}
	if all := strings.Join(inner, "\n"); len(inner) != len(outer) || strings.Contains(all, "zt_1") {
		t.Errorf("a nested launch keeps something of the outer one:\n%s", all)
	}
}

func TestNoProxyIsKept(t *testing.T) {
	for _, c := range []struct {
		env        environ
		want, said string
	}{
		{nil, "gateway.test:7400", ""},
		{environ{"NO_PROXY=a.test, .b.test", "no_proxy=a.test,c.test"}, "a.test,.b.test,c.test,gateway.test:7400", "unrecorded: a.test, .b.test, c.test"},
		{environ{"no_proxy=*"}, "*", "unrecorded: *"},
	} {
		env, said := enter(t, c.env, "zt_1")
		env, _ = enter(t, env, "zt_2")
		if env.get("NO_PROXY") != c.want || env.get("no_proxy") != c.want || !strings.HasSuffix(said, c.said) || (said == "") != (c.said == "") {
			t.Errorf("%q became %q, with the notice %q", c.env, env.get("NO_PROXY"), said)
		}
	}
}

func TestSecretsAreHidden(t *testing.T) {
	env, _ := enter(t, environ{"SECRET=real", "BOTH=real", "ZANJIR_KEY=real", "ZANJIR_MASTER_KEY_FILE=real", "NPM_CONFIG_PROXY=real", "OTHER=kept"}, "zt_1")
	if all := strings.Join(env, "\n"); strings.Contains(all, "=real") || env.get("BOTH") != placeholder || env.get("OTHER") != "kept" {
		t.Error(all)
	}
}

func TestOutsideUndoesALaunch(t *testing.T) {
	own := []string{"HTTPS_PROXY=http://corporate.test", "NO_PROXY=a.test", "SSL_CERT_FILE=/etc/roots.pem"}
	if got := Outside(append(own, "ZANJIR_KEY=zk_1", "ZANJIR_TOKEN=zt_1")); !slices.Equal(got, own) {
		t.Errorf("of the user's own settings, %q are left", got)
	}
	env, _ := enter(t, environ{"OTHER=kept"}, "zt_1")
	if got := Outside(env); !slices.Equal(got, []string{"OTHER=kept", "NODE_USE_ENV_PROXY=1", "GIT_HTTP_PROXY_AUTHMETHOD=basic"}) {
		t.Errorf("of a launch, %q are left", got)
	}
}

func TestTheSourceOfAJWTIsHidden(t *testing.T) {
	const jwt, other = "eyJ.claims.signature", "FOR_CLOUD=eyJ.other.signature"
	var said []string
	env := environ{"ID_TOKEN=" + jwt, "ZANJIR_KEY=" + jwt + "\n", "HEADER=Bearer " + jwt, other}
	env.hideKeyCopies(func(_ string, args ...any) { said = append(said, fmt.Sprint(args...)) })
	if !slices.Equal(env, environ{other}) || !slices.Equal(said, []string{"ID_TOKEN", "HEADER"}) {
		t.Errorf("%q are left, with notices of %q", env, said)
	}
	for _, key := range []string{"", "e"} {
		env = environ{"ZANJIR_KEY=" + key, other}
		if env.hideKeyCopies(t.Errorf); !slices.Contains(env, other) {
			t.Errorf("the key %q took another variable with it", key)
		}
	}
}
