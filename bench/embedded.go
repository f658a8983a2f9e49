package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/task"
)

// hosts is how many services an embedded server has.
const hosts = 50

func hostName(i int) string { return fmt.Sprintf("api%d.example.com", i%hosts) }

// An embedded is the real server in this process, whose authority is called
// without HTTP. It is how large histories get written in minutes.
type embedded struct {
	*server.Server
	*rig
	catalog  *config.Config
	identity *identity.Authenticator
	owner    *zanjir.Client
}

func (r *rig) embed(name string, u upstream, now func() time.Time) *embedded {
	text := "services:\n"
	for i := range hosts {
		text += fmt.Sprintf(`  api%d:
    url: https://%s
    upstream: http://%s
    credential: {bearer: "secret:api%[1]d"}
    routes:
      - {match: "GET /v1/projects/{project}/items/{item}", scope: api%[1]d.read}
      - {match: "POST /v1/projects/{project}/items/{item}/comments", scope: api%[1]d.write}
`, i, hostName(i), u.plain)
	}
	dir := home.Dir(filepath.Dir(r.write(name+"/zanjir.yaml", "%s", text)))
	s := must(server.Start(r.ctx, server.Options{Home: dir, Listen: "127.0.0.1:0", Now: now}))
	key := strings.TrimSpace(string(must(os.ReadFile(dir.OwnerKey()))))
	e := &embedded{s, r, must(config.Load(string(dir))), s.Identity(), &zanjir.Client{URL: s.URL(), Credential: key}}
	for i := range hosts {
		must(e.owner.SetSecret(r.ctx, fmt.Sprint("api", i), credential))
	}
	return e
}

func (e *embedded) holder(grant *zanjir.Issued) identity.Holder {
	return must(e.identity.Holder(e.ctx, grant.Token))
}

func (e *embedded) open(allow ...string) *zanjir.Issued {
	c := must(e.identity.Caller(e.ctx, e.owner.Credential))
	return must(e.Authority().Open(e.ctx, c, zanjir.TaskRequest{Purpose: "benchmark",
		Terms: zanjir.Terms{Actor: "planner", Allow: allow, TTL: "30d", Budget: []string{"*=1000000000"}}}))
}

func (e *embedded) spawn(parent *zanjir.Issued, allow ...string) *zanjir.Issued {
	return must(e.Authority().Spawn(e.ctx, e.holder(parent),
		zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "sub-agent", Allow: allow, TTL: "30d"}}))
}

// request is what a door would make of a call.
func (e *embedded) request(h identity.Holder, method, host, path string) *authority.Request {
	call := e.catalog.Classify(&http.Request{Method: method, Host: host,
		URL: &url.URL{Scheme: "https", Host: host, Path: path}, Header: http.Header{}})
	r := authority.Describe(e.catalog, method, call)
	r.Holder = h
	r.Action.Credential = call.Service.Credential.Name()
	return r
}

// act records an allowed request and its outcome.
func (e *embedded) act(r *authority.Request, o task.Outcome) {
	d := must(e.Authority().Act(e.ctx, r))
	check(d.Denial.OrNil())
	d.Permit.Finish(o)
}
