package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// NoScope is a route's scope that keeps its requests from any wider route.
const NoScope = "none"

// ByGraphQL chooses a scope by the kind of a GraphQL operation.
const ByGraphQL = "graphql"

// A choice picks a route's scope by a value in the request.
type choice struct {
	// by is ByGraphQL, or a source such as query.service.
	by    string
	cases map[string]Case
}

// A Case is what one value of a choice leads to.
type Case struct {
	Scope string
	// Effect may be left out. It is then the route's or, in GraphQL, the kind of operation.
	Effect Effect
}

// Choose has the route pick its scope by a value: ByGraphQL, or a source such as query.service.
func (r *Route) Choose(by string, cases map[string]Case) error {
	r.choice = &choice{by: by, cases: map[string]Case{}}
	for value, c := range cases {
		usual := r.Effect
		if by == ByGraphQL {
			usual = Write
			if value == "query" {
				usual = Read
			}
		}
		r.choice.cases[value] = Case{c.Scope, cmp.Or(c.Effect, usual)}
	}
	// The router needs only to tell routes of different scopes apart.
	r.Scope = by + ": " + strings.Join(r.scopes(), " ")
	if api := r.awsAPI(); api != "" && !preset.KnowsAWS(api) {
		return fmt.Errorf("the operations of %.40q are not known: choose by header.X-Amz-Target or body.Action", by)
	} else if by == ByGraphQL || api != "" {
		return nil
	}
	return r.declare(r.choice.field(), by)
}

// field names the value while it is read, as no declared field can be named.
func (ch *choice) field() string { return "(" + ch.by + ")" }

// scopes lists the scopes that a route can give.
func (r *Route) scopes() []string {
	switch {
	case r.choice != nil:
		var scopes []string
		for _, c := range r.choice.cases {
			scopes = append(scopes, c.Scope)
		}
		slices.Sort(scopes)
		return slices.Compact(scopes)
	case r.Scope == NoScope:
		return nil
	}
	return []string{r.Scope}
}

// fields lists the fields that a route gives.
func (r *Route) fields() []string {
	fields := slices.DeleteFunc(slices.Clone(r.parameters), func(name string) bool { return name == r.slot })
	if r.site != nil && r.site.subdomain != "" {
		fields = append(fields, r.site.subdomain)
	}
	if api := r.awsAPI(); api == s3 {
		fields = append(fields, operationField)
	} else if api != "" {
		fields = append(fields, operationField, resourceField)
	}
	for _, declared := range slices.Concat(r.query, r.body, r.header) {
		if permission.ValidField(declared.field) {
			fields = append(fields, declared.field)
		}
	}
	if r.choice != nil && r.choice.by == ByGraphQL {
		fields = append(fields, rootField)
	}
	return fields
}

// choose sets the scope of a call whose fields have been read. Unlike a field,
// the value must be readable whatever the grant.
func (c *Catalog) choose(call *Call, rt *Route, r *http.Request) (refused *refusal.Error) {
	ch := rt.choice
	var value string
	if ch.by == ByGraphQL {
		value, refused = c.graphQL(call, r)
	} else if api := rt.awsAPI(); api != "" {
		value, refused = c.awsOperation(call, api, r)
	} else {
		value, refused = call.take(ch.field())
	}
	if refused != nil {
		return refused
	}
	call.Scope = ch.cases[value].Scope
	if call.Scope != "" {
		return nil
	}
	known := "one of " + strings.Join(slices.Sorted(maps.Keys(ch.cases)), ", ")
	if rt.awsAPI() != "" {
		known = "no operation that it knows"
	}
	return call.unrouted(r, fmt.Sprintf("on this route of the service %s, %s is %s", call.Service.Name, ch.by, known))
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
