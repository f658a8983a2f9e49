package server_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity/oidc"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

func TestARestoreBringsNoAuthorityBack(t *testing.T) {
	ctx, config := t.Context(), servertest.Upstream(t, wantsSecret)
	s := servertest.New(t, config)
	root := s.Open("a.read")
	key := got(s.Owner.AddPrincipal(ctx, zanjir.PrincipalRequest{Name: "user:ana", Role: "admin"})).Key
	backup := readAll(s.Owner.Backup(ctx))

	r := servertest.New(t, config, func(o *server.Options) {
		copyKeys(t, s.Home, o.Home)
		got(server.Restore(ctx, *o, bytes.NewReader(backup), false))
	})
	refused := func(credential, want string) {
		t.Helper()
		if _, err := r.Owner.As(credential).Self(ctx); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%.3s… gets %v, want %s", credential, err, want)
		}
	}
	refused(root.Token, "revoked")
	refused(key, "revoked")
	refused(s.Owner.Credential, "unauthenticated")
	got(r.Owner.As(got(r.Owner.EnablePrincipal(ctx, "user:ana")).Key).Self(ctx))
	refused(key, "unauthenticated")
	if status := r.Get(r.Open("a.read").Token, "a/x"); status != 200 {
		t.Errorf("the owner's new task gets %d", status)
	}
	restores := 0
	for raw, err := range r.Node.Ledger().Entries(ctx, task.SystemID, 0) {
		if kind, _, _ := got(raw, err).Peek(); kind == task.KindRestored {
			restores++
		}
	}
	if restores != 1 {
		t.Errorf("%d restores are on record", restores)
	}
}

// The stored database has an older format, which any other opening would migrate.
func TestOfflineFsckLeavesTheDatabaseUntouched(t *testing.T) {
	for _, release := range got(os.ReadDir("testdata/stored")) {
		stored := home.Dir("testdata/stored/" + release.Name())
		if onPostgres(string(stored)) {
			continue
		}
		dir := home.Dir(t.TempDir())
		copyKeys(t, stored, dir)
		before := got(os.ReadFile(stored.Database()))
		must.Do(t, os.WriteFile(dir.Database(), before, 0o600))
		report := got(server.Fsck(t.Context(), server.Options{Home: dir}, zanjir.FsckRequest{}))
		if len(report.Problems) > 0 || report.Tasks == 0 {
			t.Errorf("fsck: %+v", report)
		}
		if _, err := os.Stat(dir.Database() + "-wal"); err == nil || !bytes.Equal(got(os.ReadFile(dir.Database())), before) {
			t.Error("the database has changed")
		}
	}
}

func TestANodeThatHasLostItsRulesDoesNotStart(t *testing.T) {
	s := servertest.New(t, "")
	must.Do(t, s.Node.Authority().Enrol(t.Context(), oidc.Standing{Provider: "acme", Principal: "user:ana", Role: "member"}))
	must.Do(t, os.Remove(string(s.Home)+"/zanjir.yaml"))
	if err := s.Node.Reload(); !strings.Contains(fmt.Sprint(err), "zanjir.yaml is missing") {
		t.Errorf("a reload ends with %v", err)
	}
	must.Do(t, s.Node.Close())
	refusedStart(t, s.Home, "zanjir.yaml is missing")
	s.WriteConfig("")
	s.Restart()
}
