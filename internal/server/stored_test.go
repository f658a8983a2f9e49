package server_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// Each folder in testdata/stored holds what one release wrote, under keys made for
// it alone. Once that release is out, its folder never changes: add another.
// One whose name ends in -postgres holds a dump of that database.
var writeStored = flag.String("write-stored", "", "write testdata/stored/`NAME` anew with this code")

// storedFacts are what users of that ledger still hold.
type storedFacts struct {
	Time                       time.Time
	Live, Revoked, Task        string
	Checkpoint, Cursor, Pubkey string
	Entries                    uint64
	// Events are those after Cursor.
	Events []string
}

func storedEvents(t *testing.T, s *servertest.Server, cursor string) (events []string) {
	for _, e := range got(s.Owner.Events(t.Context(), zanjir.EventQuery{Cursor: cursor, Limit: 1000})).Events {
		events = append(events, fmt.Sprint(e.ID, " ", e.Kind, " ", e.Time.UnixMilli()))
	}
	return events
}

func onPostgres(dir string) bool { return strings.HasSuffix(dir, "-postgres") }

// dump leaves out the comments, and the settings that only some versions of PostgreSQL know.
func dump(t *testing.T, database string) []byte {
	all := got(exec.Command(testenv.Program(t, "pg_dump"), "--inserts", "--no-owner", "--dbname", database).Output())
	return regexp.MustCompile(`(?m)^(--.*|SET .*|\\.*)?\n`).ReplaceAll(all, nil)
}

func writeStoredFiles(t *testing.T, dir string) {
	database, rotated := "", []string{"master", "signing", "ca"}
	if onPostgres(dir) {
		database, rotated = pgtest.Database(t), rotated[1:]
	}
	ctx, s := t.Context(), servertest.New(t, servertest.Upstream(t, wantsSecret)+"approval_wait: 1ms\n", func(o *server.Options) { o.Database = database })
	got(s.Owner.SetSecret(ctx, "b-token", "planted-secret"))
	bot := s.Owner.As(got(s.Owner.AddPrincipal(ctx, zanjir.PrincipalRequest{Name: "svc:bot", Allow: []string{"*"}})).Key)
	request := zanjir.TaskRequest{Purpose: "naïve report", Resume: "nightly", Labels: map[string]string{"team": "ops"},
		Terms: zanjir.Terms{Allow: []string{"b.read", "a.read:name=x*"}, Ask: []string{"a.read"}, Budget: []string{"b.read=2"}}}
	got(bot.CloseGrant(ctx, got(bot.OpenTask(ctx, request)).GrantID))
	root, pruned := got(bot.OpenTask(ctx, request)), s.Open("a.read")
	child := s.Spawn(root, "reader", "a.read:name=x1")
	_, _ = bot.As(child.Token).Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "wider", Allow: []string{"b.read"}}})
	got(bot.As(child.Token).Step(ctx, zanjir.StepRequest{Name: "collect"}))
	s.Get(root.Token, "b/secret")
	s.Get(root.Token, "a/asked")
	got(bot.Answer(ctx, got(bot.Approvals(ctx, zanjir.ApprovalQuery{})).Approvals[0].ID, zanjir.ApprovalAnswer{Approve: true}))
	s.Get(root.Token, "a/asked")
	got(s.Owner.CloseTask(ctx, pruned.TaskID))
	got(s.Owner.Prune(ctx, archived(t, s, pruned.TaskID)))
	got(s.Node.Ledger().Snapshot(ctx, task.ID(root.TaskID)))
	must.Do(t, s.Node.Store().Compact(ctx, true))
	// The rest stays in the journal.
	s.Get(child.Token, "a/x1")
	s.Get(child.Token, "a/denied")
	got(bot.Revoke(ctx, zanjir.RevokeRequest{Subject: child.GrantID, Reason: "test"}))
	for _, key := range rotated {
		got(s.Owner.Rotate(ctx, key, zanjir.RotationRequest{}))
	}
	facts := storedFacts{
		Time: time.Now().UTC(), Live: root.Token, Revoked: child.Token, Task: root.TaskID, Entries: archived(t, s, root.TaskID).Tasks[0].Entries,
		Checkpoint: got(s.Owner.Checkpoint(ctx)).Note, Pubkey: got(s.Owner.SigningKeys(ctx)).Keys[0].Note,
		Cursor: got(s.Owner.Events(ctx, zanjir.EventQuery{Limit: 1})).Next,
	}
	facts.Events = storedEvents(t, s, facts.Cursor)
	files := map[string][]byte{
		"facts.json":    append(got(json.MarshalIndent(facts, "", " ")), '\n'),
		"bundle.jsonl":  readAll(s.Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: root.TaskID})),
		"zanjir.backup": readAll(s.Owner.Backup(ctx)),
	}
	must.Do(t, s.Node.Close())
	if onPostgres(dir) {
		files["zanjir.sql"] = dump(t, database)
		delete(files, "zanjir.backup")
	} else {
		files["zanjir.db"] = got(os.ReadFile(s.Home.Database()))
	}
	must.Do(t, os.MkdirAll(dir, 0o755))
	copyKeys(t, s.Home, home.Dir(dir))
	for name, data := range files {
		must.Do(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
}

func TestWhatEachReleaseStoredStillOpens(t *testing.T) {
	if *writeStored != "" {
		writeStoredFiles(t, filepath.Join("testdata", "stored", *writeStored))
	}
	for _, release := range got(os.ReadDir("testdata/stored")) {
		dir := filepath.Join("testdata", "stored", release.Name())
		file := func(name string) []byte { return got(os.ReadFile(filepath.Join(dir, name))) }
		var facts storedFacts
		must.Do(t, json.Unmarshal(file("facts.json"), &facts))
		keys := got(evidence.ParseKeys(facts.Pubkey))
		t.Run(release.Name()+"/bundle", func(t *testing.T) {
			v := got(evidence.Verify(bytes.NewReader(file("bundle.jsonl")), evidence.Options{Keys: keys, Checkpoint: facts.Checkpoint}))
			if v.Entries != facts.Entries || v.Allowed != 3 || v.Purpose != "naïve report" {
				t.Errorf("got %+v", v)
			}
		})
		fills := map[string]func(*testing.T, *server.Options){
			"database": func(t *testing.T, o *server.Options) {
				must.Do(t, os.WriteFile(o.Home.Database(), file("zanjir.db"), 0o600))
			},
			"backup": func(t *testing.T, o *server.Options) {
				got(server.Restore(t.Context(), *o, bytes.NewReader(file("zanjir.backup")), true))
			},
		}
		if onPostgres(dir) {
			fills = map[string]func(*testing.T, *server.Options){"database": func(t *testing.T, o *server.Options) {
				o.Database = pgtest.Database(t)
				must.Do(t, pgtest.Exec(t.Context(), o.Database, string(file("zanjir.sql"))))
			}}
		}
		for name, fill := range fills {
			t.Run(release.Name()+"/"+name, func(t *testing.T) {
				ago := time.Since(facts.Time.Add(time.Minute))
				s := servertest.New(t, servertest.Upstream(t, wantsSecret), func(o *server.Options) {
					o.Now = func() time.Time { return time.Now().Add(-ago) }
					o.WrapStore = func(s ledger.Store) ledger.Store { return servertest.WithClock(s, -ago) }
					copyKeys(t, home.Dir(dir), o.Home)
					fill(t, o)
				})
				if statuses := fmt.Sprint(s.Get(facts.Live, "b/secret"), s.Get(facts.Live, "b/secret"), s.Get(facts.Revoked, "a/x1")); statuses != "200 403 403" {
					t.Errorf("the last of a budget, one more, and a revoked grant get %s", statuses)
				}
				got(evidence.Verify(bytes.NewReader(readAll(s.Owner.Evidence(t.Context(), zanjir.EvidenceQuery{Task: facts.Task}))), evidence.Options{Keys: keys}))
				if report := got(s.Owner.Fsck(t.Context(), zanjir.FsckRequest{Checkpoint: facts.Checkpoint})); len(report.Problems) > 0 || report.Pruned != 1 {
					t.Errorf("fsck: %+v", report)
				}
				if events := storedEvents(t, s, facts.Cursor); len(events) <= len(facts.Events) || !reflect.DeepEqual(events[:len(facts.Events)], facts.Events) {
					t.Errorf("the feed has %q, and had %q", events, facts.Events)
				}
			})
		}
	}
}

// A database that has had a migration never gets it again, so an edit would reach only new ones.
func TestStoredMigrationsNeverChange(t *testing.T) {
	want := map[string]string{
		"postgres/migrations/0001_ledger.sql": "9f74d0cd1d097c33",
		"sqlite/migrations/0001_ledger.sql":   "79a581f2043b79d9",
		"sqlite/migrations/0002_log.sql":      "ff9a2693af1028ff",
	}
	// These may still change. A release moves them into want.
	unreleased := []string{"postgres/migrations/0002_entries.sql", "sqlite/migrations/0003_entries.sql"}
	stores := os.DirFS("../ledger")
	found := map[string]string{}
	for _, name := range got(fs.Glob(stores, "*/migrations/*.sql")) {
		if slices.Contains(unreleased, name) {
			continue
		}
		text := bytes.ReplaceAll(got(fs.ReadFile(stores, name)), []byte("\r\n"), []byte("\n"))
		found[name] = fmt.Sprintf("%.8x", sha256.Sum256(text))
	}
	if !reflect.DeepEqual(found, want) {
		t.Errorf("put a change in a new migration, and list that here: got %v, want %v", found, want)
	}
}
