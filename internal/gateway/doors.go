package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

const (
	basePrefix  = "/s/"
	tokenHeader = "Zanjir-Token"
	stepHeader  = "Zanjir-Step"
)

// A proxyLogin is how a connection came to the proxy: with the request itself, or with a CONNECT.
type proxyLogin struct {
	token, step string
	header      http.Header
}

// loginOf returns the proxy password as the token, and the proxy user if it is a step's id.
func loginOf(h http.Header) proxyLogin {
	user, password, _ := (&http.Request{Header: http.Header{"Authorization": h["Proxy-Authorization"]}}).BasicAuth()
	login := proxyLogin{token: password, header: h}
	if strings.HasPrefix(user, string(task.StepPrefix)) {
		login.step = user
	}
	return login
}

// orOwn returns the login as a request's own token, if it has one, replaces it.
func (login proxyLogin) orOwn(h http.Header) proxyLogin {
	if own := h.Get(tokenHeader); own != "" && own != login.token {
		login.token = own
		// The proxy user's step belongs to the grant that is being replaced.
		login.step = ""
	}
	return login
}

// serveProxied is the forward proxy, for a request whose URL is absolute.
func (g *Gateway) serveProxied(w http.ResponseWriter, r *http.Request, login proxyLogin, doorRefusal *refusal.Error) {
	login = login.orOwn(r.Header)
	holder, err := g.Identity.Holder(r.Context(), login.token)
	if err != nil {
		g.refuse(w, err, true)
		return
	}
	holder.PresentFor(r, login.token, r.URL)
	g.serve(&inbound{
		w: w, r: r, holder: holder, step: login.step, egress: g.currentEgress(),
		proxyHeader: login.header, doorRefusal: doorRefusal,
	})
}

// serveBase is the base URL: /s/SERVICE/… stands for the service's own URL.
func (g *Gateway) serveBase(w http.ResponseWriter, r *http.Request) {
	in := &inbound{w: w, r: r, egress: g.currentEgress()}
	path := strings.TrimPrefix(cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), basePrefix)
	name, _, _ := strings.Cut(path, "/")
	service, known := in.egress.config.Service(name)
	var err error
	if in.holder, err = g.holder(r, service); err != nil {
		g.refuse(w, err, false)
		return
	}
	if !known || service.URL == nil {
		in.doorRefusal = refusal.New(refusal.NoRoute, "there is no service %.60q with a base URL: `zanjir service list` lists them", name)
		r.URL.Host = ""
		g.serve(in)
		return
	}
	u := &url.URL{Scheme: service.URL.Scheme, Host: service.URL.Host, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
	u.RawPath = cmp.Or(strings.TrimSuffix(service.URL.EscapedPath(), "/")+path[len(name):], "/")
	// Both parts have been unescaped before, so this cannot fail.
	u.Path, _ = url.PathUnescape(u.RawPath)
	r.URL = u
	r.Host = u.Host
	g.serve(in)
}

// holder authenticates the caller at the base URL or the MCP door. service is nil if it is unknown.
func (g *Gateway) holder(r *http.Request, service *catalog.Service) (identity.Holder, error) {
	presented := r.Header.Get(tokenHeader)
	bearer := identity.Bearer(r.Header)
	if presented == "" && token.In(bearer) {
		presented = bearer
	}
	if presented == "" && service != nil && service.Credential != nil {
		presented = service.Credential.Presented(r)
	}
	h, err := g.Identity.Holder(r.Context(), presented)
	h.Present(r, presented)
	if bearer == presented {
		r.Header.Del("Authorization")
	}
	return h, err
}
