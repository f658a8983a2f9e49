package cluster

import (
	"context"
	"encoding/json"
	"maps"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
)

func TestFaultsLoseNoRecord(t *testing.T) {
	postgres := pgtest.New(t)
	database := get(postgres.Create(t.Context()))(t)
	relay := pgtest.NewRelay(t, database)
	c := newCluster(t, database, relay.URL)
	probe := open(t, c.owner(0), terms("shop.read"))
	feed := &feed{cluster: c, reached: map[string]uint64{}, allowed: map[string]bool{}}
	stopLoad, stopFeed := c.load(), feed.follow()
	c.serves(c.nodes[:]...)

	// refuses holds that a node says 503, sends nothing upstream, and is alive but not ready.
	refuses := func(n *node, limit time.Duration) {
		t.Helper()
		path, began := item(), time.Now()
		equal(t, "an action", act(n.URL(), probe.Token, path), unavailable)
		within(t, "the first refusal", time.Since(began), limit)
		began = time.Now()
		_, err := send(n.URL()+"/readyz", "")
		equal(t, "/readyz", result(err), unavailable)
		within(t, "the next refusal", time.Since(began), 100*time.Millisecond)
		equal(t, "requests upstream", c.upstream.header(path[len("shop"):], "Zanjir-Attribution"), "")
		get(send(n.URL()+"/healthz", ""))(t).Body.Close()
	}

	t.Log("a node is killed")
	c.nodes[1].kill()
	within(t, "the others go on", c.serves(c.nodes[0], c.nodes[2]), time.Second)
	c.launch(c.nodes[1])
	c.await(c.nodes[1])
	c.serves(c.nodes[1])
	c.fsck()

	t.Log("PostgreSQL crashes")
	cut := get(stream(c.at(0), probe.Token, item()))(t)
	must.Do(t, postgres.Crash())
	crashed := time.Now()
	for _, n := range c.nodes {
		refuses(n, 100*time.Millisecond)
	}
	within(t, "a stream is cut", (<-cut).Sub(crashed), 1100*time.Millisecond)
	must.Do(t, postgres.Resume())
	within(t, "all recover", c.serves(c.nodes[:]...), 2*time.Second)
	c.fsck()

	t.Log("a node is cut off")
	cut = get(stream(c.at(2), probe.Token, item()))(t)
	relay.Cut()
	cutOff := time.Now()
	refuses(c.nodes[2], 2*time.Second)
	within(t, "a stream is cut", (<-cut).Sub(cutOff), 1100*time.Millisecond)
	c.serves(c.nodes[0], c.nodes[1])
	within(t, "the others go on, with the task that it shared", time.Since(cutOff), 3*time.Second)
	get(revoke(t, c.owner(0), probe.TaskID))(t)
	relay.Mend()
	within(t, "it recovers", c.serves(c.nodes[2]), 6*time.Second)
	equal(t, "a token that was revoked meanwhile", act(c.at(2), probe.Token, item()), revoked)

	results := stopLoad()
	maps.DeleteFunc(results, func(got string, _ int) bool { return got == "ok" || got == unavailable || got == "no answer" })
	equal(t, "other kinds of answer", len(results), 0)
	stopFeed()
	entries := c.fsck()
	must.Eventually(t, "the feed has every entry", func() bool { feed.read(0); return feed.events >= entries })
	paths := c.upstream.paths("/")
	for _, path := range paths {
		if !feed.allowed[path] {
			t.Errorf("the upstream saw %s, which has no record", path)
		}
	}
	t.Logf("the upstream saw %d requests, and the feed has %d allowed actions among %d entries", len(paths), len(feed.allowed), feed.events)
}

// fsck returns the number of entries.
func (c *cluster) fsck() uint64 {
	c.Helper()
	report := get(c.owner(0).Fsck(c.Context(), zanjir.FsckRequest{}))(c)
	if len(report.Problems) > 0 || report.Entries == 0 {
		c.Errorf("fsck: %+v", report)
	}
	return report.Entries
}

// A feed is a reader who takes each page from the next node, and allows no gap or repeat.
type feed struct {
	*cluster
	cursor  string
	events  uint64
	reached map[string]uint64
	allowed map[string]bool
}

func (f *feed) follow() (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for node := 0; ctx.Err() == nil; node++ {
			f.read(node)
			time.Sleep(50 * time.Millisecond)
		}
	}()
	stop = func() { cancel(); <-done }
	f.Cleanup(stop)
	return stop
}

func (f *feed) read(node int) {
	page, err := f.owner(node).Events(f.Context(), zanjir.EventQuery{Cursor: f.cursor, Limit: 1000})
	if err != nil {
		return
	}
	for _, e := range page.Events {
		equal(f, "the next entry of "+e.TaskID, e.Seq, f.reached[e.TaskID]+1)
		f.reached[e.TaskID] = e.Seq
		var action struct{ Path string }
		if f.events++; e.Decision == "allow" && json.Unmarshal(e.Body, &action) == nil {
			f.allowed[action.Path] = true
		}
	}
	f.cursor = page.Next
}
