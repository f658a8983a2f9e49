// Package oauthtest is a strict OAuth 2 token endpoint, and an API that checks its tokens.
package oauthtest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
)

// What an Issuer knows at first.
const (
	ClientID     = "reporting"
	ClientSecret = "planted-client-secret"
	FirstRefresh = "planted-first-refresh-token"
	Scope        = "events.read events.write"
)

// An Issuer takes each refresh token once. One that comes again revokes them all, as at many providers.
type Issuer struct {
	// InBody makes it take the client's secret in the form only, and otherwise as Basic only.
	InBody bool
	// Before, if set, runs at the start of each request for a token.
	Before func()

	mu      sync.Mutex
	calls   int
	access  string
	refresh []string
	revoked bool
}

// ServeHTTP is the token endpoint. Its tokens last an hour.
func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if i.Before != nil {
		i.Before()
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.calls++
	id, secret, _ := r.BasicAuth()
	if i.InBody {
		id = r.PostFormValue("client_id")
		secret = r.PostFormValue("client_secret")
	}
	var refused string
	switch grant := r.PostFormValue("grant_type"); {
	case id != ClientID || secret != ClientSecret:
		refused = "invalid_client"
	case grant == "client_credentials":
		if r.PostFormValue("scope") != Scope {
			refused = "invalid_scope"
		}
	case grant != "refresh_token":
		refused = "unsupported_grant_type"
	case i.revoked || r.PostFormValue("refresh_token") != i.latest():
		i.revoked = true
		i.access = ""
		refused = "invalid_grant"
	}
	w.Header().Set("Content-Type", "application/json")
	if refused != "" {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": refused, "error_description": secret + " " + r.PostForm.Encode()})
		return
	}
	i.access = "planted-access-" + rand.Text()
	i.refresh = append(i.refresh, "planted-refresh-"+rand.Text())
	_ = json.NewEncoder(w).Encode(map[string]any{"access_token": i.access, "refresh_token": i.latest(), "token_type": "Bearer", "expires_in": 3600})
}

func (i *Issuer) latest() string {
	if len(i.refresh) == 0 {
		return FirstRefresh
	}
	return i.refresh[len(i.refresh)-1]
}

// API takes the latest access token only, and answers with it.
func (i *Issuer) API(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); token == "" || token != i.access {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	_, _ = w.Write([]byte(i.access))
}

// Expire ends the access token now.
func (i *Issuer) Expire() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.access = ""
}

// Calls counts the requests for a token.
func (i *Issuer) Calls() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.calls
}
