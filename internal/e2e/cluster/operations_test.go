package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func scrape(t *testing.T, s *servertest.Server) string {
	resp := get(send(s.Node.ConsoleURL()+"/metrics", ""))(t)
	defer resp.Body.Close()
	return string(get(io.ReadAll(resp.Body))(t))
}

func TestMetricsCountWithBoundedLabels(t *testing.T) {
	t.Parallel()
	s := servertest.New(t, newUpstream(t).config())
	root := s.Open("shop.read")
	for range 3 {
		equal(t, "an action", act(s.URL, root.Token, item()), "ok")
	}
	act(s.URL, root.Token, "shop/orders/1")
	act(s.URL, "nobody", item())
	s.Faults.Set(ledgertest.Lost)
	act(s.URL, root.Token, item())
	s.Faults.Set(ledgertest.None)
	get(stream(s.URL, root.Token, item()))(t)
	var text string
	must.Eventually(t, "the log is sealed", func() bool { text = scrape(t, s); return strings.Contains(text, "\nzanjir_unsealed_seconds 0\n") })
	for _, line := range []string{
		`decisions_total{result="allow"} 4`, `decisions_total{result="scope_not_granted"} 1`, `decisions_total{result="ledger_unavailable"} 1`,
		`decision_seconds_count 6`, `outcomes_total{class="2xx"} 3`, `strangers_total 1`, `streams 1`, `ready 1`,
		`commit_failures_total [1-9]`, `commit_seconds_count [1-9]\d*`, `info{catalog="\w+",version="test"} 1`,
	} {
		if !regexp.MustCompile(`(?m)^zanjir_` + line + `$`).MatchString(text) {
			t.Errorf("there is no %s", line)
		}
	}
	for _, label := range regexp.MustCompile(`[{,](\w+)="`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(" result class le quantile version catalog ", " "+label[1]+" ") {
			t.Errorf("the label %s is not known to be bounded", label[1])
		}
	}
	manual := string(get(os.ReadFile("../../../docs/operations.md"))(t))
	for _, name := range regexp.MustCompile(`# TYPE (zanjir_\w+)`).FindAllStringSubmatch(text, -1) {
		equal(t, name[1]+" is in the manual", strings.Contains(manual, "`"+name[1]), true)
	}
	_, err := send(s.URL+"/metrics", "")
	equal(t, "/metrics where the agents are", result(err), "404 not_found")
}

func TestADrainFinishesRequestsAndStillHeedsRevocations(t *testing.T) {
	a, b, _ := pair(t, func(o *server.Options) { o.Drain = generous })
	root := a.Open("shop.read")
	cut := get(stream(b.URL, root.Token, item()))(t)
	closed := make(chan error)
	go func() { closed <- b.Node.Close() }()
	must.Eventually(t, "it takes no connection", func() bool { _, err := send(b.URL+"/healthz", ""); return err != nil })
	_, err := send(b.Node.ConsoleURL()+"/readyz", "")
	equal(t, "/readyz", result(err), unavailable)
	equal(t, "streams cut by the drain", len(cut), 0)
	get(revoke(t, a.Owner, root.TaskID))(t)
	must.Do(t, <-closed)
	equal(t, "the outcome", a.Actions(zanjir.ActionQuery{})[0].Outcome.Error, "revoked")
}

func TestAHomeDoesNotChangeItsLedgerByMistake(t *testing.T) {
	t.Parallel()
	start := func(dir home.Dir, database string) string {
		s, err := server.Start(t.Context(), server.Options{Home: dir, Listen: "127.0.0.1:0", Database: database})
		if err == nil {
			must.Do(t, s.Close())
		}
		return fmt.Sprint(err)
	}
	embedded, shared, database := home.Dir(t.TempDir()), home.Dir(t.TempDir()), pgtest.Database(t)
	equal(t, "the first start", start(embedded, ""), "<nil>")
	for _, try := range []struct {
		dir            home.Dir
		database, want string
	}{
		{embedded, database, "zanjir restore --database"},
		{shared, database, "<nil>"},
		{shared, "", "with --database"},
		{embedded, database, "does not match the database"},
		{home.Dir(t.TempDir()), database, "need its master key"},
		{embedded, "", "<nil>"},
	} {
		if got := start(try.dir, try.database); !strings.Contains(got, try.want) {
			t.Errorf("got %q, want %q", got, try.want)
		}
	}
	equal(t, "embedded databases in a node's home", len(get(filepath.Glob(shared.Database()))(t)), 0)
}

func TestFsckFindsARowChangedInPostgreSQL(t *testing.T) {
	t.Parallel()
	config := newUpstream(t).config()
	for _, statement := range []string{
		`UPDATE journal SET data = overlay(data PLACING 'x' FROM position('items' IN data)) WHERE position('items' IN data) > 0`,
		`DELETE FROM segments WHERE task <> 'sys'`,
		`DELETE FROM postings WHERE key = 't:shop.example'`,
		`UPDATE tasks SET ended = 1, how = 'closed'`,
		`UPDATE marks SET leaf = leaf + 1`,
		`UPDATE seals SET data = set_byte(data, 0, get_byte(data, 0) # 1) WHERE first_leaf = 0`,
	} {
		database := pgtest.Database(t)
		o := server.Options{Database: database}
		s := servertest.New(t, config, func(own *server.Options) { own.Database, o.Home = database, own.Home })
		root := s.Open("shop.read")
		act(s.URL, root.Token, item())
		must.Do(t, s.Node.Store().Compact(t.Context(), true))
		act(s.URL, root.Token, item())
		must.Do(t, s.Node.Close())
		s.Damaged = true
		equal(t, "problems before", len(get(server.Fsck(t.Context(), o, zanjir.FsckRequest{}))(t).Problems), 0)
		must.Do(t, pgtest.Exec(t.Context(), database, `SET search_path = zanjir; `+statement))
		equal(t, "found: "+statement, len(get(server.Fsck(t.Context(), o, zanjir.FsckRequest{}))(t).Problems) > 0, true)
	}
}

func TestANodeWithoutTheNewMasterKeyIsNotReady(t *testing.T) {
	a, b, _ := pair(t)
	ready := func() string {
		resp, err := send(b.URL+"/readyz", "")
		if err == nil {
			resp.Body.Close()
		}
		return result(err)
	}
	keys := append([]byte(strings.Repeat("cd", 32)+"\n"), get(os.ReadFile(a.Home.MasterKey()))(t)...)
	must.Do(t, os.WriteFile(a.Home.MasterKey(), keys, 0o600))
	get(a.Owner.Rotate(t.Context(), "master", zanjir.RotationRequest{}))(t)
	equal(t, "without the key", ready(), unavailable)
	must.Do(t, os.WriteFile(b.Home.MasterKey(), keys, 0o600))
	equal(t, "with it", ready(), "ok")
}

func TestTheMasterKeyRotatesWithNoRestart(t *testing.T) {
	a, b, u := pair(t)
	root := a.Open("bank.read")
	get(a.Owner.SetSecret(t.Context(), "bank", "the-secret"))(t)
	_, err := a.Owner.Rotate(t.Context(), "master", zanjir.RotationRequest{})
	equal(t, "before the nodes have a new key", result(err), "409 conflict")
	keys := append([]byte(strings.Repeat("cd", 32)+"\n"), get(os.ReadFile(a.Home.MasterKey()))(t)...)
	must.Do(t, errors.Join(os.WriteFile(a.Home.MasterKey(), keys, 0o600), os.WriteFile(b.Home.MasterKey(), keys, 0o600)))
	get(a.Owner.Rotate(t.Context(), "master", zanjir.RotationRequest{}))(t)
	equal(t, "on the other node", act(b.URL, root.Token, "bank/accounts/1")+" "+u.header("/accounts/1", "Authorization"), "ok Bearer the-secret")
}
