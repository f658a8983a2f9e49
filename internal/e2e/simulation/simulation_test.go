// Package simulation drives the real gateway, authority and ledger through seeded histories, with restarts, failed
// writes and a clock that jumps. It checks them against a model after each step, and ends with fsck.
package simulation

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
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

	purpose = "a simulated history"
)

var items = []string{"a", "b", "c", "d"}

func TestHistoriesObeyTheLaws(t *testing.T) {
	testenv.Slow(t)
	for name, store := range map[string]func(testing.TB) func(*server.Options){
		"sqlite":   func(testing.TB) func(*server.Options) { return func(*server.Options) {} },
		"postgres": servertest.OnPostgres,
	} {
		t.Run(name, func(t *testing.T) {
			store(t) // This skips where there is no such store.
			seen := map[string]int{}
			shop := newShop(t)
			for from, end := *first, *first+*seeds; from < end && !t.Failed(); from += seedsPerServer {
				t.Run(fmt.Sprint(from), func(t *testing.T) {
					s := servertest.New(t, shop.config(), store(t))
					must.Get(s.Owner.SetSecret(t.Context(), "shop", secret))
					for seed := from; seed < min(from+seedsPerServer, end); seed++ {
						(&history{Server: s, t: t, shop: shop, seed: seed, Rand: rand.New(rand.NewPCG(seed, 0)), seen: seen}).run()
					}
				})
			}
			for _, kind := range []string{
				"allowed", "dead", "blocked", "budget_exhausted", "not_narrower", "approved", "too_large", "foreign_step", "pruned",
			} {
				if seen[kind] == 0 && *seeds >= 40 && !t.Failed() {
					t.Errorf("no history came to %q", kind)
				}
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
	shop *shop
	seed uint64
	seen map[string]int
	log  []string

	principal identity.Caller
	key       string
	revoked   bool
	tasks     []*modelTask
	grants    []*grant
	now       time.Duration
}

var responder = identity.Caller{Principal: "user:responder", Role: identity.Responder}

func (h *history) run() {
	h.principal = identity.Caller{Principal: fmt.Sprint("svc:seed", h.seed), Role: identity.Member}
	member := zanjir.PrincipalRequest{Name: h.principal.Principal, Allow: []string{"*"}}
	h.key = must.Get(h.Owner.AddPrincipal(h.t.Context(), member)).Key
	h.open()
	for range steps {
		// Younger grants are likelier, so that chains grow deep.
		g := h.grants[max(h.IntN(len(h.grants)), h.IntN(len(h.grants)))]
		switch n := h.IntN(1000); {
		case n < 70:
			h.open()
		case n < 320:
			h.spawn(g)
		case n < 730:
			h.act(g)
		case n < 780:
			h.misbehave(g)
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
	if t := h.tasks[h.IntN(len(h.tasks))]; !t.pruned {
		h.checkAnswers(t)
		h.checkEvidence(t)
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

// refusalIn returns the refusal that a door gave, which is empty for any other error.
func refusalIn(err error) *zanjir.Error {
	refused, _ := errors.AsType[*zanjir.Error](err)
	return cmp.Or(refused, &zanjir.Error{})
}

func kind(err error) string {
	switch name := cmp.Or(refusalIn(err).Code, refusal.NameOf(err)); {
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
	g.step = issued.StepID
	g.token = issued.Token
	g.task.grants = append(g.task.grants, g)
	h.grants = append(h.grants, g)
	h.note("  it is %s", g.id)
}

func (h *history) open() {
	g, terms := h.draft(items, nil)
	h.note("open %+v", terms)
	issued, err := h.authority().Open(h.t.Context(), h.principal, zanjir.TaskRequest{Purpose: purpose, Terms: terms})
	h.expect(kind(err), map[bool]string{false: "allowed", true: "dead"}[h.revoked], "the opening")
	if err == nil {
		g.task = &modelTask{id: issued.TaskID, issued: 1}
		h.tasks = append(h.tasks, g.task)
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
	stored := h.failing(parent.spawnVerdict(g.allow, g.ask, h.now), func() error {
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
	if stored {
		g.task.issued++
	}
}

// watch opens a stream under each live grant of a task. It returns a check that those which have ended since are cut.
func (h *history) watch(t *modelTask) (check func()) {
	streams := map[*grant]context.Context{}
	var releases []func()
	for _, g := range t.grants {
		holder, err := h.holder(g)
		if err != nil {
			continue
		}
		if stream, release, err := h.authority().Watch(h.t.Context(), holder); err == nil {
			streams[g] = stream
			releases = append(releases, release)
		}
	}
	return func() {
		for g, stream := range streams {
			h.expect(stream.Err() == nil && !g.live(h.now), false, "a stream outlasts "+g.id)
		}
		for _, release := range releases {
			release()
		}
	}
}

func (h *history) end(g *grant) {
	closing := h.IntN(3) == 0
	h.note("end %s (by closing: %t)", g.id, closing)
	want := map[bool]string{false: "allowed", true: "not_found"}[g.task.pruned]
	defer h.watch(g.task)()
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
		h.expect(h.buy(g, items[0], http.Header{}) != nil, true, "it is refused")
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
	state := h.onDisk(t)
	h.expect(state.Allowed, t.allowed(), "the allowed actions on disk")
	answer := must.Get(h.Owner.Prune(ctx, zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: t.id, Entries: state.Head.Seq}}}))
	t.pruned = len(answer.Pruned) == 1
	h.expect(t.pruned && t.grants[0].live(h.now), false, "a live task is pruned")
	if t.pruned {
		h.seen["pruned"]++
	}
}
