package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/task/permission"
)

const isBatch = "a batch holds other calls, which the gateway would not see"

var parameter = regexp.MustCompile(`\{[^{}]*\}`)

// spanMark matches the ways in which a path says that a parameter may hold slashes.
var spanMark = regexp.MustCompile(`^[+*]|(\+|\*|=\*\*|:\.[*+])$`)

// route gives a match to each operation that can have one. One that is left out
// keeps its match, with no scope, so that no wider route takes its requests.
func route(operations []*operation) {
	shapes := map[string][]*operation{}
	for _, op := range operations {
		switch {
		case op.elsewhere:
			continue
		case op.batch():
			op.why = isBatch
		case op.method == "TRACE":
			op.why = "TRACE echoes the request, credential and all"
		}
		match := op.method + " " + op.pattern()
		shape, err := catalog.RouteShape(match)
		if err != nil {
			op.why = cmp.Or(op.why, err.Error())
			continue
		}
		op.match = match
		shapes[shape] = append(shapes[shape], op)
	}
	for _, alike := range shapes {
		first := alike[0]
		agree := !slices.ContainsFunc(alike, func(op *operation) bool { return op.scope != first.scope || op.why != first.why })
		for _, op := range alike[1:] {
			op.match = ""
			if agree {
				op.why = cmp.Or(op.why, "the route of "+first.String()+" serves it, with the same scope")
			} else {
				op.why = cmp.Or(op.why, "it cannot be told apart from "+first.String()+", and the scopes differ")
			}
		}
		if !agree {
			first.why = cmp.Or(first.why, "it cannot be told apart from "+alike[1].String()+", and the scopes differ")
		}
	}
}

// batch tells a batch of calls from a path such as /users/batch, which makes many of one kind.
func (op *operation) batch() bool {
	segments := op.segments()
	if op.safe() || len(segments) == 0 {
		return false
	}
	last := segments[len(segments)-1]
	named := slices.Contains([]string{"batch", "batches", "_batch", "batch.json"}, last)
	return last == "$batch" || named && (len(segments) == 1 || op.inputs["requests"] != "")
}

// pattern is the path with each parameter named as a field can be.
func (op *operation) pattern() string {
	var names []string
	spanned := false
	return strings.ReplaceAll(parameter.ReplaceAllStringFunc(op.path, func(braced string) string {
		written := braced[1 : len(braced)-1]
		name := spanMark.ReplaceAllString(written, "")
		// An extension's mark counts only where a route can honour it. The path's own leaves the operation out otherwise.
		rest := name != written ||
			!spanned && slices.Contains(op.spanning, name) && strings.Contains(op.path+"/", "/"+braced+"/")
		spanned = spanned || rest
		name = fieldName(name)
		names = append(names, name)
		name = numbered(name, len(slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other != name })))
		if rest {
			name += "..."
		}
		return "{" + name + "}"
	}), " ", "%20")
}

func fieldName(name string) string {
	name = strings.Trim(notInName.ReplaceAllString(name, "_"), ".")
	if !permission.ValidField(name) {
		return "_" + name
	}
	return name
}
