package authority_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// blockable starts a server whose upstream holds the path /hang open, and says so on the channel.
func blockable(t *testing.T) (*servertest.Server, chan struct{}) {
	hanging := make(chan struct{}, 1)
	config := servertest.Upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			hanging <- struct{}{}
			<-r.Context().Done()
		}
	})
	config = strings.Replace(config, `{match: "* /{name}", scope: a.read}`, `{match: "GET /{name}", scope: a.read}, {match: "POST /{name}", scope: a.write}`, 1)
	s := servertest.New(t, strings.Replace(config, "* /{name}", "GET /{name}", 1))
	must.Get(s.Owner.SetSecret(t.Context(), "b-token", "not-a-real-credential"))
	return s, hanging
}

func TestABlockHoldsBackWhatItCoversUntilItIsLifted(t *testing.T) {
	s, _ := blockable(t)
	ctx := t.Context()
	root := s.Open("a.read", "b.read")
	child := s.Spawn(root, "child", "a.read")
	other := s.Open("a.read")
	owner := must.Get(s.Owner.Self(ctx)).Principal
	// passes marks which of four requests pass: the root's to a and b, the child's, and another task's.
	passes := func() (marks string) {
		for _, r := range [][2]string{{root.Token, "a/x"}, {root.Token, "b/x"}, {child.Token, "a/x"}, {other.Token, "a/x"}} {
			marks += map[int]string{200: "y", 403: "n"}[s.Get(r[0], r[1])]
		}
		return marks
	}
	for r, want := range map[zanjir.BlockRequest]string{
		{Subject: "A.test."}: "nynn", {Subject: "a(.)test"}: "nynn", {Subject: "a.test:443"}: "nynn", {Subject: "a.test:8443"}: "yyyy", {Subject: "*.test"}: "nnnn",
		{Credential: "secret:b-token"}: "ynyy", {Subject: root.TaskID}: "nnny", {Subject: child.GrantID}: "yyny",
		{Subject: owner}: "nnnn", {Subject: "*"}: "nnnn", {Subject: "*", Writes: true}: "yyyy",
	} {
		r.DryRun = true
		if must.Get(s.Owner.Block(ctx, r)).ID != "" || passes() != "yyyy" {
			t.Errorf("the dry run of %+v blocked something", r)
		}
		r.DryRun = false
		r.Reason = "a test"
		b := must.Get(s.Owner.Block(ctx, r))
		if again := must.Get(s.Owner.Block(ctx, r)); again.ID != b.ID || len(must.Get(s.Owner.Blocks(ctx)).Blocks) != 1 {
			t.Errorf("%+v twice is two blocks", r)
		}
		if got := passes(); got != want {
			t.Errorf("under %+v, got %s, want %s", r, got, want)
		}
		must.Get(s.Owner.Unblock(ctx, b.ID))
	}
	if denials := s.Actions(zanjir.ActionQuery{Decision: "deny"}); len(denials) != 26 || denials[0].Reason != "blocked" {
		t.Errorf("%d denials are on record, the first %+v", len(denials), denials[0])
	}
}

func TestABlockOnWritesLastsThroughARestartAndExpires(t *testing.T) {
	s, _ := blockable(t)
	root := s.Open("a.*")
	must.Get(s.Owner.Block(t.Context(), zanjir.BlockRequest{Subject: root.TaskID, Writes: true, TTL: "10m", Reason: "under review"}))
	s.Restart()
	check := func(method string) *zanjir.Verdict {
		return must.Get(s.Owner.As(root.Token).Check(t.Context(), zanjir.CheckRequest{Method: method, URL: "https://a.test/x"}))
	}
	if got := check("POST"); got.Reason != "blocked" || !strings.Contains(got.Detail, "under review") || check("GET").Decision != "allow" {
		t.Errorf("a write gets %+v, and a read %+v", got, check("GET"))
	}
	s.Advance(10 * time.Minute)
	if got := check("POST"); got.Decision != "allow" || len(must.Get(s.Owner.Blocks(t.Context())).Blocks) > 0 {
		t.Errorf("once it has expired, a write gets %+v", got)
	}
}

func TestABlockCutsItsStreamsEvenIfItCannotBeRecorded(t *testing.T) {
	s, hanging := blockable(t)
	root := s.Open("a.read")
	for _, fault := range []ledgertest.Fault{ledgertest.Lost, ledgertest.None} {
		status := make(chan int)
		go func() {
			status <- must.Get(servertest.Get(t.Context(), s.Owner.HTTP, s.URL, root.Token, "a/hang")).StatusCode
		}()
		<-hanging
		preview := must.Get(s.Owner.Block(t.Context(), zanjir.BlockRequest{Subject: "a.test", DryRun: true})).Preview
		if preview.Streams != 1 || len(preview.Tasks) != 1 || preview.Tasks[0].Actions == 0 {
			t.Errorf("the preview is %+v", preview)
		}
		s.Faults.Set(fault)
		_, err := s.Owner.Block(t.Context(), zanjir.BlockRequest{Subject: "a.test", Reason: "stop"})
		s.Faults.Set(ledgertest.None)
		if (err != nil) != (fault == ledgertest.Lost) || err != nil && !strings.Contains(err.Error(), "NOT recorded") {
			t.Errorf("the block answered %v", err)
		}
		if got := <-status; got != http.StatusForbidden {
			t.Errorf("the open request got %d", got)
		}
	}
}

func TestWhoMayBlockWhat(t *testing.T) {
	s, _ := blockable(t)
	ctx := t.Context()
	member := s.Owner.As(must.Get(s.Owner.AddPrincipal(ctx, zanjir.PrincipalRequest{Name: "svc:bot", Allow: []string{"a.read"}})).Key)
	own := must.Get(member.OpenTask(ctx, zanjir.TaskRequest{Purpose: "work", Terms: zanjir.Terms{Allow: []string{"a.read"}}}))
	foreign := s.Open("a.read")
	status := func(_ *zanjir.Block, err error) int {
		if refused, ok := errors.AsType[*zanjir.Error](err); ok {
			return refused.Status
		}
		must.Do(t, err)
		return 200
	}
	for subject, want := range map[string]int{own.GrantID: 200, foreign.TaskID: 404, "a.test": 403, "*": 403, "svc:bot": 403} {
		if got := status(member.Block(ctx, zanjir.BlockRequest{Subject: subject, Reason: "mine"})); got != want {
			t.Errorf("a member that blocks %s gets %d", subject, got)
		}
	}
	held := must.Get(s.Owner.Block(ctx, zanjir.BlockRequest{Subject: own.TaskID, Reason: "not yours to lift"}))
	hidden := must.Get(s.Owner.Block(ctx, zanjir.BlockRequest{Subject: foreign.TaskID, Reason: "not yours to see"}))
	listed := must.Get(member.Blocks(ctx)).Blocks
	if len(listed) != 2 {
		t.Fatalf("a member sees %+v", listed)
	}
	for id, want := range map[string]int{held.ID: 403, hidden.ID: 404, listed[1].ID: 200} {
		if got := status(member.Unblock(ctx, id)); got != want {
			t.Errorf("a member that lifts a block gets %d, want %d", got, want)
		}
	}
	if got := status(s.Owner.As(own.Token).Unblock(ctx, held.ID)); got != 403 {
		t.Errorf("a token that lifts a block gets %d", got)
	}
}

func TestABlockThatCouldNeverMatchIsRefusedWithTheNearestForm(t *testing.T) {
	s, _ := blockable(t)
	for r, want := range map[zanjir.BlockRequest]string{
		{Subject: "https://a.test/x"}: "write a.test", {Subject: "a.test/x"}: "write a.test", {Subject: "*a.test"}: "like *.a.test",
		{Subject: "a"}: "its host, a.test", {Subject: "tsk_abc"}: "not a whole id", {Subject: "user:nobody"}: "the nearest is user:",
		{Subject: "tsk_aaaaaaaaaaaaaaaa"}: "no task", {Credential: "b-tokn"}: "the nearest is b-token", {}: "give either",
		{Subject: "a.test", Credential: "b-token"}: "give either", {Subject: "a.test", TTL: "soon"}: "length of time", {Subject: "a b.test"}: "not a host",
		{Subject: "10.0.0.0/8"}: "is a range", {Subject: "a*.test"}: "like *.a.test", {Subject: "a[.]test/x"}: "write a.test",
	} {
		r.Reason = "a test"
		if _, err := s.Owner.Block(t.Context(), r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", r, err, want)
		}
	}
}
