package catalog

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Call is what the catalog makes of a request. It is filled as far as is
// known even when it is refused, since denials are recorded.
type Call struct {
	// Service is nil for the built-in scopes.
	Service *Service
	// Path is the whole path, escaped as it was sent.
	Scope, Target, Path string
	// Fields are sorted by name.
	Fields permission.Fields
	// Upstream is where to send the request, with the bytes of its path and query.
	// For a tunnel it has only a host, always with its port.
	Upstream *url.URL
	Refusal  *refusal.Error
	// Unread names the fields that could not be read, which are absent in Fields.
	// UnreadWhy is the refusal for a grant that tests one of them.
	Unread    []string
	UnreadWhy *refusal.Error
	// Endpoint says that the URL is a tool server's, so the body is for ReadMessage.
	Endpoint bool
	// Upgrades says that the request asks for a WebSocket.
	Upgrades bool
	// ModelAPI is set if a model answers the request. Body is then its JSON, if that could be read.
	ModelAPI string
	Body     []byte
	// Unrouted is set if the scope is SERVICE.unrouted. It is the refusal for a grant that does not admit the call.
	Unrouted *refusal.Error
	// Also is what the call does besides, which the grant must allow too.
	Also *Need

	route *Route
	fill  func(secret string) *url.URL
	// aliases maps each field of a GraphQL document to the other names that it has in the answer.
	aliases map[string][]string
	// unreadBody says why a body that was to be read could not be.
	unreadBody *refusal.Error
	// hosted is what a model's request asks of the provider.
	hosted hosted
}

// A Need is a scope and fields that a grant must match.
type Need struct {
	Scope  string
	Fields permission.Fields
}

// Writes reports whether a call may change something: by its scope, or as a WebSocket.
func (c *Catalog) Writes(call *Call) bool { return call.Upgrades || c.Effect(call.Scope) == Write }

// usualDepth is how many segments a path may have before it costs an allocation.
const usualDepth = 12

// Classify finds the scope and fields of a request whose URL is absolute, and
// whose RawPath, if it is set, holds the path as sent. If it reads the body, it
// replaces r.Body with one that gives the same bytes. It removes from r.URL
// what stands in the path for a credential.
func (c *Catalog) Classify(r *http.Request) Call {
	call := Call{Upgrades: upgrades(r.Header)}
	if r.Method == http.MethodConnect {
		call.Refusal = c.tunnel(&call, r)
	} else {
		call.Refusal = c.classify(&call, r)
	}
	call.Fields.Sort()
	return call
}

func (c *Catalog) tunnel(call *Call, r *http.Request) *refusal.Error {
	call.Scope = WebTunnel
	o, refused := parseOrigin("https", r.URL.Host)
	if refused != nil {
		return refused
	}
	call.Target = o.target()
	call.Fields = permission.Fields{permission.Text("host", call.Target)}
	if c.serves(o) {
		return refusal.New(refusal.NoRoute, "%s is a service's host, so no opaque tunnel goes there: send HTTP requests under the service's scopes", call.Target)
	}
	call.Upstream = &url.URL{Host: origin{host: o.host, port: o.port}.target()}
	return nil
}

func (c *Catalog) classify(call *Call, r *http.Request) *refusal.Error {
	call.Path = r.URL.RawPath
	if call.Path == "" {
		call.Path = cmp.Or(r.URL.EscapedPath(), "/")
	}
	o, refused := parseOrigin(r.URL.Scheme, r.URL.Host)
	if refused != nil {
		return refused
	}
	call.Target = o.target()
	badPath := checkPath(call.Path)
	if sites := c.sitesAt(o.host); sites != nil && call.Path[0] == '/' {
		var exact, loose [usualDepth]string
		p := reading{exact: segments(exact[:0], call.Path, nil)}
		p.loose = loosen(loose[:0], p.exact)
		if strings.ContainsAny(call.Path, `%\`) {
			p.flat = loosen([]string{}, strings.Split(flatten(call.Path), "/"))
		}
		if at, refused := findSite(sites, r.Method, o, p); at != nil {
			call.Service = at.service
			refused = cmp.Or(badPath, refused)
			if refused != nil {
				return refused
			}
			return c.route(call, r, at, p)
		}
	}

	call.Scope = WebWrite
	if effectOfMethod(r.Method) == Read && !call.Upgrades {
		call.Scope = WebRead
	}
	values := []permission.Value{{Text: call.Target}, {Text: strings.ToValidUTF8(webPath(call.Path), "\uFFFD")}}
	call.Fields = permission.Fields{{Name: "host", Values: values[:1:1]}, {Name: "path", Values: values[1:]}}
	refused = cmp.Or(badPath, checkOverrides(r))
	if refused != nil {
		return refused
	}
	call.Upstream = c.upstreamURL(o.scheme, call.Target, call.Path, r.URL)
	return nil
}

// upgrades reports whether a request asks for a two-way stream. An offer of h2c,
// which some clients add to any request, is not one: the gateway never takes it up.
func upgrades(h http.Header) bool {
	return slices.ContainsFunc(h["Upgrade"], func(protocol string) bool { return protocol != "h2c" })
}

// upstreamURL returns a URL that net/http writes with exactly this path.
func (c *Catalog) upstreamURL(scheme, host, path string, sent *url.URL) *url.URL {
	u := &url.URL{Scheme: scheme, Host: host, Path: unescape(path, nil), RawPath: path, RawQuery: sent.RawQuery, ForceQuery: sent.ForceQuery}
	if u.EscapedPath() == path {
		return u
	}
	// With a host in front, Opaque is written as a whole URL. A proxy needs that,
	// and so does a path that would itself be taken for a host.
	u.Opaque = path
	if strings.HasPrefix(path, "//") || scheme == "http" && c.OnwardProxy {
		u.Opaque = "//" + host + path
	}
	return u
}

func ambiguous(format string, args ...any) *refusal.Error {
	return refusal.New(refusal.AmbiguousRequest, format, args...)
}

func invalid(format string, args ...any) *refusal.Error {
	return refusal.New(refusal.InvalidRequest, format, args...)
}
