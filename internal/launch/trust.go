package launch

import (
	"bytes"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/zanjir/zanjir/internal/text/textfile"
)

// The files of one launch, in a temporary folder that ends with it.
const (
	dirPrefix  = "zanjir-run-"
	bundleFile = "roots.pem"
	javaFile   = "roots.jks"
	wgetFile   = "wgetrc"
)

// rootVariables each name a file of roots to some client.
var rootVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "HTTPLIB2_CA_CERTS",
	"NODE_EXTRA_CA_CERTS", "npm_config_cafile", "DENO_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
	"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NIX_SSL_CERT_FILE",
}

// systemBundles are where Unix systems keep their roots.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt",     // Debian, Alpine, Arch
	"/etc/pki/tls/certs/ca-bundle.crt",       // Fedora, RHEL
	"/etc/ssl/ca-bundle.pem",                 // SUSE
	"/etc/ssl/cert.pem",                      // macOS, OpenBSD
	"/usr/local/share/certs/ca-root-nss.crt", // FreeBSD
}

// writeRoots writes one bundle of the system's roots, the user's and the gateway's, in each form that a client reads.
func (e environ) writeRoots(dir, gatewayCA string, notice func(string, ...any)) error {
	sources := [][]byte{systemRoots()}
	read := map[string]bool{"": true}
	for _, name := range append(slices.Clone(rootVariables), "ZANJIR_CA") {
		path := e.get(name)
		if read[path] {
			continue
		}
		read[path] = true
		data, err := os.ReadFile(path)
		if err != nil {
			notice("the roots that %s names are left out: %v", name, err)
		}
		sources = append(sources, data)
	}
	roots := merge(append(sources, []byte(gatewayCA)))
	bundle := filepath.Join(dir, bundleFile)
	return errors.Join(
		os.WriteFile(bundle, roots, 0o644),
		os.WriteFile(filepath.Join(dir, javaFile), javaStore(roots), 0o644),
		os.WriteFile(filepath.Join(dir, wgetFile), e.wgetSettings(bundle), 0o600),
	)
}

// trust points every client at what writeRoots wrote.
func (e *environ) trust(dir string) error {
	e.set(filepath.Join(dir, bundleFile), rootVariables...)
	e.set(filepath.Join(dir, wgetFile), "WGETRC")
	e.trustInJava(filepath.Join(dir, javaFile))
	// The command may change its folder before it calls zanjir again.
	if ca := e.get("ZANJIR_CA"); ca != "" {
		abs, err := filepath.Abs(ca)
		e.set(abs, "ZANJIR_CA")
		return err
	}
	return nil
}

// merge returns each certificate of some PEM files once, and nothing else from
// them: a private key that shares a file with its certificate stays behind.
func merge(files [][]byte) []byte {
	var out bytes.Buffer
	seen := map[string]bool{}
	for _, data := range files {
		for block, rest := pem.Decode(textfile.Decode(data)); block != nil; block, rest = pem.Decode(rest) {
			if (block.Type == "CERTIFICATE" || block.Type == "TRUSTED CERTIFICATE") && !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				out.Write(pem.EncodeToMemory(block))
			}
		}
	}
	return out.Bytes()
}

var wgetOverridden = regexp.MustCompile(`(?im)^[ \t]*(ca[-_]?certificate|(https?|use)[-_]?proxy|[a-z_-]*password)[ \t]*=.*\n?`)

// wgetSettings returns the user's own, with our roots, and no other proxy or password. Built
// with GnuTLS, wget takes roots from no variable.
func (e environ) wgetSettings(bundle string) []byte {
	path := e.get("WGETRC")
	if path == "" {
		path = filepath.Join(e.get("HOME"), ".wgetrc")
	}
	own, _ := os.ReadFile(path) // Most users have none.
	return append([]byte("ca_certificate = "+bundle+"\n"), wgetOverridden.ReplaceAll(own, nil)...)
}
