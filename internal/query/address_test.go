package query_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestTheAddressThatAHostSawLeadsToItsRequest(t *testing.T) {
	var saw atomic.Value
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		saw.Store(r.RemoteAddr)
		w.Header().Set("Connection", "close")
	}))
	defer upstream.Close()
	s := servertest.New(t, "services: {a: {url: 'https://a.test', upstream: '"+upstream.URL+"', routes: [{match: '* /{x}', scope: a.any}]}}")
	for _, method := range []string{"GET", "POST", "GET"} {
		root := s.Open("a.any")
		req := must.Get(http.NewRequest(method, s.URL+"/s/a/x", nil))
		req.Header.Set("Zanjir-Token", root.Token)
		must.Do(t, must.Get(s.Owner.HTTP.Do(req)).Body.Close())
		must.Eventually(t, "the outcome", func() bool { return s.Actions(zanjir.ActionQuery{Task: root.TaskID})[0].Outcome != nil })
		from := saw.Load().(string)
		chains := must.Get(s.Owner.Why(t.Context(), zanjir.WhyQuery{Target: from, Latest: true})).Chains
		if len(chains) == 0 || chains[0].TaskID != root.TaskID {
			t.Fatalf("%s from %s leads to %+v", method, from, chains)
		}
		a := s.Actions(zanjir.ActionQuery{Task: root.TaskID, Target: from})[0]
		if "http://"+a.Outcome.Remote != upstream.URL || a.Node == "" || !strings.HasPrefix(a.Client, "127.0.0.1:") {
			t.Errorf("the record is %+v, with %+v", a, a.Outcome)
		}
	}
	for address, want := range map[string]int{"127.0.0.1": 3, "192.0.2.1": 0, "::1": 0, "127.0.0.1:1": 0} {
		if got := must.Get(s.Owner.Why(t.Context(), zanjir.WhyQuery{Target: address})).Chains; len(got) != want {
			t.Errorf("%s has %d chains, want %d", address, len(got), want)
		}
	}
}
