package catalog

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/zanjir/zanjir/internal/credential/mask"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

const (
	// rootField holds the top-level fields that an operation selects.
	rootField = "field"
	maxTokens = 100_000
	// maxAlias is the longest name that a mask can follow.
	maxAlias = mask.MaxName - 1
)

// graphQLKeys are all that a request may hold. Another, such as documentId, may
// name a stored operation that the server would run instead.
var graphQLKeys = []string{"query", "operationName", "variables", "extensions"}

// graphQL returns the type of the operation that a request selects, and adds its root fields.
func (c *Catalog) graphQL(call *Call, r *http.Request) (string, *refusal.Error) {
	read := c.graphQLBody
	switch {
	case upgrades(r.Header):
		return "", ambiguous("operations inside a WebSocket cannot be checked: send each as a POST")
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		read = graphQLQuery
	}
	given, refused := read(r)
	if refused != nil {
		return "", refused
	}
	for key := range given {
		if !slices.Contains(graphQLKeys, key) {
			return "", ambiguous("a GraphQL request holds only %s, since another key may name a persisted query: send the document itself", strings.Join(graphQLKeys, ", "))
		}
	}
	if !slices.Contains([]string{"", "null", "{}"}, given["extensions"]) {
		return "", ambiguous("extensions may name a persisted query, which cannot be checked: send the document without them")
	}
	text := given["query"]
	if strings.Contains(text, "#") && strings.ContainsAny(strings.ReplaceAll(text, "\r\n", ""), "\r\u0085\u2028\u2029") {
		return "", ambiguous("servers differ on where a comment in this GraphQL document ends: end its lines with a line feed")
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, maxTokens)
	if err != nil || len(document.Operations) == 0 {
		// The parser's message quotes the document, which is not to be recorded.
		return "", invalid("query is not a GraphQL document with an operation and at most %d tokens: correct it", maxTokens)
	}
	operation, refused := selectOperation(document, given["operationName"])
	if refused != nil {
		return "", refused
	}
	call.aliases = map[string][]string{}
	for _, fragment := range document.Fragments {
		noteAliases(call.aliases, fragment.SelectionSet)
	}
	noteAliases(call.aliases, operation.SelectionSet)
	for _, aliases := range call.aliases {
		if slices.ContainsFunc(aliases, func(alias string) bool { return len(alias) > maxAlias }) {
			return "", refusal.New(refusal.TooLarge, "a GraphQL alias is limited to %d bytes: shorten it", maxAlias)
		}
	}
	values, refused := rootFields(document, operation)
	call.Fields = append(call.Fields, permission.Field{Name: rootField, Values: values})
	if call.Fields.Combinations() > permission.MaxCombinations {
		return "", tooManyValues()
	}
	return string(operation.Operation), refused
}

func repeatedKey() *refusal.Error {
	return ambiguous("a key of the GraphQL request is repeated, and servers differ on which counts: send it once")
}

func graphQLQuery(r *http.Request) (map[string]string, *refusal.Error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || r.ContentLength != 0 || strings.Contains(r.URL.RawQuery, "#") {
		return nil, ambiguous("a GraphQL GET has a percent-encoded query and no body: correct it, or send a POST")
	}
	given := map[string]string{}
	for key, texts := range values {
		given[key] = texts[0]
		if len(texts) > 1 {
			return nil, repeatedKey()
		}
	}
	return given, nil
}

func (c *Catalog) graphQLBody(r *http.Request) (map[string]string, *refusal.Error) {
	if r.URL.RawQuery != "" {
		return nil, ambiguous("some servers take a GraphQL operation from the URL before the body: send the POST without a query string")
	}
	if mediumOf(r) != jsonMedium || checkType(r.Header, jsonMedium) != nil {
		return nil, ambiguous("a GraphQL operation is read from a UTF-8 JSON body only: send it with Content-Type: application/json")
	}
	raw, refused := c.readBody(r)
	if refused != nil {
		return nil, refused
	}
	body, err := jsonwalk.Parse(raw, maxDepth)
	if errors.Is(err, jsonwalk.ErrTooDeep) {
		return nil, tooDeep()
	} else if err != nil {
		return nil, notJSON("body", raw)
	} else if !body.IsObject() {
		return nil, ambiguous("a GraphQL request is one JSON object, as a batch would hide its calls: send each operation alone")
	}
	given := map[string]string{}
	for key, value := range body.Members() {
		if _, repeated := given[key]; repeated {
			return nil, repeatedKey()
		}
		text := string(value)
		ok := key != "query" && key != "operationName"
		if value.IsNone() {
			text = ""
			ok = true
		} else if value.IsString() {
			text, ok = value.Text()
		}
		given[key] = text
		if !ok {
			return nil, ambiguous("%.20q in a GraphQL request is not Unicode text: send it as a JSON string", key)
		}
	}
	return given, nil
}

func selectOperation(document *ast.QueryDocument, name string) (*ast.OperationDefinition, *refusal.Error) {
	all := document.Operations
	if name == "" && len(all) == 1 {
		return all[0], nil
	}
	named := slices.DeleteFunc(slices.Clone(all), func(o *ast.OperationDefinition) bool { return o.Name != name })
	if name == "" || len(named) != 1 {
		return nil, ambiguous("operationName does not select exactly one operation of the GraphQL document: name the one to run")
	}
	return named[0], nil
}

// rootFields follows fragments and ignores directives, so it lists all that may run.
func rootFields(document *ast.QueryDocument, operation *ast.OperationDefinition) (values []permission.Value, refused *refusal.Error) {
	fragments := map[string]ast.SelectionSet{}
	for _, f := range document.Fragments {
		fragments[f.Name] = append(fragments[f.Name], f.SelectionSet...)
	}
	names := map[string]bool{}
	for pending := slices.Clone(operation.SelectionSet); len(pending) > 0; pending = pending[1:] {
		switch s := pending[0].(type) {
		case *ast.Field:
			names[s.Name] = true
		case *ast.InlineFragment:
			pending = append(pending, s.SelectionSet...)
		case *ast.FragmentSpread:
			pending = append(pending, fragments[s.Name]...)
			delete(fragments, s.Name)
		}
	}
	if len(names) > permission.MaxCombinations {
		return nil, tooManyValues()
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		values = append(values, permission.Value{Text: strings.Clone(name)})
	}
	return values, nil
}

func noteAliases(aliases map[string][]string, set ast.SelectionSet) {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if s.Alias != s.Name {
				aliases[s.Name] = append(aliases[s.Name], s.Alias)
			}
			noteAliases(aliases, s.SelectionSet)
		case *ast.InlineFragment:
			noteAliases(aliases, s.SelectionSet)
		}
	}
}
