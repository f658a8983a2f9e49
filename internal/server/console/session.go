package console

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// SignInLink returns the address at which a link's code is used. The visitor
// arrives at the answer to a search, if one is given.
func (c *Console) SignInLink(code, search string) string {
	return link(c.URL.String()+"/signin", url.Values{}, "code", code, "q", search)
}

// askSignIn spends nothing, since chat programs and browsers fetch links unasked.
func (c *Console) askSignIn(v *visit) error {
	if v.Param("code") == "" {
		return v.redirect("/")
	}
	v.Title = "Sign in"
	return v.show("signin", v)
}

func (c *Console) signIn(v *visit) error {
	caller, err := c.Identity.UseLink(v.r.Context(), v.Param("code"))
	if err == nil {
		err = c.startSession(v, caller)
	}
	if err != nil && c.authenticate(v) != nil {
		return err
	}
	if err != nil {
		// The link may have been another principal's, so the visitor must hear whose session this is.
		v.Title = "Still signed in"
		return v.show("spent", struct {
			*visit
			Why string
		}{v, problem.From(err, c.Log).Detail})
	}
	return v.redirect(link("/search", url.Values{}, "q", v.Param("q")))
}

// startSession signs the browser in as a caller who has proved who it is.
func (c *Console) startSession(v *visit, caller identity.Caller) error {
	session, err := c.Identity.NewSession(v.r.Context(), caller)
	if err != nil {
		return err
	}
	// Only a session shows that a base is the browser's own, and not one that a link gave it.
	if c.authenticate(v) != nil {
		v.Base = newBase(v.r)
	}
	c.setCookie(v, session, int(identity.SessionLife.Seconds()))
	return nil
}

// Wanted returns the page to come back to after signing in, or "".
func (v *visit) Wanted() string {
	if v.r.Method != http.MethodGet || strings.HasPrefix(v.r.URL.Path, "/signin") {
		return ""
	}
	return v.r.URL.RequestURI()
}

func (c *Console) setCookie(v *visit, value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: c.cookie, Value: value, Path: v.Base + "/", MaxAge: seconds, HttpOnly: true,
		// Lax, so that a link in an alert opens its page.
		SameSite: http.SameSiteLaxMode,
		Secure:   v.r.TLS != nil || c.URL.Scheme == "https" && !strings.HasPrefix(v.r.Header.Get("Origin"), "http:"),
	})
}

// errNoSession is not worth a word on the page that says how to sign in.
var errNoSession = refusal.New(refusal.Unauthenticated, "")

func (c *Console) authenticate(v *visit) error {
	cookie, err := v.r.Cookie(c.cookie)
	if err != nil {
		return errNoSession
	}
	v.Caller, err = c.Identity.Session(v.r.Context(), cookie.Value)
	return err
}

func (c *Console) signOut(v *visit) error {
	cookie, _ := v.r.Cookie(c.cookie)
	if err := c.Identity.EndSession(v.r.Context(), cookie.Value); err != nil {
		return err
	}
	c.setCookie(v, "", -1)
	return v.redirect("/")
}
