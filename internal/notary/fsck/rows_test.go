package fsck_test

import (
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

var everyRow = flag.Bool("every-row", false, "edit every row of each table, not only the first and the last")

func column(t *testing.T, db *sql.DB, query string) (values []any) {
	rows, err := db.Query(query)
	must.Do(t, err)
	defer rows.Close()
	for rows.Next() {
		var v any
		must.Do(t, rows.Scan(&v))
		values = append(values, v)
	}
	must.Do(t, rows.Err())
	return values
}

// edited returns the least change that keeps a value's type.
func edited(v any) any {
	switch v := v.(type) {
	case int64:
		return v ^ 1
	case bool:
		return !v
	case string:
		if strings.HasPrefix(v, "[") || v == "null" {
			return `[7]`
		}
		return v + "x"
	default:
		b, _ := v.([]byte)
		if b = slices.Clone(b); len(b) == 0 {
			return []byte{1}
		}
		b[len(b)/2] ^= 1
		return b
	}
}

// harmless names the changes that alter nothing that the server reads or can lose.
func harmless(table, name string, key any) bool {
	return table == "goose_db_version" && name != "version_id" && name != "" ||
		table == "sqlite_sequence" && (name == "seq" || key != "segments") ||
		// It only orders the rows: no index lists the first segment, which is the system's.
		name == "id" && (table == "journal" || table == "segments" && key == int64(1)) ||
		// They are made again when they are needed.
		(strings.HasPrefix(fmt.Sprint(key), "snapshot/") || key == "vault/mcp-sessions") && name != "value"
}

// The tables and columns are read from the schema, so a new one is tried too.
func TestARowEditedOrDeletedInAnyTableIsFound(t *testing.T) {
	s, _ := history(t)
	must.Do(t, s.Node.Close())
	if found := findings(t, s.Home, zanjir.FsckRequest{}); found != "" {
		t.Fatalf("before any change: %s", found)
	}
	original := database(t, copyOf(t, s.Home))
	for _, table := range column(t, original, `SELECT name FROM sqlite_schema WHERE type = 'table'`) {
		table := table.(string)
		key := "rowid"
		if names := column(t, original, `SELECT name FROM pragma_table_info('`+table+`') WHERE pk OR name = 'name'`); len(names) > 0 {
			key = names[0].(string)
		}
		keys := column(t, original, `SELECT `+key+` FROM `+table+` ORDER BY 1`)
		if len(keys) == 0 {
			t.Errorf("the history leaves %s empty", table)
		} else if len(keys) > 2 && table != "records" && !*everyRow {
			keys = []any{keys[0], keys[len(keys)-1]}
		}
		// The empty name stands for deleting the row.
		for _, name := range append(column(t, original, `SELECT name FROM pragma_table_info('`+table+`')`), "") {
			name := name.(string)
			t.Run(table+"/"+name, func(t *testing.T) {
				t.Parallel()
				for _, row := range keys {
					if harmless(table, name, row) {
						continue
					}
					dir, where := copyOf(t, s.Home), ` WHERE `+key+` = ?`
					db, statement, args := database(t, dir), `DELETE FROM `+table+where, []any{row}
					if name != "" {
						var old any
						must.Do(t, db.QueryRow(`SELECT `+name+` FROM `+table+where, row).Scan(&old))
						statement, args = `UPDATE OR REPLACE `+table+` SET `+name+` = ?`+where, []any{edited(old), row}
					}
					_, err := db.Exec(statement, args...)
					must.Do(t, err)
					must.Do(t, db.Close())
					found := findings(t, dir, zanjir.FsckRequest{})
					if t.Logf("%v: %s", row, found); found == "" {
						t.Errorf("fsck passed after %s, for %v", statement, row)
					}
				}
			})
		}
	}
}

func TestARunningServerFindsWhatWasChangedBehindItsBack(t *testing.T) {
	for statement, want := range map[string]string{
		`DELETE FROM journal WHERE id = (SELECT max(id) FROM journal)`: "the journal on disk is not what was written",
		`DELETE FROM postings WHERE key = 't:b.test'`:                  "the index for b.test: it does not lead to entry",
		`DELETE FROM segments WHERE task <> 'sys'`:                     "are missing",
		`DELETE FROM tasks WHERE how = 'revoked'`:                      "missing from the list of tasks",
		`UPDATE tasks SET how = '', ended = 0 WHERE how = 'revoked'`:   "is not what its entries make",
		`UPDATE tasks SET pruned = 1`:                                  "marked as pruned, and there is no record of that",
		`DELETE FROM records WHERE key = 'vault/secret/b-token'`:       "secret/b-token is missing",
	} {
		t.Run(statement, func(t *testing.T) {
			t.Parallel()
			s, _ := history(t)
			s.Damaged = true
			_, err := database(t, s.Home).Exec(statement)
			must.Do(t, err)
			report, err := s.Owner.Fsck(t.Context(), zanjir.FsckRequest{})
			must.Do(t, err)
			if found := strings.Join(report.Problems, "\n"); !strings.Contains(found, want) {
				t.Errorf("got %q, want %q", found, want)
			}
		})
	}
}
