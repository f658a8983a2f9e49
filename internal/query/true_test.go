package query_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// places are services by name. Two share a host, and one's name only ends like the others' domain.
var places = map[string]string{"a": "a.example.org", "b": "a.example.org:8443", "c": "deep.c.example.org", "d": "notexample.org"}

// A history is random work with bursts, like workers and pruning, and what the upstream received of it.
type history struct {
	*servertest.Server
	mu sync.Mutex
	// received counts by target and effect, and kept leaves out the pruned tasks.
	received, kept map[string]uint64
	// denied counts what the agents of the other tasks were refused.
	denied uint64
}

func newHistory(t *testing.T, r *rand.Rand) *history {
	h := &history{received: map[string]uint64{}, kept: map[string]uint64{}}
	pruning := false
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		key := places[r.URL.Path[1:2]] + map[string]string{"GET": " read", "POST": " write"}[r.Method]
		h.received[key]++
		if !pruning {
			h.kept[key]++
		}
	}))
	t.Cleanup(upstream.Close)
	config := "services:\n"
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		host := places[name]
		if host == "" {
			host = "late.example.net"
		}
		config += fmt.Sprintf("  %s: {url: 'https://%s', upstream: '%s/%[1]s', routes: [{match: 'GET /{x}', scope: %[1]s.read}, {match: 'POST /{x}', scope: %[1]s.write}]}\n",
			name, host, upstream.URL)
	}
	h.Server = servertest.New(t, config)
	send := func(g *zanjir.Issued, method, service string) {
		req := must.Get(http.NewRequest(method, h.URL+"/s/"+service+"/x", nil))
		req.Header.Set("Zanjir-Token", g.Token)
		resp := must.Get(h.Owner.HTTP.Do(req))
		must.Do(t, resp.Body.Close())
		if resp.StatusCode != 200 && !pruning {
			h.denied++
		}
	}
	for i := range 5 {
		h.mu.Lock()
		pruning = i%3 == 0
		h.mu.Unlock()
		root := h.Open("a.*", "b.*", "c.*", "d.*", "e.read")
		for n := range 12 {
			worker := h.Spawn(root, fmt.Sprint("worker-", n), "a.*", "b.*", "c.*", "d.*")
			send(worker, "GET", "a")
			for r.IntN(2) == 0 {
				send(worker, []string{"GET", "POST"}[r.IntN(2)], string("abcd"[r.IntN(4)]))
			}
		}
		if i == 4 {
			thaw := h.Freeze()
			noisy := h.Spawn(root, "noisy", "a.read")
			for range 150 {
				send(noisy, "POST", "a")
			}
			send(noisy, "GET", "e")
			thaw()
		}
		if pruning {
			h.prune(t, root.TaskID)
		}
		if i == 2 {
			must.Do(t, h.Node.Store().Compact(t.Context(), true))
		}
	}
	h.Restart()
	return h
}

func (h *history) prune(t *testing.T, id string) {
	must.Get(h.Owner.CloseTask(t.Context(), id))
	must.Eventually(t, "the task to be pruned", func() bool {
		heads := must.Get(h.Node.Ledger().Heads(t.Context(), []task.ID{task.ID(id)}))
		request := zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: id, Entries: heads[task.ID(id)].Seq}}}
		return len(must.Get(h.Owner.Prune(t.Context(), request)).Pruned) == 1
	})
}

func count(counts map[string]uint64, key string, n uint64) {
	if n > 0 {
		counts[key] += n
	}
}

func countHost(counts map[string]uint64, h zanjir.Host) {
	count(counts, h.Target+" read", h.Reads)
	count(counts, h.Target+" write", h.Writes)
}

func only(counts map[string]uint64, wanted func(target string) bool) map[string]uint64 {
	some := map[string]uint64{}
	for key, n := range counts {
		if wanted(strings.Fields(key)[0]) {
			some[key] = n
		}
	}
	return some
}

func TestEveryAnswerAgreesWithTheUpstreamThroughPruningBurstsAndCollapsing(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, rand.New(rand.NewPCG(seed, 15)))
			ctx := t.Context()
			reader := query.New(h.Node.Ledger(), func() *config.Config { return must.Get(config.Load(string(h.Home))) })
			auditor := identity.Caller{Role: identity.Auditor}
			for place, covers := range map[string]func(string) bool{
				"a.example.org":      func(target string) bool { return strings.HasPrefix(target, "a.") },
				"a.example.org:443":  func(target string) bool { return target == "a.example.org" },
				"a.example.org:8443": func(target string) bool { return target == "a.example.org:8443" },
				"*.example.org":      func(target string) bool { return target != "notexample.org" },
			} {
				for _, latest := range []bool{false, true} {
					why := map[string]uint64{}
					q := zanjir.WhyQuery{Target: place, Latest: latest, Page: zanjir.Page{Limit: 2}}
					for more := true; more; more = q.Cursor != "" {
						page := must.Get(h.Owner.Why(ctx, q))
						q.Cursor = page.Next
						for _, pruned := range page.Pruned {
							countHost(why, pruned.Host)
						}
						for _, chain := range page.Chains {
							for _, target := range chain.Targets {
								if target.Decision == "allow" {
									count(why, target.Target+" "+target.Effect, target.Count)
								}
							}
						}
					}
					agree(t, "why "+place, why, only(h.received, covers))
				}

				logged := map[string]uint64{}
				for _, a := range h.Actions(zanjir.ActionQuery{Target: place, Decision: "allow", Page: zanjir.Page{Limit: 9}}) {
					logged[a.Target+" "+a.Effect]++
				}
				agree(t, "log "+place, logged, only(h.kept, covers))

				// The console's search shows every write on a row, or counts it below them.
				searched := map[string]uint64{}
				for _, visit := range must.Get(reader.Visits(ctx, auditor, zanjir.WhyQuery{Target: place})).Tasks {
					count(searched, "read", visit.Rest.Allowed-visit.Rest.Writes)
					count(searched, "write", visit.Rest.Writes)
					for _, path := range visit.Paths {
						count(searched, "read", path.Allowed-path.Writes)
						count(searched, "write", path.Writes)
					}
				}
				want := map[string]uint64{}
				for key, n := range only(h.kept, covers) {
					want[strings.Fields(key)[1]] += n
				}
				agree(t, "the search for "+place, searched, want)
			}

			hosts := map[string]uint64{}
			for _, host := range must.Get(h.Owner.Hosts(ctx, zanjir.HostQuery{})).Hosts {
				countHost(hosts, host)
			}
			agree(t, "hosts", hosts, h.received)
			if late := must.Get(h.Owner.Why(ctx, zanjir.WhyQuery{Target: "late.example.net"})).Chains; len(late) != 1 || late[0].Denied != 1 {
				t.Errorf("the host that was first tried in a burst has the chains %+v", late)
			}

			overview := must.Get(reader.Activity(ctx, auditor, time.Hour))
			var allowed, denied uint64
			for _, n := range h.kept {
				allowed += n
			}
			for _, task := range must.Get(h.Owner.Tasks(ctx, zanjir.TaskQuery{})).Tasks {
				denied += task.Denied
			}
			listed := uint64(len(h.Actions(zanjir.ActionQuery{Decision: "deny"})))
			if overview.Allowed != allowed || overview.Denied != h.denied || denied != h.denied || overview.Unlisted != h.denied-listed || listed == h.denied {
				t.Errorf("the overview has %d allowed and %d denied, the tasks %d denied and the log %d; want %d and %d",
					overview.Allowed, overview.Denied, denied, listed, allowed, h.denied)
			}
		})
	}
}
