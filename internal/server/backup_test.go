package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	ledgercopy "github.com/zanjir/zanjir/internal/notary/backup"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// got fails the test by way of a panic, which keeps a call to one line.
func got[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readAll(r io.ReadCloser, err error) []byte {
	defer got(r, err).Close()
	return got(io.ReadAll(r))
}

// wantsSecret is an upstream that takes only the credential of the service b.
func wantsSecret(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/secret" && r.Header.Get("Authorization") != "Bearer planted-secret" {
		w.WriteHeader(http.StatusTeapot)
	}
}

func copyKeys(t *testing.T, from, to home.Dir) {
	must.Do(t, os.WriteFile(to.MasterKey(), got(os.ReadFile(from.MasterKey())), 0o600))
	must.Do(t, os.WriteFile(to.OwnerKey(), got(os.ReadFile(from.OwnerKey())), 0o600))
}

func publicKeys(t *testing.T, s *servertest.Server) evidence.Keys {
	var text string
	for _, key := range got(s.Owner.SigningKeys(t.Context())).Keys {
		text += key.Note + "\n"
	}
	return got(evidence.ParseKeys(text))
}

func archived(t *testing.T, s *servertest.Server, id string) zanjir.PruneRequest {
	s.Node.Ledger().Flush()
	verdict := got(evidence.Verify(bytes.NewReader(readAll(s.Owner.Evidence(t.Context(), zanjir.EvidenceQuery{Task: id}))), evidence.Options{Keys: publicKeys(t, s)}))
	return zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: id, Entries: verdict.Entries}}}
}

// bulk adds more to a task than one commit of a copy takes.
func bulk(t *testing.T, s *servertest.Server, id string) {
	must.Do(t, s.Node.Ledger().Append(t.Context(), task.ID(id), func(w *ledger.Writer) (err error) {
		for i := 0; i < 300 && err == nil; i++ {
			action := ledgertest.Action("bulk.test")
			action.Path = strings.Repeat("/x", 8000)
			err = w.Add(action)
		}
		return err
	}))
}

func TestABackupTakenUnderTrafficCarriesEverything(t *testing.T) {
	onSQLite := func(testing.TB) func(*server.Options) { return func(*server.Options) {} }
	for name, route := range map[string][2]func(testing.TB) func(*server.Options){
		"SQLite to SQLite":     {onSQLite, onSQLite},
		"SQLite to PostgreSQL": {onSQLite, servertest.OnPostgres},
		"PostgreSQL to SQLite": {servertest.OnPostgres, onSQLite},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, config, destination := t.Context(), servertest.Upstream(t, wantsSecret), route[1](t)
			s := servertest.New(t, config, route[0](t))
			got(s.Owner.SetSecret(ctx, "b-token", "planted-secret"))
			live := got(s.Owner.OpenTask(ctx, zanjir.TaskRequest{Purpose: "live", Terms: zanjir.Terms{Allow: []string{"b.read"}, Budget: []string{"*=2"}}}))
			revoked, pruned, busy := s.Open("web.read"), s.Open("a.read"), s.Open("a.read")
			s.Get(live.Token, "b/secret")
			bulk(t, s, revoked.TaskID)
			got(s.Owner.Revoke(ctx, zanjir.RevokeRequest{Subject: revoked.TaskID, Reason: "test"}))
			got(s.Owner.CloseTask(ctx, pruned.TaskID))
			oldBundle := readAll(s.Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: pruned.TaskID}))
			got(s.Owner.Prune(ctx, archived(t, s, pruned.TaskID)))
			checkpoint := got(s.Owner.Checkpoint(ctx))
			cursor := got(s.Owner.Events(ctx, zanjir.EventQuery{Limit: 3})).Next
			got(s.Owner.Rotate(ctx, "signing", zanjir.RotationRequest{}))

			running, stop := context.WithCancel(ctx)
			var traffic sync.WaitGroup
			traffic.Go(func() {
				for running.Err() == nil {
					_, _ = servertest.Get(ctx, s.Owner.HTTP, s.URL, busy.Token, "a/x")
					if opened, err := s.Owner.OpenTask(ctx, zanjir.TaskRequest{Purpose: "brief"}); err == nil {
						_, _ = s.Owner.CloseTask(ctx, opened.TaskID)
					}
				}
			})
			backup := readAll(s.Owner.Backup(ctx))
			stop()
			traffic.Wait()
			if bytes.Contains(backup, []byte("planted-secret")) || bytes.Contains(backup, bytes.TrimSpace(got(os.ReadFile(s.Home.MasterKey())))) {
				t.Error("the backup holds a secret in the clear")
			}

			r := servertest.New(t, config, destination, func(o *server.Options) {
				copyKeys(t, s.Home, o.Home)
				got(server.Restore(ctx, *o, bytes.NewReader(backup), true))
			})
			statuses := fmt.Sprint(r.Get(live.Token, "b/secret"), r.Get(live.Token, "b/secret"), r.Get(busy.Token, "a/x"), r.Get(pruned.Token, "a/x"))
			if _, err := r.Owner.As(revoked.Token).Self(ctx); statuses != "200 403 200 403" || !strings.HasPrefix(fmt.Sprint(err), "revoked") {
				t.Errorf("the tokens get %s and %v", statuses, err)
			}
			got(evidence.Verify(bytes.NewReader(oldBundle), evidence.Options{Keys: publicKeys(t, r)}))
			bundle := readAll(r.Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: live.TaskID, Earlier: checkpoint.Size}))
			got(evidence.Verify(bytes.NewReader(bundle), evidence.Options{Keys: publicKeys(t, s), Checkpoint: checkpoint.Note}))
			if report := got(r.Owner.Fsck(ctx, zanjir.FsckRequest{Checkpoint: checkpoint.Note})); len(report.Problems) > 0 || report.Pruned != 1 {
				t.Errorf("fsck: %+v", report)
			}
			next := zanjir.EventQuery{Cursor: cursor, Limit: 3}
			if before, after := got(s.Owner.Events(ctx, next)), got(r.Owner.Events(ctx, next)); fmt.Sprint(before) != fmt.Sprint(after) {
				t.Errorf("the feed went on with %v, and now with %v", before, after)
			}
			if n := len(r.Actions(zanjir.ActionQuery{Target: "bulk.test"})); n != 300 || got(r.Owner.Environment(ctx)).CA != got(s.Owner.Environment(ctx)).CA {
				t.Errorf("%d of 300 actions are found by their target, or the CA differs", n)
			}
			if left, _ := filepath.Glob(filepath.Join(string(r.Home), "scratch", "*")); left != nil {
				t.Errorf("%q was left behind", left)
			}
		})
	}
}

func TestABadBackupIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	s := servertest.New(t, "")
	id := s.Open("web.read").TaskID
	backup := readAll(s.Owner.Backup(t.Context()))
	for name, test := range map[string]struct {
		backup    []byte
		key, want string
	}{
		"empty":       {nil, "", "is empty"},
		"cut short":   {backup[:len(backup)-4096], "", "damaged"},
		"edited":      {bytes.ReplaceAll(backup, []byte(id), []byte(task.NewID())), "", "does not pass fsck"},
		"another key": {backup, strings.Repeat("ab", 32), "does not match"},
	} {
		dir := home.Dir(t.TempDir())
		if copyKeys(t, s.Home, dir); test.key != "" {
			must.Do(t, os.WriteFile(dir.MasterKey(), []byte(test.key), 0o600))
		}
		_, err := server.Restore(t.Context(), server.Options{Home: dir}, bytes.NewReader(test.backup), false)
		if _, missing := os.Stat(dir.Database()); !strings.Contains(fmt.Sprint(err), test.want) || missing == nil {
			t.Errorf("%s: got %v, want %q and no database", name, err, test.want)
		}
	}
}

// crashing fails once a number of writes have begun.
type crashing struct {
	ledger.Store
	writes int
}

func (c *crashing) Begin(ctx context.Context) (ledger.StoreTx, error) {
	if c.writes--; c.writes < 0 {
		return nil, ledgertest.ErrInjected
	}
	return c.Store.Begin(ctx)
}

func TestNoServerStartsOnARestoreThatWasCutShort(t *testing.T) {
	s := servertest.New(t, "")
	bulk(t, s, s.Open("web.read").TaskID)
	for writes := 1; ; writes++ {
		dir := home.Dir(t.TempDir())
		copyKeys(t, s.Home, dir)
		to := got(sqlite.Open(t.Context(), dir.Database()))
		err := ledgercopy.Copy(t.Context(), s.Node.Store(), &crashing{to, writes})
		if must.Do(t, to.Close()); err == nil {
			if writes < 4 {
				t.Errorf("the copy took only %d writes", writes)
			}
			return
		}
		refusedStart(t, dir, "only part of a restore")
	}
}
