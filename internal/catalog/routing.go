package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// UnroutedScope ends the name of the scope of a service's requests that no route takes.
const UnroutedScope = ".unrouted"

// route classifies a request under a site. p is the reading of its whole path.
func (c *Catalog) route(call *Call, r *http.Request, at *site, p reading) *refusal.Error {
	s := call.Service
	if s.MCP != nil {
		return routeMCP(call)
	}
	if r.Method != strings.ToUpper(r.Method) {
		return ambiguous("the method is not in upper case, and servers differ on whether that matters: write it in upper case")
	}
	below := p.within(at)
	if len(below.exact) == 0 {
		below.exact = append(below.exact, "")
	}
	v := at.routes.verb(r.Method)
	found := at.routes.exact.find(v, below.exact)
	var refused *refusal.Error
	if found == nil || found.Scope == NoScope {
		why := fmt.Sprintf("the service %s has no route for this method and path", s.Name)
		// Another spelling of a route must not pass by that route's scope, nor TRACE echo the credential.
		if found != nil || !v.wild || at.mayRoute(r.Method, p) {
			return refusal.New(refusal.NoRoute, "%s: `zanjir scopes %s` lists its routes", why, s.Name)
		}
		refused = cmp.Or(call.unrouted(r, why), checkOverrides(r), c.watchForm(r, mediumOf(r), watch{override: true}))
	} else if other := at.routes.rival(found, v, at.below(call.Path), below); other != nil {
		return ambiguous("the path matches %s, but the upstream may take it for %s: spell it as the route does", found, other)
	} else {
		refused = c.apply(call, r, found, below.exact)
	}
	if refused != nil {
		return refused
	}
	if refused := c.checkAWS(call, r, at); refused != nil {
		return refused
	}
	call.send(c, r, at)
	return nil
}

// apply gives a call the scope and fields of its route.
func (c *Catalog) apply(call *Call, r *http.Request, rt *Route, segments []string) *refusal.Error {
	call.route = rt
	call.ModelAPI = rt.ModelAPI
	if rt.choice == nil {
		call.Scope = rt.Scope
	}
	call.addParameters(rt, segments)
	if refused := cmp.Or(call.Service.normalizeNames(call.Fields), checkOverrides(r)); refused != nil {
		return refused
	}
	if refused := c.readFields(call, rt, r); refused != nil {
		return refused
	}
	if rt.choice != nil {
		if refused := c.choose(call, rt, r); refused != nil {
			return refused
		}
	}
	// The gateway itself declines a model's WebSocket, so that each model call is a request.
	if call.Upgrades && !rt.WebSocket && rt.ModelAPI == "" {
		return refusal.New(refusal.NoRoute, "the route %s of the service %s takes no upgrade, after which "+
			"anything could be sent: to allow a WebSocket, give the route websocket: true", rt, call.Service.Name)
	}
	if rt.isModelRequest(r) {
		return call.judgeHosted(r)
	}
	return nil
}

func (call *Call) addParameters(rt *Route, segments []string) {
	if n := len(rt.parameters) + len(rt.query) + len(rt.body) + len(rt.header); n > 0 {
		var texts [usualDepth]string
		values := make([]permission.Value, len(rt.parameters))
		call.Fields = make(permission.Fields, 0, n)
		for i, text := range rt.values(texts[:0], segments) {
			values[i].Text = text
			if name := rt.parameters[i]; name != rt.slot {
				call.Fields = append(call.Fields, permission.Field{Name: name, Values: values[i : i+1 : i+1]})
			}
		}
	}
	if at := rt.site; at != nil && at.subdomain != "" {
		labels := call.Target[:strings.LastIndex(call.Target, "."+at.origin.host)]
		call.Fields = append(call.Fields, permission.Text(at.subdomain, labels))
	}
}

// unrouted gives a call the scope of what its service does not know.
func (call *Call) unrouted(r *http.Request, why string) *refusal.Error {
	name := call.Service.Name
	if call.Upgrades {
		return refusal.New(refusal.NoRoute, "%s: an upgrade needs a route with websocket: true", why)
	}
	call.Scope = name + UnroutedScope
	call.Fields = permission.Fields{
		permission.Text("method", r.Method), permission.Text("path", strings.ToValidUTF8(webPath(call.Path), "\uFFFD")),
	}
	call.Unread = nil
	call.Unrouted = refusal.New(refusal.NoRoute, "%s: `zanjir scopes %s` lists its routes, "+
		"and the scope %s lets such a request pass", why, name, call.Scope)
	return nil
}

// reserveSlot keeps a parameter for the credential, if the route has one of that name.
func (r *Route) reserveSlot(parameter string) error {
	i := slices.Index(r.parameters, parameter)
	if i < 0 {
		return nil
	}
	r.slot = parameter
	first := slices.IndexFunc(r.parts, func(p part) bool { return !p.literal() })
	if i > 0 || len(r.parts[first]) != 2 || r.Bare {
		return errors.New("the parameter that the credential fills is the route's first, and the only one in its segment")
	}
	return nil
}

// send says where a call goes. What the agent put in the credential's place in the path is dropped.
func (call *Call) send(c *Catalog, r *http.Request, at *site) {
	s := call.Service
	to := &url.URL{Scheme: at.origin.scheme, Host: call.Target}
	moved := at == &s.site && s.Upstream != s.URL
	if moved {
		to = s.Upstream
	}
	locate := func(path string) *url.URL {
		if moved {
			path = cmp.Or(s.upstreamPath+at.below(path), "/")
		}
		return c.upstreamURL(to.Scheme, to.Host, path, r.URL)
	}
	if rt := call.route; rt != nil && rt.slot != "" {
		first := slices.IndexFunc(rt.parts, func(p part) bool { return !p.literal() })
		sent := strings.Split(call.Path, "/")
		filled := func(escaped string) string {
			sent[1+len(at.base)+first] = url.PathEscape(rt.parts[first][0]) + escaped + url.PathEscape(rt.parts[first][1])
			return strings.Join(sent, "/")
		}
		call.fill = func(secret string) *url.URL { return locate(filled(url.PathEscape(secret))) }
		call.Path = filled("{" + rt.slot + "}")
		r.URL.RawPath = call.Path
		r.URL.Path = unescape(call.Path, nil)
	}
	call.Upstream = locate(call.Path)
}

// Credential returns the credential that goes with a call, or nil.
func (call *Call) Credential() *credential.Spec {
	switch {
	case call.Service == nil || call.Service.Credential == nil || call.route != nil && call.route.Bare:
		return nil
	case call.route != nil && call.route.awsAPI() != "":
		return call.Service.Credential.SigningAs(call.route.awsAPI())
	}
	return call.Service.Credential
}

// UpstreamWith returns Upstream with a secret in the parameter that the credential fills, if there is one.
func (call *Call) UpstreamWith(secret string) *url.URL {
	if call.fill == nil {
		return call.Upstream
	}
	return call.fill(secret)
}
