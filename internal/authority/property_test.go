package authority_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

const shop = `
services:
  shop:
    url: https://shop.example
    routes:
      - {match: "GET /{item}", scope: shop.read, fields: {n: query.n}}
      - {match: "POST /{item}", scope: shop.buy, fields: {n: query.n}}
`

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func somePermission(r *rand.Rand) string {
	var limits []string
	for _, limit := range []string{
		pick(r, "", "", "item=*", "item=a*", "item=ab*", "item=*b", "item=*ab", "item=a", "item=ab", "item=a|b", `item=a\,b`),
		pick(r, "", "", "", "n<=10", "n<=2.5", "n=2", "n=1*"),
	} {
		if limit != "" {
			limits = append(limits, limit)
		}
	}
	return strings.TrimSuffix(pick(r, "shop.read", "shop.buy", "shop.*")+":"+strings.Join(limits, ","), ":")
}

func somePermissions(r *rand.Rand, most int) (list []string) {
	for range r.IntN(most + 1) {
		list = append(list, somePermission(r))
	}
	return list
}

// power gives, for each of a fixed list of requests, 2 if the grant may make it,
// 1 if it may with an approval, and 0 if it may not. It knows nothing of covering.
func (w *world) power(g *zanjir.Issued) (levels []int) {
	for _, method := range []string{"GET", "POST"} {
		for _, item := range []string{"a", "b", "ab", "abb", "cab", "a,b", "c"} {
			for _, query := range []string{"", "?n=2", "?n=10", "?n=11"} {
				v := must.Get(w.Owner.As(g.Token).Check(w.t.Context(), zanjir.CheckRequest{Method: method, URL: "https://shop.example/" + item + query}))
				levels = append(levels, map[string]int{"": 2, "approval_pending": 1}[v.Reason])
			}
		}
	}
	return levels
}

func TestNoChainOfSpawnsGainsAuthority(t *testing.T) {
	w := newWorld(t)
	w.WriteConfig(shop)
	w.want("", w.Node.Reload())
	type holder struct {
		*zanjir.Issued
		power []int
		depth int
	}
	outcomes, deepest := map[string]int{}, 0
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 1))
		root := w.Open(append(somePermissions(r, 3), pick(r, "shop.read", "shop.*:item=a*"))...)
		holders := []holder{{root, w.power(root), 0}}
		for range 60 {
			parent := holders[max(r.IntN(len(holders)), r.IntN(len(holders)))]
			terms := zanjir.Terms{Actor: "child", Allow: append(somePermissions(r, 1), somePermission(r)), Ask: somePermissions(r, 1)}
			if r.IntN(3) == 0 {
				terms.Allow = must.Get(w.Owner.As(parent.Token).Self(t.Context())).Grant.Allow
				terms.Allow = terms.Allow[:r.IntN(len(terms.Allow)+1)]
			}
			child, err := w.Owner.As(parent.Token).Spawn(t.Context(), zanjir.GrantRequest{Terms: terms, FullAuthority: pick(r, "", "a reason")})
			if outcomes[code(err)]++; err != nil {
				continue
			}
			power := w.power(child)
			for i := range power {
				if power[i] > parent.power[i] {
					t.Fatalf("seed %d: %+v has more power over request %d than its parent", seed, terms, i)
				}
			}
			if slices.Max(power) > 0 {
				holders, deepest = append(holders, holder{child, power, parent.depth + 1}), max(deepest, parent.depth+1)
			}
		}
	}
	if outcomes[""] < 50 || outcomes["not_subset"] < 50 || deepest < 3 {
		t.Errorf("the test proves little: %v, to a depth of %d", outcomes, deepest)
	}
}

// respell returns other words for the same permissions.
func respell(r *rand.Rand, list []string) (other []string) {
	for _, p := range list {
		forms := []string{p}
		if rest, ok := strings.CutPrefix(p, "shop.*"); ok && r.IntN(2) == 0 {
			forms = []string{"shop.buy" + rest, "shop.read" + rest}
		}
		for _, p := range forms {
			scope, limits, limited := strings.Cut(p, ":")
			switch {
			case strings.Contains(p, "a|b"):
				other = append(other, strings.Replace(p, "a|b", "b", 1), strings.Replace(p, "a|b", pick(r, "a", "b|a|a"), 1))
			case strings.Contains(p, "n<=10"):
				other = append(other, strings.Replace(p, "10", pick(r, "10.0", "010"), 1), strings.Replace(p, "<=10", pick(r, "<=9", "=7"), 1))
			case strings.Contains(p, "item=a*"):
				other = append(other, p, strings.Replace(p, "a*", pick(r, "ab*", "a", "a*|abc"), 1))
			case !limited:
				other = append(other, p+pick(r, "", ":item=*", ":n=*,item=*"), p+pick(r, "", ":item=a"))
			default:
				item, n, both := strings.Cut(limits, ",n")
				if both {
					p = fmt.Sprintf("%s:n%s,%s", scope, n, item)
				}
				other = append(other, p, p)
			}
		}
	}
	r.Shuffle(len(other), func(i, j int) { other[i], other[j] = other[j], other[i] })
	return other
}

func TestAnEqualChildIsRefusedHoweverItIsSpelled(t *testing.T) {
	w := newWorld(t)
	w.WriteConfig(shop)
	w.want("", w.Node.Reload())
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 2))
		held := append(somePermissions(r, 3), somePermission(r))
		root := w.Open(held...)
		terms := zanjir.Terms{Actor: "twin", Allow: respell(r, held), TTL: pick(r, "", "1m"), Budget: pick(r, nil, []string{"*=1"})}
		if _, err := w.spawn(root, terms); code(err) != "not_narrower" {
			t.Fatalf("seed %d: %q under %q: got %v, want not_narrower", seed, terms.Allow, held, err)
		}
		w.want("", errOf(w.Owner.As(root.Token).Spawn(t.Context(), zanjir.GrantRequest{Terms: terms, FullAuthority: "a reason"})))
	}
}
