// Package console is the web pages. Like the API it has no rule of its own: what
// a caller may see is decided in query, and what it may do in authority.
//
//   - Every page but the sign-in needs a session, and GET changes no task.
//   - A request must name this server in Host, and a write must come from its own pages.
//   - A page is whole without script. It loads nothing but this package's files.
//   - What an agent wrote is only ever text.
package console

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/gateway/quota"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/server/account"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	maxForm = 1 << 20
)

// Options are the parts that the console is made of.
type Options struct {
	Authority *authority.Authority
	Query     *query.Reader
	Identity  *identity.Authenticator
	Notary    *notary.Notary
	Quota     *quota.Node
	// URL is where browsers reach the console.
	URL *url.URL
	Now func() time.Time
	Log *slog.Logger
}

// A Console is an http.Handler.
type Console struct {
	Options
	mux     http.ServeMux
	origins http.CrossOriginProtection
	// began is when the ledger's history does.
	began  time.Time
	cookie string
}

type handler func(*Console, *visit) error

// private lists the routes that need a session.
var private = map[string]handler{
	"GET /{$}":                 (*Console).overview,
	"GET /search":              (*Console).search,
	"GET /tasks":               (*Console).tasks,
	"GET /tasks/{id}":          (*Console).task,
	"GET /tasks/{id}/evidence": (*Console).evidence,
	"GET /principals/{name}":   (*Console).tasks,
	"GET /hosts":               (*Console).hosts,
	"GET /actions":             (*Console).actions,
	"GET /actions/{id}":        (*Console).action,
	"GET /revoke/{subject}":    (*Console).askRevoke,
	"POST /revoke/{subject}":   (*Console).revoke,
	"GET /blocks":              (*Console).blocks,
	"GET /block":               (*Console).askBlock,
	"POST /block":              (*Console).block,
	"POST /blocks/{id}/lift":   (*Console).unblock,
	"GET /approvals":           (*Console).approvals,
	"GET /approvals/{id}":      (*Console).approval,
	"POST /approvals/{id}":     (*Console).answer,
	"POST /signout":            (*Console).signOut,
	"/": func(*Console, *visit) error {
		return refusal.New(refusal.NotFound, "there is no page at this address: try the search box")
	},
}

// endings are the routes that draw on the node's reserve.
var endings = []string{"GET /revoke/{subject}", "POST /revoke/{subject}", "POST /block"}

// New returns the console.
func New(ctx context.Context, o Options) (*Console, error) {
	began, err := o.Query.Began(ctx)
	if err != nil {
		return nil, err
	}
	// Ports share cookies. The nodes of one ledger agree on this name, and two ledgers differ.
	c := &Console{Options: o, began: began, cookie: "zanjir_" + task.HashOf(began.String()).String()[:8]}
	for pattern, h := range private {
		c.handle(pattern, func(c *Console, v *visit) error {
			if base := referringBase(v.r); base != "" {
				http.Redirect(v.w, v.r, base+v.r.URL.RequestURI(), http.StatusTemporaryRedirect)
				return nil
			}
			if err := c.authenticate(v); err != nil {
				return err
			}
			call, err := account.Open(v.r.Context(), c.Quota, v.Caller, slices.Contains(endings, pattern))
			if err != nil {
				return err
			}
			defer call.Release()
			v.r = v.r.WithContext(call.Context)
			c.countPending(v)
			return h(c, v)
		})
	}
	c.handle("GET /signin", (*Console).askSignIn)
	c.handle("POST /signin", (*Console).signIn)
	c.handle("GET /signin/{issuer}", (*Console).beginSignIn)
	c.handle("GET /signin/{issuer}/callback", (*Console).finishSignIn)
	c.mux.HandleFunc("GET /static/{file}", serveStatic)
	return c, nil
}

// A visit is one request, with what every page shows around its own part.
type visit struct {
	w http.ResponseWriter
	r *http.Request

	// Base is the path below which this browser's session holds.
	Base   string
	Caller identity.Caller
	Now    time.Time
	// Section is the tab that is lit, and Search the text in the search box.
	Title, Section, Search string
	// Pending counts the approvals that wait, or is "" for none.
	Pending string
	// Live pages keep themselves up to date.
	Live bool
	// Blocks are those in force that concern the page.
	Blocks []zanjir.Block
	// Since and Until are the page's span of time as it was read, and Mistake is what is wrong with a filter.
	Since, Until time.Time
	Mistake      *zanjir.Error
}

func (c *Console) handle(pattern string, h handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := &visit{w: w, r: r, Base: baseOf(r), Now: c.Now()}
		form, err := account.ReserveForm(c.Quota, r, maxForm)
		defer form.Release()
		if err == nil {
			err = c.admit(v)
		}
		if err == nil {
			err = h(c, v)
		}
		if err != nil {
			c.fail(v, err)
		}
	})
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	http.StripPrefix(baseOf(r), &c.mux).ServeHTTP(w, r)
}

// admit refuses what another site could make a browser send, and reads the form.
func (c *Console) admit(v *visit) error {
	// Only a name that someone else controls can be pointed at this server.
	host := (&url.URL{Host: v.r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" && !strings.EqualFold(host, c.URL.Hostname()) {
		return refusal.New(refusal.Forbidden,
			"this console does not answer to the name %.100q: give its address to `zanjir serve --console-url`", host)
	}
	if c.origins.Check(v.r) != nil {
		return refusal.New(refusal.Forbidden,
			"this form was sent from another site, so nothing was done: open the console itself and try again")
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxForm)
	if v.r.ParseForm() != nil {
		return refusal.New(refusal.InvalidRequest,
			"the address or the form is malformed, or longer than %d MiB: check that the link is whole", maxForm>>20)
	}
	return nil
}

// Param returns a parameter of the address or the form.
func (v *visit) Param(name string) string { return strings.TrimSpace(v.r.FormValue(name)) }

// With returns this page's address with parameters changed, given as name and value in turn.
func (v *visit) With(pairs ...string) string {
	return link(v.r.URL.EscapedPath(), v.r.URL.Query(), pairs...)
}

// link drops the parameters whose value is empty.
func link(path string, q url.Values, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		q.Set(pairs[i], pairs[i+1])
	}
	for name := range q {
		if q.Get(name) == "" {
			q.Del(name)
		}
	}
	return strings.TrimSuffix(path+"?"+q.Encode(), "?")
}

// redirect leads to a page of the console.
func (v *visit) redirect(page string) error {
	http.Redirect(v.w, v.r, v.Base+page, http.StatusSeeOther)
	return nil
}
