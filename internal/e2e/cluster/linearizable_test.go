package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/zanjir/zanjir"
)

const rootBudget = 30

// A call names grants by their numbers. The root's is 0.
type call struct {
	verb         string
	grant, child int
}

// A tree is one task, as the model sees it.
type tree struct {
	// lineage has a bit for each grant's own number and for each ancestor's. It is 0 until the grant is issued.
	lineage [64]uint64
	revoked uint64
	spent   int
}

// step is the laws, with no concurrency.
func (s tree) step(c call) (result string, _ tree) {
	live := func(lineage uint64) bool { return lineage != 0 && lineage&s.revoked == 0 }
	switch {
	case c.verb == "revoke":
		ended := 0
		for _, lineage := range s.lineage {
			if live(lineage) && lineage&(1<<c.grant) != 0 {
				ended++
			}
		}
		s.revoked |= 1 << c.grant
		return fmt.Sprint("ok", ended), s
	case !live(s.lineage[c.grant]):
		return revoked, s
	case c.verb == "spawn":
		s.lineage[c.child] = s.lineage[c.grant] | 1<<c.child
	case s.spent == rootBudget:
		return exhausted, s
	default:
		s.spent++
	}
	return "ok", s
}

var model = porcupine.Model{
	Init: func() any { return tree{lineage: [64]uint64{1}} },
	Step: func(state, input, output any) (bool, any) {
		want, next := state.(tree).step(input.(call))
		return want == output, next
	},
}

func (c *cluster) linearizable(t *testing.T) {
	tasks := 4
	if *full {
		tasks = 50
	}
	seen := map[string]int{}
	for seed := range tasks {
		history := c.race(t, uint64(seed))
		if !porcupine.CheckOperations(model, history) {
			t.Fatalf("no order explains this history: %+v", history)
		}
		for _, op := range history {
			seen[op.Input.(call).verb+" "+op.Output.(string)[:2]]++
		}
		// The check must notice one action that is allowed after all others, which end with the root's revocation.
		late := porcupine.Operation{Input: call{verb: "act"}, Output: "ok", Call: 1 << 61, Return: 1 << 62}
		equal(t, "a history with a late action passes", porcupine.CheckOperations(model, append(history, late)), false)
	}
	t.Logf("calls by verb and by the start of the result: %v", seen)
	equal(t, "kinds of result", len(seen), 5)
}

// race has six clients work on one task, each call on a node of chance.
func (c *cluster) race(t *testing.T, seed uint64) (history []porcupine.Operation) {
	budgeted := terms("shop.read")
	budgeted.Budget = []string{fmt.Sprint("*=", rootBudget)}
	grants, known := [64]*zanjir.Issued{open(t, c.owner(0), budgeted)}, []int{0}
	var mu sync.Mutex
	began := time.Now()
	do := func(node int, in call) {
		op := porcupine.Operation{Input: in, Call: int64(time.Since(began))}
		var child *zanjir.Issued
		switch g := grants[in.grant]; in.verb {
		case "act":
			path := item()
			op.Output, op.Metadata = act(c.at(node), g.Token, path), path
		case "spawn":
			var err error
			child, err = c.owner(node).As(g.Token).Spawn(t.Context(), zanjir.GrantRequest{FullAuthority: "test", Terms: terms()})
			op.Output = result(err)
		case "revoke":
			ended, err := revoke(t, c.owner(node), g.GrantID)
			if op.Output = result(err); err == nil {
				op.Output = fmt.Sprint("ok", ended.Grants)
			}
		}
		op.Return = int64(time.Since(began))
		mu.Lock()
		defer mu.Unlock()
		if history = append(history, op); in.verb == "spawn" && op.Output == "ok" {
			grants[in.child], known = child, append(known, in.child)
		}
	}
	var clients sync.WaitGroup
	for client := range 6 {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(client)))
			for i := range 30 {
				mu.Lock()
				// The few newest grants and the root, so that calls collide.
				choice := append(slices.Clone(known[max(0, len(known)-3):]), 0)
				mu.Unlock()
				in := call{verb: "act", grant: choice[random.IntN(len(choice))]}
				if i%3 == 0 {
					in.verb, in.child = "spawn", 1+client*10+i/3
				} else if in.grant != 0 && random.IntN(4) == 0 {
					in.verb = "revoke"
				}
				do(random.IntN(3), in)
			}
		})
	}
	clients.Wait()
	do(0, call{verb: "revoke"})
	// An action that was allowed and then cut is answered "revoked" too, but has spent the budget.
	allowed := get(c.owner(0).Actions(t.Context(), zanjir.ActionQuery{Task: grants[0].TaskID, Decision: "allow"}))(t)
	for i, op := range history {
		if op.Output == revoked && slices.ContainsFunc(allowed.Actions, func(a zanjir.Action) bool { return op.Metadata == "shop"+a.Path }) {
			history[i].Output = "ok"
		}
	}
	return history
}
