package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/task"
)

func TestConformance(t *testing.T) {
	ledgertest.Conformance(t, func(t *testing.T) func() ledger.Store {
		path := filepath.Join(t.TempDir(), "a name? with #odd %20 parts.db")
		return func() ledger.Store {
			s, err := sqlite.Open(t.Context(), path)
			must.Do(t, err)
			return s
		}
	})
}

func TestABadDatabaseIsRefusedAndLeftAsItIs(t *testing.T) {
	run := func(statement string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db, err := sql.Open("sqlite", path)
			must.Do(t, err)
			defer db.Close()
			_, err = db.Exec(statement)
			must.Do(t, err)
		}
	}
	edit := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			data, err := os.ReadFile(path)
			must.Do(t, err)
			must.Do(t, os.WriteFile(path, change(data), 0o600))
		}
	}
	for name, test := range map[string]struct {
		spoil func(*testing.T, string)
		want  string
	}{
		"newer":         {run(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`), "from a newer zanjir"},
		"foreign":       {run(`PRAGMA application_id = 7`), "not a zanjir database"},
		"journal row":   {run(`UPDATE journal SET data = substr(data, 1, 20)`), "damaged"},
		"missing table": {run(`DROP TABLE segments`), "damaged"},
		"text":          {edit(func([]byte) []byte { return []byte("this was never a database") }), "damaged"},
		"truncated":     {edit(func(b []byte) []byte { return b[:len(b)/2] }), "damaged"},
		"overwritten":   {edit(func(b []byte) []byte { copy(b[len(b)-3*4096:], bytes.Repeat([]byte{0xff}, 4096)); return b }), "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "zanjir.db")
			store, err := sqlite.Open(t.Context(), path)
			must.Do(t, err)
			l := ledger.New(store, ledger.Options{})
			must.Do(t, l.Transact(t.Context(), func(_ *ledger.Tx, system *ledger.Writer) error {
				return system.Add(&task.CatalogLoaded{Version: "abc"})
			}))
			must.Do(t, l.Close())
			test.spoil(t, path)

			before, _ := os.ReadFile(path)
			_, err = sqlite.Open(t.Context(), path)
			if message := fmt.Sprint(err); !strings.Contains(message, test.want) || !strings.HasPrefix(message, path) {
				t.Errorf("got %q, want the path and %q", message, test.want)
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestAnInterruptedStartIsNoDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "zanjir.db")
	store, err := sqlite.Open(t.Context(), path)
	must.Do(t, err)
	must.Do(t, store.Close())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := sqlite.Open(ctx, path); !errors.Is(err, context.Canceled) || strings.Contains(err.Error(), "damaged") {
		t.Errorf("it fails with %v", err)
	}
}
