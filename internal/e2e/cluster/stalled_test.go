package cluster

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// A stall is one connection that goes silent while the node's others are well:
// the database ends its transaction, and the node waits for the commit's answer.
type stall struct {
	ledger.Store
	armed, began, over chan struct{}
}

type stallTx struct {
	ledger.StoreTx
	*stall
}

func (s *stall) Begin(ctx context.Context) (ledger.StoreTx, error) {
	tx, err := s.Store.Begin(ctx)
	return stallTx{tx, s}, err
}

func (tx stallTx) Commit(ctx context.Context, b *ledger.Batch) error {
	if len(b.Appends) > 0 {
		select {
		case <-tx.armed:
			tx.Rollback()
			close(tx.began)
			<-tx.over
			return errors.New("no answer")
		default:
		}
	}
	return tx.StoreTx.Commit(ctx, b)
}

func TestAStalledCommitHidesNoRevocation(t *testing.T) {
	t.Parallel()
	a := servertest.New(t, newUpstream(t).config(), servertest.OnPostgres(t))
	s := &stall{armed: make(chan struct{}, 1), began: make(chan struct{}), over: make(chan struct{})}
	b := a.Join(func(o *server.Options) {
		o.WrapStore = func(store ledger.Store) ledger.Store { s.Store = store; return s }
	})
	root := a.Open("shop.read")
	cut := get(stream(b.URL, root.Token, item()))(t)

	// Two entries put the node's memory past the place that the revocation takes.
	var writing sync.WaitGroup
	defer writing.Wait()
	defer close(s.over)
	s.armed <- struct{}{}
	writing.Go(func() {
		_ = b.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(w *ledger.Writer) error {
			return errors.Join(w.Add(&task.StepDeclared{Grant: task.Root, Parent: task.Root, Name: "one"}), w.Add(&task.StepDeclared{Grant: task.Root, Parent: task.Root, Name: "two"}))
		})
	})
	<-s.began
	get(revoke(t, a.Owner, root.TaskID))(t)
	returned := time.Now()

	verdict, err := b.Owner.As(root.Token).Check(t.Context(), zanjir.CheckRequest{Method: "GET", URL: "https://shop.example/items/1"})
	must.Do(t, err)
	equal(t, "a check", verdict.Reason, "revoked")
	select {
	case at := <-cut:
		within(t, "the cut", at.Sub(returned), time.Second)
	case <-time.After(generous):
		t.Error("the stream is still open")
	}
}
