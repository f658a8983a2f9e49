package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// route adds one route to a service.
func (d *decoder) route(s *catalog.Service, n *node) {
	d.keys(n, "match", "scope", "fields", "effect", "model_api", "model_request", "uploads",
		"websocket", "explicit", "credential", "mask")
	match := d.need(n, "match")
	scope := d.need(n, "scope")
	r, err := catalog.ParseRoute(d.text(match))
	if !d.check(match, err) {
		return
	}
	r.Place = match.at
	if explicit := n.get("explicit"); explicit != nil && explicit.shape == sequence {
		for _, item := range explicit.items {
			r.ExplicitScopes = append(r.ExplicitScopes, d.scope(s, item))
		}
	} else {
		r.Explicit = d.flag(explicit)
	}
	r.Mask = d.mask(n.get("mask"))
	r.Bare = n.get("credential") != nil
	if r.Bare && d.text(n.get("credential")) != "none" {
		d.fail(n.get("credential"), "a route's credential can only be none: give another credential a service of its own")
	}
	r.WebSocket = d.flag(n.get("websocket"))
	if r.WebSocket {
		r.Effect = catalog.Write
	}
	if scope.shape == mapping {
		d.choice(s, r, scope, n.get("effect"))
	} else {
		r.Scope = d.text(scope)
		if r.Scope != catalog.NoScope {
			d.scope(s, scope)
		}
		r.Effect = cmp.Or(d.effect(n.get("effect")), r.Effect)
	}
	r.ModelAPI = d.text(n.get("model_api"))
	if !slices.Contains([]string{"", preset.Messages, preset.Responses, preset.Chat}, r.ModelAPI) {
		d.fail(n.get("model_api"), "model_api is messages (Anthropic's), responses or chat (OpenAI's)")
	}
	r.ModelRequest = r.ModelAPI != "" || d.flag(n.get("model_request"))
	r.Uploads = d.flag(n.get("uploads"))
	if r.Uploads && (!r.ModelRequest || r.ModelAPI != "") {
		d.fail(n.get("uploads"), "uploads goes with model_request: true, and not with model_api")
	}
	for _, p := range d.pairs(n.get("fields")) {
		d.check(p.key, r.CheckField(p.key.text))
		d.check(p.value, r.Declare(p.key.text, d.text(p.value)))
	}
	d.check(match, s.AddRoute(r))
}

// scope reads the name of one of a service's scopes.
func (d *decoder) scope(s *catalog.Service, n *node) string {
	scope := d.text(n)
	if rest, ok := strings.CutPrefix(scope, s.Name+"."); !ok || rest == "" || !permission.ValidScope(scope) {
		d.fail(n, "a scope is its service's name, a dot, and then letters, digits and _ . -, such as %s.read", s.Name)
	}
	if scope == s.Name+".unrouted" {
		d.fail(n, "%s is the scope of what no route takes: give this one another", scope)
	}
	return scope
}

// mask reads the names of the members that are masked in an answer.
func (d *decoder) mask(n *node) (names []string) {
	for _, item := range d.list(n) {
		names = append(names, d.text(item))
	}
	return names
}

// choice reads a scope that a value in the request picks. Each value may have its own effect.
func (d *decoder) choice(s *catalog.Service, r *catalog.Route, n, effects *node) {
	if len(n.pairs) != 1 || len(d.pairs(n.pairs[0].value)) == 0 {
		d.fail(n, "a scope is a name, or one source with a scope for each value, "+
			"as in {query.action: {list: %s.read}}", s.Name)
		return
	}
	by := n.pairs[0].key
	scopes := n.pairs[0].value
	byValue := effects != nil && effects.shape == mapping
	cases := map[string]catalog.Case{}
	for _, p := range scopes.pairs {
		effect := effects
		if byValue {
			effect = effects.get(p.key.text)
		}
		cases[p.key.text] = catalog.Case{Scope: d.scope(s, p.value), Effect: d.effect(effect)}
	}
	if by.text == catalog.ByGraphQL {
		d.keys(scopes, "query", "mutation", "subscription")
	}
	d.check(by, r.Choose(by.text, cases))
	if byValue {
		d.keys(effects, slices.Sorted(maps.Keys(cases))...)
	}
}

// effect returns "" for an effect that is left out.
func (d *decoder) effect(n *node) catalog.Effect {
	e := catalog.Effect(d.text(n))
	if e != "" && e != catalog.Read && e != catalog.Write {
		d.fail(n, "an effect is read or write")
	}
	return e
}
