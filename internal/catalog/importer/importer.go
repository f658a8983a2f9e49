// Package importer turns a description of an API into a service's configuration.
//
// It reads OpenAPI 3.0 to 3.2, Swagger 2.0 and Google Discovery, and of those
// only what bears on routing, so a fault in a schema or an example is no obstacle.
// It fetches nothing. Each operation gets a route, or is reported with the reason
// why it has none.
package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// Options say what to make of a description.
type Options struct {
	Name string
	// URL stands in for the address that the description gives.
	URL string
	// Secret names the stored credential, if the service is to have one.
	Secret string
	// User is the name that goes with the secret in Basic, or AWS's access key id.
	User string
	// Region is that of AWS.
	Region string
	// Fields names the parameters that become fields, besides those in paths.
	Fields []string
}

// A Result is a service's file, and what is not in it.
type Result struct {
	Config  []byte
	Routed  int
	LeftOut []Omission
}

// An Omission is an operation without a route.
type Omission struct {
	Operation string `json:"operation"`
	Why       string `json:"why"`
}

// A description is what all the formats have in common.
type description struct {
	format, title string
	// base is the URL that paths are relative to. It may itself be relative.
	base       string
	auth       auth
	operations []*operation
}

// An auth says where the API takes its credential.
type auth struct {
	// kind is a key under credential, or empty if the description does not say.
	kind, name string
}

// slackToken is the kind of auth of Slack, whose clients put the token in the form as well.
const slackToken = "slack"

type operation struct {
	method, path, id, tag string
	// needs lists the sets of the API's own scopes, any one of which suffices.
	needs [][]string
	// inputs maps the names of parameters to their sources, such as query.channel.
	inputs map[string]string
	// spanning names the path's parameters that may hold slashes.
	spanning []string
	// connects says that it opens a two-way stream, through which anything can be done.
	connects bool
	// why is the reason to leave it out. It is elsewhere if its path is not below the base.
	why       string
	elsewhere bool

	match, scope string
}

func (op *operation) String() string { return strings.TrimSpace(op.method + " " + op.path) }

// Import converts the description in a file. An error gives its cause and place.
func Import(file string, data []byte, o Options) (*Result, error) {
	d, err := describe(file, data)
	if err != nil {
		return nil, err
	}
	if strings.TrimRight(d.base, "/") == "https://slack.com/api" {
		d.auth = auth{kind: slackToken}
	}
	d.base = strings.TrimRight(cmp.Or(o.URL, d.base), "/")
	if u, err := url.Parse(d.base); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("%s: the API's address is %.200q, which is no whole http or https URL: give one with --url", file, d.base)
	}
	if o.User != "" {
		d.auth = auth{kind: "basic", name: o.User}
	}
	nameScopes(o.Name, d.operations)
	route(d.operations)

	r := &Result{}
	inputs := map[string]bool{}
	for _, op := range d.operations {
		if op.why != "" {
			r.LeftOut = append(r.LeftOut, Omission{op.String(), op.why})
			continue
		}
		r.Routed++
		for name := range op.inputs {
			inputs[name] = true
		}
	}
	if r.Routed == 0 {
		if len(r.LeftOut) == 0 {
			return nil, fmt.Errorf("%s: the description has no operations: give the file that has its paths", file)
		}
		return nil, fmt.Errorf("%s: no operation can be routed; the first is %s: %s", file, r.LeftOut[0].Operation, r.LeftOut[0].Why)
	}
	for _, name := range o.Fields {
		if !inputs[name] {
			return nil, unknownField(file, name, inputs)
		}
	}
	r.Config = d.config(o, r.LeftOut)
	return r, nil
}

func unknownField(file, name string, inputs map[string]bool) error {
	if len(inputs) == 0 {
		return fmt.Errorf("%s: no operation has a query or body parameter: leave out --field", file)
	}
	return fmt.Errorf("%s: no operation has a query or body parameter %.100q; the nearest is %s", file, name, permission.Nearest(name, sortedKeys(inputs)))
}

func describe(file string, data []byte) (*description, error) {
	root, err := parse(file, data)
	if err != nil {
		return nil, err
	}
	var d *description
	switch version := root.get("openapi").text(); {
	case version == "3" || slices.ContainsFunc([]string{"3.0", "3.1", "3.2"}, func(v string) bool { return strings.HasPrefix(version+".", v+".") }):
		d = readOpenAPI(root, "OpenAPI "+version)
	case version != "":
		root.get("openapi").fail("OpenAPI %.20s is not supported: convert it to 3.0, 3.1 or 3.2", version)
	case slices.Contains([]string{"2.0", "2"}, root.get("swagger").text()):
		d = readSwagger(root)
	case root.get("kind").text() == "discovery#restDescription" || root.has("discoveryVersion") && root.has("rootUrl"):
		d = readDiscovery(root)
	default:
		root.doc.err = cmp.Or(root.doc.err, errors.New(file+`: this is not OpenAPI 3, Swagger 2.0 or Google Discovery: expected openapi, swagger: "2.0" or kind: discovery#restDescription at the top`))
	}
	return d, root.doc.err
}
