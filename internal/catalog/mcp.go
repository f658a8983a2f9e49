package catalog

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const defaultMCPTimeout = 10 * time.Minute

// An MCP is a tool server, at a URL or run as a command.
type MCP struct {
	// Endpoint is where messages are sent. It is nil for a command.
	Endpoint *url.URL
	Command  []string
	Env      credential.Variables
	// Dir is the command's working folder, if one is set.
	Dir string
	// NoRoots keeps a client's roots from a command. Some servers take them for
	// the folders that they may use, in place of those that the operator gave.
	NoRoots bool
	// Timeout is how long the server may be silent about a request.
	Timeout time.Duration

	// tools is nil if all of them have the scope call.
	tools                  map[string]*tool
	call, resource, prompt string
}

type tool struct {
	scope  string
	fields []selector
	effect Effect
}

// mcp reads where a tool server is.
func (d *decoder) mcp(s *Service, service *node) {
	n := service.get("mcp")
	if n.shape != mapping {
		d.fail(n, `write mcp as {url: "https://…"} or {command: [PROGRAM, ARGUMENT…]}`)
	}
	m := &MCP{Timeout: d.span(n.get("timeout"), defaultMCPTimeout), call: s.Name + ".call", resource: s.Name + ".resource", prompt: s.Name + ".prompt"}
	s.MCP = m
	without := func(why string, keys ...string) {
		for _, key := range keys {
			if service.get(key) != nil {
				d.fail(service.pair(key).key, "%s does not go with %s", key, why)
			}
		}
	}
	without("mcp: give the address as mcp.url, and the scopes under tools", "url", "routes", "preset")
	if n.get("command") == nil {
		d.keys(n, "url", "timeout", "command")
		m.Endpoint, s.URL, s.origin = d.endpoint(d.need(n, "url"))
		s.Upstream = s.URL
		s.upstreamOrigin = s.origin
		if upstream := service.get("upstream"); upstream != nil {
			m.Endpoint, s.Upstream, s.upstreamOrigin = d.endpoint(upstream)
		}
		return
	}
	if n.get("url") != nil {
		d.fail(n.pair("url").key, "mcp has a url or a command: remove one")
	}
	d.keys(n, "command", "env", "dir", "roots", "timeout")
	without(`a command: give it its secrets under mcp.env, as in {TOKEN: "secret:NAME"}`, "credential", "upstream")
	s.Target = "mcp:" + s.Name
	d.command(m, n)
}

// endpoint also returns the URL whole, since a tool server may need its query or its last slash.
func (d *decoder) endpoint(n *node) (whole, base *url.URL, o origin) {
	bare := *n
	var query string
	bare.text, query, _ = strings.Cut(d.text(n), "?")
	base, o = d.baseURL(&bare)
	whole = &url.URL{Scheme: base.Scheme, Host: base.Host, RawQuery: query}
	if written, err := url.Parse(bare.text); err == nil {
		whole.Path = cmp.Or(written.Path, "/")
		whole.RawPath = written.RawPath
	}
	return whole, base, o
}

func (d *decoder) command(m *MCP, n *node) {
	command := n.get("command")
	for _, item := range d.list(command) {
		d.text(item)
		m.Command = append(m.Command, item.text)
	}
	if len(m.Command) == 0 || m.Command[0] == "" || command.shape == scalar && strings.Contains(command.text, " ") {
		d.fail(command, "a command is a list, as no shell reads it: write it like [npx, -y, some-server]")
		return
	}
	if strings.ContainsAny(m.Command[0], `/\`) {
		m.Command[0] = credential.Path(m.Command[0], d.home)
	}
	if dir := d.text(n.get("dir")); dir != "" {
		m.Dir = credential.Path(dir, d.home)
	}
	roots := cmp.Or(d.text(n.get("roots")), "false")
	m.NoRoots = roots != "true"
	if m.NoRoots && roots != "false" {
		d.fail(n.get("roots"), "expected true or false")
	}
	m.Env = credential.Variables{}
	for _, p := range d.pairs(n.get("env")) {
		if !credential.ValidVariable(p.key.text) {
			d.fail(p.key, "expected the name of an environment variable, such as API_TOKEN")
		}
		m.Env[p.key.text] = d.source(p.value)
	}
}

// tools gives a tool server its tools, and returns all of its scopes.
func (d *decoder) tools(s *Service, n *node) []Scope {
	m := s.MCP
	scopes := []Scope{
		{Name: m.resource, Service: s.Name, Fields: []string{"uri"}, Routes: []string{"resources/read"}, Effect: Read},
		{Name: m.prompt, Service: s.Name, Fields: []string{"prompt"}, Routes: []string{"prompts/get"}, Effect: Read},
	}
	if n == nil {
		return append(scopes, Scope{Name: m.call, Service: s.Name, Fields: []string{"tool"}, Routes: []string{"tools/call"}, Effect: Write})
	}
	m.tools = map[string]*tool{}
	for _, p := range d.pairs(n) {
		t := d.tool(s, p.value)
		m.tools[p.key.text] = t
		i := slices.IndexFunc(scopes, func(scope Scope) bool { return scope.Name == t.scope })
		if i < 0 {
			i = len(scopes)
			scopes = append(scopes, Scope{Name: t.scope, Service: s.Name})
		}
		scopes[i].Effect = scopes[i].Effect.with(t.effect)
		scopes[i].Routes = append(scopes[i].Routes, "tools/call "+p.key.text)
		for _, f := range t.fields {
			scopes[i].Fields = append(scopes[i].Fields, f.field)
		}
		slices.Sort(scopes[i].Fields)
		scopes[i].Fields = slices.Compact(scopes[i].Fields)
	}
	return scopes
}

func (d *decoder) tool(s *Service, n *node) *tool {
	d.keys(n, "scope", "fields", "effect")
	scope := d.need(n, "scope")
	t := &tool{scope: d.text(scope), effect: d.effect(n.get("effect"), Write)}
	if rest, ok := strings.CutPrefix(t.scope, s.Name+"."); !ok || rest == "" || !permission.ValidScope(t.scope) {
		d.fail(scope, "a scope is its service's name, a dot, and then letters, digits and _ . -, such as %s.read", s.Name)
	} else if t.scope == s.MCP.resource || t.scope == s.MCP.prompt {
		d.fail(scope, "%s is the scope of the server's %ss: give the tool another", t.scope, rest)
	}
	for _, p := range d.pairs(n.get("fields")) {
		path, ok := strings.CutPrefix(d.text(p.value), "args")
		if !permission.ValidField(p.key.text) {
			d.fail(p.key, "a field's name begins with a letter, and has only letters, digits and _ . -")
		} else if !ok || !strings.HasPrefix(path, ".") || !bodyPath.MatchString(path) {
			d.fail(p.value, "write args.NAME, with [] for every item of a list, as in args.passengers[].name")
		}
		t.fields = append(t.fields, selector{field: p.key.text, steps: bodyStep.FindAllString(path, -1), keys: formKeys(path)})
	}
	return t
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
		return p.Scope == t.scope && !slices.ContainsFunc(p.Patterns, func(pattern permission.Pattern) bool {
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
