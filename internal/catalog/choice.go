package catalog

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// NoScope is a route's scope that keeps its requests from any wider route.
const NoScope = "none"

const byGraphQL = "graphql"

// A choice picks a route's scope by a value in the request.
type choice struct {
	// by is byGraphQL, or a source such as query.service.
	by string
	// cases and effects have a scope and an effect for each value.
	cases   map[string]string
	effects map[string]Effect
}

// field names the value while it is read, as no declared field can be named.
func (ch *choice) field() string { return "(" + ch.by + ")" }

// scope reads a route's scope: a name, NoScope, or a choice among names.
func (d *decoder) scope(s *Service, r *route, n *node) {
	name := func(n *node) string {
		scope := d.text(n)
		if rest, ok := strings.CutPrefix(scope, s.Name+"."); !ok || rest == "" || !permission.ValidScope(scope) {
			d.fail(n, "a scope is its service's name, a dot, and then letters, digits and _ . -, such as %s.read", s.Name)
		}
		return scope
	}
	if n.shape != mapping {
		r.scope = d.text(n)
		if r.scope != NoScope {
			name(n)
		}
		return
	}
	if len(n.pairs) != 1 || len(d.pairs(n.pairs[0].value)) == 0 {
		d.fail(n, "a scope is a name, or one source with a scope for each value, as in {query.action: {list: %s.read}}", s.Name)
		return
	}
	by := n.pairs[0].key
	cases := n.pairs[0].value
	r.choice = &choice{by: by.text, cases: map[string]string{}}
	for _, p := range cases.pairs {
		r.choice.cases[p.key.text] = name(p.value)
	}
	// The router needs only to tell routes of different scopes apart.
	r.scope = by.text + ": " + strings.Join(r.scopes(), " ")
	if by.text == byGraphQL {
		d.keys(cases, "query", "mutation", "subscription")
	} else {
		d.check(by, r.declare(r.choice.field(), by.text))
	}
}

// scopes lists the scopes that a route can give.
func (r *route) scopes() []string {
	switch {
	case r.choice != nil:
		return slices.Compact(slices.Sorted(maps.Values(r.choice.cases)))
	case r.scope == NoScope:
		return nil
	}
	return []string{r.scope}
}

// fields lists the fields that a route gives.
func (r *route) fields() []string {
	fields := slices.Clone(r.parameters)
	for _, declared := range slices.Concat(r.query, r.body) {
		if permission.ValidField(declared.field) {
			fields = append(fields, declared.field)
		}
	}
	if r.choice != nil && r.choice.by == byGraphQL {
		fields = append(fields, rootField)
	}
	return fields
}

// choose sets the scope of a call whose fields have been read. Unlike a field,
// the value must be readable whatever the grant.
func (c *Catalog) choose(call *Call, ch *choice, r *http.Request) (refused *refusal.Error) {
	var value string
	if ch.by == byGraphQL {
		value, refused = c.graphQL(call, r)
	} else {
		value, refused = call.take(ch.field())
	}
	if refused != nil {
		return refused
	}
	call.Scope = ch.cases[value]
	if call.Scope == "" {
		return refusal.New(refusal.NoRoute, "on this route of the service %s, %s is one of %s", call.Service.Name, ch.by, strings.Join(slices.Sorted(maps.Keys(ch.cases)), ", "))
	}
	return nil
}

// take removes a field, and returns its one value.
func (call *Call) take(field string) (string, *refusal.Error) {
	i := slices.IndexFunc(call.Fields, func(f permission.Field) bool { return f.Name == field })
	values := call.Fields[i].Values
	call.Fields = slices.Delete(call.Fields, i, i+1)
	switch {
	case slices.Contains(call.Unread, field):
		return "", call.UnreadWhy
	case len(values) > 1:
		return "", ambiguous("the field %s is given more than once, and servers differ on which counts: send it once", field)
	case len(values) == 0:
		return "", nil
	}
	return values[0].Text, nil
}
