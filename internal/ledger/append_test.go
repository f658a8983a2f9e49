package ledger_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

func TestABacklogDelaysNeitherOtherTasksNorARevocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		first := task.NewID()
		other := task.NewID()
		must.Do(t, r.open(first))
		must.Do(t, r.open(other))
		type appender func(context.Context, task.ID, func(*ledger.Writer) error) error
		var callers sync.WaitGroup
		var order []string
		enqueue := func(add appender, id task.ID, name string, work func()) {
			callers.Go(func() {
				err := add(t.Context(), id, func(*ledger.Writer) error {
					work()
					order = append(order, name)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		queued := make(chan struct{})
		enqueue(r.Append, first, "first", func() { <-queued })
		for range 3 {
			enqueue(r.Append, r.id, "costly", func() { time.Sleep(10 * time.Millisecond) })
		}
		enqueue(r.Append, other, "other", func() {})
		enqueue(r.AppendUrgent, r.id, "revocation", func() {})
		close(queued)
		callers.Wait()
		if got := strings.Join(order, " "); got != "first costly other revocation costly costly" {
			t.Errorf("they ran as: %s", got)
		}
	})
}
