package credential

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

// maxValue bounds a secret, which must fit among a request's headers.
const maxValue = 64 << 10

// Secrets holds the stored secrets. A missing one is a refusal.NotFound.
type Secrets interface {
	Secret(ctx context.Context, name string) (string, error)
	// Update replaces an encrypted value with what change makes of it, unless that
	// is nil. No two updates overlap, on any node.
	Update(ctx context.Context, name string, change func(old []byte) ([]byte, error)) error
}

// A Resolver finds the values of credentials. It is safe for concurrent use.
type Resolver struct {
	// Now is the clock by which tokens expire.
	Now func() time.Time

	secrets Secrets
	env     map[string]string
	// last maps a Spec to its latest *Credential, as a masker is costly to make.
	last sync.Map
	// outputs maps a command's Source to its *output.
	outputs sync.Map
	// renewers maps a resolved to its *renewer.
	renewers sync.Map
	renewals sync.WaitGroup
	redactor atomic.Pointer[redactorAt]
	closing  chan struct{}
}

type resolved struct {
	spec   Spec
	values values
}

// NewResolver returns a Resolver that reads env: sources from environ, which
// has the form of os.Environ.
func NewResolver(secrets Secrets, environ []string) *Resolver {
	r := &Resolver{Now: time.Now, closing: make(chan struct{}), secrets: secrets, env: map[string]string{}}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		r.env[envKey(name)] = value
	}
	return r
}

// Close waits until the tokens that are being renewed have been stored.
func (r *Resolver) Close() error {
	close(r.closing)
	r.renewals.Wait()
	return nil
}

func envKey(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// Resolve reads the credential's sources afresh, so that a changed secret or
// file is used from the next request on. It reaches a token endpoint through via.
func (r *Resolver) Resolve(ctx context.Context, s *Spec, via http.RoundTripper) (_ *Credential, err error) {
	if s.parts != nil {
		return r.resolveSeveral(ctx, s, via)
	}
	var v values
	if v.user, err = r.read(ctx, s.user); err != nil {
		return nil, err
	}
	if v.secret, err = r.read(ctx, s.secret); err != nil {
		return nil, err
	}
	if v.extra, err = r.read(ctx, s.extra); err != nil {
		return nil, err
	}
	if s.kind == sigV4 || s.minted() {
		v = values{strings.TrimSpace(v.user), strings.TrimSpace(v.secret), strings.TrimSpace(v.extra)}
	}
	if s.minted() {
		n, ok := r.renewers.Load(resolved{*s, v})
		if !ok {
			n, _ = r.renewers.LoadOrStore(resolved{*s, v}, r.newRenewer(s, v))
		}
		return n.(*renewer).credential(ctx, via)
	}
	if last, ok := r.last.Load(*s); ok && last.(*Credential).values == v {
		return last.(*Credential), nil
	}
	c, err := newCredential(s, v)
	if err == nil {
		r.last.Store(*s, c)
	}
	return c, err
}

func (r *Resolver) read(ctx context.Context, s Source) (value string, err error) {
	switch s.from {
	case fromSecret:
		value, err = r.secrets.Secret(ctx, s.name)
		if refusal.CodeOf(err) == refusal.NotFound {
			return "", unavailable("the secret %s is not stored: run `zanjir secret set %[1]s`", s.name)
		} else if err != nil {
			return "", unavailable("the secret %s cannot be read: %v", s.name, err)
		}
	case fromEnv:
		value = r.env[envKey(s.name)]
		if value == "" {
			return "", unavailable("%s was not set when the server started: set it and restart the server, or use `zanjir secret set`", s.name)
		}
	case fromExec:
		if value, err = r.output(ctx, s); err != nil {
			return "", err
		}
	case fromFile:
		if value, err = readFile(s.name); err != nil {
			return "", unavailable("the credential %s cannot be read: %v", s.label, err)
		}
	default:
		return s.name, nil
	}
	value = strings.TrimRight(value, "\r\n")
	if strings.TrimSpace(value) == "" {
		return "", unavailable("the credential %s is empty: give it a value", s.label)
	}
	if len(value) > maxValue {
		return "", unavailable("the credential %s is over %d KiB: it should hold the secret alone", s.label, maxValue>>10)
	}
	return value, nil
}

func readFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	// A file that is cut here is still too long, and is refused as such.
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), 2*maxValue))
	return string(text), err
}

func unavailable(format string, args ...any) error {
	return refusal.Fail(refusal.CredentialUnavailable, format, args...)
}

// CheckStored says why a secret that is stored already could never be sent as s. s may be nil.
func (r *Resolver) CheckStored(ctx context.Context, s *Spec) error {
	for _, part := range s.each() {
		if part.minted() || part.main().from != fromSecret {
			continue
		}
		value, err := r.read(ctx, part.main())
		if err == nil && strings.ContainsFunc(strings.TrimSpace(value), unicode.IsControl) {
			return fmt.Errorf("the secret %s holds a line break or another control character: "+
				"store the secret alone, on one line", part.Name())
		}
	}
	return nil
}
