package identity_test

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// A portal is a company whose console signs people in with its issuer.
type portal struct {
	*company
	who atomic.Pointer[claims]
}

func newPortal(t *testing.T, secret string) *portal {
	p := &portal{company: newCompany(t)}
	p.who.Store(&claims{"email": "ana@acme.example", "groups": "oncall"})
	p.issuer.SignsIn(secret, func() claims { return *p.who.Load() })
	client := "{client_id: console}"
	if secret != "" {
		client = `{client_id: console, client_secret: "secret:sso"}`
		must.Get(p.Owner.SetSecret(t.Context(), "sso", secret))
	}
	p.config = strings.Replace(p.config, "    principals:", "    console: "+client+"\n    principals:", 1)
	p.WriteConfig(p.config)
	must.Get(0, p.Node.Reload())
	return p
}

func (p *portal) browser() *http.Client { return &http.Client{Jar: must.Get(cookiejar.New(nil))} }

// visit returns the page that an address ends at, and that page's own address.
func (p *portal) visit(b *http.Client, address string, status int, says string) (string, string) {
	p.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = p.Node.ConsoleURL() + address
	}
	resp := must.Get(b.Get(address))
	defer resp.Body.Close()
	page := html.UnescapeString(string(must.Get(io.ReadAll(resp.Body))))
	if resp.StatusCode != status || !strings.Contains(page, says) {
		p.t.Fatalf("%s: got %d, want %d and %q in:\n%s", address, resp.StatusCode, status, says, page)
	}
	return page, resp.Request.URL.String()
}

// callback returns the address that the issuer sends a browser back to.
func (p *portal) callback(b *http.Client) (address string) {
	stopping := *b
	stopping.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		if address = r.URL.String(); strings.Contains(r.URL.Path, "callback") {
			return http.ErrUseLastResponse
		}
		return nil
	}
	p.visit(&stopping, "/signin/sso", 302, "")
	return address
}

func TestTheConsoleSignsInWithAnIssuer(t *testing.T) {
	for name, secret := range map[string]string{"a public client": "", "a client with a secret": "client-secret"} {
		t.Run(name, func(t *testing.T) {
			p := newPortal(t, secret)
			b, task := p.browser(), "/tasks/"+p.Open("web.read").TaskID
			page, _ := p.visit(b, task, 401, "Sign in with sso")
			_, at := p.visit(b, regexp.MustCompile(`href="([^"]*/signin/sso[^"]*)"`).FindStringSubmatch(page)[1], 200, "user:ana@acme.example")
			equal(t, "where it ends", at, p.Node.ConsoleURL()+task)

			p.WriteConfig(strings.Replace(p.config, "[oncall, sre]", "sre", 1))
			must.Get(0, p.Node.Reload())
			p.visit(b, task, 404, "")
			p.visit(b, "/", 200, "user:ana@acme.example")
			must.Get(p.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: "user:ana@acme.example", Reason: "test"}))
			p.visit(b, "/", 401, "revoked")
			p.visit(b, "/signin/sso", 403, "revoked")
		})
	}
}

func TestSignInsThatAreRefused(t *testing.T) {
	p := newPortal(t, "client-secret")
	victim, other := p.browser(), p.browser()
	foreign := p.callback(other)
	p.visit(victim, foreign, 401, "not begun in this browser")
	own := must.Get(url.Parse(p.callback(victim)))
	p.visit(victim, foreign, 401, "not begun in this browser")
	// Another browser's code under this one's state fails on PKCE.
	own.RawQuery = url.Values{"state": own.Query()["state"], "code": must.Get(url.Parse(foreign)).Query()["code"]}.Encode()
	p.visit(victim, own.String(), 401, "start again")
	p.visit(victim, "/signin/nobody", 401, "issuer of that name")

	for says, who := range map[string]claims{
		"access_denied":        nil,
		"not for this sign-in": {"email": "ana@acme.example", "nonce": "another"},
		"is not for this":      {"email": "ana@acme.example", "azp": "another"},
		"audience":             {"email": "ana@acme.example", "aud": "zanjir"},
	} {
		p.who.Store(&who)
		p.visit(victim, "/signin/sso", 401, says)
	}
	p.who.Store(&claims{"email": "ana@elsewhere.example"})
	p.visit(victim, "/signin/sso", 403, "no rule")
	p.visit(victim, "/", 401, "")

	p.who.Store(&ana)
	_, at := p.visit(other, "/signin/sso?next=//127.0.0.1:1/", 404, "")
	if !strings.HasPrefix(at, p.Node.ConsoleURL()+"/") {
		t.Errorf("the sign-in ended at %s", at)
	}
	must.Get(p.Owner.SetSecret(t.Context(), "sso", "wrong"))
	p.visit(victim, "/signin/sso", 503, "no denial")
}

func TestALinkCarriesTheLoginThatMadeIt(t *testing.T) {
	p := newPortal(t, "")
	b := p.browser()
	code := must.Get(url.Parse(must.Get(p.as(ana).ConsoleLink(t.Context(), zanjir.ConsoleLinkRequest{})).URL)).Query()
	must.Get(b.PostForm(p.Node.ConsoleURL()+"/signin", code)).Body.Close()
	p.visit(b, "/", 200, "user:ana@acme.example")
	p.WriteConfig("")
	must.Get(0, p.Node.Reload())
	p.visit(b, "/", 401, "rules under oidc have changed")
}

func TestAnEmailMayComeFromUserInfo(t *testing.T) {
	p := newPortal(t, "")
	var info atomic.Pointer[claims]
	p.issuer.Mux.HandleFunc("GET /userinfo", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer for-userinfo" {
			_ = json.NewEncoder(w).Encode(info.Load())
		}
	})
	signIn := func(token, userInfo claims, status int, says string) {
		t.Helper()
		p.who.Store(&token)
		userInfo["email"] = "ana@acme.example"
		info.Store(&userInfo)
		p.visit(p.browser(), "/signin/sso", status, says)
	}
	signIn(claims{}, claims{"sub": "subject-1"}, 200, "user:ana@acme.example")
	signIn(claims{}, claims{"sub": "subject-2"}, 401, "another user")
	signIn(claims{"email_verified": true}, claims{"sub": "subject-1", "email_verified": false}, 403, "no rule")
	signIn(claims{"xms_edov": false}, claims{"sub": "subject-1", "xms_edov": true}, 403, "no rule")
}
