package query_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

var hosts = []string{"a", "b", "c"}

// A sighting is a request as the upstream knows it.
type sighting struct{ principal, task, step, scope, action, target, path string }

// traffic is a random history, with what the upstream and the agents saw of it.
type traffic struct {
	*servertest.Server
	clients map[string]*zanjir.Client
	// parents is the tree of steps, as the agents built it.
	parents map[string]string
	denied  map[string]uint64

	mu   sync.Mutex
	seen []sighting
}

func orPanic[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var attribution = regexp.MustCompile(`principal="(.*?)", task="(.*?)", step="(.*?)", scope="(.*?)", action="(.*?)"`)

func newTraffic(t *testing.T, r *rand.Rand) *traffic {
	w := &traffic{clients: map[string]*zanjir.Client{}, parents: map[string]string{}, denied: map[string]uint64{}}
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		a := attribution.FindStringSubmatch(r.Header.Get("Zanjir-Attribution"))
		host, path, _ := strings.Cut(r.URL.Path[1:], "/")
		w.mu.Lock()
		defer w.mu.Unlock()
		w.seen = append(w.seen, sighting{a[1], a[2], a[3], a[4], a[5], host + ".example", "/" + path})
	}))
	t.Cleanup(upstream.Close)
	config, all := "services:\n", []string{}
	for _, h := range hosts {
		config += fmt.Sprintf("  %s: {url: 'https://%[1]s.example', upstream: '%[2]s/%[1]s', routes: [{match: 'GET /{x}', scope: %[1]s.read}, {match: 'POST /{x}', scope: %[1]s.write}]}\n", h, upstream.URL)
		all = append(all, h+".read", h+".write")
	}
	w.Server = servertest.New(t, config)

	type agent struct {
		token, grant, step string
		allow              []string
	}
	var agents []agent
	for _, name := range []string{"svc:one", "svc:two"} {
		w.clients[name] = w.Owner.As(orPanic(w.Owner.AddPrincipal(t.Context(), zanjir.PrincipalRequest{Name: name, Allow: []string{"*"}})).Key)
		for range 2 {
			g := orPanic(w.clients[name].OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "work", Terms: zanjir.Terms{Allow: all, TTL: "1d"}}))
			agents = append(agents, agent{g.Token, g.GrantID, g.StepID, all})
		}
	}
	for i := range 400 {
		a := agents[r.IntN(len(agents))]
		switch n := r.IntN(100); {
		case i == 200:
			// A restart compacts the journal, so answers come from both kinds of storage.
			w.Restart()
			for name, c := range w.clients {
				w.clients[name] = w.Owner.As(c.Credential)
			}
		case n < 8 && len(a.allow) > 2:
			drop := r.IntN(len(a.allow))
			less := slices.Delete(slices.Clone(a.allow), drop, drop+1)
			if g, err := w.Owner.As(a.token).Spawn(t.Context(), zanjir.GrantRequest{ParentStep: a.step, Terms: zanjir.Terms{Actor: "child", Allow: less}}); err == nil {
				w.parents[g.StepID], agents = a.step, append(agents, agent{g.Token, g.GrantID, g.StepID, less})
			}
		case n < 14:
			if s, err := w.Owner.As(a.token).Step(t.Context(), zanjir.StepRequest{Name: fmt.Sprint("step ", i), ParentStep: a.step}); err == nil {
				w.parents[s.StepID], agents = a.step, append(agents, agent{a.token, a.grant, s.StepID, a.allow})
			}
		case n < 15:
			orPanic(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: a.grant, Reason: "test"}))
		case n < 25:
			w.Advance(time.Minute)
		default:
			host := hosts[r.IntN(len(hosts))]
			req := orPanic(http.NewRequest([]string{"GET", "POST"}[r.IntN(2)], fmt.Sprintf("%s/s/%s/p%d", w.URL, host, r.IntN(3)), nil))
			req.Header = http.Header{"Zanjir-Token": {a.token}, "Zanjir-Step": {a.step}}
			resp := orPanic(w.Owner.HTTP.Do(req))
			_, _ = io.Copy(io.Discard, resp.Body)
			if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
				w.denied[host+".example"]++
			}
		}
	}
	return w
}

// count tallies the sightings by a key, leaving out those whose key is "".
func (w *traffic) count(key func(sighting) string) map[string]uint64 {
	counts := map[string]uint64{}
	for _, s := range w.seen {
		counts[key(s)]++
	}
	delete(counts, "")
	return counts
}

func when(condition bool, key string) string {
	if condition {
		return key
	}
	return ""
}

// why returns the allowed requests by principal, task and step, and the number denied.
func (w *traffic) why(t *testing.T, c *zanjir.Client, q zanjir.WhyQuery) (allowed map[string]uint64, denied uint64) {
	allowed, q.Limit = map[string]uint64{}, 3
	for {
		page := orPanic(c.Why(t.Context(), q))
		for _, chain := range page.Chains {
			last := chain.Steps[len(chain.Steps)-1].ID
			for i, step := len(chain.Steps)-1, last; step != "" || i >= 0; i, step = i-1, w.parents[step] {
				if i < 0 || chain.Steps[i].ID != step {
					t.Fatalf("the chain to %s is not the one that the agents built: %+v", last, chain.Steps)
				}
			}
			if denied += chain.Denied; chain.Allowed > 0 {
				allowed[chain.Principal+chain.TaskID+last] += chain.Allowed
			}
		}
		if q.Cursor = page.Next; page.Next == "" {
			return allowed, denied
		}
	}
}

func agree(t *testing.T, what string, got, want map[string]uint64) {
	t.Helper()
	if !maps.Equal(got, want) || len(want) == 0 {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func TestTraceWhyAndLogAgreeWithTheUpstream(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newTraffic(t, rand.New(rand.NewPCG(seed, 3)))
			actor := func(s sighting) string { return s.principal + s.task + s.step }

			var logged []sighting
			at := map[string]time.Time{}
			for _, a := range w.Actions(zanjir.ActionQuery{Decision: "allow", Page: zanjir.Page{Limit: 7}}) {
				logged, at[a.ID] = append(logged, sighting{a.Principal, a.TaskID, a.ParentStep, a.Scope, a.ID, a.Target, a.Path}), a.Time
			}
			byID := func(a, b sighting) int { return strings.Compare(a.action, b.action) }
			if !slices.Equal(slices.SortedFunc(slices.Values(logged), byID), slices.SortedFunc(slices.Values(w.seen), byID)) {
				t.Fatalf("the log has %v\nthe upstream saw %v", logged, w.seen)
			}
			window := zanjir.Page{Since: at[w.seen[len(w.seen)/4].action], Until: at[w.seen[len(w.seen)*3/4].action]}
			inWindow := func(s sighting) bool { return !at[s.action].Before(window.Since) && at[s.action].Before(window.Until) }

			for _, h := range hosts {
				h += ".example"
				allowed, denied := w.why(t, w.Owner, zanjir.WhyQuery{Target: h})
				agree(t, "why "+h, allowed, w.count(func(s sighting) string { return when(s.target == h, actor(s)) }))
				if denied != w.denied[h] {
					t.Errorf("why %s: %d denied, but the agents saw %d", h, denied, w.denied[h])
				}
				allowed, _ = w.why(t, w.Owner, zanjir.WhyQuery{Target: "https://" + h + "/p1"})
				agree(t, "why a URL", allowed, w.count(func(s sighting) string { return when(s.target == h && s.path == "/p1", actor(s)) }))
				allowed, _ = w.why(t, w.Owner, zanjir.WhyQuery{Target: h, Page: window})
				agree(t, "why in a window", allowed, w.count(func(s sighting) string { return when(s.target == h && inWindow(s), actor(s)) }))
				allowed, _ = w.why(t, w.clients["svc:one"], zanjir.WhyQuery{Target: h})
				agree(t, "why as a member", allowed, w.count(func(s sighting) string { return when(s.target == h && s.principal == "svc:one", actor(s)) }))
			}

			one := w.seen[len(w.seen)/2]
			allowed, _ := w.why(t, w.Owner, zanjir.WhyQuery{Target: one.action})
			agree(t, "why an action", allowed, map[string]uint64{actor(one): 1})
			below := func(s sighting) bool {
				for s.step != "" && s.step != one.step {
					s.step = w.parents[s.step]
				}
				return s.step != ""
			}
			for subject, within := range map[string]func(sighting) bool{
				one.principal: func(s sighting) bool { return s.principal == one.principal },
				one.task:      func(s sighting) bool { return s.task == one.task },
				one.step:      below,
			} {
				traced := map[string]uint64{}
				for _, target := range orPanic(w.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: subject})).Targets {
					if target.Decision == "allow" {
						traced[target.StepID+target.Target+target.Scope] += target.Count
					}
				}
				agree(t, "trace "+subject, traced, w.count(func(s sighting) string { return when(within(s), s.step+s.target+s.scope) }))
			}

			other := w.clients[map[string]string{"svc:one": "svc:two", "svc:two": "svc:one"}[one.principal]]
			for _, subject := range []string{one.principal, one.task, one.step} {
				if _, err := other.Trace(t.Context(), zanjir.TraceQuery{Subject: subject}); err == nil {
					t.Errorf("a member traced another's %s", subject)
				}
			}
			if _, err := other.Why(t.Context(), zanjir.WhyQuery{Target: one.action}); err == nil {
				t.Error("a member read another's action")
			}
			if got := orPanic(other.Actions(t.Context(), zanjir.ActionQuery{Task: one.task})).Actions; len(got) > 0 {
				t.Errorf("a member listed another's actions: %v", got)
			}
		})
	}
}
