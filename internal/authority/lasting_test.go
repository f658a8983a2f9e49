package authority_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/task"
)

func TestAnEndingHoldsWhateverTheClockSaid(t *testing.T) {
	w := newWorld(t)
	for i, kind := range []string{"task", "grant", "ancestor", "principal", "close"} {
		name := fmt.Sprint("svc:agent", i)
		terms := allow("repo.*")
		if kind == "ancestor" {
			terms.TTL = "1d"
		}
		root := must.Get(w.open(w.principal(name, "", "*"), terms))
		child := w.Spawn(root, "child", "repo.read")
		subject := map[string]string{"grant": child.GrantID, "principal": name}[kind]
		want := "revoked"
		w.Misset(2 * time.Hour)
		switch {
		case kind == "close":
			must.Get(w.Owner.CloseTask(t.Context(), root.TaskID))
			want = "closed"
		case subject == "":
			must.Get(w.revoke(w.Owner, root.TaskID))
		default:
			must.Get(w.revoke(w.Owner, subject))
		}
		w.Misset(0)
		for range 2 {
			w.want(want, errOf(w.Owner.As(child.Token).Self(t.Context())))
			w.want(want, w.send(child.Token, "GET /repo/api"))
			w.Restart()
		}
	}
}

func TestASuspensionHoldsWhateverTheClockSaid(t *testing.T) {
	w := newWorld(t)
	request := zanjir.TaskRequest{Purpose: "nightly", Resume: "nightly", Terms: allow("repo.read")}
	root := must.Get(w.Owner.OpenTask(t.Context(), request))
	w.Misset(2 * time.Hour)
	must.Get(w.Owner.CloseGrant(t.Context(), root.GrantID))
	w.Misset(0)
	w.want("closed", w.send(root.Token, "GET /repo/api"))
}

func TestATaskThatHadExpiredIsStillShownSoAfterARevocation(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.read")
	w.Advance(2 * time.Hour)
	equal(t, "grants ended", must.Get(w.revoke(w.Owner, root.TaskID)).Grants, 0)
	equal(t, "its state", w.trace(root.TaskID).Tasks[0].State, "expired")
	w.want("expired", w.send(root.Token, "GET /repo/api"))
}

func TestTasksRecoverFromAClockThatJumpedAhead(t *testing.T) {
	w := newWorld(t)
	brief := w.Open("repo.read")
	rated := must.Get(w.open(w.Owner, zanjir.Terms{Allow: []string{"repo.read"}, Budget: []string{"*=1/1m"}, TTL: "1d"}))
	w.Misset(2 * time.Hour)
	if w.Node.Ledger().Shared() {
		w.want("ledger_unavailable", w.send(brief.Token, "GET /repo/api"), "clock")
		return
	}
	w.want("expired", w.send(brief.Token, "GET /repo/api"))
	w.want("", w.send(rated.Token, "GET /repo/api"))
	w.Misset(0)

	w.want("rate_limited", w.send(rated.Token, "GET /repo/api"))
	for range 2 {
		w.want("", w.send(brief.Token, "GET /repo/api"))
		w.Spawn(brief, "child")
		equal(t, "the state shown", w.trace(brief.TaskID).Tasks[0].State, "open")
		w.Advance(61 * time.Second)
		w.want("", w.send(rated.Token, "GET /repo/api"))
		w.want("rate_limited", w.send(rated.Token, "GET /repo/api"))
		w.Restart()
	}
	w.Advance(time.Hour)
	w.want("expired", w.send(brief.Token, "GET /repo/api"))
}

func TestWhatIsDoneAlreadyIsAcknowledgedOnlyByACommit(t *testing.T) {
	w := newWorld(t)
	root := must.Get(w.open(w.principal("svc:agent", "", "*"), allow("repo.read")))
	for _, fault := range []ledgertest.Fault{ledgertest.None, ledgertest.Lost} {
		want := map[ledgertest.Fault]string{ledgertest.Lost: "ledger_unavailable"}[fault]
		w.Faults.Set(fault)
		w.want(want, errOf(w.revoke(w.Owner, root.TaskID)))
		w.want(want, errOf(w.revoke(w.Owner, "svc:agent")))
		w.want(want, errOf(w.Owner.CloseTask(t.Context(), root.TaskID)))
	}
	w.Faults.Set(ledgertest.None)
}

func TestPruningAnUnknownTaskLeavesItUnknown(t *testing.T) {
	w := newWorld(t)
	id := string(task.NewID())
	pruned := must.Get(w.Owner.Prune(t.Context(), zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: id}}}))
	equal(t, "tasks kept", len(pruned.Kept), 1)
	w.want("not_found", errOf(w.Owner.CloseTask(t.Context(), id)))
}

func TestAPanicInATransactionReleasesItsLocksAndStoresNothing(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.read")
	err := w.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(lw *ledger.Writer) error {
		must.Do(t, lw.Add(&task.Closed{Ending: task.Ending{Grant: task.Root}}))
		panic("a mistake")
	})
	if err == nil || !strings.Contains(w.Log(), "a mistake") {
		t.Errorf("it ends with %v", err)
	}
	w.want("", w.send(root.Token, "GET /repo/api"))
}

func TestAWildcardResumesWithWhatItHeld(t *testing.T) {
	w := newWorld(t)
	resume := func(permission string, scopes ...string) (*zanjir.Issued, error) {
		config := "services:\n  cal:\n    url: https://cal.example\n    routes:\n"
		for _, scope := range scopes {
			config += fmt.Sprintf("      - {match: GET /%s, scope: cal.%[1]s}\n", scope)
		}
		w.WriteConfig(config)
		w.want("", w.Node.Reload())
		return w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test", Resume: "daily", Terms: allow(permission)})
	}
	first := must.Get(resume("cal.*", "read", "list"))
	for _, scopes := range [][]string{{"read", "list", "write"}, {"read"}, {"read", "write"}} {
		again := must.Get(resume("cal.*", scopes...))
		equal(t, "the task", again.TaskID, first.TaskID)
		held := must.Get(w.Owner.As(again.Token).Self(t.Context())).Grant.Allow
		equal(t, "what it holds", fmt.Sprint(held), "[cal.list cal.read]")
	}
	w.want("conflict", errOf(resume("cal.read", "read", "list")))
	w.want("conflict", errOf(resume("cal.write", "write")))
}
