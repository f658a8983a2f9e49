package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli"
)

// beZanjir makes a child of this program the zanjir command, so that the code
// which is measured is always the code at hand.
func beZanjir() {
	profile, child := os.LookupEnv("BENCH_AS_ZANJIR")
	if !child {
		return
	}
	if profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(profile))))
	}
	status := cli.Main(os.Args[1:])
	pprof.StopCPUProfile()
	os.Exit(status)
}

// A gateway is `zanjir serve` with its defaults.
type gateway struct {
	*process
	*rig
	address string
	owner   *zanjir.Client
}

// serve starts a server on a home in the scratch folder.
func (r *rig) serve(home string, flags ...string) *gateway {
	g := &gateway{rig: r, address: freeAddress()}
	home = filepath.Join(r.dir, home)
	profile := *profile
	if profile != "" {
		profile = fmt.Sprint(must(filepath.Abs(profile)), ".", len(r.processes))
	}
	g.process = r.start(g.address, []string{"ZANJIR_HOME=" + home, "BENCH_AS_ZANJIR=" + profile}, must(os.Executable()),
		append([]string{"serve", "--listen", g.address, "--console-listen", "127.0.0.1:0"}, flags...)...)
	// The socket is there before the server is, and any answer comes after both.
	g.owner = &zanjir.Client{URL: "http://" + g.address}
	_, _ = g.owner.Status(r.ctx)
	key, _ := os.ReadFile(filepath.Join(home, "owner.key"))
	g.owner.Credential = strings.TrimSpace(string(key))
	return g
}

// calendarHome writes a home with one service, which leads to upstream.
func (r *rig) calendarHome(home, upstream, certificate string) {
	r.write(home+"/zanjir.yaml", `services:
  calendar:
    url: https://calendar.example
    upstream: %s
    credential: {bearer: "secret:calendar"}
    routes:
      - {match: "GET /calendars/{calendar}/events/{event}", scope: calendar.read}
      - {match: "POST /calendars/{calendar}/events/{event}", scope: calendar.read}
      - {match: "PUT /calendars/{calendar}/events/{event}", scope: calendar.write}
network: {ca_file: %q}
`, upstream, certificate)
}

// chain opens a task, and returns the grant at depth 4.
func (g *gateway) chain() *zanjir.Issued {
	must(g.owner.SetSecret(g.ctx, "calendar", credential))
	grant := must(g.owner.OpenTask(g.ctx,
		zanjir.TaskRequest{Purpose: "benchmark", Terms: zanjir.Terms{Actor: "planner", Allow: []string{"calendar.*"}}}))
	for _, allow := range []string{"calendar.read", "calendar.read:calendar=t*", "calendar.read:calendar=team"} {
		grant = must(g.owner.As(grant.Token).Spawn(g.ctx,
			zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "sub-agent", Allow: []string{allow}}}))
	}
	return grant
}

func (g *gateway) byBaseURL(grant *zanjir.Issued) caller {
	return get(g.address, g.address, "/s/calendar", "Authorization: Bearer "+grant.Token+"\r\n")
}

func (g *gateway) byProxy(grant *zanjir.Issued) caller {
	login := base64.StdEncoding.EncodeToString([]byte(grant.StepID + ":" + grant.Token))
	return tunnelled(g.address, "calendar.example:443", "Proxy-Authorization: Basic "+login+"\r\n",
		[]byte(must(g.owner.Environment(g.ctx)).CA))
}

// checkRecords fails unless each request has its record.
func (g *gateway) checkRecords(requests int) {
	var records uint64
	for _, t := range must(g.owner.Tasks(g.ctx, zanjir.TaskQuery{Page: zanjir.Page{Limit: 1000}})).Tasks {
		records += t.Allowed + t.Denied
	}
	if records != uint64(requests) {
		check(fmt.Errorf("%d requests left %d records", requests, records))
	}
}
