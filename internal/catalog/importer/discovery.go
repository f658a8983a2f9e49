package importer

import (
	"cmp"
	"strings"
)

// maxResources bounds a description whose YAML aliases multiply its resources.
const maxResources = 100_000

func readDiscovery(root value) *description {
	origin := strings.TrimRight(root.get("rootUrl").text(), "/")
	d := &description{format: "Google Discovery", title: root.get("title").text(), auth: auth{kind: "bearer"}, base: root.get("baseUrl").text()}
	if origin != "" {
		d.base = origin + "/" + root.get("servicePath").text()
	}
	// place reads a path as relative to the base or, with a leading slash, to the host.
	place := func(op *operation, path string) {
		op.path = "/" + path
		if strings.HasPrefix(path, "/") {
			op.moveBelow(d.base, origin+path)
		}
		d.operations = append(d.operations, op)
	}
	queue := []value{root}
	for seen := 0; seen < len(queue); seen++ {
		resource := queue[seen]
		if len(queue)+len(d.operations) > maxResources {
			resource.fail("a description has at most %d resources and methods", maxResources)
			break
		}
		for _, name := range resource.get("methods").keys() {
			method := resource.get("methods").get(name)
			op := readMethod(root, method)
			if len(resource.at) > 1 {
				op.tag = resource.at[1]
			}
			upload := *op
			place(op, methodPath(method))
			protocols := method.get("mediaUpload").get("protocols")
			for _, protocol := range protocols.keys() {
				place(new(upload), protocols.get(protocol).get("path").text())
			}
		}
		for _, name := range resource.get("resources").keys() {
			queue = append(queue, resource.get("resources").get(name))
		}
	}
	if batch := root.get("batchPath").text(); batch != "" {
		place(&operation{method: "POST", why: isBatch}, "/"+strings.TrimPrefix(batch, "/"))
	}
	return d
}

func readMethod(root, v value) *operation {
	op := &operation{method: strings.ToUpper(v.get("httpMethod").text()), id: v.get("id").text(), inputs: map[string]string{}}
	if op.method == "" || !v.has("path") {
		v.fail("a method needs httpMethod and path")
	}
	for _, scope := range v.get("scopes").texts() {
		op.needs = append(op.needs, []string{scope})
	}
	v = v.lenient()
	op.readBody(root.lenient().get("schemas").get(v.get("request").get("$ref").text()))
	for _, name := range v.get("parameters").keys() {
		if v.get("parameters").get(name).get("location").text() == "query" {
			op.inputs[name] = "query." + name
		}
	}
	return op
}

// methodPath prefers flatPath where many methods share a path such as v1/{+name}.
func methodPath(v value) string {
	path := v.get("path").text()
	if strings.Contains(path, "{+") {
		path = cmp.Or(v.get("flatPath").text(), path)
	}
	return path
}
