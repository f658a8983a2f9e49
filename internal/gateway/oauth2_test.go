package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/credential/oauthtest"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
)

const refreshing = `refresh_token: "secret:refresh"`

func startOAuth(t *testing.T, issuer *oauthtest.Issuer, keys string) *fixture {
	t.Parallel()
	endpoint := httptest.NewTLSServer(issuer)
	t.Cleanup(endpoint.Close)
	f := start(t, setup{handler: issuer.API, credential: fmt.Sprintf(
		`{oauth2: {token_url: %q, client_id: %s, client_secret: "secret:client", %s}}`, endpoint.URL, oauthtest.ClientID, keys)})
	must.Get(f.Owner.SetSecret(t.Context(), "client", oauthtest.ClientSecret))
	must.Get(f.Owner.SetSecret(t.Context(), "refresh", oauthtest.FirstRefresh))
	f.renew()
	return f
}

// renew gives the client a task that is new by the server's clock.
func (f *fixture) renew() { f.as("api.*") }

func (f *fixture) expire(issuer *oauthtest.Issuer) {
	issuer.Expire()
	f.Advance(time.Hour)
	f.renew()
}

func TestTwentyRequestsAtExpiryMakeOneRefresh(t *testing.T) {
	issuer := &oauthtest.Issuer{}
	var hold atomic.Pointer[func()]
	issuer.Before = func() {
		if wait := hold.Load(); wait != nil {
			(*wait)()
		}
	}
	f := startOAuth(t, issuer, refreshing)
	first := f.passes(f.send("GET", "/a", ""))
	equal(t, "the credential's name", f.action(first.Response).Credential, "refresh")
	if strings.Trim(first.text, "*") != "" || !f.outcome(first.Response).Masked {
		t.Errorf("the access token came back as %q", first.text)
	}

	f.expire(issuer)
	// The refresh ends only when all 20 have been allowed, and so are waiting for it.
	hold.Store(new(func() {
		for end := time.Now().Add(forever); must.Get(f.Owner.Status(t.Context())).Streams < 20 && time.Now().Before(end); {
			time.Sleep(5 * time.Millisecond)
		}
	}))
	var requests sync.WaitGroup
	for range 20 {
		requests.Go(func() {
			if resp, err := f.client.Do(f.request("GET", "/a", nil)); err != nil || resp.Body.Close() != nil || resp.StatusCode != 200 {
				t.Errorf("got %v, %v", resp, err)
			}
		})
	}
	requests.Wait()
	hold.Store(nil)
	equal(t, "calls for a token", issuer.Calls(), 2)

	f.Restart()
	f.renew()
	f.passes(f.send("GET", "/a", ""))
	equal(t, "calls after a restart", issuer.Calls(), 2)
	f.expire(issuer)
	f.passes(f.send("GET", "/a", ""))
	equal(t, "calls after the next expiry", issuer.Calls(), 3)

	for _, file := range must.Get(filepath.Glob(filepath.Join(string(f.Home), "*"))) {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte("planted-")) {
			t.Errorf("%s holds a token in the clear", file)
		}
	}
	equal(t, "a token is in the log", strings.Contains(f.Log(), "planted-"), false)
}

func TestARefreshOutlivesItsRequestAndAFailingStore(t *testing.T) {
	for name, fault := range map[string]ledgertest.Fault{"none": ledgertest.None, "lost": ledgertest.Lost, "stored": ledgertest.Stored} {
		t.Run(name, func(t *testing.T) {
			issuer := &oauthtest.Issuer{}
			f := startOAuth(t, issuer, refreshing)
			ctx, hangUp := context.WithCancel(t.Context())
			gone := make(chan struct{})
			issuer.Before = sync.OnceFunc(func() { hangUp(); <-gone; f.Faults.Set(fault) })
			if resp, err := f.client.Do(f.request("GET", "/a", nil).WithContext(ctx)); err == nil {
				t.Fatal(resp.Status, resp.Body.Close())
			}
			f.eventually("the request's end", func() bool { return must.Get(f.Owner.Status(t.Context())).Streams == 0 })
			close(gone)
			f.eventually("the refresh", func() bool { return issuer.Calls() == 1 })
			time.Sleep(300 * time.Millisecond) // gives the write time to fail; the test holds either way
			f.Faults.Set(ledgertest.None)
			f.Restart()
			f.expire(issuer)
			f.passes(f.send("GET", "/a", ""))
			equal(t, "calls for a token", issuer.Calls(), 2)
		})
	}
}

func TestClientCredentials(t *testing.T) {
	for _, style := range []string{"basic", "body"} {
		t.Run(style, func(t *testing.T) {
			issuer := &oauthtest.Issuer{InBody: style == "body"}
			f := startOAuth(t, issuer, "scopes: [events.read, events.write], client_auth: "+style)
			f.passes(f.send("GET", "/a", "", "Authorization", "Bearer mine"))
			f.passes(f.send("GET", "/a", ""))
			equal(t, "calls for a token", issuer.Calls(), 1)

			// A token that is revoked early costs one request.
			issuer.Expire()
			f.Advance(time.Minute)
			equal(t, "the status", f.send("GET", "/a", "").StatusCode, http.StatusUnauthorized)
			f.passes(f.send("GET", "/a", ""))
			equal(t, "calls for a token", issuer.Calls(), 2)
		})
	}
}

func TestARefusedRefreshSaysWhatToDoAndQuotesNoSecret(t *testing.T) {
	issuer := &oauthtest.Issuer{}
	f := startOAuth(t, issuer, refreshing)
	must.Get(f.Owner.SetSecret(t.Context(), "refresh", "planted-but-spent"))
	began := time.Now()
	for range 5 {
		a := f.send("GET", "/a", "")
		if f.refused(a, 503, "credential_unavailable"); !strings.Contains(a.text, "invalid_grant: the refresh token is spent") || strings.Contains(a.text+f.Log(), "planted") {
			t.Errorf("got %s", a.text)
		}
	}
	if most := 1 + int(time.Since(began)/(5*time.Second)); issuer.Calls() > most || len(f.seen()) > 0 {
		t.Errorf("%d calls for a token, and %d requests upstream", issuer.Calls(), len(f.seen()))
	}
}

func TestATokenEndpointsRedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	var location string
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, location, http.StatusTemporaryRedirect)
	}))
	defer endpoint.Close()
	f := start(t, setup{credential: fmt.Sprintf(`{oauth2: {token_url: %q, client_id: a, refresh_token: "secret:api-key"}}`, endpoint.URL)})
	location = f.mock.URL
	f.refused(f.send("GET", "/a", ""), 503, "credential_unavailable")
	equal(t, "requests at the other host", len(f.seen()), 0)
}
