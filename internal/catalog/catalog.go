// Package catalog reads the configuration, and turns each request into one
// scope and its fields.
//
// It promises that a request has one reading. Where the gateway and an upstream
// could read it differently, Classify refuses it; where a field cannot be read,
// that field is absent, and no pattern matches it. What is forwarded keeps the
// bytes that were sent. A Catalog never changes once it is loaded.
package catalog

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// The built-in scopes, for URLs under no service.
const (
	WebRead   = "web.read"
	WebWrite  = "web.write"
	WebTunnel = "web.tunnel"
)

const web = "web"

// A Catalog is one version of the configuration. Callers must not change what it returns.
type Catalog struct {
	// Version is a hash of what the files mean, whatever their layout.
	Version      string
	Network      Network
	ApprovalWait time.Duration
	// Webhook is nil if there is none.
	Webhook *Webhook
	Limits  task.Limits
	OIDC    oidc.Providers
	// BodyLimit bounds a body that is read to find fields, before and after it is decompressed.
	BodyLimit int64
	// Elsewhere lists the links in the configuration, and its jwks files. They may
	// lie outside the home, and whoever can write one can give itself authority.
	Elsewhere []string

	services []*Service
	// hosts lists the services on each host name, the longest base path first.
	hosts    map[string][]*Service
	scopes   []Scope
	profiles map[string]Profile
}

// Network says how the gateway reaches upstreams.
type Network struct {
	AllowPrivate []netip.Prefix
	// Roots is the PEM text of ca_file.
	Roots []byte
	Proxy *url.URL
}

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
	// Attribution is "", "opaque" or "none".
	Attribution string
	// MCP is set for a tool server, and Hop for a tool proxy.
	MCP *MCP
	Hop *Hop

	origin, upstreamOrigin origin
	// base and looseBase are the segments of URL's path.
	base, looseBase []string
	upstreamPath    string
	routes          router
	preset          preset.Preset
}

// A Scope is a name that permissions can hold.
type Scope struct {
	Name, Service  string
	Fields, Routes []string
	Effect         Effect
}

// A Profile is a named set of a grant's settings, as they were written.
type Profile struct {
	Allow, Ask, Budget []string
	TTL                time.Duration
	FullAuthority      string
	// Subagents names the profile for each type of the holder's own sub-agents.
	Subagents map[string]string
}

// In a rule for sub-agents, AnyType stands for the types that no other rule names,
// and Inherit stands in a profile's place for all that the parent holds.
const (
	AnyType = "*"
	Inherit = "inherit"
)

func webScopes() []Scope {
	return []Scope{
		{WebRead, web, []string{"host", "path"}, []string{"GET", "HEAD", "OPTIONS"}, Read},
		{WebTunnel, web, []string{"host"}, []string{"CONNECT"}, Write},
		{WebWrite, web, []string{"host", "path"}, []string{"any other method", "WebSocket"}, Write},
	}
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

// Profile finds a profile, or refuses with the nearest name.
func (c *Catalog) Profile(name string) (Profile, error) {
	p, ok := c.profiles[name]
	switch {
	case ok:
		// Clipped, so that a caller who appends makes a copy.
		p.Allow = slices.Clip(p.Allow)
		p.Ask = slices.Clip(p.Ask)
		p.Budget = slices.Clip(p.Budget)
		return p, nil
	case name == codingProfile:
		return p, refusal.New(refusal.InvalidRequest, "the profile %s is made from the presets in use, and there are none: add one with `zanjir service add`", name)
	case len(c.profiles) == 0:
		return p, refusal.New(refusal.InvalidRequest, "there is no profile %.100q: define it under profiles in zanjir.yaml", name)
	}
	return p, refusal.New(refusal.InvalidRequest, "there is no profile %.100q; the nearest is %s", name, permission.Nearest(name, slices.Sorted(maps.Keys(c.profiles))))
}

// CheckSubagentRule refuses a rule that gives a type of sub-agent a profile which does not exist.
func (c *Catalog) CheckSubagentRule(agentType, profile string) error {
	if agentType == "" || strings.Contains(agentType, "=") {
		return refusal.New(refusal.InvalidRequest, "a rule for sub-agents is TYPE=PROFILE, such as Explore=reader or *=reader")
	}
	if profile == Inherit {
		return nil
	}
	_, err := c.Profile(profile)
	return err
}

// ServesHost reports whether a service's url or upstream is at target. No
// opaque tunnel may go there, as it would pass by the service's routes.
func (c *Catalog) ServesHost(target string) bool {
	o, refused := parseOrigin("https", target)
	return refused == nil && c.serves(o)
}

func (c *Catalog) serves(o origin) bool {
	return slices.ContainsFunc(c.services, func(s *Service) bool { return s.origin.near(o) || s.upstreamOrigin.near(o) })
}

// ScopeNames lists every scope, sorted.
func (c *Catalog) ScopeNames() []string {
	names := make([]string, len(c.scopes))
	for i, s := range c.scopes {
		names[i] = s.Name
	}
	return names
}

// FieldNames lists the fields that any route of a scope has.
func (c *Catalog) FieldNames(scope string) []string {
	if i, ok := slices.BinarySearchFunc(c.scopes, scope, func(s Scope, name string) int { return strings.Compare(s.Name, name) }); ok {
		return c.scopes[i].Fields
	}
	return nil
}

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
