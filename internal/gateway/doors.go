package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	basePrefix  = "/s/"
	tokenHeader = "Zanjir-Token"
	stepHeader  = "Zanjir-Step"
)

// proxyLogin returns the proxy password, and the proxy user if it is a step's id.
func proxyLogin(h http.Header) (token, step string) {
	user, token, _ := (&http.Request{Header: http.Header{"Authorization": h["Proxy-Authorization"]}}).BasicAuth()
	if strings.HasPrefix(user, string(task.StepPrefix)) {
		step = user
	}
	return token, step
}

// serveProxied is the forward proxy, for a request whose URL is absolute.
func (g *Gateway) serveProxied(w http.ResponseWriter, r *http.Request, token, step string, doorRefusal *refusal.Error) {
	if own := r.Header.Get(tokenHeader); own != "" && own != token {
		// The proxy user's step belongs to the grant that is being replaced.
		token = own
		step = ""
	}
	holder, err := g.Identity.Holder(r.Context(), token)
	if err != nil {
		g.refuse(w, err, true)
		return
	}
	holder.PresentFor(r, token, r.URL)
	g.serve(w, r, arrival{holder: holder, step: step, egress: g.currentEgress(), doorRefusal: doorRefusal})
}

// serveBase is the base URL: /s/SERVICE/… stands for the service's own URL.
func (g *Gateway) serveBase(w http.ResponseWriter, r *http.Request) {
	a := arrival{egress: g.currentEgress()}
	path := strings.TrimPrefix(cmp.Or(r.URL.RawPath, r.URL.EscapedPath()), basePrefix)
	name, _, _ := strings.Cut(path, "/")
	service, known := a.egress.catalog.Service(name)
	var err error
	if a.holder, err = g.holder(r, service); err != nil {
		g.refuse(w, err, false)
		return
	}
	if !known || service.URL == nil {
		a.doorRefusal = refusal.New(refusal.NoRoute, "there is no service %.60q with a base URL: `zanjir service list` lists them", name)
		g.serveUnrouted(w, r, a)
		return
	}
	u := &url.URL{Scheme: service.URL.Scheme, Host: service.URL.Host, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
	u.RawPath = cmp.Or(strings.TrimSuffix(service.URL.EscapedPath(), "/")+path[len(name):], "/")
	// Both parts have been unescaped before, so this cannot fail.
	u.Path, _ = url.PathUnescape(u.RawPath)
	r.URL = u
	r.Host = u.Host
	g.serve(w, r, a)
}
