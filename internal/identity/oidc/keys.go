package oidc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/zanjir/zanjir/internal/refusal"
)

const (
	// freshFor bounds how long a key that its issuer has withdrawn is trusted.
	freshFor = 5 * time.Minute
	// staleFor is how long keys serve while their issuer cannot be reached.
	staleFor = time.Hour
	// retryAfter keeps strangers' JWTs from becoming load on the issuer.
	retryAfter   = 10 * time.Second
	fetchTimeout = 5 * time.Second
	maxDocument  = 1 << 20
)

// Secure reports whether text is a URL that keys can be trusted from.
func Secure(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}

// ParseKeys returns the public signing keys in a JWKS, and passes over the others.
func ParseKeys(document []byte) ([]jose.JSONWebKey, error) {
	var set struct{ Keys []json.RawMessage }
	var keys []jose.JSONWebKey
	if json.Unmarshal(document, &set) == nil {
		for _, raw := range set.Keys {
			var key jose.JSONWebKey
			if key.UnmarshalJSON(raw) == nil && key.IsPublic() && (key.Use == "" || key.Use == "sig") {
				keys = append(keys, key)
			}
		}
	}
	if keys == nil {
		return nil, errors.New(`it is not a JWKS with a public signing key, of the form {"keys": [{"kty": …}]}`)
	}
	return keys, nil
}

// A source is where a provider's keys come from.
type source struct{ issuer, keysURL string }

type remote struct {
	fetching sync.Mutex
	last     atomic.Pointer[published]
}

// published is what an issuer last gave, and how the last attempt went.
type published struct {
	discovery
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	err            error
}

type discovery struct {
	Issuer    string `json:"issuer"`
	KeysURL   string `json:"jwks_uri"`
	Authorize string `json:"authorization_endpoint"`
	Token     string `json:"token_endpoint"`
	UserInfo  string `json:"userinfo_endpoint"`
}

func withID(keys []jose.JSONWebKey, id string) []jose.JSONWebKey {
	return slices.DeleteFunc(slices.Clone(keys), func(k jose.JSONWebKey) bool { return id != "" && k.KeyID != id })
}

// keys returns those of a provider that a JWT with the given key id may be signed by.
func (v *Verifier) keys(ctx context.Context, p *Provider, id string) ([]jose.JSONWebKey, error) {
	if p.Keys != nil {
		return withID(p.Keys, id), nil
	}
	got, err := v.published(ctx, p, func(got *published) bool { return len(withID(got.keys, id)) > 0 })
	if err != nil {
		return nil, err
	}
	return withID(got.keys, id), nil
}

// published asks the issuer again if what it last gave is old, or not enough.
func (v *Verifier) published(ctx context.Context, p *Provider, enough func(*published) bool) (*published, error) {
	from := source{p.Issuer, p.KeysURL}
	stored, _ := v.remotes.LoadOrStore(from, &remote{})
	r := stored.(*remote)
	r.last.CompareAndSwap(nil, &published{})
	serves := func(got *published, life time.Duration) bool { return v.Now().Sub(got.fetched) < life && enough(got) }
	if got := r.last.Load(); serves(got, freshFor) {
		return got, nil
	} else if !r.fetching.TryLock() {
		// An issuer that hangs holds up one caller, and not all who could do without it.
		if serves(got, staleFor) {
			return got, nil
		}
		r.fetching.Lock()
	}
	defer r.fetching.Unlock()
	got := *r.last.Load()
	if v.Now().Sub(got.tried).Abs() >= retryAfter {
		found, keys, err := v.fetch(context.WithoutCancel(ctx), from)
		got.tried = v.Now()
		got.err = err
		if err == nil {
			got.discovery = found
			got.keys = keys
			got.fetched = got.tried
		} else {
			v.Log.Error("an issuer's keys cannot be fetched", "issuer", p.Issuer, "cause", err)
		}
		r.last.Store(&got)
	}
	if got.err != nil && !serves(&got, staleFor) {
		return nil, unavailable(p)
	}
	return &got, nil
}

func unavailable(p *Provider) error {
	r := refusal.Fail(refusal.IssuerUnavailable, "%s gave no usable answer, and this is no denial: try again, and see the server's log for the cause", p.Issuer)
	r.RetryAfter = retryAfter
	return r
}

func (v *Verifier) fetch(ctx context.Context, from source) (discovery, []jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	found := discovery{KeysURL: from.keysURL}
	if found.KeysURL == "" {
		document, err := v.get(ctx, strings.TrimSuffix(from.issuer, "/")+"/.well-known/openid-configuration", nil)
		if err != nil {
			return found, nil, err
		} else if json.Unmarshal(document, &found) != nil || found.Issuer != from.issuer {
			return found, nil, fmt.Errorf("its discovery document names the issuer %.200q", found.Issuer)
		}
	}
	document, err := v.get(ctx, found.KeysURL, nil)
	if err != nil {
		return found, nil, err
	}
	keys, err := ParseKeys(document)
	return found, keys, err
}

func (v *Verifier) get(ctx context.Context, address string, header http.Header) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	resp, err := v.client().Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address, resp.Status)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxDocument))
}

func (v *Verifier) client() *http.Client { return &http.Client{Transport: secureOnly{v.Transport()}} }

// secureOnly holds every URL to the rule, whether a document or a redirect gave it.
type secureOnly struct{ http.RoundTripper }

func (s secureOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if !Secure(r.URL.String()) {
		return nil, errors.New("it is neither https nor on loopback")
	}
	return s.RoundTripper.RoundTrip(r)
}
