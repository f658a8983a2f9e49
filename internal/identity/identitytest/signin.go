package identitytest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/oauth2"
)

// SignsIn makes the issuer serve the authorization code flow, with PKCE required,
// to the client named console. It asks nothing of the browser, and gives the ID
// token the claims that who returns, or refuses if those are nil.
func (i *Issuer) SignsIn(secret string, who func() Claims) {
	var codes sync.Map
	i.Mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		asked := r.URL.Query()
		code := rand.Text()
		back := url.Values{"state": asked["state"], "error": {"access_denied"}}
		if who() != nil && asked.Get("response_type") == "code" && asked.Get("code_challenge_method") == "S256" {
			codes.Store(code, asked)
			back = url.Values{"state": asked["state"], "code": {code}}
		}
		http.Redirect(w, r, asked.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	})
	i.Mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		answer := func(status int, body Claims) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		}
		id, given, basic := r.BasicAuth()
		if !basic {
			id = r.FormValue("client_id")
			given = r.FormValue("client_secret")
		}
		if id != "console" || given != secret {
			answer(http.StatusUnauthorized, Claims{"error": "invalid_client"})
			return
		}
		stored, _ := codes.LoadAndDelete(r.FormValue("code"))
		asked, _ := stored.(url.Values)
		if asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) || asked.Get("redirect_uri") != r.FormValue("redirect_uri") {
			answer(http.StatusBadRequest, Claims{"error": "invalid_grant"})
			return
		}
		answer(http.StatusOK, Claims{"access_token": "for-userinfo", "token_type": "Bearer", "id_token": i.JWT(Claims{"aud": id, "nonce": asked.Get("nonce")}, who())})
	})
}
