package catalog

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// A model's request can have the provider act for the agent, where the gateway
// does not see it. Such a call has one of these scopes, and needs its route's too.
const (
	searchScope = ".web_search"
	hostedScope = ".hosted"
	usesField   = "uses"
	webSearch   = "web_search"
)

// clientTools are run by the agent itself, so their requests pass the gateway.
var clientTools = strings.Fields(`custom function namespace bash text_editor computer computer_use computer_use_preview
	memory local_shell apply_patch tool_search tool_search_tool_regex tool_search_tool_bm25 mcp_toolset
	functiondeclarations computeruse`)

// hostedTools gives the name by which a permission knows each tool that the provider runs.
var hostedTools = map[string]string{
	"web_search": webSearch, "web_search_preview": webSearch, "googlesearch": webSearch, "googlesearchretrieval": webSearch,
	"web_fetch": "web_fetch", "urlcontext": "web_fetch", "googlemaps": "maps", "advisor": "advisor",
	"code_execution": "code_execution", "code_interpreter": "code_execution", "codeexecution": "code_execution",
	"file_search": "file_search", "filesearch": "file_search", "image_generation": "image_generation",
}

// references gives the kind of thing that each key names, in its looseKey form.
var references = map[string]string{
	"fileid": "file", "fileids": "file", "vectorstoreids": "file", "filesearchstorenames": "file", "fileuri": "url",
	"url": "url", "imageurl": "url", "fileurl": "url", "serverurl": "mcp", "connectorid": "mcp", "tunnelid": "mcp",
	"previousresponseid": "response", "conversation": "conversation", "container": "container", "prompt": "prompt",
	"cachedcontent": "cache", "model": "model", "models": "model", "fallbackmodel": "model", "fallbacks": "model",
}

// containers are the keys below which references are looked for. A tool's schema and a call's arguments are not.
var containers = strings.Fields(`messages content contents parts source system systeminstruction input output
	file filedata imageurl inputimagemask container filesearch generatecontentrequest functionresponse image images mask prompt`)

var toolVersion = regexp.MustCompile(`(_\d+)+$`)

// hosted gathers what a model's request asks of the provider.
type hosted struct {
	uses map[string]bool
	// unknown is the first tool that is in neither list.
	unknown string
	// keys has the looseKey of the first keys that were met, by their quoted text. A long request repeats a few.
	keys map[string]string
}

// search looks through a model's request.
func (h *hosted) search(request *jsonwalk.Cursor) {
	h.uses = map[string]bool{}
	h.keys = map[string]string{}
	h.object(request, 0)
}

// usualKeys bounds the keys that are remembered. Outside its tools' schemas and arguments, a request has fewer.
const usualKeys = 64

// key returns the looseKey of a quoted key.
func (h *hosted) key(quoted jsonwalk.Value) string {
	if key, known := h.keys[string(quoted)]; known {
		return key
	}
	key := looseKey(quoted.Unquote())
	if len(h.keys) < usualKeys {
		h.keys[string(quoted)] = key
	}
	return key
}

// judgeHosted changes the scope of a model call that asks for more than an answer.
func (call *Call) judgeHosted(r *http.Request) *refusal.Error {
	if call.unreadBody != nil {
		return call.unreadBody
	}
	h := call.hosted
	call.hosted = hosted{}
	if len(h.uses) == 0 && h.unknown == "" {
		return nil
	}
	call.Also = &Need{call.Scope, slices.Clone(call.Fields)}
	if h.unknown != "" {
		return call.unrouted(r, fmt.Sprintf("the service %s does not know what the tool %.60q does", call.Service.Name, h.unknown))
	}
	var uses []string
	for use := range h.uses {
		uses = append(uses, use)
	}
	slices.Sort(uses)
	call.Fields = append(call.Fields, permission.Text(usesField, uses...))
	call.Scope = call.Service.Name + hostedScope
	if slices.Equal(uses, []string{webSearch}) {
		call.Scope = call.Service.Name + searchScope
	}
	if call.Fields.Combinations() > permission.MaxCombinations {
		return tooManyValues()
	}
	return nil
}

func (h *hosted) use(name string) {
	if len(h.uses) <= permission.MaxCombinations {
		h.uses[name] = true
	}
}

// maxHostedDepth is deeper than any provider nests its content. It bounds how often a body is read.
const maxHostedDepth = 10

// object looks through an object, or a list of them, and returns it. It sees repeated keys, and other spellings of a key.
func (h *hosted) object(c *jsonwalk.Cursor, depth int) jsonwalk.Value {
	switch {
	case !c.IsList() && !c.IsObject(): // Nothing is in it.
	case depth > maxHostedDepth:
		h.unknown = "content nested too deep"
	case c.IsList():
		return c.List(func() { h.object(c, depth+1) })
	default:
		return h.members(c, depth)
	}
	return c.Value()
}

// itemDepth is that of an item in one of a request's own lists.
const itemDepth = 2

// members looks at each member of an object, and returns the object. It passes over
// that a bounded number of times, whatever keys it repeats, and mostly once.
func (h *hosted) members(c *jsonwalk.Cursor, depth int) jsonwalk.Value {
	var refers, isItem, hasID, hasKind bool
	v := c.Object(func(quoted jsonwalk.Value) {
		switch key := h.key(quoted); {
		case c.IsNull(): // The member might as well be missing.
		case key == "tools":
			eachOf(c, func() { h.tool(c, depth) })
		case key == "websearchoptions":
			h.use(webSearch)
		case key == "mcpservers":
			for server := range c.Value().Items() {
				h.reference("mcp", server)
			}
		case key == "requests" && depth == 0:
			eachOf(c, func() { h.embedding(c) })
		case key == "variables" && c.IsObject(): // Those of a stored prompt have the user's own names.
			c.Object(func(jsonwalk.Value) { h.object(c, depth+2) })
		case key == "type" || key == "role":
			hasKind = true
			kind := c.Value()
			isItem = isItem || kind.Is("item_reference")
		case key == "id":
			hasID = true
		case key == "input" && depth > 0: // The arguments of a tool call.
		default:
			refers = refers || referenceAt(key, depth) != ""
			if slices.Contains(containers, key) {
				h.object(c, depth+1)
			}
		}
	})
	if refers && !reportsOwnWork(v) {
		for key, value := range v.Members() {
			if kind := referenceAt(looseKey(key), depth); kind != "" && !value.IsNone() {
				h.reference(kind, value)
			}
		}
	}
	// A reference to a stored item need not say its type.
	if isItem || hasID && !hasKind && depth == itemDepth {
		h.reference("item", v)
	}
	return v
}

// referenceAt returns the kind of thing that a key names, or "". The request's own model is a field of its route.
func referenceAt(key string, depth int) string {
	if key == "model" && depth == 0 {
		return ""
	}
	return references[key]
}

// eachOf calls visit at each item of a list, or at an object that stands in place of one.
func eachOf(c *jsonwalk.Cursor, visit func()) {
	if c.IsList() {
		c.List(visit)
	} else if c.IsObject() {
		visit()
	}
}

// embedding looks at the content of one of Gemini's requests in a batch. Each repeats the path's model.
func (h *hosted) embedding(c *jsonwalk.Cursor) {
	if !c.IsObject() {
		return
	}
	c.Object(func(key jsonwalk.Value) {
		if h.key(key) == "content" {
			h.object(c, itemDepth+1)
		}
	})
}

// oneOrMany returns the items of a list, or any other value alone.
func oneOrMany(v jsonwalk.Value) []jsonwalk.Value {
	if v.IsList() {
		return slices.Collect(v.Items())
	}
	return []jsonwalk.Value{v}
}

// reportsOwnWork reports whether v is a result that the provider gave earlier, whose url it does not fetch.
func reportsOwnWork(v jsonwalk.Value) bool {
	own := false
	for key, value := range v.Members() {
		if looseKey(key) != "type" {
			continue
		}
		own = slices.Contains([]string{"web_search_result", "web_fetch_result"}, value.Unquote())
		if !own {
			break
		}
	}
	return own
}

// reference notes each thing that v names: as a text, as an object, or in a list.
func (h *hosted) reference(kind string, v jsonwalk.Value) {
	for _, named := range oneOrMany(v) {
		if kind == "prompt" && !named.IsObject() {
			continue // It is the prompt itself, which is never recorded.
		}
		found := named.IsString()
		h.name(kind, named.Unquote())
		for key, value := range named.Members() {
			if slices.Contains([]string{"url", "id", "model"}, looseKey(key)) {
				found = true
				h.name(kind, value.Unquote())
			}
		}
		if !found {
			h.use(kind)
		}
	}
}

// longestID is longer than any provider's name for what it stores.
const longestID = 200

func (h *hosted) name(kind, name string) {
	if scheme, _, found := strings.Cut(name, ":"); name == "" || found && strings.EqualFold(scheme, "data") {
		return
	}
	// Fields are recorded. A query or a login may be a secret, and a long text may be a file's content.
	switch u, err := url.Parse(name); {
	case err == nil && u.Host != "":
		h.use(kind + ":" + u.Scheme + "://" + strings.ToLower(u.Host) + cmp.Or(u.EscapedPath(), "/"))
	case strings.Contains(name, "://") || strings.Contains(name, "?") || len(name) > longestID:
		h.use(kind)
	default:
		h.use(kind + ":" + name)
	}
}

// tool looks at one item of a request's tools.
func (h *hosted) tool(c *jsonwalk.Cursor, depth int) {
	tool := h.object(c, depth+1)
	kinds, repeats := toolKinds(tool)
	if repeats {
		h.unknown = "with a repeated key"
	}
	for _, kind := range kinds {
		switch {
		case slices.Contains(clientTools, kind), kind == "mcp" && h.namesServer(tool):
		case kind == "shell" && slices.Contains([]string{"", "local"}, tool.Get("environment", "type").Unquote()):
		case kind == webSearch && string(tool.Get("external_web_access")) == "false":
			// It reads the provider's own index, and sends nothing further.
		case hostedTools[kind] != "":
			h.use(hostedTools[kind])
		default:
			h.unknown = cmp.Or(h.unknown, kind, "without a type")
		}
	}
}

func (h *hosted) namesServer(tool jsonwalk.Value) bool {
	return tool.Get("server_url").Unquote()+tool.Get("connector_id").Unquote() != ""
}

// toolKinds returns a tool's type without its date or, for Gemini, its keys. It reports whether the tool repeats a key.
func toolKinds(tool jsonwalk.Value) (kinds []string, repeats bool) {
	var keys []string
	seen := map[string]bool{}
	for key, value := range tool.Members() {
		repeats = repeats || seen[key]
		seen[key] = true
		key = looseKey(key)
		if key == "type" && !value.IsNone() {
			kinds = append(kinds, toolVersion.ReplaceAllString(value.Unquote(), ""))
		}
		keys = append(keys, key)
	}
	if kinds == nil && !slices.Contains(keys, "name") {
		return keys, repeats
	}
	return kinds, repeats
}
