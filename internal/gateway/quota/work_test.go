package quota

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// workOn reads a large body of the owner's, and then spends some time on it.
func workOn(n *Node, owner string, cut <-chan struct{}, spent time.Duration) error {
	claim := n.AdmitStranger(owner)
	defer claim.Release()
	body := &CostlyBody{ReadCloser: io.NopCloser(strings.NewReader("large")), Claim: claim, Cut: cut}
	defer body.Done()
	if _, err := io.ReadAll(body); err != nil {
		return err
	}
	time.Sleep(spent)
	return nil
}

// besideGreedyOwners runs test on a node with one turn, for which two owners queue. No turn may be held afterwards.
func besideGreedyOwners(t *testing.T, test func(*testing.T, *Node)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(&bytes.Buffer{}, 0)
		n.work.turns = make(chan struct{}, 1)
		var greedy sync.WaitGroup
		for range 10 {
			greedy.Go(func() { _ = workOn(n, "first", nil, 500*time.Millisecond) })
			greedy.Go(func() { _ = workOn(n, "second", nil, 500*time.Millisecond) })
		}
		time.Sleep(600 * time.Millisecond)
		test(t, n)
		greedy.Wait()
		time.Sleep(2 * longestTurn)
		for owner, w := range n.work.byOwner {
			if w.busy+len(w.turns)+len(n.work.turns) != 0 {
				t.Errorf("%s is busy %d times with %d turns, of %d", owner, w.busy, len(w.turns), len(n.work.turns))
			}
		}
	})
}

func TestABodyThatIsCutWhileItWaitsIsNotParsedOutOfTurn(t *testing.T) {
	besideGreedyOwners(t, func(t *testing.T, n *Node) {
		cut := make(chan struct{})
		time.AfterFunc(time.Millisecond, func() { close(cut) })
		if workOn(n, "first", cut, 0) == nil {
			t.Error("it was read to its end")
		}
	})
}

// An agent's sub-agents call their model at the same moment.
func TestLightWorkThatOverlapsDoesNotQueueBehindOtherOwners(t *testing.T) {
	besideGreedyOwners(t, func(t *testing.T, n *Node) {
		began := time.Now()
		var ordinary sync.WaitGroup
		for range 8 {
			ordinary.Go(func() { _ = workOn(n, "ordinary", nil, time.Millisecond) })
		}
		ordinary.Wait()
		if took := time.Since(began); took > 8*time.Millisecond {
			t.Errorf("8 ms of work takes %s by the test's clock", took)
		}
	})
}
