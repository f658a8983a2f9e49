package quota

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

func newNode(log *bytes.Buffer, patience time.Duration) *Node {
	return New(Options{
		Limits:      func() Limits { return Limits{Connections: 1000, Memory: 100} },
		Descriptors: 1000, Patience: patience, Log: slog.New(slog.NewTextHandler(log, nil)),
	})
}

func TestEachGreedyOwnerLeavesHalfAndTheReserveIsUntouched(t *testing.T) {
	var log bytes.Buffer
	n := newNode(&log, 0)
	var claims []*Claim
	for _, want := range []struct {
		owner string
		count int
	}{{"first", 150}, {"second", 75}, {"third", 37}} {
		before := len(claims)
		for range 400 {
			if c, why := n.Admit(t.Context(), want.owner); why == nil {
				claims = append(claims, c)
			}
		}
		if got := len(claims) - before; got != want.count || strings.Count(log.String(), want.owner) != 1 {
			t.Errorf("%s got %d, want %d and one line in the log:\n%s", want.owner, got, want.count, &log)
		}
	}
	if _, why := n.AdmitEnding(t.Context(), "first"); why != nil {
		t.Errorf("a revocation is refused: %v", why)
	}
	for _, c := range claims {
		c.Release()
		c.Release()
	}
	if n.connections.used != 0 || len(n.connections.byOwner) != 0 {
		t.Errorf("still held: %+v", n.connections)
	}
}

func TestABodyWaitsForMemoryAndIsThenRefusedByName(t *testing.T) {
	n := newNode(&bytes.Buffer{}, time.Millisecond)
	claim := func(owner string) *Claim {
		c, _ := n.Admit(t.Context(), owner)
		return c
	}
	first, second := claim("greedy"), claim("greedy")
	if first.Grow(60, nil) != nil || first.Grow(150, nil) != nil {
		t.Fatal("one body alone is refused")
	}
	if why := second.Grow(1, nil); why == nil || why.Code != refusal.RateLimited || !strings.Contains(why.Detail, "limits.memory") {
		t.Errorf("past the limit: %v", why)
	}
	if why := claim("other").Grow(100, nil); why != nil {
		t.Errorf("another task: %v", why)
	}

	n.options.Patience = time.Minute
	grown := make(chan *refusal.Error)
	go func() { grown <- second.Grow(50, nil) }()
	first.Shrink(50)
	if why := <-grown; why != nil || n.memory.byOwner["greedy"] != 100 {
		t.Errorf("once there is room: %v, with %v held", why, n.memory.byOwner)
	}
}

func TestBacklogsThatFillAShareDoNotWaitForEachOther(t *testing.T) {
	n := newNode(&bytes.Buffer{}, 0)
	cut := make(chan struct{})
	close(cut)
	first, _ := n.Admit(t.Context(), "greedy")
	second, _ := n.Admit(t.Context(), "greedy")
	if first.Backlog(50, cut) != nil || second.Backlog(50, cut) != nil || first.Backlog(1000, cut) != nil {
		t.Fatal("the first that outgrows the share has to wait")
	}
	if second.Backlog(1000, cut) == nil {
		t.Error("an owner has two overdrafts")
	}
	first.ClearBacklog()
	if why := second.Backlog(1000, cut); why != nil {
		t.Errorf("once the first has been passed on: %v", why)
	}
	second.Release()
	if n.memory.used+n.overdrafts.used != 0 {
		t.Errorf("still held: %+v, %+v", n.memory, n.overdrafts)
	}
}

func TestLargeCopiesTakeTurnsAndLeaveBodiesTheirMemory(t *testing.T) {
	n := newNode(&bytes.Buffer{}, time.Millisecond)
	first, _ := n.Admit(t.Context(), "user:ana")
	second, _ := n.Admit(t.Context(), "user:ana")
	if first.Copy(200, nil) != nil || second.Copy(200, nil) == nil || second.Grow(100, nil) != nil {
		t.Error("want one copy at a time, and a body beside it")
	}
	first.Release()
	if why := second.Copy(200, nil); why != nil {
		t.Errorf("in its turn: %v", why)
	}
}

func TestOwnersThatWorkMuchTakeTurnsAndOthersGoAhead(t *testing.T) {
	n := newNode(&bytes.Buffer{}, 0)
	synctest.Test(t, func(t *testing.T) {
		n.work.turns = make(chan struct{}, 1)
		var working atomic.Int32
		work := func(owner string) {
			c, _ := n.Admit(t.Context(), owner)
			done, _ := c.Work(nil)
			defer done()
			working.Add(1)
			time.Sleep(200 * time.Millisecond)
			working.Add(-1)
		}
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() { work("first") })
			all.Go(func() { work("second") })
		}
		time.Sleep(900 * time.Millisecond)
		all.Go(func() { work("ordinary") })
		synctest.Wait()
		if got := working.Load(); got != 2 {
			t.Errorf("%d work at once, and want one of the greedy beside the ordinary", got)
		}
		all.Wait()
		time.Sleep(longestTurn)
	})
}
