package catalog

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/task/permission"
)

var serviceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

func (d *decoder) services(c *Catalog, n *node) {
	for _, p := range d.pairs(n) {
		definition, base := d.withPreset(p.key.text, p.value)
		n.pair(p.key.text).value = definition
		p.value = definition
		s := d.service(p.key, p.value)
		if d.err != nil {
			return
		}
		s.preset = base
		c.services = append(c.services, s)
		if s.MCP != nil {
			c.scopes = append(c.scopes, d.tools(s, p.value.get("tools"))...)
		}
		if s.URL == nil {
			continue
		}
		for _, other := range c.hosts[s.origin.host] {
			if other.origin == s.origin && slices.Equal(other.looseBase, s.looseBase) {
				d.fail(cmp.Or(p.value.get("url"), p.value.get("mcp"), p.key), "the service %s at %s has this url too: give each its own path, or join their routes", other.Name, n.pair(other.Name).key.at)
			}
		}
		c.hosts[s.origin.host] = append(c.hosts[s.origin.host], s)
		c.scopes = append(c.scopes, d.routes(s, p.value.get("routes"))...)
	}
	slices.SortFunc(c.services, func(a, b *Service) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(c.scopes, func(a, b Scope) int { return strings.Compare(a.Name, b.Name) })
	for _, services := range c.hosts {
		slices.SortFunc(services, func(a, b *Service) int { return cmp.Or(len(b.base)-len(a.base), strings.Compare(a.Name, b.Name)) })
	}
	d.hops(c, n)
}

func (d *decoder) service(name, n *node) *Service {
	if !serviceName.MatchString(name.text) {
		d.fail(name, "a service's name has up to 64 letters, digits, _ and -, as it begins the names of its scopes")
	} else if name.text == web {
		d.fail(name, "web names the built-in scopes: give the service another name")
	}
	d.keys(n, "preset", "url", "upstream", "credential", "placeholder_env", "attribution", "routes", "mcp", "tools", "hop")
	s := &Service{Name: name.text, Credential: d.credential(n)}
	if n.get("mcp") != nil {
		d.mcp(s, n)
	} else {
		if n.get("tools") != nil {
			d.fail(n.pair("tools").key, "tools are those of an MCP server: say where it is under mcp")
		}
		s.URL, s.origin = d.baseURL(d.need(n, "url"))
		s.Upstream = s.URL
		s.upstreamOrigin = s.origin
		if upstream := n.get("upstream"); d.text(upstream) != "" {
			s.Upstream, s.upstreamOrigin = d.baseURL(upstream)
		}
	}
	if s.URL != nil {
		s.Target = s.URL.Host
		s.upstreamPath = s.Upstream.EscapedPath()
		s.base = segments(nil, s.URL.EscapedPath(), nil)
		s.looseBase = loosen(nil, s.base)
	}
	s.routes.guarded = s.Credential != nil

	for _, item := range d.list(n.get("placeholder_env")) {
		variable := d.text(item)
		if !credential.ValidVariable(variable) {
			d.fail(item, "expected the name of an environment variable, such as CALENDAR_TOKEN")
		}
		s.PlaceholderEnv = append(s.PlaceholderEnv, variable)
	}
	s.Attribution = d.text(n.get("attribution"))
	if !slices.Contains([]string{"", "opaque", "none"}, s.Attribution) {
		d.fail(n.get("attribution"), "attribution is opaque or none; without it, the service is told the principal's name")
	}
	return s
}

func (d *decoder) baseURL(n *node) (*url.URL, origin) {
	u, err := url.Parse(d.text(n))
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		d.fail(n, "expected a URL that begins with https:// or http://, such as https://api.example.com/v1")
		return &url.URL{}, origin{}
	}
	o, refused := parseOrigin(u.Scheme, u.Host)
	path := strings.TrimRight(u.EscapedPath(), "/")
	switch refused = cmp.Or(refused, checkPath(path+"/")); {
	case u.User != nil:
		d.fail(n, "a URL here has no user or password: give them under credential, as basic")
	case u.RawQuery != "" || u.Fragment != "":
		d.fail(n, "a URL here has no query or fragment: give a key that goes in the query under credential, as query")
	case strings.Contains(path, "//") || strings.ContainsAny(u.Path, "{}*"):
		d.fail(n, "a URL here is a fixed prefix, with no parameter or empty segment: put parameters in the routes")
	case refused != nil:
		d.fail(n, "%v", refused)
	}
	return &url.URL{Scheme: o.scheme, Host: o.target(), Path: unescape(path, nil), RawPath: strings.TrimRight(u.RawPath, "/")}, o
}

// routes gives a service its routes, and returns their scopes.
func (d *decoder) routes(s *Service, n *node) []Scope {
	var scopes []Scope
	index := map[string]int{}
	for _, item := range d.list(n) {
		r := d.route(s, item)
		if d.err != nil {
			return nil
		}
		for _, name := range r.scopes() {
			if _, ok := index[name]; !ok {
				index[name] = len(scopes)
				scopes = append(scopes, Scope{Name: name, Service: s.Name})
			}
			scope := &scopes[index[name]]
			scope.Effect = scope.Effect.with(r.effectOf(name))
			scope.Routes = append(scope.Routes, r.String())
			scope.Fields = append(scope.Fields, r.fields()...)
		}
	}
	for i := range scopes {
		slices.Sort(scopes[i].Fields)
		scopes[i].Fields = slices.Compact(scopes[i].Fields)
	}
	return scopes
}

func (d *decoder) route(s *Service, n *node) *route {
	d.keys(n, "match", "scope", "fields", "effect", "model_api")
	match := d.need(n, "match")
	scope := d.need(n, "scope")
	r, err := parseRoute(d.text(match))
	if !d.check(match, err) {
		return nil
	}
	r.at = match.at
	d.scope(s, r, scope)
	r.modelAPI = d.text(n.get("model_api"))
	if !slices.Contains([]string{"", preset.Messages, preset.Responses, preset.Chat}, r.modelAPI) {
		d.fail(n.get("model_api"), "model_api is messages (Anthropic's), responses or chat (OpenAI's)")
	}
	d.routeEffect(r, n.get("effect"))
	for _, p := range d.pairs(n.get("fields")) {
		switch field := p.key.text; {
		case !permission.ValidField(field):
			d.fail(p.key, "a field's name begins with a letter, and has only letters, digits and _ . -")
		case slices.Contains(r.parameters, field):
			d.fail(p.key, "%s is a parameter of the path, and so a field already: remove this one, or rename it", field)
		case slices.Contains(r.fields(), field):
			d.fail(p.key, "a GraphQL route has the field %s already: rename this one", field)
		default:
			d.check(p.value, r.declare(field, d.text(p.value)))
		}
	}
	d.check(match, s.routes.add(r))
	return r
}

// Address is the service's URL or, for a command, its target.
func (s *Service) Address() string {
	if s.URL == nil {
		return s.Target
	}
	return s.URL.String()
}
