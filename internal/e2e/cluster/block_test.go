package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestNoRequestAfterABlockPassesOnAnyNode(t *testing.T) {
	rounds := 1000
	if testing.Short() {
		rounds = 30
	}
	hanging := make(chan struct{})
	first := servertest.New(t, servertest.Upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			hanging <- struct{}{}
			<-r.Context().Done()
		}
	}), servertest.OnPostgres(t))
	nodes := []*servertest.Server{first, first.Join(), first.Join()}
	root := first.Open("a.read")
	block := zanjir.BlockRequest{Subject: "a.test", Reason: "a round"}
	for round := range rounds {
		blocker := nodes[round%3]
		asked := nodes[round/3%3]
		if got := asked.Get(root.Token, "a/x"); got != 200 {
			t.Fatalf("round %d: with no block, a request got %d", round, got)
		}
		b := must.Get(blocker.Owner.Block(t.Context(), block))
		if got := asked.Get(root.Token, "a/x"); got != 403 {
			t.Fatalf("round %d: after the block, a request got %d", round, got)
		}
		must.Get(blocker.Owner.Unblock(t.Context(), b.ID))
	}

	status := make(chan int)
	for _, node := range nodes {
		go func() {
			status <- must.Get(servertest.Get(t.Context(), node.Owner.HTTP, node.URL, root.Token, "a/hang")).StatusCode
		}()
		<-hanging
	}
	must.Get(first.Owner.Block(t.Context(), block))
	began := time.Now()
	for range nodes {
		select {
		case got := <-status:
			// A node that is starved of time cuts its streams as unconfirmed.
			if got != 403 && got != 503 {
				t.Errorf("an open request got %d", got)
			}
		case <-time.After(time.Minute):
			t.Fatal("a stream was not cut")
		}
	}
	t.Logf("all streams were cut %v after the block returned", time.Since(began))
}
