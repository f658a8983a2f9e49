package oidc

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

const (
	// leeway is how far an issuer's clock may be ahead. Expiry gets none.
	leeway = time.Minute
	// maxClaim bounds a value that can be matched, and so recorded.
	maxClaim = 1024
)

// Algorithms is token.Algorithms as a list.
var Algorithms = func() (all []jose.SignatureAlgorithm) {
	for name := range strings.FieldsSeq(token.Algorithms) {
		all = append(all, jose.SignatureAlgorithm(name))
	}
	return all
}()

// A Verifier keeps what it has fetched from issuers, across reloads. It is safe for concurrent use.
type Verifier struct {
	Transport func() http.RoundTripper
	// Secret reads a client's secret.
	Secret func(context.Context, *credential.Spec) (string, error)
	Now    func() time.Time
	Log    *slog.Logger

	remotes sync.Map // source to *remote
}

// IsJWT reports whether text has the shape of a JWT.
func IsJWT(text string) bool { return strings.HasPrefix(text, "ey") && strings.Count(text, ".") == 2 }

func refuse(format string, args ...any) error {
	return refusal.New(refusal.Unauthenticated, format, args...)
}

// Verify returns who a JWT is of, if one of the providers has issued it for this server.
func (v *Verifier) Verify(ctx context.Context, ps Providers, text string) (Login, error) {
	p, claims, err := v.verify(ctx, ps, text)
	if err != nil {
		return Login{}, err
	}
	return p.login(claims), nil
}

// verify returns a JWT's provider, and all of its claims.
func (v *Verifier) verify(ctx context.Context, ps Providers, text string) (*Provider, claimSet, error) {
	var standard jwt.Claims
	parsed, err := jwt.ParseSigned(text, Algorithms)
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&standard) != nil {
		return nil, nil, refuse("the JWT is malformed, or its algorithm is none of %v", Algorithms)
	}
	// What is not yet verified can refuse a JWT, and spare its issuer a call.
	p := ps.Issuing(standard.Issuer)
	if p == nil {
		return nil, nil, unknownIssuer(standard.Issuer)
	} else if err := p.check(standard, v.Now()); err != nil {
		return nil, nil, err
	}
	header := parsed.Headers[0]
	keys, err := v.keys(ctx, p, header.KeyID)
	if err != nil {
		return nil, nil, err
	}
	for _, key := range keys {
		var payload json.RawMessage
		if key.Algorithm != "" && key.Algorithm != header.Algorithm || parsed.Claims(key.Key, &payload) != nil {
			continue
		}
		claims, err := readClaims(payload)
		return p, claims, err
	}
	return nil, nil, refuse("the JWT is not signed by a current key of %s: get a new one", p.Issuer)
}

func (p *Provider) check(c jwt.Claims, now time.Time) error {
	switch {
	case !slices.ContainsFunc(p.Audiences, c.Audience.Contains):
		return refuse("the JWT is for the audience %.200q: ask its issuer for one whose audience is %s", strings.Join(c.Audience, " "), p.Audiences[0])
	case c.Expiry == nil || c.Subject == "" || !recordable(c.Subject):
		return refuse("a JWT needs an exp claim, and a sub claim of at most %d bytes", maxClaim)
	case !now.Before(c.Expiry.Time()):
		return refuse("the JWT expired at %s: get a new one", c.Expiry.Time().UTC().Format(time.RFC3339))
	case c.NotBefore.Time().After(now.Add(leeway)) || c.IssuedAt.Time().After(now.Add(leeway)):
		return refuse("the JWT is not valid yet: check this server's clock, and the issuer's")
	}
	return nil
}
