package identitytest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// An Issuer publishes one key at a time. Its JWTs are for the audience zanjir.
type Issuer struct {
	URL string
	// Mux takes more routes.
	Mux *http.ServeMux
	Key atomic.Pointer[Key]
	// Down makes it answer 503, and Fetches counts the requests for its keys.
	Down    atomic.Bool
	Fetches atomic.Int64
}

// NewIssuer starts an issuer, which stops when the test ends.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{Mux: http.NewServeMux()}
	i.Key.Store(NewKey())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		i.Mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	i.URL = server.URL
	i.Mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(Claims{
			"issuer": i.URL, "jwks_uri": i.URL + "/keys", "authorization_endpoint": i.URL + "/authorize",
			"token_endpoint": i.URL + "/token", "userinfo_endpoint": i.URL + "/userinfo",
		})
	})
	i.Mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		i.Fetches.Add(1)
		_, _ = w.Write(i.JWKS())
	})
	return i
}

// JWKS returns its key, after one of a kind that no verifier knows.
func (i *Issuer) JWKS() []byte {
	return must.Get(json.Marshal(Claims{"keys": []any{Claims{"kty": "future"}, i.Key.Load().Public()}}))
}

// Claims returns those of a JWT that is good for a day.
func (i *Issuer) Claims() Claims {
	return Claims{"iss": i.URL, "aud": "zanjir", "sub": "subject-1", "iat": time.Now().Unix(), "exp": time.Now().Add(24 * time.Hour).Unix()}
}

// JWT returns a signed JWT.
func (i *Issuer) JWT(changes ...Claims) string {
	return Sign(jose.SigningKey{Algorithm: jose.ES256, Key: i.Key.Load().JSONWebKey}, nil, append([]Claims{i.Claims()}, changes...)...)
}
