package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// withPreset returns a service's node as if its preset had been written out,
// so that the catalog's version covers the preset too. The user's keys win, and
// the user's routes are added.
func (d *decoder) withPreset(service string, n *node) (*node, preset.Preset) {
	name := n.get("preset")
	if name == nil {
		return n, preset.Preset{}
	}
	p, ok := preset.Find(d.text(name))
	if !ok {
		d.fail(name, "there is no such preset; the nearest is %s (the presets are %s)", permission.Nearest(name.text, preset.Names()), strings.Join(preset.Names(), ", "))
		return n, p
	}
	b := builder{name.at}
	routes := &node{at: name.at, shape: sequence}
	region := d.region(p, n)
	for _, r := range p.Routes() {
		if wanted(r, n, region) {
			r.Match = strings.Replace(r.Match, preset.RegionMark, region, 1)
			routes.items = append(routes.items, b.route(service, p, r))
		}
	}
	routes.items = append(routes.items, d.list(n.get("routes"))...)
	placeholders := &node{at: name.at, shape: sequence}
	// Without a credential here, the agent's own must stay where it is.
	if n.get("credential") != nil {
		for _, variable := range p.Placeholders {
			placeholders.items = append(placeholders.items, b.text(variable))
		}
	}

	whole := &node{at: n.at, shape: mapping, pairs: []pair{{b.text("routes"), routes}}}
	usual := []pair{
		{b.text("url"), b.text(strings.Replace(p.URL, preset.RegionMark, region, 1))},
		{b.text("placeholder_env"), placeholders},
		{b.text("mask"), b.list(p.Mask)},
	}
	if p.Shared {
		usual = append(usual, pair{b.text("unrouted"), b.text("web")})
	}
	for _, given := range slices.Concat(n.pairs, usual) {
		if given.value.shape != nothing && whole.pair(given.key.text) == nil {
			whole.pairs = append(whole.pairs, given)
		}
	}
	return whole, p
}

// region returns the region of a preset that has one for each.
func (d *decoder) region(p preset.Preset, service *node) string {
	if !strings.Contains(p.URL, preset.RegionMark) {
		return ""
	}
	return d.awsName(d.need(d.need(d.need(service, "credential"), "aws"), "region"))
}

// wanted reports whether a service has one of its preset's routes. A credential
// for another url or upstream must not go to the preset's other hosts.
func wanted(r preset.Route, service *node, region string) bool {
	switch {
	case r.OwnLogin && service.get("credential") != nil, r.Region != "" && r.Region != region:
		return false
	case !strings.Contains(r.Match, "://"):
		return true
	}
	return service.get("url") == nil && (r.Bare || service.get("upstream") == nil)
}

// A builder makes nodes that all have one place.
type builder struct{ at position }

func (b builder) text(text string) *node      { return &node{at: b.at, shape: scalar, text: text} }
func (b builder) mapping(pairs ...pair) *node { return &node{at: b.at, shape: mapping, pairs: pairs} }

func (b builder) list(texts []string) *node {
	n := &node{at: b.at, shape: sequence}
	for _, text := range texts {
		n.items = append(n.items, b.text(text))
	}
	return n
}

func (b builder) route(service string, p preset.Preset, r preset.Route) *node {
	n := b.mapping()
	set := func(key string, value *node, given bool) {
		if given {
			n.pairs = append(n.pairs, pair{b.text(key), value})
		}
	}
	var explicit []string
	for _, scope := range p.Explicit {
		if r.Scope == scope || slices.Contains(slices.Collect(maps.Values(r.Cases)), scope) {
			explicit = append(explicit, service+"."+scope)
		}
	}
	effect := b.effect(p, r)
	set("match", b.text(r.Match), true)
	set("scope", b.text(service+"."+r.Scope), r.By == "")
	set("scope", b.mapping(pair{b.text(r.By), b.texts(r.Cases, service+".")}), r.By != "")
	set("fields", b.texts(r.Fields, ""), true)
	set("effect", effect, effect != nil)
	set("explicit", b.list(explicit), explicit != nil)
	set("model_api", b.text(r.ModelAPI), r.ModelAPI != "")
	set("model_request", b.text("true"), r.ModelRequest)
	set("uploads", b.text("true"), r.Uploads)
	set("credential", b.text("none"), r.Bare)
	set("mask", b.list(r.Mask), r.Mask != nil)
	return n
}

func (b builder) texts(values map[string]string, prefix string) *node {
	n := b.mapping()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		n.pairs = append(n.pairs, pair{b.text(key), b.text(prefix + values[key])})
	}
	return n
}

// effect returns what a preset says of a route's effect, or nil if it leaves that to the method.
func (b builder) effect(p preset.Preset, r preset.Route) *node {
	if slices.Contains(p.Reads, r.Scope) {
		return b.text(string(catalog.Read))
	}
	reads := map[string]string{}
	for value, scope := range r.Cases {
		if slices.Contains(p.Reads, scope) {
			reads[value] = string(catalog.Read)
		}
	}
	if len(reads) == 0 {
		return nil
	}
	return b.texts(reads, "")
}
