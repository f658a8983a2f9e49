package catalog

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/credential"
)

// A Service is an API with its own scopes.
type Service struct {
	Name string
	// URL is what agents call, and Upstream is where that is sent. Neither ends in a slash.
	// A command has neither.
	URL, Upstream *url.URL
	Target        string
	// Credential is nil if the service has none.
	Credential     *credential.Spec
	PlaceholderEnv []string
	// Attribution is "opaque" or "none". With "name" or "", the service is told the principal's name.
	Attribution string
	// MCP is set for a tool server, and Hop for a tool proxy.
	MCP *MCP
	Hop *Hop
	// Preset is the one that the service was made from, if any.
	Preset preset.Preset

	// Mask names the members that are masked in all of its answers.
	Mask []string

	// site is at URL, and others are the hosts that routes name.
	site
	others         []*site
	upstreamOrigin origin
	upstreamPath   string
	// all lists the routes as they were added.
	all []*Route
}

// A Hop describes the grant that a tool proxy gets for each call.
type Hop struct {
	Actor string
	// Scopes may end in "*".
	Scopes []string
	TTL    time.Duration
}

var serviceName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// CheckServiceName says why no service can have this name.
func CheckServiceName(name string) error {
	if !serviceName.MatchString(name) {
		return errors.New("a service's name has up to 64 letters, digits, _ and -, as it begins the names of its scopes")
	}
	if name == web {
		return errors.New("web names the built-in scopes: give the service another name")
	}
	return nil
}

// ValidServiceName reports whether a service can have this name.
func ValidServiceName(name string) bool { return CheckServiceName(name) == nil }

// ParseBase reads a service's url or upstream, and gives it its one form.
func ParseBase(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("expected a URL that begins with https:// or http://, such as https://api.example.com/v1")
	}
	o, badHost := parseOrigin(u.Scheme, u.Host)
	path := strings.TrimRight(u.EscapedPath(), "/")
	refused := cmp.Or(badHost, checkPath(path+"/"))
	switch {
	case u.User != nil:
		return nil, errors.New("a URL here has no user or password: give them under credential, as basic")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("a URL here has no query or fragment: " +
			"give a key that goes in the query under credential, as query")
	case strings.Contains(path, "//") || strings.ContainsAny(u.Path, "{}*"):
		return nil, errors.New("a URL here is a fixed prefix, with no parameter or empty segment: " +
			"put parameters in the routes")
	case refused != nil:
		return nil, refused
	}
	rawPath := strings.TrimRight(u.RawPath, "/")
	return &url.URL{Scheme: o.scheme, Host: o.target(), Path: unescape(path, nil), RawPath: rawPath}, nil
}

// Locate sets what agents call, and where that is sent. Both come from ParseBase.
func (s *Service) Locate(address, upstream *url.URL) {
	s.service = s
	s.routes.guarded = s.Credential != nil
	s.URL = address
	s.Upstream = upstream
	s.Target = address.Host
	s.origin, _ = parseOrigin(address.Scheme, address.Host)
	s.upstreamOrigin, _ = parseOrigin(upstream.Scheme, upstream.Host)
	s.upstreamPath = upstream.EscapedPath()
	s.base = segments(nil, address.EscapedPath(), nil)
	s.looseBase = loosen(nil, s.base)
}

// SharesURL reports whether some server would take the two services' URLs for one.
func (s *Service) SharesURL(other *Service) bool {
	return s.URL != nil && s.origin == other.origin && slices.Equal(s.looseBase, other.looseBase)
}

// AddRoute refuses a route that cannot be told apart from an earlier one.
func (s *Service) AddRoute(r *Route) error {
	if err := r.reserveSlot(s.Credential.PathParameter()); err != nil {
		return err
	}
	s.all = append(s.all, r)
	return s.siteOf(r).routes.add(r)
}

func (s *Service) siteOf(r *Route) *site {
	if r.site == nil {
		return &s.site
	}
	for _, other := range s.others {
		if other.origin == r.site.origin && other.subdomain == r.site.subdomain {
			return other
		}
	}
	r.site.service = s
	r.site.routes.guarded = s.Credential != nil
	s.others = append(s.others, r.site)
	return r.site
}

// Share leaves the requests under the service's url that no route takes to the built-in scopes.
func (s *Service) Share() { s.shared = true }

// Hosts lists the hosts of the service, but for those with a subdomain of any name.
func (s *Service) Hosts() []string {
	if s.URL == nil {
		return nil
	}
	hosts := []string{s.URL.Host}
	for _, other := range s.others {
		if other.subdomain == "" {
			hosts = append(hosts, other.origin.target())
		}
	}
	return hosts
}

// scopes lists the scopes of the service's routes or tools.
func (s *Service) scopes() []Scope {
	list := scopeList{service: s.Name, index: map[string]int{}}
	if s.MCP != nil {
		s.MCP.listScopes(&list)
	}
	for _, r := range s.all {
		for _, name := range r.scopes() {
			scope := list.add(name, r.String(), r.effectOf(name), r.fields()...)
			scope.Explicit = scope.Explicit || r.Explicit || slices.Contains(r.ExplicitScopes, name)
		}
		if r.ModelRequest {
			fields := append(r.fields(), usesField)
			list.add(s.Name+searchScope, r.String()+" with a web search", Read, fields...).Explicit = true
			list.add(s.Name+hostedScope, r.String()+" with what the provider does or holds", Write, fields...).Explicit = true
		}
	}
	if s.MCP == nil {
		list.add(s.Name+UnroutedScope, "any request that no route takes", Write, "method", "path").Explicit = true
	}
	return list.sorted()
}

// A scopeList gathers one service's routes by scope.
type scopeList struct {
	service string
	scopes  []Scope
	index   map[string]int
}

// add returns the scope, which may be changed until the next call.
func (l *scopeList) add(name, route string, effect Effect, fields ...string) *Scope {
	if _, known := l.index[name]; !known {
		l.index[name] = len(l.scopes)
		l.scopes = append(l.scopes, Scope{Name: name, Service: l.service})
	}
	scope := &l.scopes[l.index[name]]
	scope.Effect = scope.Effect.with(effect)
	scope.Routes = append(scope.Routes, route)
	scope.Fields = append(scope.Fields, fields...)
	return scope
}

func (l *scopeList) sorted() []Scope {
	for i := range l.scopes {
		slices.Sort(l.scopes[i].Fields)
		l.scopes[i].Fields = slices.Compact(l.scopes[i].Fields)
	}
	return l.scopes
}

// Address is the service's URL or, for a command, its target.
func (s *Service) Address() string {
	if s.URL == nil {
		return s.Target
	}
	return s.URL.String()
}

// UsesHost reports whether a service uses the files, variables or programs of the server's host.
func (s *Service) UsesHost() bool {
	if s.MCP != nil && s.MCP.Command != nil {
		return true
	}
	if s.Credential == nil {
		return false
	}
	env, files := s.Credential.Sources()
	return len(env)+len(files) > 0 || s.Credential.RunsCommand()
}
