// Package simulation drives the real authority and ledger through seeded histories, with restarts, failed
// writes and a clock that jumps. It checks them against a model after each step, and ends with fsck.
package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

var (
	seeds = flag.Uint64("seeds", 40, "how many histories to run on each store")
	first = flag.Uint64("seed", 0, "the first seed")
)

const (
	steps = 40
	// seedsPerServer share a ledger, since starting a server costs more than a history does.
	seedsPerServer = 200
	// Time passes in ticks, and grants expire between two, so the test's own time does not matter.
	tick = 10 * time.Minute

	config = `
services:
  shop:
    url: https://shop.example
    routes: [{match: "POST /{item}", scope: shop.buy}]
`
)

var items = []string{"a", "b", "c", "d"}

func TestHistoriesObeyTheLaws(t *testing.T) {
	for name, store := range map[string]func(testing.TB) func(*server.Options){
		"sqlite":   func(testing.TB) func(*server.Options) { return func(*server.Options) {} },
		"postgres": servertest.OnPostgres,
	} {
		t.Run(name, func(t *testing.T) {
			seen := map[string]int{}
			for from, end := *first, *first+*seeds; from < end && !t.Failed(); from += seedsPerServer {
				t.Run(fmt.Sprint(from), func(t *testing.T) {
					s := servertest.New(t, config, store(t))
					for seed := from; seed < min(from+seedsPerServer, end); seed++ {
						(&history{Server: s, t: t, seed: seed, Rand: rand.New(rand.NewPCG(seed, 0)), seen: seen}).run()
					}
					for _, kind := range []string{"allowed", "dead", "blocked", "budget_exhausted", "not_narrower", "approved"} {
						if seen[kind] == 0 && *seeds >= 40 {
							t.Errorf("no history came to %q", kind)
						}
					}
				})
			}
			t.Log(seen)
		})
	}
}

// A history is one principal's tasks, on a server and in the model.
type history struct {
	*servertest.Server
	*rand.Rand
	t    *testing.T
	seed uint64
	seen map[string]int
	log  []string

	principal identity.Caller
	revoked   bool
	grants    []*grant
	now       time.Duration
}

var responder = identity.Caller{Principal: "user:responder", Role: identity.Responder}

func (h *history) run() {
	h.principal = identity.Caller{Principal: fmt.Sprint("svc:seed", h.seed), Role: identity.Member}
	must.Get(h.Owner.AddPrincipal(h.t.Context(), zanjir.PrincipalRequest{Name: h.principal.Principal, Allow: []string{"*"}}))
	h.open()
	for range steps {
		// Younger grants are likelier, so that chains grow deep.
		g := h.grants[max(h.IntN(len(h.grants)), h.IntN(len(h.grants)))]
		switch n := h.IntN(1000); {
		case n < 70:
			h.open()
		case n < 320:
			h.spawn(g)
		case n < 780:
			h.act(g)
		case n < 840:
			h.end(g)
		case n < 880:
			h.toggleBlock(g.task)
		case n < 920:
			h.note("a tick passes")
			h.Advance(tick)
			h.now += tick
		case n < 970:
			h.jump(g)
		case n < 990:
			h.prune(g.task)
		case n < 998:
			h.revokePrincipal()
		default:
			h.note("the server restarts")
			h.Restart()
		}
		h.compare()
	}
}

func (h *history) note(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

func (h *history) expect(got, want any, what string) {
	if got != want {
		for _, line := range h.log {
			h.t.Log(line)
		}
		h.t.Fatalf("-seed %d -seeds 1: %s: got %v, want %v", h.seed, what, got, want)
	}
}

func kind(err error) string {
	switch name := refusal.NameOf(err); {
	case err == nil:
		return "allowed"
	case name == "revoked" || name == "closed" || name == "expired":
		return "dead"
	default:
		return cmp.Or(name, err.Error())
	}
}

func (h *history) authority() *authority.Authority { return h.Node.Authority() }

// failing runs a write, now and then with a store that loses it, or that stores it and reports a
// failure. It says whether the write took effect, and holds the answer to the model's verdict.
func (h *history) failing(want string, write func() error) (stored bool) {
	fault := ledgertest.None
	if want == "allowed" && h.IntN(8) == 0 {
		fault = []ledgertest.Fault{ledgertest.Lost, ledgertest.Stored, ledgertest.Down}[h.IntN(3)]
		h.note("  with the fault %d", fault)
		want = "ledger_unavailable"
	}
	h.Faults.Set(fault)
	err := write()
	h.Faults.Set(ledgertest.None)
	h.expect(kind(err), want, "the answer")
	h.seen[want]++
	return want == "allowed" || fault == ledgertest.Stored
}

// draft makes up a grant, mostly from the given items, and the terms that ask for it.
func (h *history) draft(allow, ask []string) (*grant, zanjir.Terms) {
	life := tick/2 + tick*time.Duration(h.IntN(6))
	g := &grant{budget: -1, expires: h.now + life, approved: map[string]time.Duration{}}
	terms := zanjir.Terms{Actor: "agent", TTL: life.String()}
	for _, item := range items {
		switch n := h.IntN(20); {
		case n == 0 || n < 15 && slices.Contains(allow, item):
			g.allow = append(g.allow, item)
			terms.Allow = append(terms.Allow, "shop.buy:item="+item)
		case n == 1 || n < 18 && slices.Contains(slices.Concat(allow, ask), item):
			g.ask = append(g.ask, item)
			terms.Ask = append(terms.Ask, "shop.buy:item="+item)
		}
	}
	if h.IntN(3) == 0 {
		g.budget = 1 + h.IntN(3)
		terms.Budget = []string{fmt.Sprint("*=", g.budget)}
	}
	return g, terms
}

func (h *history) adopt(g *grant, issued *zanjir.Issued) {
	g.id = issued.GrantID
	g.token = issued.Token
	g.task.grants = append(g.task.grants, g)
	h.grants = append(h.grants, g)
	h.note("  it is %s", g.id)
}

func (h *history) open() {
	g, terms := h.draft(items, nil)
	h.note("open %+v", terms)
	issued, err := h.authority().Open(h.t.Context(), h.principal, zanjir.TaskRequest{Purpose: "simulation", Terms: terms})
	h.expect(kind(err), map[bool]string{false: "allowed", true: "dead"}[h.revoked], "the opening")
	if err == nil {
		g.task = &modelTask{id: issued.TaskID}
		h.adopt(g, issued)
	}
}

func (h *history) holder(g *grant) (identity.Holder, error) {
	return h.Node.Identity().Holder(h.t.Context(), g.token)
}

func (h *history) spawn(parent *grant) {
	g, terms := h.draft(parent.allow, parent.ask)
	g.parent = parent
	g.task = parent.task
	h.note("spawn %+v from %s", terms, parent.id)
	h.failing(parent.spawnVerdict(g.allow, g.ask, h.now), func() error {
		holder, err := h.holder(parent)
		if err != nil {
			return err
		}
		issued, err := h.authority().Spawn(h.t.Context(), holder, zanjir.GrantRequest{Terms: terms})
		if err == nil {
			h.adopt(g, issued)
		}
		return err
	})
}

func request(holder identity.Holder, item string) *authority.Request {
	return &authority.Request{Holder: holder, Action: task.Action{
		Scope: "shop.buy", Target: "shop.example", Method: "POST", Path: "/" + item,
		Fields: permission.Fields{permission.Text("item", item)},
	}}
}

// buy does what a door does, with no upstream and no wait for an approval.
func (h *history) buy(g *grant, item string) error {
	holder, err := h.holder(g)
	if err != nil {
		return err
	}
	r := request(holder, item)
	h.authority().Hold(r, task.HashOf(item), false)
	for {
		d, err := h.authority().Act(h.t.Context(), r)
		switch {
		case err != nil:
			return err
		case d.Verdict == authority.Allowed:
			d.Permit.Finish(task.Outcome{Status: 200})
			return nil
		case d.Verdict == authority.Denied:
			return d.Denial
		}
		h.authority().Await(h.t.Context(), r)
	}
}

func (h *history) act(g *grant) {
	item := items[h.IntN(len(items))]
	h.note("%s buys %s", g.id, item)
	want := g.verdict(item, h.now)
	var err error
	if h.failing(want, func() error { err = h.buy(g, item); return err }) {
		g.bought(item)
	}
	if want == "approval_pending" && h.IntN(3) > 0 {
		h.note("  which is approved")
		_, err = h.authority().Answer(h.t.Context(), responder, refusal.In(err).ApprovalID, zanjir.ApprovalAnswer{Approve: true})
		h.expect(err, nil, "the approval")
		g.approved[item] = h.now + 15*time.Minute
		h.seen["approved"]++
	}
}

func (h *history) end(g *grant) {
	closing := h.IntN(3) == 0
	h.note("end %s (by closing: %t)", g.id, closing)
	want := map[bool]string{false: "allowed", true: "not_found"}[g.task.pruned]
	g.ended = h.failing(want, func() (err error) {
		if closing {
			_, err = h.authority().CloseSubject(h.t.Context(), responder, task.GrantPrefix, g.id)
		} else {
			_, err = h.authority().Revoke(h.t.Context(), responder, zanjir.RevokeRequest{Subject: g.id, Reason: "test"})
		}
		return err
	}) || g.ended
}

func (h *history) revokePrincipal() {
	h.note("revoke the principal")
	_, err := h.authority().Revoke(h.t.Context(), responder, zanjir.RevokeRequest{Subject: h.principal.Principal, Reason: "test"})
	h.expect(err, nil, "the revocation")
	h.revoked = true
	for _, g := range h.grants {
		g.ended = true
	}
}

func (h *history) toggleBlock(t *modelTask) {
	if t.pruned {
		return
	}
	h.note("block or unblock %s", t.id)
	if t.block != "" {
		_, err := h.authority().Unblock(h.t.Context(), responder, t.block)
		h.expect(err, nil, "lifting the block")
		t.block = ""
		return
	}
	block, err := h.authority().Block(h.t.Context(), responder, zanjir.BlockRequest{Subject: t.id, Reason: "test"})
	h.expect(err, nil, "the block")
	t.block = block.ID
}

// jump takes one step while the clock is past every grant's expiry.
func (h *history) jump(g *grant) {
	h.note("the clock is ahead for one step")
	h.Misset(24 * time.Hour)
	defer h.Misset(0)
	switch n := h.IntN(10); {
	case n == 0:
		h.revokePrincipal()
	case n < 4:
		h.end(g)
	default:
		h.note("%s tries to buy", g.id)
		h.expect(h.buy(g, items[0]) != nil, true, "it is refused")
	}
}

func (h *history) prune(t *modelTask) {
	if t.pruned {
		return
	}
	h.note("prune %s", t.id)
	ctx, l := h.t.Context(), h.Node.Ledger()
	l.Flush()
	must.Get(h.Node.Notary().Seal(ctx))
	state := must.Get(l.LoadCopy(ctx, task.ID(t.id)))
	h.expect(state.Allowed, t.allowed, "the allowed actions on disk")
	answer := must.Get(h.Owner.Prune(ctx, zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: t.id, Entries: state.Head.Seq}}}))
	t.pruned = len(answer.Pruned) == 1
	h.expect(t.pruned && t.grants[0].live(h.now), false, "a live task is pruned")
	if t.pruned {
		h.seen["pruned"]++
	}
}

// compare holds every grant's liveness, and every task's count of allowed actions, to the model.
func (h *history) compare() {
	ctx := h.t.Context()
	for _, g := range h.grants {
		holder, err := h.holder(g)
		if err == nil {
			err = h.authority().CheckLive(ctx, holder)
		}
		h.expect(kind(err), map[bool]string{true: "allowed", false: "dead"}[g.live(h.now)], "the token of "+g.id)
		if g.parent == nil && !g.task.pruned {
			var allowed uint64
			must.Do(h.t, h.Node.Ledger().ReadCurrent(ctx, task.ID(g.task.id), func(s *task.State) { allowed = s.Allowed }))
			h.expect(allowed, g.task.allowed, "the allowed actions of "+g.task.id)
		}
	}
}
