package importer

import (
	"cmp"
	"slices"
	"strings"
)

var (
	methods = []string{"get", "head", "options", "post", "put", "patch", "delete", "trace", "query"}
	// pathKeys are the other keys that a path may have.
	pathKeys = []string{"summary", "description", "servers", "parameters"}
)

func readOpenAPI(root value, format string) *description {
	d := &description{format: format, base: server(root)}
	d.readPaths(root, root.get("components").get("securitySchemes"))
	hooks := root.get("webhooks")
	for _, name := range hooks.keys() {
		d.operations = append(d.operations, &operation{method: "webhook", path: name, elsewhere: true, why: "the API makes this call, and does not take it"})
	}
	return d
}

func readSwagger(root value) *description {
	d := &description{format: "Swagger 2.0", base: root.get("basePath").text()}
	if host := root.get("host").text(); host != "" {
		scheme := "https"
		if schemes := root.get("schemes").texts(); slices.Contains(schemes, "http") && !slices.Contains(schemes, "https") {
			scheme = "http"
		}
		d.base = scheme + "://" + host + "/" + strings.TrimPrefix(d.base, "/")
	}
	d.readPaths(root, root.get("securityDefinitions"))
	return d
}

// server returns the first URL that v lists, with its variables' defaults.
func server(v value) string {
	servers := v.get("servers").items()
	if len(servers) == 0 {
		return ""
	}
	url := servers[0].get("url").text()
	variables := servers[0].get("variables")
	for _, name := range variables.keys() {
		url = strings.ReplaceAll(url, "{"+name+"}", variables.get(name).get("default").text())
	}
	return strings.TrimRight(url, "/")
}

func (d *description) readPaths(root, schemes value) {
	d.title = root.lenient().get("info").get("title").text()
	d.auth = authOf(schemes.lenient())
	paths := root.get("paths")
	for _, path := range paths.keys() {
		if strings.HasPrefix(path, "x-") {
			continue
		}
		item := paths.get(path).follow()
		if !strings.HasPrefix(path, "/") {
			item.fail("a path begins with /")
		}
		for _, key := range item.keys() {
			switch {
			case slices.Contains(methods, strings.ToLower(key)):
				d.operations = append(d.operations, d.readOperation(root, item, item.get(key), key, path))
			case key == "additionalOperations":
				for _, method := range item.get(key).keys() {
					d.operations = append(d.operations, d.readOperation(root, item, item.get(key).get(method), method, path))
				}
			case key == "$ref":
				d.operations = append(d.operations, &operation{method: "*", path: path, why: "it is described in another file: bundle the description into one"})
			case !slices.Contains(pathKeys, key) && !strings.HasPrefix(key, "x-"):
				item.get(key).fail("expected a method, one of %s", strings.Join(methods, ", "))
			}
		}
	}
}

func (d *description) readOperation(root, item, v value, method, path string) *operation {
	op := &operation{method: strings.ToUpper(method), path: path, id: v.get("operationId").text(), inputs: map[string]string{}}
	if tags := v.get("tags").texts(); len(tags) > 0 {
		op.tag = tags[0]
	}
	// An operation's own empty list undoes the document's.
	security := root.get("security")
	if v.has("security") {
		security = v.get("security")
	}
	for _, requirement := range security.items() {
		var scopes []string
		for _, scheme := range requirement.keys() {
			scopes = append(scopes, requirement.get(scheme).texts()...)
		}
		op.needs = append(op.needs, scopes)
	}
	op.readInputs(item.lenient(), v.lenient())
	op.connects = v.lenient().get("responses").has("101") || v.lenient().get("x-kubernetes-action").text() == "connect"
	if own := cmp.Or(server(v), server(item)); own != "" {
		op.moveBelow(d.base, own+path)
	}
	if v.has("$ref") {
		op.why = "it is described elsewhere, where its scopes cannot be seen: bundle the description into one file"
	}
	return op
}

func (op *operation) readInputs(item, v value) {
	for _, parameter := range slices.Concat(item.get("parameters").items(), v.get("parameters").items()) {
		parameter = parameter.follow()
		switch name := parameter.get("name").text(); parameter.get("in").text() {
		case "path":
			if spans(parameter) {
				op.spanning = append(op.spanning, name)
			}
		case "query":
			op.inputs[name] = "query." + name
		case "formData":
			op.inputs[name] = "body." + name
		case "body":
			op.readBody(parameter.get("schema").follow())
		}
	}
	content := v.get("requestBody").follow().get("content")
	for _, medium := range content.keys() {
		op.readBody(content.get(medium).get("schema").follow())
	}
	if slices.Contains(slices.Concat(content.keys(), v.get("consumes").texts()), "multipart/mixed") {
		op.why = isBatch
	}
}

// spans reports whether a description says, in any of the known ways, that a path's parameter may hold slashes.
func spans(parameter value) bool {
	marks := []string{"allowReserved", "x-multi-segment", "x-ms-skip-url-encoding"}
	return slices.ContainsFunc(marks, func(mark string) bool { return parameter.get(mark).text() == "true" }) ||
		parameter.get("description").text() == "path to the resource" // Kubernetes' proxies
}

func (op *operation) readBody(schema value) {
	for _, part := range append(schema.get("allOf").items(), schema) {
		for _, name := range part.follow().get("properties").keys() {
			op.inputs[name] = "body." + name
		}
	}
}

// moveBelow gives op the path that a whole URL has below base, if it has one.
func (op *operation) moveBelow(base, url string) {
	if path, ok := strings.CutPrefix(url, strings.TrimRight(base, "/")+"/"); ok {
		op.path = "/" + path
		return
	}
	op.path = url
	op.elsewhere = true
	op.why = cmp.Or(op.why, "it is not below the service's url: give it a service of its own")
}

// authOf prefers a bearer token to any other scheme.
func authOf(schemes value) (found auth) {
	for _, name := range schemes.keys() {
		s := schemes.get(name).follow()
		kind := strings.ToLower(cmp.Or(s.get("scheme").text(), s.get("type").text()))
		in := s.get("in").text()
		switch {
		case kind == "bearer" || kind == "oauth2" || kind == "openidconnect":
			return auth{kind: "bearer"}
		// Swagger 2.0 has no scheme for a bearer token, so Kubernetes and others describe one as this header.
		case strings.EqualFold(s.get("name").text(), "Authorization") &&
			strings.Contains(strings.ToLower(name+s.get("description").text()), "bearer"):
			return auth{kind: "bearer"}
		case kind == "basic":
			found = cmp.Or(found, auth{kind: kind})
		case in == "header" || in == "query":
			found = cmp.Or(found, auth{in, s.get("name").text()})
		}
	}
	return found
}
