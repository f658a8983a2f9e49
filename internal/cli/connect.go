package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/text/textfile"
	"github.com/zanjir/zanjir/internal/token"
)

// A need says how far a command may go to have a local server.
type need int

const (
	// runningServer starts none.
	runningServer need = iota
	// existingHome starts one, but never makes a home: a responder with a wrong
	// ZANJIR_HOME must not be told that nothing happened.
	existingHome
	// anyHome makes the home too.
	anyHome
)

var errNotRunning = errors.New("no server is running")

// withClient makes the RunE of a command that talks to the server.
func withClient(n need, run func(ctx context.Context, c *zanjir.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd.Context(), n)
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

func getenv(name string) string { return token.Trim(os.Getenv(name)) }

// connect returns a client of the server and with the credential that the environment names.
func connect(ctx context.Context, n need) (*zanjir.Client, error) {
	c := &zanjir.Client{URL: strings.TrimRight(getenv("ZANJIR_URL"), "/"), Credential: cmp.Or(getenv("ZANJIR_TOKEN"), getenv("ZANJIR_KEY"))}
	var err error
	if c.HTTP, err = trusting(getenv("ZANJIR_CA")); err != nil {
		return nil, err
	}
	if c.URL != "" {
		if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			return nil, errors.New("ZANJIR_URL is not a server's address: write it like https://zanjir.example:7400")
		}
		if c.Credential != "" {
			return c, nil
		}
	}
	if c.Credential == "" && launch.Below() {
		return nil, errors.New("this runs below `zanjir run`, where owner.key is never used: " +
			"keep ZANJIR_TOKEN set, or use another terminal")
	}
	dir, err := home.Default()
	if err != nil {
		return nil, err
	}
	running, err := dir.Running()
	switch {
	case err != nil:
		return nil, err
	case c.URL != "" && running == "":
		return nil, fmt.Errorf("no server of %s is running: start one with `zanjir serve`, or set ZANJIR_KEY to a key for %s", dir, c.URL)
	case c.URL != "" && strings.Replace(c.URL, "//localhost:", "//127.0.0.1:", 1) != running && c.URL != running:
		return nil, fmt.Errorf("set ZANJIR_KEY to a key for %s: owner.key is sent only to the running server of %s", c.URL, dir)
	case running == "":
		if running, err = startServer(ctx, dir, n); err != nil {
			return nil, err
		}
	}
	c.URL = running
	if strings.HasPrefix(running, "https:") {
		config, err := dir.Trust()
		if err != nil {
			return nil, err
		}
		c.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	}
	if c.Credential == "" {
		key, err := os.ReadFile(dir.OwnerKey())
		if err != nil {
			return nil, fmt.Errorf("%w: set ZANJIR_KEY to a principal's key", err)
		}
		c.Credential = token.Trim(string(key))
	}
	return c, nil
}

// trusting returns an HTTP client that trusts only the roots in a file or, given
// none, nil for the default.
func trusting(file string) (*http.Client, error) {
	if file == "" {
		return nil, nil
	}
	pem, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("ZANJIR_CA: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ZANJIR_CA: %s holds no certificate in PEM form", file)
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}, nil
}

// local returns the home, if the client's server is that home's.
func local(c *zanjir.Client) (home.Dir, bool) {
	dir, err := home.Default()
	if err != nil {
		return "", false
	}
	running, _ := dir.Running()
	return dir, running == c.URL
}

// refusedAs reports whether err is the server's refusal with one of these codes.
func refusedAs(err error, codes ...refusal.Code) bool {
	e, ok := errors.AsType[*zanjir.Error](err)
	return ok && slices.Contains(codes, refusal.Code(e.Code))
}
