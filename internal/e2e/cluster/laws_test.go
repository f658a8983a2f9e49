package cluster

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
)

func TestThreeNodesUnderLoad(t *testing.T) {
	database := pgtest.Database(t)
	c := newCluster(t, database, database)
	stop := c.load()
	t.Run("revocation is exact", c.revocationIsExact)
	t.Run("spawn, act and revoke are linearizable", c.linearizable)
	t.Run("a budget is exact", c.budgetIsExact)
	if results := stop(); len(results) != 1 || results["ok"] == 0 {
		t.Errorf("other work did not simply go on: %v", results)
	}
	c.fsck()
}

func (c *cluster) revocationIsExact(t *testing.T) {
	cuts := make([]time.Duration, 90)
	if *full {
		cuts = make([]time.Duration, 1000)
	}
	shared := open(t, c.owner(0), terms("shop.read", "shop.order"))
	var revokers errgroup.Group
	revokers.SetLimit(6)
	for i := range cuts {
		revokers.Go(func() (err error) {
			cuts[i], err = c.revokeElsewhere(i, shared)
			return err
		})
	}
	must.Do(t, revokers.Wait())
	slices.Sort(cuts)
	t.Logf("%d revocations, whose streams were cut after a median of %s", len(cuts), cuts[len(cuts)/2])
	within(t, "the slowest cut", cuts[len(cuts)-1], time.Second)
}

// revokeElsewhere revokes on node i a task or a grant that the other two have
// just served, and returns how long a stream there outlived the call.
func (c *cluster) revokeElsewhere(i int, parent *zanjir.Issued) (_ time.Duration, err error) {
	var subject *zanjir.Issued
	if i%4 == 0 {
		subject, err = c.owner(i+1).OpenTask(c.Context(), zanjir.TaskRequest{Purpose: "test", Terms: terms("shop.read")})
	} else {
		subject, err = c.owner(i+1).As(parent.Token).Spawn(c.Context(), zanjir.GrantRequest{Terms: terms("shop.read")})
	}
	if err != nil {
		return 0, err
	}
	// Only the first node is asked at once, since a request would itself bring the news.
	cut, err := stream(c.at(i+2), subject.Token, item())
	if got := act(c.at(i+1), subject.Token, item()); err != nil || got != "ok" {
		return 0, fmt.Errorf("before the revocation: %s, and %s for the stream", got, result(err))
	}
	if _, err := revoke(c, c.owner(i), subject.GrantID); err != nil {
		return 0, err
	}
	returned := time.Now()
	first := act(c.at(i+1), subject.Token, item())
	outlived := max(0, (<-cut).Sub(returned))
	if second := act(c.at(i+2), subject.Token, item()); first != revoked || second != revoked {
		return 0, fmt.Errorf("after the revocation: %s and %s", first, second)
	}
	return outlived, nil
}

func (c *cluster) budgetIsExact(t *testing.T) {
	budgeted := terms("shop.read", "shop.order")
	budgeted.Budget = []string{"*=1000"}
	root := open(t, c.owner(0), budgeted)
	var allowed atomic.Int64
	var clients sync.WaitGroup
	for i := range 24 {
		child := get(c.owner(i).As(root.Token).Spawn(t.Context(), zanjir.GrantRequest{Terms: terms("shop.order")}))(t)
		clients.Go(func() {
			for range 1001 {
				if got := act(c.at(i+1), child.Token, fmt.Sprint("shop/orders/", items.Add(1))); got != "ok" {
					equal(t, "the last answer", got, exhausted)
					return
				}
				allowed.Add(1)
			}
		})
	}
	clients.Wait()
	equal(t, "allowed", allowed.Load(), 1000)
	equal(t, "seen by the upstream", len(c.upstream.paths("/orders/")), 1000)
}
