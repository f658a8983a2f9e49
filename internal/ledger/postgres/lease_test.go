package postgres_test

import (
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

func TestALockLastsAsLongAsItsNodeIsHeardFrom(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	relay := pgtest.NewRelay(t, url)
	near, other := start(t, relay.URL), start(t, url)
	id := openTasks(t, near, 1)[0]
	revoked := make(chan error, 1)
	err := near.Append(t.Context(), id, func(w *ledger.Writer) error {
		go func() {
			revoked <- other.Append(t.Context(), id, func(w *ledger.Writer) error { return w.Add(&task.Revoked{Ending: task.Ending{Grant: task.Root}}) })
		}()
		select {
		case err := <-revoked:
			t.Errorf("a slow node lost its lock: %v", err)
			return nil
		case <-time.After(2500 * time.Millisecond):
		}
		relay.Cut()
		if err := <-revoked; err != nil {
			t.Errorf("a node that was cut off kept its lock: %v", err)
		}
		relay.Mend()
		// This node has not seen the revocation, and allows the action.
		return w.Add(action())
	})
	if refusal.FaultOf(err) != refusal.LedgerUnavailable {
		t.Errorf("an append under a lost lock ended with %v", err)
	}
	for began := time.Now(); refusal.FaultOf(err) == refusal.LedgerUnavailable && time.Since(began) < time.Minute; time.Sleep(10 * time.Millisecond) {
		err = near.Append(t.Context(), id, func(w *ledger.Writer) error { return w.Add(action()) })
	}
	if refusal.CodeOf(err) != refusal.Revoked {
		t.Errorf("once it was back, an append ended with %v", err)
	}
}

func TestARevocationIsNotified(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	l, other := start(t, url), open(t, url)
	// A notification may be missed, as just after a start.
	for range 100 {
		addToEach(t, l, openTasks(t, l, 1), func() task.Body { return &task.Revoked{Ending: task.Ending{Grant: task.Root}} })
		select {
		case <-other.Revocations():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
	t.Fatal("none arrived")
}
