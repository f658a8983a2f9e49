package importer

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// cluster is written in the manner of Kubernetes' description, and warehouse in that of BigQuery's.
const (
	cluster = `swagger: "2.0"
host: api.test
securityDefinitions: {BearerToken: {type: apiKey, in: header, name: authorization}}
paths:
  /pods/{name}: {get: {tags: [core]}}
  /pods/{name}/exec:
    get: {tags: [core], x-kubernetes-action: connect}
    post: {tags: [core], x-kubernetes-action: connect}
  /pods/{name}/proxy/{path}:
    parameters: [{name: path, in: path, description: path to the resource}]
    get: {tags: [core], x-kubernetes-action: connect}
  /session/logout: {get: {}}
`
	warehouse = `{"kind": "discovery#restDescription", "rootUrl": "https://api.test/", "methods": {
  "get":    {"httpMethod": "GET", "path": "{+table}/rows", "scopes": ["all", "data.read-only"]},
  "query":  {"httpMethod": "POST", "path": "queries", "scopes": ["all", "data.read-only"]},
  "delete": {"httpMethod": "DELETE", "path": "jobs/{job}", "scopes": ["data.read-only"]}}}`
	modern = `openapi: 3.2.0
servers: [{url: "https://api.test"}]
paths:
  /refs/{ref}/status:
    parameters: [{name: ref, in: path, x-multi-segment: true}]
    get: {}
    additionalOperations: {PURGE: {}}
`
)

func TestNoUnsafeMethodOrUpgradeIsARead(t *testing.T) {
	for text, rows := range map[string]map[string]string{
		cluster: {
			"GET /pods/a":           "read a.core.read:name=a",
			"WS /pods/a":            "no_route",
			"WS /pods/a/exec":       "write a.core.connect:name=a",
			"GET /pods/a/proxy/b/c": "write a.core.connect:name=a,path=b/c",
			"GET /session/logout":   "write a.session.write",
		},
		warehouse: {
			"GET /p/1/t/2/rows": "read a.data.read-only:table=p/1/t/2",
			"POST /queries":     "write a.all",
			"DELETE /jobs/1":    "write a.jobs.write:job=1",
		},
		modern: {
			"GET /refs/heads/main/status": "read a.refs.read:ref=heads/main",
			"PURGE /refs/v1/status":       "write a.refs.write:ref=v1",
		},
	} {
		_, c := load(t, text, Options{Name: "a"})
		for line, want := range rows {
			method, path, _ := strings.Cut(line, " ")
			r := httptest.NewRequest(strings.Replace(method, "WS", "GET", 1), "https://api.test"+path, nil)
			if method == "WS" {
				r.Header.Set("Upgrade", "websocket")
			}
			call := c.Classify(r)
			got := string(c.Effect(call.Scope)) + " " + permission.Needed(call.Scope, call.Fields, func(string) bool { return true })
			if call.Refusal != nil {
				got = string(call.Refusal.Code)
			}
			if got != want {
				t.Errorf("%s: got %s, want %s", line, got, want)
			}
		}
	}
}

func TestTheCredentialGoesAsTheAPIWantsIt(t *testing.T) {
	for user, want := range map[string]string{
		"":    `{bearer: "secret:key"}`,
		"AC1": `{basic: {user: "AC1", password: "secret:key"}}`,
	} {
		if r, _ := load(t, cluster, Options{Name: "a", Secret: "key", User: user}); !strings.Contains(string(r.Config), want) {
			t.Errorf("want %s in\n%s", want, r.Config)
		}
	}
}
