// Package catalog turns each request into one scope and its fields.
//
// It promises that a request has one reading. Where the gateway and an upstream
// could read it differently, Classify refuses it; where a field cannot be read,
// that field is absent, and no pattern matches it. What is forwarded keeps the
// bytes that were sent. A Catalog never changes once it is made.
package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// The built-in scopes, for URLs under no service.
const (
	WebRead   = "web.read"
	WebWrite  = "web.write"
	WebTunnel = "web.tunnel"
)

const web = "web"

// Options are the settings that bear on how a request is read.
type Options struct {
	// BodyLimit bounds a body that is read to find fields, before and after it is decompressed.
	BodyLimit int64
	// OnwardProxy says that requests leave through a proxy, which needs their whole URLs.
	OnwardProxy bool
}

// A Catalog holds the services and their scopes. Callers must not change what it returns.
type Catalog struct {
	Options

	services []*Service
	// hosts lists the sites on each host name, the longest base path first, and domains those below each name.
	hosts, domains map[string][]*site
	scopes         []Scope
}

// New returns the catalog of some services, which must not change afterwards.
func New(o Options, services []*Service) *Catalog {
	c := &Catalog{Options: o, hosts: map[string][]*site{}, domains: map[string][]*site{}, scopes: webScopes()}
	c.services = slices.SortedFunc(slices.Values(services), func(a, b *Service) int {
		return strings.Compare(a.Name, b.Name)
	})
	for _, s := range c.services {
		c.scopes = append(c.scopes, s.scopes()...)
		if s.URL != nil {
			c.hosts[s.origin.host] = append(c.hosts[s.origin.host], &s.site)
		}
	}
	// A service's own url comes before another's route on that host.
	for _, s := range c.services {
		for _, other := range s.others {
			index := c.hosts
			if other.subdomain != "" {
				index = c.domains
			}
			index[other.origin.host] = append(index[other.origin.host], other)
		}
	}
	slices.SortFunc(c.scopes, func(a, b Scope) int { return strings.Compare(a.Name, b.Name) })
	for _, sites := range c.hosts {
		slices.SortStableFunc(sites, func(a, b *site) int { return len(b.base) - len(a.base) })
	}
	return c
}

// A Scope is a name that permissions can hold.
type Scope struct {
	Name, Service  string
	Fields, Routes []string
	Effect         Effect
	// Explicit says that no wildcard includes it.
	Explicit bool
}

func webScopes() []Scope {
	list := scopeList{service: web, index: map[string]int{}}
	for _, method := range []string{"GET", "HEAD", "OPTIONS"} {
		list.add(WebRead, method, Read, "host", "path")
	}
	list.add(WebTunnel, "CONNECT", Write, "host")
	list.add(WebWrite, "any other method", Write, "host", "path")
	list.add(WebWrite, "WebSocket", Write)
	return list.sorted()
}

// Services lists the services by name.
func (c *Catalog) Services() []*Service { return c.services }

// Service finds a service.
func (c *Catalog) Service(name string) (*Service, bool) {
	i, ok := slices.BinarySearchFunc(c.services, name, func(s *Service, name string) int { return strings.Compare(s.Name, name) })
	if !ok {
		return nil, false
	}
	return c.services[i], true
}

// Scopes lists the scopes by name, the built-in ones included.
func (c *Catalog) Scopes() []Scope { return c.scopes }

// ServesHost reports whether a service's url or upstream is at target. No
// opaque tunnel may go there, as it would pass by the service's routes.
func (c *Catalog) ServesHost(target string) bool {
	o, refused := parseOrigin("https", target)
	return refused == nil && c.serves(o)
}

func (c *Catalog) serves(o origin) bool {
	return slices.ContainsFunc(c.sitesAt(o.host), func(s *site) bool { return s.at(o).near(o) }) ||
		slices.ContainsFunc(c.services, func(s *Service) bool { return s.upstreamOrigin.near(o) })
}

// ScopeNames lists every scope, sorted.
func (c *Catalog) ScopeNames() []string {
	names := make([]string, len(c.scopes))
	for i, s := range c.scopes {
		names[i] = s.Name
	}
	return names
}

// scope returns the scope of a name. One that is not in the catalog writes, and has no fields.
func (c *Catalog) scope(name string) Scope {
	i, ok := slices.BinarySearchFunc(c.scopes, name, func(s Scope, name string) int {
		return strings.Compare(s.Name, name)
	})
	if !ok {
		return Scope{Effect: Write}
	}
	return c.scopes[i]
}

// FieldNames lists the fields that any route of a scope has.
func (c *Catalog) FieldNames(scope string) []string { return c.scope(scope).Fields }

// Explicit reports whether a scope is held only by those who name it.
func (c *Catalog) Explicit(scope string) bool { return c.scope(scope).Explicit }

// Normalize gives a pattern the form that Classify gives its values.
func (c *Catalog) Normalize(scope string, p permission.Pattern) (permission.Pattern, error) {
	if !strings.HasPrefix(scope, web+".") {
		return c.namePattern(scope, p)
	}
	var err error
	switch {
	case p.Op == permission.AtMost:
		err = fmt.Errorf("%s is not a number, so <= does not apply to it", p.Field)
	case p.Field == "host":
		p.Text, err = hostPattern(scope, p)
	default:
		p.Text, err = pathPattern(p)
	}
	return p, err
}

func pathPattern(p permission.Pattern) (string, error) {
	if p.Op != permission.Suffix && !strings.HasPrefix(p.Text, "/") {
		return "", errors.New("a path begins with / and leaves out the host, as in host=example.com,path=/docs/*")
	}
	// A question mark may be in a path, as %3F, so it is not refused here.
	return webPath(p.Text), nil
}
