package server_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestOnlyAnEndedTaskThatIsWhollyArchivedIsPruned(t *testing.T) {
	ctx, s := t.Context(), servertest.New(t, servertest.Upstream(t, nil))
	g, other := s.Open("a.read"), s.Open("a.read")
	s.Get(g.Token, "a/x")
	s.Get(other.Token, "a/x")
	kept := func(r zanjir.PruneRequest, why string) {
		t.Helper()
		if answer := got(s.Owner.Prune(ctx, r)); !strings.Contains(answer.Kept[r.Tasks[0].ID], why) || len(answer.Pruned) > 0 {
			t.Errorf("got %+v, want %q", answer, why)
		}
	}
	kept(archived(t, s, g.TaskID), "still open")
	got(s.Owner.CloseTask(ctx, g.TaskID))
	stale := archived(t, s, g.TaskID)
	s.Get(g.Token, "a/after-its-end")
	got(s.Owner.Checkpoint(ctx))
	kept(stale, "entries that its bundle lacks")
	kept(zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: "tsk_aaaaaaaaaaaaaaaa", Entries: 1}}}, "there is no task")

	r := archived(t, s, g.TaskID)
	for range 2 {
		if answer := got(s.Owner.Prune(ctx, r)); len(answer.Pruned) != 1 {
			t.Errorf("got %+v", answer)
		}
		if _, err := s.Owner.As(g.Token).Self(ctx); s.Get(g.Token, "a/x") != 403 || !strings.HasPrefix(fmt.Sprint(err), "closed") {
			t.Errorf("its token gets %v", err)
		}
		actions, tasks := s.Actions(zanjir.ActionQuery{Target: "a.test"}), got(s.Owner.Tasks(ctx, zanjir.TaskQuery{State: "closed"})).Tasks
		if len(actions) != 1 || actions[0].TaskID != other.TaskID || len(tasks) != 1 || !tasks[0].Pruned {
			t.Errorf("there stay %+v and %+v", actions, tasks)
		}
		if chains := got(s.Owner.Why(ctx, zanjir.WhyQuery{Target: "a.test"})).Chains; len(chains) != 1 {
			t.Errorf("why finds %+v", chains)
		}
		got(s.Owner.Trace(ctx, zanjir.TraceQuery{Subject: tasks[0].Principal}))
		s.Restart()
	}
}

func TestWhatOlderKeysDidOutlastsTheirRotation(t *testing.T) {
	ctx, s := t.Context(), servertest.New(t, servertest.Upstream(t, wantsSecret))
	got(s.Owner.SetSecret(ctx, "b-token", "planted-secret"))
	g := s.Open("b.read")
	export := func() *bytes.Reader {
		return bytes.NewReader(readAll(s.Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: g.TaskID})))
	}
	oldBundle, oldKeys := export(), publicKeys(t, s)
	for _, key := range []string{"master", "signing", "master"} {
		got(s.Owner.Rotate(ctx, key, zanjir.RotationRequest{}))
	}
	s.Restart()
	got(evidence.Verify(oldBundle, evidence.Options{Keys: publicKeys(t, s)}))
	if _, err := evidence.Verify(export(), evidence.Options{Keys: oldKeys}); err == nil || s.Get(g.Token, "b/secret") != 200 {
		t.Error("the old key still signs, or the secret is lost")
	}
}

// agent trusts the CAs that the server hands out now, for as long as it lives.
func agent(t *testing.T, s *servertest.Server, token string) func() bool {
	transport := got(s.Owner.As(token).Transport(t.Context()))
	transport.DisableKeepAlives = true
	return func() bool {
		resp, err := (&http.Client{Transport: transport}).Get("https://a.test/x")
		return err == nil && resp.Body.Close() == nil
	}
}

func TestRunningAgentsOutlastARotationOfTheCA(t *testing.T) {
	s := servertest.New(t, servertest.Upstream(t, nil))
	// A client takes a certificate from this far ahead of its own clock.
	g := got(s.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "short", Terms: zanjir.Terms{TTL: "20m"}}))
	before := agent(t, s, g.Token)
	rotation := got(s.Owner.Rotate(t.Context(), "ca", zanjir.RotationRequest{}))
	during := agent(t, s, g.Token)
	if !before() || !during() || rotation.From.Sub(g.ExpiresAt).Abs() > time.Minute {
		t.Errorf("in the overlap, until %s: %v, %v", rotation.From, before(), during())
	}
	if s.Advance(22 * time.Minute); before() || !during() {
		t.Errorf("after the overlap: %v, %v", before(), during())
	}
}

func TestALeakedCAStopsSigningAtOnceOnEveryNode(t *testing.T) {
	s := servertest.New(t, servertest.Upstream(t, nil), servertest.OnPostgres(t))
	other, g := s.Join(), s.Open("a.read")
	before := agent(t, other, g.Token)
	if !before() {
		t.Fatal("the agent does not connect")
	}
	got(s.Owner.Rotate(t.Context(), "ca", zanjir.RotationRequest{Overlap: "0"}))
	if after := agent(t, other, s.Open("a.read").Token); !after() || before() {
		t.Errorf("an agent that trusts the new CA connects: %v; the old: %v", after(), before())
	}
}
