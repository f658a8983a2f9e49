package fsck_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/notary"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

// commit writes to the store as the ledger would, but with no regard for the laws.
func commit(t *testing.T, s *servertest.Server, id task.ID, b *ledger.Batch) {
	tx, err := s.Node.Store().Begin(t.Context())
	must.Do(t, err)
	_, err = tx.Lock(t.Context(), []task.ID{id})
	must.Do(t, err)
	must.Do(t, tx.Commit(t.Context(), b))
}

func wantProblem(t *testing.T, s *servertest.Server, want string) {
	t.Helper()
	s.Damaged = true
	report, err := s.Owner.Fsck(t.Context(), zanjir.FsckRequest{})
	must.Do(t, err)
	if len(report.Problems) != 1 || !strings.Contains(report.Problems[0], want) {
		t.Errorf("got %q, want only %q", report.Problems, want)
	}
}

func TestAnUnlawfulEntryIsFoundThoughItIsChainedAndSealed(t *testing.T) {
	s, kept := history(t)
	state, err := s.Node.Ledger().LoadCopy(t.Context(), task.ID(kept.TaskID))
	must.Do(t, err)
	e := &task.Entry{Seq: state.Head.Seq + 1, Time: state.Time, Body: &task.Action{Grant: task.Root, Step: task.Root, Scope: "web.write", Target: "x.test"}}
	must.Do(t, state.Apply(e, e.Encode()))
	commit(t, s, state.ID, &ledger.Batch{Appends: []ledger.Append{{Task: state.ID, Principal: state.Task.Principal, Head: state.Head, Data: e.Encode().AppendTo(nil)}}})
	seal(t, s)
	wantProblem(t, s, "breaks a law: the grant of agent does not admit")
}

func TestASnapshotThatRestoresABudgetIsFound(t *testing.T) {
	s, kept := history(t)
	state, err := s.Node.Ledger().LoadCopy(t.Context(), task.ID(kept.TaskID))
	must.Do(t, err)
	state.Grant(task.Root).Meters[0].Used = 0
	data, err := state.Snapshot()
	must.Do(t, err)
	commit(t, s, state.ID, &ledger.Batch{Records: map[string][]byte{ledger.SnapshotKey(state.ID): zstd.EncodeTo(nil, data)}})
	wantProblem(t, s, "its snapshot at entry")
}

func TestATaskRewrittenWithItsHeadIsFoundByTheLog(t *testing.T) {
	s := servertest.New(t, "")
	id := task.ID(s.Open("web.read").TaskID)
	seal(t, s)
	must.Do(t, s.Node.Store().Compact(t.Context(), true))
	e, err := s.Node.Ledger().Cursor(ledger.Run{Task: id}).Entry(t.Context(), task.Root)
	must.Do(t, err)
	e.Body.(*task.Opened).Purpose = "something else"
	head := task.Genesis(id).Extend(task.KindOpened, e.Encode().Digest())
	_, err = database(t, s.Home).Exec(`UPDATE segments SET data = ?2 WHERE task = ?1; UPDATE heads SET hash = ?3 WHERE task = ?1`,
		id, zstd.EncodeTo(nil, e.Encode().AppendTo(nil)), head.Hash[:])
	must.Do(t, err)
	wantProblem(t, s, "not those that were sealed")
}

func TestALedgerInUsePassesAndAnswers(t *testing.T) {
	s, _ := history(t)
	self, err := s.Owner.Self(t.Context())
	must.Do(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for name, read := range map[string]func() (any, error){
		"fsck":  func() (any, error) { return s.Owner.Fsck(ctx, zanjir.FsckRequest{}) },
		"tasks": func() (any, error) { return s.Owner.Tasks(ctx, zanjir.TaskQuery{}) },
		"trace": func() (any, error) { return s.Owner.Trace(ctx, zanjir.TraceQuery{Subject: self.Principal}) },
		"why":   func() (any, error) { return s.Owner.Why(ctx, zanjir.WhyQuery{Target: "a.test"}) },
		"log":   func() (any, error) { return s.Owner.Actions(ctx, zanjir.ActionQuery{}) },
	} {
		readers.Go(func() {
			for {
				answer, err := read()
				if report, _ := answer.(*zanjir.FsckReport); ctx.Err() != nil {
					return
				} else if err != nil || report != nil && len(report.Problems) > 0 {
					t.Errorf("%s: got %+v, %v", name, answer, err)
				}
			}
		})
	}
	for i := 0; i < 20 && !t.Failed(); i++ {
		g := s.Open("a.read")
		s.Get(g.Token, "a/one")
		_, err := s.Node.Ledger().Snapshot(ctx, task.ID(g.TaskID))
		must.Do(t, err)
		must.Do(t, s.Node.Store().Compact(ctx, i%3 == 0))
		if i%4 != 0 {
			archive(t, s, g.TaskID)
		}
	}
}

func TestAnEarlierCheckpointShowsAHistoryThatWasCutOrRewritten(t *testing.T) {
	s, kept := history(t)
	checkpoint := func(s *servertest.Server) zanjir.FsckRequest {
		c, err := s.Owner.Checkpoint(t.Context())
		must.Do(t, err)
		return zanjir.FsckRequest{Checkpoint: c.Note}
	}
	early := checkpoint(s)
	must.Do(t, s.Node.Close())
	fork := copyOf(t, s.Home)
	s.Restart()
	s.Get(kept.Token, "a/disputed")
	late := checkpoint(s)
	must.Do(t, s.Node.Notary().Rotate(t.Context(), notary.Rotation{By: "test"}))
	must.Do(t, s.Node.Close())

	want := func(dir home.Dir, r zanjir.FsckRequest, text string) {
		t.Helper()
		if got := findings(t, dir, r); !strings.Contains(got, text) || text == "" && got != "" {
			t.Errorf("got %q, want %q", got, text)
		}
	}
	want(s.Home, early, "")
	want(s.Home, zanjir.FsckRequest{Checkpoint: "\ufeff" + strings.ReplaceAll(late.Checkpoint, "\n", "\r\n") + "\r\n"}, "")
	want(s.Home, zanjir.FsckRequest{Checkpoint: "hello"}, "not a checkpoint")
	want(s.Home, checkpoint(servertest.New(t, "")), "no key of this ledger signed it")
	want(fork, early, "")
	want(fork, late, "history was cut off")

	other, err := server.Start(t.Context(), server.Options{Home: fork, Listen: "127.0.0.1:0"})
	must.Do(t, err)
	for range 3 {
		_, err := servertest.Get(t.Context(), s.Owner.HTTP, other.URL(), kept.Token, "a/innocent")
		must.Do(t, err)
		_, err = other.Notary().Seal(t.Context())
		must.Do(t, err)
	}
	must.Do(t, other.Close())
	want(fork, zanjir.FsckRequest{}, "")
	want(fork, late, "history was rewritten")
}

func TestANewerEntryAsksForAnUpgrade(t *testing.T) {
	s := servertest.New(t, "")
	s.Damaged = true
	id := task.ID(s.Open("web.read").TaskID)
	state := must.Get(s.Node.Ledger().LoadCopy(t.Context(), id))
	newer := (&task.Entry{Seq: 2, Time: state.Time, Body: &task.Unlisted{Grant: task.Root}}).Encode() + "\xf0"
	head := state.Head.Extend(task.KindUnlisted, newer.Digest())
	commit(t, s, id, &ledger.Batch{Appends: []ledger.Append{{Task: id, Principal: state.Task.Principal, Head: head, Data: newer.AppendTo(nil)}}})

	_, checked := s.Owner.Fsck(t.Context(), zanjir.FsckRequest{})
	_, exported := s.Owner.Evidence(t.Context(), zanjir.EvidenceQuery{Task: string(id)})
	_, traced := s.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: string(id)})
	for name, err := range map[string]error{"fsck": checked, "evidence": exported, "trace": traced} {
		if err == nil || !strings.Contains(err.Error(), "upgrade") || strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
