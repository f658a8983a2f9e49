package fsck_test

import (
	"database/sql"
	"os"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/prune"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

func seal(t *testing.T, s *servertest.Server) {
	t.Helper()
	s.Node.Ledger().Flush()
	_, err := s.Owner.Checkpoint(t.Context())
	must.Do(t, err)
}

func archive(t *testing.T, s *servertest.Server, id string) {
	t.Helper()
	_, err := s.Owner.CloseTask(t.Context(), id)
	must.Do(t, err)
	seal(t, s)
	state, err := s.Node.Ledger().LoadCopy(t.Context(), task.ID(id))
	must.Do(t, err)
	must.Do(t, s.Node.Ledger().Transact(t.Context(), func(tx *ledger.Tx, _ *ledger.Writer) error { return prune.Task(tx, state.ID, state.Head.Seq, "test") }))
}

// history returns a server with rows in every table: tasks that are compacted,
// recent, revoked and pruned, a snapshot and a secret.
func history(t *testing.T, adjust ...func(*server.Options)) (*servertest.Server, *zanjir.Issued) {
	s := servertest.New(t, servertest.Upstream(t, nil), adjust...)
	ctx := t.Context()
	_, err := s.Owner.SetSecret(ctx, "b-token", "hunter2hunter2")
	must.Do(t, err)
	kept, err := s.Owner.OpenTask(ctx, zanjir.TaskRequest{
		Purpose: "report", Resume: "nightly", Labels: map[string]string{"team": "ops"},
		Terms: zanjir.Terms{Allow: []string{"a.read", "b.read"}, Budget: []string{"*=100/1m"}},
	})
	must.Do(t, err)
	child, revoked, pruned := s.Spawn(kept, "reader", "a.read"), s.Open("a.read"), s.Open("a.read")
	for _, g := range []*zanjir.Issued{kept, child, revoked, pruned} {
		s.Get(g.Token, "a/one")
		s.Get(g.Token, "b/two")
	}
	seal(t, s)
	must.Do(t, s.Node.Store().Compact(ctx, true))
	_, err = s.Owner.Revoke(ctx, zanjir.RevokeRequest{Subject: revoked.TaskID, Reason: "test"})
	must.Do(t, err)
	archive(t, s, pruned.TaskID)
	_, err = s.Node.Ledger().Snapshot(ctx, task.ID(kept.TaskID))
	must.Do(t, err)
	s.Get(s.Open("a.read").Token, "a/recent")
	s.Get(child.Token, "a/three")
	seal(t, s)
	return s, kept
}

func copyOf(t *testing.T, from home.Dir) home.Dir {
	to := t.TempDir()
	must.Do(t, os.CopyFS(to, os.DirFS(string(from))))
	return home.Dir(to)
}

func database(t *testing.T, dir home.Dir) *sql.DB {
	db, err := sql.Open("sqlite", dir.Database()+"?_pragma=busy_timeout(30000)&_pragma=synchronous(OFF)")
	must.Do(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// findings returns all that fsck says against a home, which may be that it does not open.
func findings(t *testing.T, dir home.Dir, r zanjir.FsckRequest) string {
	report, err := server.Fsck(t.Context(), server.Options{Home: dir}, r)
	if err != nil {
		return err.Error()
	}
	return strings.Join(report.Problems, "\n")
}
