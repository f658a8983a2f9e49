package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const defaultHopTTL = time.Minute

// catalog reads the services.
func (d *decoder) catalog(o catalog.Options, n *node) *catalog.Catalog {
	var services []*catalog.Service
	for _, p := range d.pairs(n) {
		definition, base := d.withPreset(p.key.text, d.withLogin(p.key.text, p.value))
		n.pair(p.key.text).value = definition
		s := d.service(p.key, definition)
		if d.err != nil {
			break
		}
		s.Preset = base
		if i := slices.IndexFunc(services, s.SharesURL); i >= 0 {
			other := services[i].Name
			d.fail(cmp.Or(definition.get("url"), definition.get("mcp"), p.key),
				"the service %s at %s has this url too: give each its own path, or join their routes",
				other, n.pair(other).key.at)
		}
		if s.MCP != nil {
			d.tools(s, definition.get("tools"))
		}
		for _, item := range d.list(definition.get("routes")) {
			d.route(s, item)
		}
		services = append(services, s)
	}
	c := catalog.New(o, services)
	// A hop names the scopes of other services, so it is read after all of them.
	for _, s := range c.Services() {
		s.Hop = d.hop(c, s.Name, n.get(s.Name).get("hop"))
	}
	return c
}

func (d *decoder) service(name, n *node) *catalog.Service {
	d.check(name, catalog.CheckServiceName(name.text))
	d.keys(n, "preset", "url", "upstream", "credential", "placeholder_env", "attribution", "routes",
		"unrouted", "mask", "mcp", "tools", "hop")
	s := &catalog.Service{Name: name.text, Credential: d.credential(n), Mask: d.mask(n.get("mask"))}
	if n.get("mcp") != nil {
		d.mcp(s, n)
	} else {
		if n.get("tools") != nil {
			d.fail(n.pair("tools").key, "tools are those of an MCP server: say where it is under mcp")
		}
		address := d.baseURL(d.need(n, "url"))
		upstream := address
		if given := n.get("upstream"); d.text(given) != "" {
			upstream = d.baseURL(given)
		}
		s.Locate(address, upstream)
		if unrouted := n.get("unrouted"); d.text(unrouted) == "web" {
			s.Share()
		} else if unrouted != nil {
			d.fail(unrouted, "unrouted can only be web, which gives the built-in scopes to what no route takes")
		}
	}
	for _, item := range d.list(n.get("placeholder_env")) {
		variable := d.text(item)
		if !credential.ValidVariable(variable) {
			d.fail(item, "expected the name of an environment variable, such as CALENDAR_TOKEN")
		}
		s.PlaceholderEnv = append(s.PlaceholderEnv, variable)
	}
	s.Attribution = d.text(n.get("attribution"))
	if s.Attribution == "" && n.get("preset") != nil {
		// A preset's provider is outside the organisation, and has no need of the principal's name.
		s.Attribution = "opaque"
	}
	if !slices.Contains([]string{"", "name", "opaque", "none"}, s.Attribution) {
		d.fail(n.get("attribution"), "attribution is name, opaque or none")
	}
	return s
}

func (d *decoder) baseURL(n *node) *url.URL {
	u, err := catalog.ParseBase(d.text(n))
	if !d.check(n, err) {
		return &url.URL{}
	}
	return u
}

func (d *decoder) hop(c *catalog.Catalog, service string, n *node) *catalog.Hop {
	if n == nil {
		return nil
	}
	d.keys(n, "actor", "allow", "ttl")
	hop := &catalog.Hop{Actor: cmp.Or(d.text(n.get("actor")), service), TTL: d.span(n.get("ttl"), defaultHopTTL)}
	for _, item := range d.list(d.need(n, "allow")) {
		scope := d.text(item)
		if strings.Contains(scope, ":") {
			d.fail(item, "a hop's allow names scopes alone, such as calendar.read: "+
				"the limits on their fields are the caller's own")
		}
		_, err := permission.Expand([]string{scope}, c)
		d.check(item, err)
		hop.Scopes = append(hop.Scopes, scope)
	}
	return hop
}
