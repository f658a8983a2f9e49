package authority_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// A meter counts what a server asks of its store, which does not depend on the machine as time and memory do.
type meter struct {
	mu sync.Mutex
	// reads counts by the first key. Each load of a task begins with a read of its snapshot.
	reads map[string]int
	// widest is the most tasks that one commit has held.
	widest atomic.Int64
}

func newMeteredServer(t *testing.T) (*servertest.Server, *meter) {
	m := &meter{reads: map[string]int{}}
	return servertest.New(t, servertest.Upstream(t, nil), func(o *server.Options) {
		o.WrapStore = func(store ledger.Store) ledger.Store { return meteredStore{store, m} }
	}), m
}

func (m *meter) loads(id string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reads[ledger.SnapshotKey(task.ID(id))]
}

type meteredStore struct {
	ledger.Store
	meter *meter
}

func (s meteredStore) Records(ctx context.Context, from, to string) (map[string][]byte, error) {
	s.meter.mu.Lock()
	s.meter.reads[from]++
	s.meter.mu.Unlock()
	return s.Store.Records(ctx, from, to)
}

func (s meteredStore) Begin(ctx context.Context) (ledger.StoreTx, error) {
	tx, err := s.Store.Begin(ctx)
	return meteredTx{tx, s.meter}, err
}

type meteredTx struct {
	ledger.StoreTx
	meter *meter
}

func (tx meteredTx) Commit(ctx context.Context, b *ledger.Batch) error {
	// SQLite's commits take turns.
	tx.meter.widest.Store(max(tx.meter.widest.Load(), int64(len(b.Appends))))
	return tx.StoreTx.Commit(ctx, b)
}

func TestARevokedTokensQuestionsShareOneLoadOfItsTask(t *testing.T) {
	s, m := newMeteredServer(t)
	root := s.Open("a.read", "b.read")
	child := s.Spawn(root, "child", "a.read")
	must.Get(s.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: child.GrantID, Reason: "test"}))
	s.Restart()
	before := m.loads(root.TaskID)
	var asking sync.WaitGroup
	for range 100 {
		asking.Go(func() {
			_, err := s.Owner.As(child.Token).Approvals(t.Context(), zanjir.ApprovalQuery{})
			equal(t, "the answer", code(err), "revoked")
		})
	}
	asking.Wait()
	// One that arrives just as the load ends may begin another.
	if loads := m.loads(root.TaskID) - before; loads == 0 || loads > 5 {
		t.Errorf("the task was loaded %d times", loads)
	}
}

func TestAPrincipalsTasksAreRevokedAFewToACommit(t *testing.T) {
	const tasks = 300
	s, m := newMeteredServer(t)
	fleet := zanjir.PrincipalRequest{Name: "svc:fleet", Allow: []string{"*"}}
	client := s.Owner.As(must.Get(s.Owner.AddPrincipal(t.Context(), fleet)).Key)
	for range tasks {
		must.Get(client.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "one of many", Terms: allow("a.read")}))
	}
	ended := must.Get(s.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: fleet.Name, Reason: "test"}))
	equal(t, "tasks ended", len(ended.Tasks), tasks)
	if widest := m.widest.Load(); widest > 64 {
		t.Errorf("other tasks wait for a commit of %d", widest)
	}
}
