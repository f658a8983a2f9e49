package config

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const defaultMCPTimeout = 10 * time.Minute

// mcp reads where a tool server is.
func (d *decoder) mcp(s *catalog.Service, service *node) {
	n := service.get("mcp")
	if n.shape != mapping {
		d.fail(n, `write mcp as {url: "https://…"} or {command: [PROGRAM, ARGUMENT…]}`)
	}
	m := catalog.NewMCP(s.Name)
	m.Timeout = d.span(n.get("timeout"), defaultMCPTimeout)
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
		d.keys(n, "url", "timeout", "headers", "command")
		m.Header = d.settingHeaders(n.get("headers"))
		m.URL, _, _ = strings.Cut(d.text(n.get("url")), "?")
		endpoint, address := d.endpoint(d.need(n, "url"))
		upstream := address
		if given := service.get("upstream"); given != nil {
			endpoint, upstream = d.endpoint(given)
		}
		m.Endpoint = endpoint
		s.Locate(address, upstream)
		return
	}
	if n.get("url") != nil {
		d.fail(n.pair("url").key, "mcp has a url or a command: remove one")
	}
	d.keys(n, "command", "env", "dir", "roots", "timeout", "allow", "confine", "write", "read", "socket")
	without(`a command: give it its secrets under mcp.env, as in {TOKEN: "secret:NAME"}`, "credential", "upstream")
	s.Target = "mcp:" + s.Name
	d.command(m, n)
}

// settingHeaders reads headers whose values are plain text.
func (d *decoder) settingHeaders(n *node) http.Header {
	h := http.Header{}
	for _, p := range d.pairs(n) {
		name := http.CanonicalHeaderKey(p.key.text)
		value := d.text(p.value)
		if !credential.SettableHeader(name) || name == "Authorization" || strings.HasPrefix(name, "Mcp-") {
			d.fail(p.key, "this header cannot be set here: a secret goes under credential, and MCP's own come from the client")
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			d.fail(p.value, "a header's value is one line of text")
		}
		h.Set(name, value)
	}
	return h
}

// endpoint also returns the URL whole, since a tool server may need its query or its last slash.
func (d *decoder) endpoint(n *node) (whole, base *url.URL) {
	bare := *n
	var query string
	bare.text, query, _ = strings.Cut(d.text(n), "?")
	base = d.baseURL(&bare)
	whole = &url.URL{Scheme: base.Scheme, Host: base.Host, RawQuery: query}
	if written, err := url.Parse(bare.text); err == nil {
		whole.Path = cmp.Or(written.Path, "/")
		whole.RawPath = written.RawPath
	}
	return whole, base
}

func (d *decoder) command(m *catalog.MCP, n *node) {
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
	m.NoRoots = !d.flag(n.get("roots"))
	m.Confinement = d.confinement(n, nil)
	for _, paths := range [][]string{m.Confinement.Write, m.Confinement.Read, m.Confinement.Socket} {
		for i, path := range paths {
			paths[i] = credential.Path(path, d.home)
		}
	}
	// Its scopes are checked once every service is known.
	m.Allow = d.checked(n.get("allow"), func([]string) error { return nil })
	m.Env = credential.Variables{}
	env := n.get("env")
	// A list passes the server's variables of those names.
	if env != nil && env.shape == sequence {
		for _, name := range d.checked(env, checkPassed) {
			m.Env[name], _ = credential.ParseSource("env:"+name, d.home)
		}
		return
	}
	for _, p := range d.pairs(env) {
		if !credential.ValidVariable(p.key.text) {
			d.fail(p.key, "expected the name of an environment variable, such as API_TOKEN")
		}
		m.Env[p.key.text] = d.source(p.value)
	}
}

// tools gives a tool server the tools that are listed, if any are.
func (d *decoder) tools(s *catalog.Service, n *node) {
	if n == nil {
		return
	}
	var tools []*catalog.Tool
	for _, p := range d.pairs(n) {
		tools = append(tools, d.tool(s, p.key.text, p.value))
	}
	s.MCP.ListTools(tools)
}

func (d *decoder) tool(s *catalog.Service, name string, n *node) *catalog.Tool {
	d.keys(n, "scope", "fields", "effect")
	scope := d.need(n, "scope")
	t := &catalog.Tool{Name: name, Scope: d.scope(s, scope), Effect: cmp.Or(d.effect(n.get("effect")), catalog.Write)}
	if kind := strings.TrimPrefix(t.Scope, s.Name+"."); kind == "resource" || kind == "prompt" {
		d.fail(scope, "%s is the scope of the server's %ss: give the tool another", t.Scope, kind)
	}
	for _, p := range d.pairs(n.get("fields")) {
		if !permission.ValidField(p.key.text) {
			d.check(p.key, catalog.ErrFieldName)
		}
		d.check(p.value, t.Declare(p.key.text, d.text(p.value)))
	}
	return t
}
