package main

import (
	"fmt"
	"time"

	"github.com/zanjir/zanjir"
)

// A work is one kind of request that agents make.
type work struct {
	name string
	// answer is the provider's name for what it is to send.
	answer string
	// prompt, if set, makes the request a model call.
	prompt []byte
}

// agentConnections is about as many as an agent with sub-agents keeps busy.
const agentConnections = 8

// caller returns how the work is sent to a proxy, at which each service has a base path.
func (w work) caller(address string, base func(service string) string, token string) caller {
	head := " HTTP/1.1\r\nHost: " + address + "\r\nAccept-Encoding: gzip\r\nBench-Answer: " + w.answer + "\r\n" +
		"Zanjir-Token: " + token + "\r\n"
	if w.prompt == nil {
		return caller{address: address, before: "GET " + base("api") + "/items/", after: head + "\r\n"}
	}
	head += fmt.Sprintf("Content-Type: application/json\r\nContent-Length: %d\r\n\r\n", len(w.prompt))
	return caller{address: address, before: "POST " + base("anthropic") + "/v1/messages?n=", after: head + string(w.prompt)}
}

// agentHome starts a server with a model's service and one other, which both lead to upstream.
func (r *rig) agentHome(home, upstream, certificate string) *gateway {
	r.write(home+"/zanjir.yaml", `services:
  anthropic: {preset: anthropic, upstream: %[1]q, credential: {header: {name: X-Api-Key, value: "secret:model"}}}
  api:
    url: https://api.example
    upstream: %[1]s
    credential: {bearer: "secret:api"}
    routes:
      - {match: "GET /items/{item}", scope: api.read}
      - {match: "POST /tools/{tool}", scope: api.call}
network: {ca_file: %[2]q}
`, upstream, certificate)
	g := r.serve(home)
	must(g.owner.SetSecret(r.ctx, "model", "sk-ant-api03-"+credential+credential))
	must(g.owner.SetSecret(r.ctx, "api", credential))
	return g
}

// agentTraffic measures the processor time of zanjir and its peers on what agents send.
func agentTraffic(r *rig) {
	short := prompt(2000)
	works := chosen([]work{
		{"a 280 KB prompt", "message", prompt(280_000)},
		{"a 93 KB JSON answer, gzipped", "gzipped", nil},
		{"a 93 KB JSON answer, plain", "plain", nil},
		{"a 16 MB download", "download", nil},
		{"2,000 events, as fast as they can be sent", "events", short},
		{"2,000 events, with a pause after each", "paced", short},
	}, func(w work) string { return w.name })
	u := upstream{plain: r.serveProvider()}
	g := r.agentHome("home", "http://"+u.plain, "")
	terms := zanjir.Terms{Actor: "agent", Allow: []string{"anthropic.messages:model=model-*", "api.read"}}
	token := must(g.owner.OpenTask(r.ctx, zanjir.TaskRequest{Purpose: "benchmark", Terms: terms})).Token
	peers := []contender{r.caddy(u), r.traefik(u)}
	time.Sleep(2 * time.Second) // Traefik listens before it has its routes.

	heading(fmt.Sprintf("CPU µs a request at %d connections: median (least–most) of %d rounds of %v", agentConnections, *rounds, *turn),
		"work", "zanjir", "Caddy", "Traefik", "zanjir to the cheaper", "zanjir's peak MB so far")
	requests := 0
	for _, w := range works {
		own := contender{g.process, []caller{w.caller(g.address, func(service string) string { return "/s/" + service }, token)}}
		contenders := []contender{own}
		for _, peer := range peers {
			sent := w.caller(peer.callers[0].address, func(string) string { return "" }, "none")
			contenders = append(contenders, contender{peer.process, []caller{sent}})
		}
		results := make([][]result, len(contenders))
		var ratios []float64
		for round := range *rounds {
			for i, c := range contenders {
				results[i] = append(results[i], drive(r.ctx, c.callers, agentConnections, *turn, c.process))
			}
			requests += results[0][round].requests
			ratios = append(ratios, cpu(results[0][round])/min(cpu(results[1][round]), cpu(results[2][round])))
		}
		row(w.name, spread(results[0], cpu, "%.0f"), spread(results[1], cpu, "%.0f"), spread(results[2], cpu, "%.0f"),
			spread(ratios, itself, "%.2f"), fmt.Sprintf("%.0f", g.peakMemory()))
	}
	g.checkRecords(requests)
}

func itself(x float64) float64 { return x }
