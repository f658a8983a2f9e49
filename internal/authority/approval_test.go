package authority_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

var approve = zanjir.ApprovalAnswer{Approve: true}

func asks(permissions ...string) zanjir.Terms { return zanjir.Terms{Actor: "asker", Ask: permissions} }

func (w *world) pending(c *zanjir.Client) []zanjir.Approval {
	return must.Get(c.Approvals(w.t.Context(), zanjir.ApprovalQuery{})).Approvals
}

func (w *world) awaitPending() zanjir.Approval {
	for range 3000 {
		if pending := w.pending(w.Owner); len(pending) > 0 {
			return pending[0]
		}
		time.Sleep(10 * time.Millisecond)
	}
	w.t.Fatal("nothing came up for approval")
	return zanjir.Approval{}
}

func TestAnApprovalServesOneRequestOnce(t *testing.T) {
	w := newWorld(t, "approval_wait: 1ms")
	root := w.Open("repo.*")
	asker, sibling := must.Get(w.spawn(root, asks("repo.write"))), must.Get(w.spawn(root, asks("repo.write")))
	const request = `POST /repo/api?draft=1 {"note":"hi","size":1}`
	e := w.want("approval_pending", w.send(asker.Token, request), "zanjir approve apr_")
	equal(t, "the approval on a retry", w.want("approval_pending", w.send(asker.Token, request)).ApprovalID, e.ApprovalID)

	shown := w.pending(w.Owner)[0]
	equal(t, "what the approver sees", fmt.Sprint(shown.ID, shown.Scope, shown.Fields, shown.Grants[0].Actor, shown.Grants[1].Actor),
		e.ApprovalID+"repo.writemap[note:[hi] repo:[api]]plannerasker")
	must.Get(w.Owner.Answer(t.Context(), e.ApprovalID, approve))
	w.want("conflict", errOf(w.Owner.Answer(t.Context(), e.ApprovalID, zanjir.ApprovalAnswer{})))
	w.Restart()

	w.want("approval_pending", w.send(sibling.Token, request))
	w.want("approval_pending", w.send(asker.Token, strings.Replace(request, `"size":1`, `"size":2`, 1)))
	w.want("approval_pending", w.send(asker.Token, strings.Replace(request, "draft=1", "draft=0", 1)))
	w.want("approval_pending", w.send(asker.Token, strings.Replace(request, "/api", "/web", 1)))
	var twice sync.WaitGroup
	for range 4 {
		twice.Go(func() { _ = w.send(asker.Token, request) })
	}
	twice.Wait()
	equal(t, "requests upstream", len(w.seen()), 1)
	equal(t, "the record's approval", w.Actions(zanjir.ActionQuery{Decision: "allow"})[0].ApprovalID, e.ApprovalID)
}

func TestAnswersAndQuestionsLapse(t *testing.T) {
	w := newWorld(t, "approval_wait: 1ms")
	asker := must.Get(w.open(w.Owner, zanjir.Terms{Ask: []string{"repo.read"}, TTL: "1d"}))
	ask := func() string { return w.want("approval_pending", w.send(asker.Token, "GET /repo/api")).ApprovalID }
	must.Get(w.Owner.Answer(t.Context(), ask(), approve))
	w.Advance(16 * time.Minute)
	must.Get(w.Owner.Answer(t.Context(), ask(), zanjir.ApprovalAnswer{}))
	w.want("approval_refused", w.send(asker.Token, "GET /repo/api"))
	w.Advance(16 * time.Minute)
	unanswered := ask()
	w.Advance(61 * time.Minute)
	equal(t, "pending", len(w.pending(w.Owner)), 0)
	w.want("expired", errOf(w.Owner.Answer(t.Context(), unanswered, approve)))
	equal(t, "requests upstream", len(w.seen()), 0)
}

func TestWhoMayApprove(t *testing.T) {
	w := newWorld(t, "approval_wait: 1ms")
	ana := w.principal("user:ana", "", "*")
	root := must.Get(w.open(ana, allow("repo.*:repo=a*")))
	middle := must.Get(w.spawn(root, asks("repo.*:repo=a*")))
	child, uncle := must.Get(w.spawn(middle, asks("repo.read:repo=a*"))), w.Spawn(root, "uncle", "repo.read:repo=a*")
	ask := func() string { return w.want("approval_pending", w.send(child.Token, "GET /repo/api")).ApprovalID }

	member := w.principal("user:member", "member")
	for _, g := range []*zanjir.Issued{middle, child, uncle, w.Open("*")} {
		w.want("forbidden", errOf(ana.As(g.Token).Answer(t.Context(), ask(), approve)))
	}
	w.want("not_found", errOf(member.Answer(t.Context(), ask(), approve)))
	w.want("forbidden", errOf(w.principal("user:auditor", "auditor").Answer(t.Context(), ask(), approve)))
	w.want("forbidden", errOf(ana.As(root.Token).Answer(t.Context(), ask(), zanjir.ApprovalAnswer{Approve: true, ForGrant: "repo.read"})))
	w.want("not_subset", errOf(ana.Answer(t.Context(), ask(), zanjir.ApprovalAnswer{Approve: true, ForGrant: "repo.read"})))
	w.want("invalid_request", errOf(ana.Answer(t.Context(), ask(), zanjir.ApprovalAnswer{Approve: true, ForGrant: "repo.read:repo=abc"})))
	equal(t, "seen by a member, an uncle and the root", fmt.Sprint(len(w.pending(member)), len(w.pending(ana.As(uncle.Token))), len(w.pending(ana.As(root.Token)))), "0 0 1")

	for _, approver := range []*zanjir.Client{ana, ana.As(root.Token), w.principal("user:responder", "responder")} {
		must.Get(approver.Answer(t.Context(), ask(), approve))
		w.want("", w.send(child.Token, "GET /repo/api"))
	}
}

func TestAHeldRequestIsDecidedAfresh(t *testing.T) {
	w := newWorld(t, "approval_wait: 5m")
	for want, act := range map[string]func(zanjir.Approval){
		"":                 func(a zanjir.Approval) { must.Get(w.Owner.Answer(t.Context(), a.ID, approve)) },
		"approval_refused": func(a zanjir.Approval) { must.Get(w.Owner.Answer(t.Context(), a.ID, zanjir.ApprovalAnswer{})) },
		"revoked":          func(a zanjir.Approval) { must.Get(w.revoke(w.Owner, a.TaskID)) },
	} {
		root := must.Get(w.open(w.Owner, zanjir.Terms{Allow: []string{"repo.read"}, Ask: []string{"repo.write"}}))
		result := make(chan error)
		go func() { result <- w.send(root.Token, `POST /repo/api {"note":"hi"}`) }()
		approval := w.awaitPending()
		// It holds no lock.
		w.want("", w.send(root.Token, "GET /repo/api"))
		act(approval)
		w.want(want, <-result)
		equal(t, "records of the held request", len(w.Actions(zanjir.ActionQuery{Task: root.TaskID, Scope: "repo.write"})), 1)
	}
}

func TestTwoHundredRequestsToANewHostAreOneThingToApprove(t *testing.T) {
	var arrived atomic.Int32
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer host.Close()
	w := newWorld(t, "approval_wait: 5m")
	root := must.Get(w.open(w.Owner, asks("web.read")))
	transport := must.Get(w.Owner.As(root.Token).Transport(t.Context()))
	defer transport.CloseIdleConnections()
	var clients sync.WaitGroup
	for i := range 200 {
		clients.Go(func() {
			if resp, err := (&http.Client{Transport: transport}).Get(fmt.Sprint(host.URL, "/page/", i)); err == nil {
				_ = resp.Body.Close()
			}
		})
	}
	for i := 0; must.Get(w.Owner.Status(t.Context())).Streams < 200 && i < 3000; i++ {
		time.Sleep(10 * time.Millisecond)
	}
	approval := w.awaitPending()
	equal(t, "needed", approval.Needed, "web.read:host="+host.Listener.Addr().String())
	must.Get(w.Owner.Answer(t.Context(), approval.ID, zanjir.ApprovalAnswer{Approve: true, ForGrant: approval.Needed}))
	clients.Wait()
	equal(t, "requests upstream", arrived.Load(), 200)
	equal(t, "approvals", len(must.Get(w.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{Task: root.TaskID})).Approvals), 1)
	verdict := must.Get(w.Owner.As(root.Token).Check(t.Context(), zanjir.CheckRequest{Method: "GET", URL: "https://other.example/"}))
	equal(t, "another host", verdict.Reason, "approval_pending")
}

func TestPendingApprovalsAreBounded(t *testing.T) {
	w := newWorld(t, "approval_wait: 1ms")
	root := must.Get(w.open(w.Owner, asks("repo.read")))
	for i := range 100 {
		w.want("approval_pending", w.send(root.Token, fmt.Sprint("GET /repo/r", i)))
	}
	w.want("rate_limited", w.send(root.Token, "GET /repo/more"), "100 pending")

	// Spawning does not multiply that without end, even if the askers are gone.
	var children sync.WaitGroup
	for range 9 {
		child := must.Get(w.spawn(root, asks("repo.read:repo=r*")))
		children.Go(func() {
			for i := range 100 {
				equal(t, "a child's question", code(w.send(child.Token, fmt.Sprint("GET /repo/r", i))), "approval_pending")
			}
			must.Get(w.Owner.CloseGrant(t.Context(), child.GrantID))
		})
	}
	children.Wait()
	last := must.Get(w.spawn(root, asks("repo.read:repo=r*")))
	w.want("rate_limited", w.send(last.Token, "GET /repo/r"), "1000 unanswered")
	must.Get(w.Owner.Answer(t.Context(), w.pending(w.Owner)[0].ID, approve))
	w.want("approval_pending", w.send(last.Token, "GET /repo/r"))
}

func TestAnApprovalIsGivenBetweenTheRunsOfATask(t *testing.T) {
	w := newWorld(t, "approval_wait: 0s")
	resumable := zanjir.TaskRequest{Purpose: "test", Resume: "nightly", Terms: asks("repo.read")}
	root := must.Get(w.Owner.OpenTask(t.Context(), resumable))
	child := must.Get(w.spawn(root, asks("repo.read:repo=web")))
	own := w.want("approval_pending", w.send(root.Token, "GET /repo/api")).ApprovalID
	orphan := w.want("approval_pending", w.send(child.Token, "GET /repo/web")).ApprovalID
	must.Get(w.Owner.CloseGrant(t.Context(), root.GrantID))

	equal(t, "pending", len(w.pending(w.Owner)), 1)
	w.want("closed", errOf(w.Owner.Answer(t.Context(), orphan, approve)))
	w.want("closed", errOf(w.Owner.As(root.Token).Answer(t.Context(), own, approve)))
	equal(t, "state", must.Get(w.Owner.Answer(t.Context(), own, approve)).State, "approved")
	w.want("closed", w.send(root.Token, "GET /repo/api"))
	w.want("", w.send(must.Get(w.Owner.OpenTask(t.Context(), resumable)).Token, "GET /repo/api"))
}

func TestThePermissionOfferedForTheGrantIsNoWiderThanLikeRequests(t *testing.T) {
	w := newWorld(t, "approval_wait: 0s")
	for ask, want := range map[string]string{"repo.write": "repo.write:note=hi,repo=api", "repo.write:repo=a*": "repo.write:repo=api"} {
		root := must.Get(w.open(w.Owner, asks(ask)))
		first := w.want("approval_pending", w.send(root.Token, `POST /repo/api {"note":"hi"}`), "send it again, unchanged")
		equal(t, "needed under "+ask, first.Needed, want)
		// Approving the first once would not admit this one, so it is a question of its own.
		second := w.want("approval_pending", w.send(root.Token, `POST /repo/api?x=1 {"note":"hi"}`), "send it again, unchanged")
		equal(t, "it waits on the first", second.ApprovalID == first.ApprovalID, false)
	}
}
