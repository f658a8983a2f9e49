package catalog

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// An MCP is a tool server, at a URL or run as a command.
type MCP struct {
	// URL is the server's as it was written, without its query.
	URL string
	// Endpoint is where messages are sent. It is nil for a command.
	Endpoint *url.URL
	Command  []string
	Env      credential.Variables
	// Dir is the command's working folder, if one is set.
	Dir string
	// Confinement is the command's, and Allow is the most that its own requests may do.
	Confinement zanjir.Confinement
	Allow       []string
	// NoRoots keeps a client's roots from a command. Some servers take them for
	// the folders that they may use, in place of those that the operator gave.
	NoRoots bool
	// Timeout is how long the server may be silent about a request.
	Timeout time.Duration
	// Header holds settings that go with every request to a URL. None is a secret.
	Header http.Header

	// tools is nil if all of them have the scope call. listed has them in order.
	tools                  map[string]*Tool
	listed                 []*Tool
	call, resource, prompt string
}

// NewMCP returns the tool server of a service. Until ListTools, all of its tools have one scope.
func NewMCP(service string) *MCP {
	return &MCP{call: service + ".call", resource: service + ".resource", prompt: service + ".prompt"}
}

// A Tool gives a scope and fields to the calls of one tool.
type Tool struct {
	Name, Scope string
	Effect      Effect
	fields      []selector
}

// Declare adds a field that is read from args.PATH.
func (t *Tool) Declare(field, source string) error {
	path, ok := strings.CutPrefix(source, "args")
	if !ok || !strings.HasPrefix(path, ".") || !bodyPath.MatchString(path) {
		return errors.New("write args.NAME, with [] for every item of a list, as in args.passengers[].name")
	}
	t.fields = append(t.fields, selector{field: field, steps: bodyStep.FindAllString(path, -1), keys: formKeys(path)})
	return nil
}

// ListTools leaves the server no tools but these.
func (m *MCP) ListTools(tools []*Tool) {
	m.listed = tools
	m.tools = map[string]*Tool{}
	for _, t := range tools {
		m.tools[t.Name] = t
	}
}

func (m *MCP) listScopes(list *scopeList) {
	list.add(m.resource, "resources/read", Read, "uri")
	list.add(m.prompt, "prompts/get", Read, "prompt")
	if m.tools == nil {
		list.add(m.call, "tools/call", Write, "tool")
	}
	for _, t := range m.listed {
		var fields []string
		for _, f := range t.fields {
			fields = append(fields, f.field)
		}
		list.add(t.Scope, "tools/call "+t.Name, t.Effect, fields...)
	}
}

// routeMCP is for a URL under a tool server's. Even its endpoint is refused
// here, so that only a door which reads the message can let one pass.
func routeMCP(call *Call) *refusal.Error {
	s := call.Service
	rest := s.below(call.Path)
	call.Endpoint = rest == "" || rest == "/"
	return refusal.New(refusal.NoRoute, "the service %s takes only MCP messages, at %s, and each is judged by what it holds: `zanjir scopes %[1]s` lists its scopes", s.Name, s.URL)
}

// OffersTool reports whether some call of a tool could match held.
func (m *MCP) OffersTool(held permission.Set, name string) bool {
	if m.tools == nil {
		return held.Matches(m.call, permission.Fields{permission.Text("tool", name)})
	}
	t := m.tools[name]
	return t != nil && slices.ContainsFunc(held, func(p permission.Permission) bool {
		return p.Scope == t.Scope && !slices.ContainsFunc(p.Patterns, func(pattern permission.Pattern) bool {
			return !slices.ContainsFunc(t.fields, func(f selector) bool { return f.field == pattern.Field })
		})
	})
}

// OffersPrompt reports whether held matches a prompt.
func (m *MCP) OffersPrompt(held permission.Set, name string) bool {
	return held.Matches(m.prompt, permission.Fields{permission.Text("prompt", name)})
}

// OffersResource reports whether held matches a resource.
func (m *MCP) OffersResource(held permission.Set, uri string) bool {
	return held.Matches(m.resource, permission.Fields{permission.Text("uri", uri)})
}

// OffersTemplate reports whether held could match a URI that begins as a template does.
func (m *MCP) OffersTemplate(held permission.Set, template string) bool {
	start, _, _ := strings.Cut(template, "{")
	return slices.ContainsFunc(held, func(p permission.Permission) bool {
		if p.Scope != m.resource || len(p.Patterns) == 0 {
			return p.Scope == m.resource
		}
		limit := p.Patterns[0]
		return limit.Op == permission.Suffix || strings.HasPrefix(limit.Text, start) || limit.Op == permission.Prefix && strings.HasPrefix(start, limit.Text)
	})
}
