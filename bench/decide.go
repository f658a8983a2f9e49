package main

import (
	"fmt"
	"time"

	"github.com/zanjir/zanjir"
)

// decide measures what must not grow with a chain's depth or a task's width.
func decide(r *rig) {
	e := r.embed("home", r.upstream(), time.Now)
	defer e.Close()
	heading("Deciding and revoking: median (least–most)", "figure", "time")
	for _, depth := range []int{1, 32} {
		row(fmt.Sprintf("a decision at depth %d, by the last of 100 permissions, µs", depth),
			spread(e.decisions(depth), us, "%.2f"))
	}
	var revocations []time.Duration
	for range *rounds {
		root := e.open("api0.read", "api0.write")
		inParallel(50_000-1, func(int) { e.spawn(root, "api0.read") })
		time.Sleep(time.Second)
		revocations = append(revocations, timed(1, func(int) {
			ended := must(e.owner.Revoke(r.ctx, zanjir.RevokeRequest{Subject: root.TaskID, Reason: "benchmark"}))
			if ended.Grants != 50_000 {
				check(fmt.Errorf("%d grants ended", ended.Grants))
			}
		})...)
	}
	row("revoking a task of 50,000 grants through the API, ms", spread(revocations, ms, "%.1f"))
}

func (e *embedded) decisions(depth int) (times []time.Duration) {
	var allow []string
	for i := range 100 + depth - 1 {
		allow = append(allow, fmt.Sprintf("api0.read:project=p%03d,item=1*", i))
	}
	grant := e.open(allow...)
	for len(allow) > 100 {
		allow = allow[:len(allow)-1]
		grant = e.spawn(grant, allow...)
	}
	h := e.holder(grant)
	state := must(e.Ledger().LoadCopy(e.ctx, h.Task))
	action := e.request(h, "GET", hostName(0), "/v1/projects/p099/items/17").Action
	action.Grant = h.Grant
	action.Step = h.Grant
	const batch = 50_000
	for _, took := range timed(*rounds, func(int) {
		for range batch {
			if why := state.Decide(&action, state.Time); why != nil {
				check(why)
			}
		}
	}) {
		times = append(times, took/batch)
	}
	return times
}
