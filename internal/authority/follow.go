package authority

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

const (
	lookEvery = 200 * time.Millisecond
	// lookAtMost keeps a burst of revocations from becoming a burst of reads.
	lookAtMost = 10 * time.Millisecond
	// trustFor is how long a stream runs on with no word that its grant is live.
	trustFor = time.Second
)

// Follow cuts the streams that other nodes revoke or block, until ctx ends. It
// looks at their tasks a few times a second, and sooner when hint says to. A
// stream that it cannot vouch for is cut as well.
func (a *Authority) Follow(ctx context.Context, hint <-chan struct{}) {
	// A look may hang, so another goroutine keeps the time.
	looked := make(chan time.Time, 1)
	defer close(looked)
	go a.cutUnconfirmed(looked)
	for ctx.Err() == nil {
		// A look shows the store as it was at some time after it began.
		began := time.Now()
		if a.look(ctx) == nil {
			looked <- began
		}
		time.Sleep(lookAtMost)
		select {
		case <-ctx.Done():
		case <-hint:
		case <-time.After(lookEvery):
		}
	}
}

func (a *Authority) look(ctx context.Context) error {
	a.streams.mu.Lock()
	ids := slices.Collect(maps.Keys(a.streams.byTask))
	a.streams.mu.Unlock()
	if len(ids) == 0 {
		return nil
	}
	err := a.ledger.ViewEach(ctx, ids, func(id task.ID, state *task.State, err error) {
		if err == nil {
			a.streams.cutDead(state, a.ledger.Now())
		} else {
			a.streams.cutIf(unvouched(), func(s *stream) bool { return s.holder.Task == id })
		}
	})
	if err != nil {
		return err
	}
	return a.renewBlocks(ctx)
}

// cutUnconfirmed cuts each stream once trustFor has passed since both its start and the last look.
func (a *Authority) cutUnconfirmed(looked <-chan time.Time) {
	for wait := trustFor; ; {
		select {
		case began, more := <-looked:
			if !more {
				return
			}
			wait = trustFor - time.Since(began)
		case <-time.After(wait):
			a.streams.cutIf(unvouched(), func(s *stream) bool { return time.Since(s.opened) >= trustFor })
			wait = lookAtMost
		}
	}
}

func unvouched() error {
	return refusal.Fail(refusal.LedgerUnavailable, "this node cannot read the ledger, so it cannot know that the grant is still live: try again")
}
