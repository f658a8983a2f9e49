package postgres_test

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
)

func TestNodesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	// Tables of the same names, as another program might have, are no obstacle.
	must.Do(t, pgtest.Exec(t.Context(), url, `CREATE TABLE tasks (x int); CREATE TABLE goose_db_version (x int)`))
	var nodes sync.WaitGroup
	for range 6 {
		nodes.Go(func() {
			if s, err := postgres.Open(t.Context(), url+"\r\n"); err != nil {
				t.Error(err)
			} else {
				_ = s.Close()
			}
		})
	}
	nodes.Wait()
}

func TestANewerFormatIsRefusedAtTheStartAndWhileRunning(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t)
	running := open(t, url)
	must.Do(t, pgtest.Exec(t.Context(), url, `INSERT INTO zanjir.goose_db_version (version_id, is_applied) VALUES (999, true)`))
	_, err := postgres.Open(t.Context(), url)
	wantError(t, err, "format 999, from a newer zanjir")
	err = nil
	for began := time.Now(); err == nil && time.Since(began) < time.Minute; time.Sleep(10 * time.Millisecond) {
		_, err = running.Begin(t.Context())
	}
	wantError(t, err, "format 999, from a newer zanjir")
}

func TestABadDatabaseIsNamedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	good, err := url.Parse(pgtest.Database(t))
	must.Do(t, err)
	password, _ := good.User.Password()
	readOnly := pgtest.Database(t)
	must.Do(t, pgtest.Exec(t.Context(), readOnly, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database()); END $$`))
	for bad, want := range map[string]string{
		"zanjir:" + password + "@" + good.Host:                      "takes a URL such as",
		"postgres://zanjir:" + password + "%zz@" + good.Host + "/x": "percent-encode",
		"postgres://zanjir:" + password + "/x@" + good.Host + "/x":  "percent-encode",
		strings.Replace(good.String(), password, password+"x", 1):   "password authentication failed",
		strings.Replace(good.String(), good.Path, "/missing", 1):    `"missing" does not exist`,
		readOnly: "read only",
	} {
		_, err := postgres.Open(t.Context(), bad)
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), password) {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestAServersLaxSettingsAreOverridden(t *testing.T) {
	t.Parallel()
	url := pgtest.Database(t) + "&synchronous_commit=off&default_transaction_isolation=serializable"
	l := start(t, url)
	must.Do(t, pgtest.Exec(t.Context(), url, `ALTER TABLE zanjir.journal ADD CHECK (
		current_setting('synchronous_commit') = 'on' AND current_setting('transaction_isolation') = 'read committed')`))
	openTasks(t, l, 1)
}

func TestPgBouncerServesOnlyInSessionMode(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"pool_mode = transaction", "pool_mode = transaction\nserver_round_robin = 1"} {
		_, err := postgres.Open(t.Context(), pgtest.Pooled(t, settings))
		wantError(t, err, "PgBouncer in transaction mode")
	}
	openTasks(t, start(t, pgtest.Pooled(t, "pool_mode = session")), 1)
}
