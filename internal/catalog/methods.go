package catalog

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// inert are the MCP methods that neither act nor read anything but lists, which the door filters.
var inert = []string{
	"initialize", "server/discover", "ping", "logging/setLevel", "resources/unsubscribe",
	"tools/list", "prompts/list", "resources/list", "resources/templates/list",
	"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/roots/list_changed",
}

// jobMethods follow up a call that was allowed, and that the server runs in the background.
var jobMethods = []string{"tasks/get", "tasks/result", "tasks/list", "tasks/update", "tasks/cancel"}

// OwnJobs reports whether all the jobs that a grant can name are its own. To a
// server at a URL, all grants are one client.
func (m *MCP) OwnJobs() bool { return m.Command != nil }

// newsKinds are what subscriptions/listen may ask any server for.
var newsKinds = []string{"toolsListChanged", "promptsListChanged", "resourcesListChanged", "resourceSubscriptions"}

// classify gives an action its scope and fields, and refuses a method that it does not know.
func (m *Message) classify() {
	switch m.Method {
	case "":
	case "tools/call":
		m.callTool()
	case "prompts/get":
		m.Arguments = string(m.param(m.params, "arguments"))
		m.usePrompt(m.params)
	case "resources/subscribe":
		if mcp.Stateless(m.Meta(mcp.VersionKey)) {
			m.Refuse(mcp.MethodNotFound, refusal.New(refusal.NoRoute, "this revision has no resources/subscribe: use subscriptions/listen"))
		}
		fallthrough
	case "resources/read":
		m.useResources(m.param(m.params, "uri"))
	case "subscriptions/listen":
		m.listen(m.param(m.params, "notifications"))
	case "completion/complete":
		// It reads what the prompt or the resource could be asked for.
		switch ref := m.param(m.params, "ref"); m.name(m.param(ref, "type")) {
		case "ref/prompt":
			m.usePrompt(ref)
		case "ref/resource":
			m.useResources(m.param(ref, "uri"))
		default:
			m.Refuse(mcp.InvalidParams, invalid("the type of a completion's ref is ref/prompt or ref/resource"))
		}
	default:
		ownJob := m.Service.MCP.OwnJobs() && slices.Contains(jobMethods, m.Method)
		if !ownJob && !slices.Contains(inert, m.Method) {
			m.Refuse(mcp.MethodNotFound, refusal.New(refusal.NoRoute, "the method %.60q has no scope, so the gateway does not pass it on: use the server's tools, resources and prompts", m.Method))
		}
	}
	if m.Method == mcp.Ping && mcp.Stateless(m.Meta(mcp.VersionKey)) {
		m.Refuse(mcp.MethodNotFound, refusal.New(refusal.NoRoute, "this revision has no ping: use server/discover"))
	}
	if m.Service.MCP.NoRoots && m.givesRoots() {
		m.Refuse(0, refusal.New(refusal.NoRoute, "the service %s takes no roots from a client: to let it, set mcp.roots to true", m.Service.Name))
	}
	// Some servers answer a request that has no id, and that answer would not be filtered.
	switch notification := strings.HasPrefix(m.Method, "notifications/"); {
	case notification && m.ID != "":
		m.Refuse(mcp.InvalidRequest, invalid("%s is a notification: send it without an id", m.Method))
	case !notification && m.ID == "":
		m.Refuse(mcp.InvalidRequest, invalid("%s is a request: give it an id", m.Method))
	}
}

// listen refuses news that no scope covers. That a list has changed needs none.
func (m *Message) listen(filter jsonwalk.Value) {
	switch uris := m.param(filter, "resourceSubscriptions"); {
	case uris.IsNone():
	case uris.IsList():
		m.useResources(slices.Collect(uris.Items())...)
	default:
		m.Refuse(mcp.InvalidParams, invalid("resourceSubscriptions is a list of URIs"))
	}
	for kind, wanted := range filter.Members() {
		switch {
		case slices.Contains(newsKinds, kind), wanted.IsNone(), string(wanted) == "false", string(wanted) == "[]":
		case kind == "taskIds" && m.Service.MCP.OwnJobs():
		default:
			m.Refuse(0, refusal.New(refusal.NoRoute, "the subscription %.60q has no scope, so the gateway does not pass it on: listen for %s", kind, strings.Join(newsKinds, ", ")))
		}
	}
}

// givesRoots reports whether the message answers roots/list, in a response or in a call's next round.
func (m *Message) givesRoots() bool {
	answers := []jsonwalk.Value{m.result}
	for _, answer := range m.param(m.params, "inputResponses").Members() {
		answers = append(answers, answer)
	}
	return slices.ContainsFunc(answers, func(answer jsonwalk.Value) bool {
		roots, respelled := member(answer, "roots")
		return roots != nil || respelled != nil
	})
}

func (m *Message) param(in jsonwalk.Value, key string) jsonwalk.Value {
	if !isObjectOrNone(in) {
		m.Refuse(mcp.InvalidParams, invalid("%s is expected in an object", key))
	}
	value, why := member(in, key)
	m.Refuse(mcp.InvalidParams, why)
	return value
}

func (m *Message) name(v jsonwalk.Value) string {
	if !v.IsString() {
		m.Refuse(mcp.InvalidParams, invalid("the params of %s must name what it is for, as a string", m.Method))
		return ""
	}
	text, ok := v.Text()
	if !ok || strings.ContainsFunc(text, unicode.IsControl) {
		m.Refuse(mcp.InvalidParams, ambiguous("a name or URI holds a control character or broken Unicode, which servers repair in different ways: leave it out"))
	}
	return text
}

func (m *Message) callTool() {
	server := m.Service.MCP
	m.Path = m.name(m.param(m.params, "name"))
	arguments := m.param(m.params, "arguments")
	m.Arguments = string(arguments)
	if !isObjectOrNone(arguments) {
		m.Refuse(mcp.InvalidParams, invalid("a tool's arguments are an object"))
	}
	t := server.tools[m.Path]
	switch {
	case m.Refusal != nil:
	case server.tools == nil:
		m.Scope = server.call
		m.Fields = permission.Fields{permission.Text("tool", m.Path)}
	case t == nil:
		m.Refuse(0, refusal.New(refusal.NoRoute, "the service %s has no scope for the tool %.100q: `zanjir scopes %[1]s` lists its tools", m.Service.Name, m.Path))
	default:
		m.Scope = t.Scope
		for i := range t.fields {
			f, why := t.fields[i].inJSON(arguments, arguments.Members())
			m.Refuse(mcp.InvalidParams, why)
			m.add(&t.fields[i], f)
		}
	}
}

func (m *Message) usePrompt(in jsonwalk.Value) {
	m.Path = m.name(m.param(in, "name"))
	m.Scope = m.Service.MCP.prompt
	m.Fields = permission.Fields{permission.Text("prompt", m.Path)}
}

// parentSegment matches a ".." segment, however a reader of URIs might come to see one.
var parentSegment = regexp.MustCompile(`(?i)(^|[/\\:]|%2f|%5c)(\.|%2e){2}($|[/\\?#; ]|%2f|%5c)`)

func (m *Message) useResources(values ...jsonwalk.Value) {
	var uris []string
	for _, v := range values {
		uri := m.name(v)
		uris = append(uris, uri)
		if parentSegment.MatchString(uri) {
			m.Refuse(mcp.InvalidParams, ambiguous("the URI has a .. segment, which servers resolve in different ways: name the resource directly"))
		}
	}
	if len(uris) > 0 {
		m.Scope = m.Service.MCP.resource
		m.Path = uris[0]
		m.Fields = permission.Fields{permission.Text("uri", uris...)}
	}
}
