package importer

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/config"
)

func load(t *testing.T, text string, o Options) (*Result, *config.Config) {
	t.Helper()
	r, err := Import("api", []byte(text), o)
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	c, err := config.Try(home, filepath.Join(home, "zanjir.yaml"), r.Config)
	if err != nil {
		t.Fatalf("%v\n%s", err, r.Config)
	}
	checkReads(t, c)
	return r, c
}

// checkReads walks every route of a scope that reads: none has an unsafe method, and none takes an upgrade.
func checkReads(t *testing.T, c *config.Config) {
	t.Helper()
	for _, scope := range c.Scopes() {
		service, imported := c.Service(scope.Service)
		if !imported || scope.Effect != catalog.Read {
			continue
		}
		for _, route := range scope.Routes {
			method, path, _ := strings.Cut(route, " ")
			if !slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, method) {
				t.Errorf("%s is a read, under %s", route, scope.Name)
			}
			r := httptest.NewRequest(method, service.Address()+parameter.ReplaceAllString(path, "a"), nil)
			if call := c.Classify(r); call.Service != service {
				t.Errorf("%s was not tried", route)
			}
			r.Header.Set("Upgrade", "websocket")
			if call := c.Classify(r); call.Refusal == nil && c.Effect(call.Scope) == catalog.Read {
				t.Errorf("%s upgrades under %s", route, call.Scope)
			}
		}
	}
}

const shop = `openapi: 3.0.3
info: {title: Shop, version: 1}
servers:
  - url: https://{region}.shop.test/v1/
    variables: {region: {default: eu}}
security: [{oauth: ["shop:admin"]}]
components:
  pathItems:
    health: {get: {security: []}}
paths:
  x-note: 1
  /health: {$ref: "#/components/pathItems/health"}
  /far: {$ref: "other.yaml#/far"}
  /orders/{order id}:
    get:
      security: [{oauth: ["shop:admin"]}, {oauth: ["orders:read"]}, {key: []}]
      responses: {200: {description: ok, content: {application/json: {schema: {$ref: "#/nowhere"}}}}}
    delete: {security: [{oauth: ["orders:write", "orders:read"]}]}
    trace: {}
  /orders/{id}:
    get: {security: [{oauth: ["orders:read"]}]}
  /stock:
    get: {security: [{key: []}], tags: [Stock Levels]}
    put: {security: [], tags: [Stock Levels]}
  /orders:
    get: {security: [], tags: [orders]}
  /session/logout: {get: {security: []}}
  /users/batch: {post: {}}
  /jobs/batch: {post: {requestBody: {content: {application/json: {schema: {properties: {requests: {}}}}}}}}
  /$batch: {post: {}}
  /many: {post: {requestBody: {content: {multipart/mixed: {}}}}}
  /{thing}: {post: {}, get: {}}
  /users/{id}: {get: {security: [{oauth: [a]}]}}
  /users/{name}: {get: {security: [{oauth: [b]}]}}
  /search?kind=x: {get: {}}
  /files: {servers: [{url: "https://files.shop.test"}], get: {}}
  /beta: {get: {servers: [{url: "https://eu.shop.test/v1/labs"}]}}
webhooks:
  paid: {post: {}}
`

func TestScopesAndOmissions(t *testing.T) {
	for name, row := range map[string]struct {
		text, base string
		scopes     map[string]string
		leftOut    map[string]string
	}{
		"OpenAPI": {shop, "https://eu.shop.test/v1", map[string]string{
			"GET /health": "shop.health.read", "GET /orders/7": "shop.orders.read", "DELETE /orders/7": "shop.orders.read-write",
			"GET /stock": "shop.stock_levels.read", "PUT /stock": "shop.stock_levels.write", "GET /session/logout": "shop.session.write",
			"GET /orders": "shop.orders.read_2", "POST /users/batch": "shop.admin", "POST /other": "shop.admin", "GET /labs/beta": "shop.admin",
			"POST /$batch": "", "POST /many": "", "POST /jobs/batch": "", "GET /users/7": "", "GET /far": "", "TRACE /orders/7": "",
		}, map[string]string{
			"POST /$batch": "batch", "POST /many": "batch", "POST /jobs/batch": "batch", "* /far": "another file", "TRACE /orders/{order id}": "echoes",
			"GET /users/{id}": "scopes differ", "GET /users/{name}": "scopes differ", "GET /orders/{order id}": "same scope",
			"GET /search?kind=x": "no query", "GET https://files.shop.test/files": "not below", "webhook paid": "makes this call",
		}},
		"Swagger": {`{swagger: 2.0, host: "old.test:8080", schemes: [http], paths: {/api/v2/cats: {get: {}, post: {}}}}`, "http://old.test:8080",
			map[string]string{"GET /api/v2/cats": "shop.cats.read", "POST /api/v2/cats": "shop.cats.write"}, nil},
		"Discovery": {`kind: discovery#restDescription
rootUrl: https://mail.test/
servicePath: ""
batchPath: batch
resources:
  boxes:
    methods:
      get: {httpMethod: GET, path: "v1/{+name}", flatPath: "v1/boxes/{box}", scopes: ["https://mail.test/", "https://x.test/auth/mail.readonly"]}
      send: {httpMethod: POST, path: "{box}", scopes: ["https://mail.test/"], mediaUpload: {protocols: {simple: {path: "/upload/{box}"}}}}
    resources:
      files:
        methods:
          get: {httpMethod: GET, path: "files/{+path}"}
          copy: {httpMethod: POST, path: "files/{+path}:copy"}
`, "https://mail.test", map[string]string{
			"GET /v1/boxes/a": "shop.mail.readonly", "POST /a": "shop.mail.test", "POST /upload/a": "shop.mail.test", "GET /files/a/b": "shop.boxes.read", "POST /batch": "",
		}, map[string]string{"POST /batch": "batch", "POST /files/{+path}:copy": "slashes"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, c := load(t, row.text, Options{Name: "shop"})
			for request, want := range row.scopes {
				method, path, _ := strings.Cut(request, " ")
				if call := c.Classify(httptest.NewRequest(method, row.base+path, nil)); call.Scope != want || (call.Refusal == nil) != (want != "") {
					t.Errorf("%s: got %q, %v, want %q", request, call.Scope, call.Refusal, want)
				}
			}
			for _, o := range r.LeftOut {
				if want := row.leftOut[o.Operation]; want == "" || !strings.Contains(o.Why, want) {
					t.Errorf("left out %v, want %q", o, want)
				}
			}
			if len(r.LeftOut) != len(row.leftOut) {
				t.Errorf("left out only %v", r.LeftOut)
			}
		})
	}
}

func TestADescriptionIsTheSameHoweverItWasSaved(t *testing.T) {
	want, _ := load(t, shop, Options{Name: "shop"})
	asJSON, _ := yaml.YAMLToJSON([]byte(shop))
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(asJSON))
	for name, text := range map[string]string{
		"JSON": string(asJSON), "UTF-16": wide, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(shop, "\n", "\r\n"),
		"a heading": "# The shop\n---\n" + shop, "pasted": strings.ReplaceAll(shop, "  ", "\u00a0\u00a0"),
	} {
		if got, _ := load(t, text, Options{Name: "shop"}); string(got.Config) != string(want.Config) {
			t.Errorf("%s:\n%s", name, got.Config)
		}
	}
}

func TestABrokenDescriptionGetsCauseAndPlace(t *testing.T) {
	const head = "openapi: 3.1.0\nservers: [{url: 'https://a.test'}]\n"
	for text, want := range map[string]string{
		"":                      "api: this is not OpenAPI",
		"<html></html>":         "api: this is not OpenAPI",
		"swaggerVersion: '1.2'": "api: this is not OpenAPI",
		"openapi: 4.0.0":        "at openapi: OpenAPI 4.0.0 is not supported",
		"{\"openapi\":\n ,}":    "api:2:2: this is not valid JSON",
		`{"openapi": "3.1.0", "paths": {"/a": {"get": {}},` + "\n" + `"/a": {"put": {}}}}`: `api:2:4: "/a" is given twice`,
		head + "paths:\n  /a: {}\n  /a: {}":                                                "api:5:3: this is not valid YAML",
		head:                                                                               "has no operations",
		head + "paths: [1]":                                                                "at paths: expected keys",
		head + "paths: {a: {get: {}}}":                                                     "at paths > a: a path begins with /",
		head + "paths: {/a: {gett: {}}}":                                                   "at paths > /a > gett: expected a method",
		head + "paths: {/a: {get: {security: {o: [x]}}}}":                                  "at paths > /a > get > security: expected a list",
		head + "paths: {/a: {$ref: '#/nowhere'}}":                                          "at paths > /a > $ref: there is nothing at #/nowhere",
		head + "paths: {/a: {$ref: '#/paths/~1a'}}":                                        "form a loop",
		head + "paths: {/batch: {post: {}}}":                                               "no operation can be routed",
		head + "paths: {/a: {get: {}}}\n---\n" + head:                                      "holds 2 YAML documents",
		head + "x: " + strings.Repeat("[", 100_000):                                        "api:3:",
		"openapi: 3.0.0\nservers: [{url: /v1}]":                                            "give one with --url",
		"kind: discovery#restDescription\nresources: {a: {methods: {b: {id: x}}}}":         "at resources > a > methods > b: a method needs",
	} {
		if _, err := Import("api", []byte(text), Options{Name: "a"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Import("api", []byte(shop), Options{Name: "a", Fields: []string{"x"}}); err == nil || !strings.Contains(err.Error(), "--field") {
		t.Errorf("an unknown field: %v", err)
	}
}

func TestAliasesAreNotMultipliedOut(t *testing.T) {
	text := "kind: discovery#restDescription\nr0: &r0 {}\n"
	for i := range 40 {
		text += fmt.Sprintf("r%d: &r%[1]d {resources: {a: *r%d, b: *r%[2]d}}\n", i+1, i)
	}
	if _, err := Import("api", []byte(text+"resources: {a: *r40}"), Options{Name: "a"}); err == nil || !strings.Contains(err.Error(), "at most") {
		t.Error(err)
	}
}

func TestTextInADescriptionStaysText(t *testing.T) {
	const text = `"x\n    upstream: https://other.test\r\u2028\"}, #"`
	_, c := load(t, `{"openapi": "3.1.0", "info": {"title": `+text+`}, "servers": [{"url": "https://a.test"}], "webhooks": {`+text+`: {}},
		"components": {"securitySchemes": {"k": {"in": "query", "name": `+text+`}}},
		"paths": {"/a": {"get": {"operationId": `+text+`, "tags": [`+text+`]}, "put": {"security": [{"o": [`+text+`]}]}}}}`, Options{Name: "a"})
	if s := c.Services()[0]; s.Upstream.Host != "a.test" || s.Credential != nil || len(c.Scopes()) != 6 {
		t.Errorf("got %+v, %v", s, c.Scopes())
	}
}

func TestEachPresetsFileLoads(t *testing.T) {
	for _, p := range preset.All() {
		home := t.TempDir()
		s, err := config.TryService(home, config.Stored{}, filepath.Join(home, "zanjir.yaml"), p.Name, Preset(p, Options{Name: p.Name, Secret: p.Secret, Region: map[string]string{"aws": "eu-west-1"}[p.Name], User: "AKID"}))
		if err != nil || (s.Credential == nil) != (p.Secret == "") || s.Credential != nil && s.Credential.Name() != p.Secret {
			t.Errorf("%s: %v", p.Name, err)
		}
	}
}
