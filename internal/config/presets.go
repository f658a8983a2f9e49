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
	for _, r := range p.Routes() {
		scope := b.text(service + "." + r.Scope)
		if r.By != "" {
			scope = b.mapping(pair{b.text(r.By), b.texts(r.Cases, service+".")})
		}
		item := b.mapping(
			pair{b.text("match"), b.text(r.Match)}, pair{b.text("scope"), scope}, pair{b.text("fields"), b.texts(r.Fields, "")})
		if effect := b.effect(p, r); effect != nil {
			item.pairs = append(item.pairs, pair{b.text("effect"), effect})
		}
		if slices.Contains(p.Explicit, r.Scope) {
			item.pairs = append(item.pairs, pair{b.text("explicit"), b.text("true")})
		}
		if r.ModelAPI != "" {
			item.pairs = append(item.pairs, pair{b.text("model_api"), b.text(r.ModelAPI)})
		}
		routes.items = append(routes.items, item)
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
	for _, given := range slices.Concat(n.pairs, []pair{{b.text("url"), b.text(p.URL)}, {b.text("placeholder_env"), placeholders}}) {
		if given.value.shape != nothing && whole.pair(given.key.text) == nil {
			whole.pairs = append(whole.pairs, given)
		}
	}
	return whole, p
}

// A builder makes nodes that all have one place.
type builder struct{ at position }

func (b builder) text(text string) *node      { return &node{at: b.at, shape: scalar, text: text} }
func (b builder) mapping(pairs ...pair) *node { return &node{at: b.at, shape: mapping, pairs: pairs} }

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
