package fsck_test

import (
	"database/sql"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/postgres"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/notary/fsck"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// onPostgres returns a history in PostgreSQL, and a connection that goes round the server.
func onPostgres(t *testing.T) (*servertest.Server, string, *sql.DB) {
	url := pgtest.Database(t)
	s, _ := history(t, func(o *server.Options) { o.Database = url })
	db, err := sql.Open("pgx", url+"&search_path=zanjir")
	must.Do(t, err)
	t.Cleanup(func() { db.Close() })
	return s, url, db
}

// harmlessInPostgres names the changes that alter nothing that the server reads or can lose.
func harmlessInPostgres(table, name, row string) bool {
	// A head at rest that is flagged is only looked at once more, and a compaction's span may be wider than what it holds.
	return name == "moved" || table == "compactions" && strings.HasSuffix(name, "_time") ||
		table == "records" && name != "value" && (strings.Contains(row, hex.EncodeToString([]byte("snapshot/"))) ||
			strings.Contains(row, hex.EncodeToString([]byte("vault/mcp-sessions"))))
}

// The tables and columns are read from the schema, so a new one is tried too.
func TestARowEditedOrDeletedInAnyTableOfPostgresIsFound(t *testing.T) {
	s, url, db := onPostgres(t)
	must.Do(t, s.Node.Close())
	store, err := postgres.Open(t.Context(), url)
	must.Do(t, err)
	defer store.Close()
	exec := func(statement string, args ...any) error {
		_, err := db.Exec(statement, args...)
		return err
	}
	check := func() string {
		report, err := fsck.Run(t.Context(), store, fsck.Options{KeyFile: s.Home.MasterKey()})
		if err != nil {
			return err.Error()
		}
		return strings.Join(report.Problems, "\n")
	}
	// What a node says of itself decides nothing, and the list of formats is for opening to judge.
	for _, table := range column(t, db, `SELECT tablename::text FROM pg_tables WHERE schemaname = 'zanjir' AND tablename NOT IN ('nodes', 'goose_db_version')`) {
		table := table.(string)
		var names []string
		for _, name := range column(t, db, `SELECT attname::text FROM pg_attribute WHERE attrelid = '`+table+`'::regclass AND attnum > 0 AND attgenerated = ''`) {
			names = append(names, name.(string))
		}
		must.Do(t, exec(`CREATE TABLE public.`+table+` AS TABLE `+table))
		columns := strings.Join(names, ", ")
		undo := fmt.Sprintf(`DELETE FROM %[1]s; INSERT INTO %[1]s (%[2]s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM public.%[1]s`, table, columns)
		// A row as text is its own key.
		rows := column(t, db, `SELECT r::text FROM `+table+` r ORDER BY 1`)
		if len(rows) == 0 {
			t.Errorf("the history leaves %s empty", table)
		} else if len(rows) > 2 && !*everyRow {
			rows = []any{rows[0], rows[len(rows)-1]}
		}
		// The empty name stands for deleting the row.
		for _, name := range append(names, "") {
			for _, row := range rows {
				where := ` r WHERE r::text = $1`
				statement, args := `DELETE FROM `+table+where, []any{row}
				if harmlessInPostgres(table, name, row.(string)) {
					continue
				} else if name != "" {
					var old any
					must.Do(t, db.QueryRow(`SELECT `+name+` FROM `+table+where, row).Scan(&old))
					statement, args = `UPDATE `+table+` r SET `+name+` = $2 WHERE r::text = $1`, []any{row, edited(old)}
				}
				if err := exec(statement, args...); err != nil {
					t.Logf("%s/%s: the database refuses it: %v", table, name, err)
					continue
				}
				found := check()
				if t.Logf("%s/%s: %s", table, name, found); found == "" {
					t.Errorf("fsck passed after %s, for %.100s", statement, row)
				}
				must.Do(t, exec(undo))
			}
		}
		if found := check(); found != "" {
			t.Fatalf("with %s as it was: %s", table, found)
		}
	}
}

// A search from a given time trusts these, though one from the beginning still finds all.
func TestTimesThatHideActionsFromASearchOfPostgresAreFound(t *testing.T) {
	for want, statement := range map[string]string{
		"filed under other positions or times": `UPDATE journal j SET (from_time, to_time) = (b.to_time, b.to_time) FROM journal b
			WHERE b.task = j.task AND b.last_seq = j.first_seq - 1 AND j.last_seq < (SELECT seq FROM heads h WHERE h.task = j.task)`,
		"compaction 3 is out of order": `INSERT INTO compactions (from_time, to_time) SELECT to_time + n, to_time + n FROM compactions, (VALUES (2), (1)) v (n)`,
	} {
		t.Run(want, func(t *testing.T) {
			s, _, db := onPostgres(t)
			s.Damaged = true
			_, err := db.Exec(statement)
			must.Do(t, err)
			report, err := s.Owner.Fsck(t.Context(), zanjir.FsckRequest{})
			must.Do(t, err)
			if found := strings.Join(report.Problems, "\n"); !strings.Contains(found, want) {
				t.Errorf("got %q", found)
			}
		})
	}
}
