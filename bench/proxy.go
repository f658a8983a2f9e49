package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	baseURL     = "zanjir, base URL"
	intercepted = "zanjir, intercepted HTTPS"
)

// An entrant is a contender with its results.
type entrant struct {
	name  string
	start func() contender
	contender
	busy, alone []result
	requests    int
}

func rate(r result) float64 { return r.rate }
func cpu(r result) float64  { return us(r.cpu) }
func p50(r result) float64  { return ms(r.p50) }
func p99(r result) float64  { return ms(r.p99) }

// proxies has zanjir and its peers take turns against one upstream.
func proxies(r *rig) {
	u := r.upstream()
	gateways := map[string]*gateway{}
	zanjir := func(name, upstream string) *gateway {
		home := fmt.Sprint("home", len(gateways))
		r.calendarHome(home, upstream, u.certificate)
		gateways[name] = r.serve(home)
		return gateways[name]
	}
	entrants := chosen([]*entrant{
		{name: baseURL, start: func() contender {
			g := zanjir(baseURL, "http://"+u.plain)
			return contender{g.process, []caller{g.byBaseURL(g.chain())}}
		}},
		{name: "Caddy", start: func() contender { return r.caddy(u) }},
		{name: "Traefik", start: func() contender { return r.traefik(u) }},
		{name: "nginx", start: func() contender { return r.nginxProxy(u) }},
		{name: intercepted, start: func() contender {
			g := zanjir(intercepted, "https://"+u.secure)
			return contender{g.process, []caller{g.byProxy(g.chain())}}
		}},
		{name: "mitmproxy", start: func() contender { return r.mitmproxy(u) }},
	}, func(e *entrant) string { return e.name })

	take := func(e *entrant, connections int, span time.Duration) result {
		got := drive(r.ctx, e.callers, connections, span, e.process)
		e.requests += got.requests
		// What a peer left unwritten must not be flushed in the next one's turn.
		for _, log := range must(filepath.Glob(filepath.Join(r.dir, "*-access.log"))) {
			check(os.Truncate(log, 0))
		}
		return got
	}
	for _, e := range entrants {
		e.contender = e.start()
	}
	time.Sleep(2 * time.Second) // Traefik listens before it has its routes.
	for _, e := range entrants {
		take(e, *connections, *turn/3)
	}
	var flushes []time.Duration
	for range *rounds {
		for _, e := range entrants {
			e.busy = append(e.busy, take(e, *connections, *turn))
			e.alone = append(e.alone, take(e, 1, *turn/3))
		}
		flushes = append(flushes, r.flushes()...)
	}

	heading(fmt.Sprintf("%d connections: median (least–most) of %d rounds of %v", *connections, *rounds, *turn),
		"proxy", "requests/s", "CPU µs a request", "p99 ms", "median ms at 1 connection")
	named := map[string]*entrant{}
	for _, e := range entrants {
		named[e.name] = e
		row(e.name, spread(e.busy, rate, "%.0f"), spread(e.busy, cpu, "%.0f"), spread(e.busy, p99, "%.1f"),
			spread(e.alone, p50, "%.3f"))
	}
	fmt.Printf("\nOne disk flush: %.3f ms.\n", median(flushes, ms))
	for name, g := range gateways {
		g.checkRecords(named[name].requests)
		fmt.Printf("%s: %d requests, and as many records.\n", name, named[name].requests)
	}
	if *only == "" {
		ratios(named, median(flushes, ms))
	}
}

func ratios(named map[string]*entrant, flush float64) {
	own := named[baseURL]
	faster := slices.Clone(named["Caddy"].busy)
	for round, traefik := range named["Traefik"].busy {
		if traefik.rate > faster[round].rate {
			faster[round] = traefik
		}
	}
	heading("Ratios, taken within each round", "figure", "ratio")
	ratio := func(name string, a, b []result, figure func(result) float64) {
		var each []float64
		for i := range a {
			each = append(each, figure(a[i])/figure(b[i]))
		}
		row(name, spread(each, itself, "%.2f"))
	}
	ratio("requests/s, base URL to the faster of Caddy and Traefik", own.busy, faster, rate)
	ratio("CPU a request, base URL to the faster of Caddy and Traefik", own.busy, faster, cpu)
	ratio("p99, base URL to the faster of Caddy and Traefik", own.busy, faster, p99)
	ratio("requests/s, intercepted HTTPS to base URL", named[intercepted].busy, own.busy, rate)
	ratio("requests/s, intercepted HTTPS to mitmproxy", named[intercepted].busy, named["mitmproxy"].busy, rate)
	row("median at 1 connection, base URL to Traefik plus two flushes, over all rounds",
		fmt.Sprintf("%.2f", median(own.alone, p50)/(median(named["Traefik"].alone, p50)+2*flush)))
}

// flushes times small writes in place, each flushed to disk: the cheapest durable write there is.
func (r *rig) flushes() []time.Duration {
	f := must(os.Create(filepath.Join(r.dir, "flush")))
	defer f.Close()
	page := make([]byte, 4096)
	return timed(200, func(int) {
		must(f.WriteAt(page, 0))
		check(f.Sync())
	})
}
