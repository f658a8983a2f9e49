package gateway_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

// appSigned checks a GitHub App's JWT as GitHub documents it.
func appSigned(r *http.Request, key *rsa.PublicKey, app string) bool {
	parts := strings.Split(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
	if len(parts) != 3 {
		return false
	}
	var claims struct {
		Iss      string
		Iat, Exp int64
	}
	body, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	sum, now := sha256.Sum256([]byte(parts[0]+"."+parts[1])), time.Now().Unix()
	return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum[:], signature) == nil && json.Unmarshal(body, &claims) == nil &&
		claims.Iss == app && claims.Iat <= now && now < claims.Exp && claims.Exp <= now+600
}

func TestAGitHubAppsTokenServesTheAPIAndGit(t *testing.T) {
	t.Parallel()
	key := must.Get(rsa.GenerateKey(rand.Reader, 2048))
	var minted atomic.Int64
	token := func() string { return fmt.Sprint("ghs_installation_token_", minted.Load()) }
	f := start(t, setup{handler: func(w http.ResponseWriter, r *http.Request) {
		switch got := r.Header.Get("Authorization"); {
		case r.Method+r.URL.Path == "POST/api/app/installations/42/access_tokens" && appSigned(r, &key.PublicKey, "7"):
			minted.Add(1)
			w.WriteHeader(http.StatusCreated)
			_ = json.NewEncoder(w).Encode(map[string]any{"token": token(), "expires_at": time.Now().Add(time.Hour)})
		case strings.HasPrefix(r.URL.Path, "/api/repos/") && got == "Bearer "+token(),
			strings.HasPrefix(r.URL.Path, "/git/") && got == basic("x-access-token", token()):
			fmt.Fprint(w, got)
		default:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}})
	f.WriteConfig(fmt.Sprintf(`
services:
  github:
    preset: github
    upstream: %[1]s/api
    credential: {github_app: {app_id: 7, installation_id: 42, private_key: "secret:app"}}
  git:
    preset: github-git
    upstream: %[1]s/git
    credential: {github_app: {app_id: 7, installation_id: 42, private_key: "secret:app", api_url: "%[1]s/api"}}
network: {ca_file: upstream.pem}`, f.mock.URL))
	must.Get(0, f.Node.Reload())
	f.as("github.issues.read", "git.fetch")
	const issues = "https://api.github.com/repos/acme/api/issues"
	store := func(key *rsa.PrivateKey) {
		text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
		must.Get(f.Owner.SetSecret(t.Context(), "app", strings.ReplaceAll(string(text), "\n", "\r\n")))
	}
	for want, spoil := range map[string]func(){
		"not an RSA key": func() { must.Get(f.Owner.SetSecret(t.Context(), "app", "ghp_other")) },
		"HTTP 401":       func() { store(must.Get(rsa.GenerateKey(rand.Reader, 1024))) },
	} {
		spoil()
		a := f.send("GET", issues, "")
		if f.refused(a, 503, "credential_unavailable"); !strings.Contains(a.text, want) {
			t.Errorf("got %s, want %s", a.text, want)
		}
	}
	store(key)
	for round := range int64(2) {
		for _, url := range []string{issues, "https://github.com/acme/api.git/info/refs?service=git-upload-pack"} {
			if a := f.passes(f.send("GET", url, "")); !strings.HasSuffix(a.text, " "+strings.Repeat("*", len(a.text)-1-strings.Index(a.text, " "))) {
				t.Errorf("the token came back as %s", a.text)
			}
		}
		equal(t, "tokens minted", minted.Load(), round+1)
		f.Advance(time.Hour)
		f.as("github.issues.read", "git.fetch")
	}
}
