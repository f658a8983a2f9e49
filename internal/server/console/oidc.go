package console

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/refusal"
)

// An issuerLink begins a sign-in with one issuer.
type issuerLink struct{ Name, URL string }

// issuerLinks are absolute, since the issuer sends the browser back to c.URL, and
// only a cookie that was set there comes with it.
func (c *Console) issuerLinks(v *visit) (links []issuerLink) {
	for _, p := range c.Identity.Providers() {
		if p.Console != nil {
			links = append(links, issuerLink{p.Name, link(c.URL.String()+"/signin/"+p.Name, url.Values{}, "next", v.Wanted())})
		}
	}
	return links
}

// signInWith gives each issuer its own way back, so that none can answer for another.
func (c *Console) signInWith(v *visit, secret string) (oidc.SignIn, error) {
	for _, p := range c.Identity.Providers() {
		if p.Console != nil && p.Name == v.r.PathValue("issuer") {
			return oidc.SignIn{Provider: p, RedirectURL: c.URL.String() + "/signin/" + p.Name + "/callback", Secret: secret}, nil
		}
	}
	return oidc.SignIn{}, refusal.New(refusal.Unauthenticated, "no issuer of that name under oidc has a console setting")
}

// pending is the cookie that ties an issuer's answer to the browser that asked.
func (c *Console) pending(value string, seconds int) *http.Cookie {
	return &http.Cookie{
		Name: c.cookie + "_signin", Value: value, Path: "/signin/", MaxAge: seconds,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: c.URL.Scheme == "https",
	}
}

func (c *Console) beginSignIn(v *visit) error {
	s, err := c.signInWith(v, rand.Text())
	if err != nil {
		return err
	}
	to, err := c.Identity.Verifier.Begin(v.r.Context(), s)
	if err != nil {
		return err
	}
	kept := url.Values{"secret": {s.Secret}}
	// Browsers drop a cookie of 4 KiB.
	if next := v.Param("next"); len(next) <= 1024 {
		kept.Set("next", next)
	}
	http.SetCookie(v.w, c.pending(kept.Encode(), int(identity.LinkLife.Seconds())))
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

func (c *Console) finishSignIn(v *visit) error {
	var kept url.Values
	if cookie, err := v.r.Cookie(c.pending("", 0).Name); err == nil {
		kept, _ = url.ParseQuery(cookie.Value)
	}
	s, err := c.signInWith(v, kept.Get("secret"))
	if err != nil {
		return err
	} else if s.Secret == "" || subtle.ConstantTimeCompare([]byte(v.Param("state")), []byte(s.State())) == 0 {
		return refusal.New(refusal.Unauthenticated,
			"this sign-in was not begun in this browser, or is more than %.0f minutes old: start again", identity.LinkLife.Minutes())
	}
	http.SetCookie(v.w, c.pending("", -1))
	if v.Param("code") == "" {
		return refusal.New(refusal.Unauthenticated, "%s did not sign you in: %.300s", s.Provider.Issuer,
			cmp.Or(v.Param("error_description"), v.Param("error"), "it gave no reason"))
	}
	login, err := c.Identity.Verifier.Finish(v.r.Context(), s, v.Param("code"))
	if err != nil {
		return err
	}
	caller, err := c.Identity.Admit(v.r.Context(), login)
	if err == nil {
		err = c.startSession(v, caller)
	}
	if err != nil {
		return err
	}
	// With the console's own address before it, no path leads to another site.
	next := c.URL.String() + v.Base + "/" + strings.TrimPrefix(kept.Get("next"), "/")
	http.Redirect(v.w, v.r, next, http.StatusSeeOther)
	return nil
}
