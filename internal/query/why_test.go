package query_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// A visit is one request to a host that has two ports.
type visit struct {
	grant string
	// before is a time after the last request and before this one.
	before time.Time
}

// visitTwoPorts has six tasks take turns at random, and compacts the ledger now and then.
func visitTwoPorts(t *testing.T) (*servertest.Server, []visit) {
	upstream := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(upstream.Close)
	s := servertest.New(t, fmt.Sprintf(`services:
  a: {url: 'https://a.example', upstream: %[1]q, routes: [{match: 'GET /x', scope: a.read}]}
  b: {url: 'https://a.example:8443', upstream: %[1]q, routes: [{match: 'GET /x', scope: b.read}]}
`, upstream.URL))
	var grants []*zanjir.Issued
	for range 6 {
		root := s.Open("a.read", "b.read")
		grants = append(grants, s.Spawn(root, "one", "a.read"), s.Spawn(root, "other", "b.read"))
	}
	random := rand.New(rand.NewPCG(1, 2))
	var visits []visit
	for i := range 80 {
		n := random.IntN(len(grants))
		s.Advance(time.Second)
		visits = append(visits, visit{grants[n].GrantID, time.Now().Add(time.Duration(i+1) * time.Second)})
		req := must.Get(http.NewRequest("GET", s.URL+"/s/"+"ab"[n%2:n%2+1]+"/x", nil))
		req.Header.Set("Zanjir-Token", grants[n].Token)
		must.Do(t, must.Get(s.Owner.HTTP.Do(req)).Body.Close())
		if i%15 == 14 {
			must.Do(t, s.Node.Store().Compact(t.Context(), true))
		}
	}
	return s, visits
}

func TestPagesOfWhyHoldEveryChainInOrderFromAnyTimeOn(t *testing.T) {
	s, visits := visitTwoPorts(t)
	for _, from := range []int{0, 7, 22, 40, 68} {
		var want, got []string
		for _, v := range visits[from:] {
			if !slices.Contains(want, v.grant) {
				want = append(want, v.grant)
			}
		}
		counted := 0
		q := zanjir.WhyQuery{Target: "a.example", Page: zanjir.Page{Since: visits[from].before.Add(-time.Millisecond), Limit: 1}}
		for more := true; more; more = q.Cursor != "" {
			page := must.Get(s.Owner.Why(t.Context(), q))
			for _, chain := range page.Chains {
				got = append(got, chain.Grants[len(chain.Grants)-1].ID)
				counted += int(chain.Allowed)
			}
			q.Cursor = page.Next
		}
		if !slices.Equal(got, want) || counted != len(visits)-from {
			t.Errorf("from request %d on, %d of %d are counted, in the chains\n%v, not\n%v", from, counted, len(visits)-from, got, want)
		}
	}
}
