package authority_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
)

// hold starts a request, and returns once n are waiting in all. The result gives its end.
func (w *world) hold(n int, send func() error) <-chan error {
	w.t.Helper()
	result := make(chan error, 1)
	go func() { result <- send() }()
	for range 3000 {
		waiting := 0
		for _, a := range w.pending(w.Owner) {
			waiting += a.WaitingCount
		}
		if waiting == n {
			return result
		}
		time.Sleep(10 * time.Millisecond)
	}
	w.t.Fatalf("%d requests never waited", n)
	return nil
}

func (w *world) sending(g *zanjir.Issued, request string, header ...string) func() error {
	return func() error { return w.send(g.Token, request, header...) }
}

func (w *world) approvalsOf(g *zanjir.Issued) []zanjir.Approval {
	return must.Get(w.Owner.Approvals(w.t.Context(), zanjir.ApprovalQuery{Task: g.TaskID})).Approvals
}

func TestAnAnswerForTheGrantAnswersThoseThatItReleases(t *testing.T) {
	w := newWorld(t, "approval_wait: 5m")
	root := must.Get(w.open(w.Owner, asks("repo.write")))
	var results []<-chan error
	for i, repo := range []string{"api", "api", "api", "web"} {
		results = append(results, w.hold(i+1, w.sending(root, fmt.Sprintf(`POST /repo/%s {"note":"%d"}`, repo, i))))
	}
	pending := w.pending(w.Owner)
	answered := must.Get(w.Owner.Answer(t.Context(), pending[0].ID, zanjir.ApprovalAnswer{Approve: true, ForGrant: "repo.write:repo=api"}))
	equal(t, "the answer", fmt.Sprint(answered.Outcome, answered.Released), "It goes on now.["+pending[1].ID+" "+pending[2].ID+"]")
	for i, result := range results[:3] {
		w.want("", <-result)
		equal(t, "what is shown", w.approvalsOf(root)[i].Outcome, "It was sent.")
		w.want("conflict", errOf(w.Owner.Answer(t.Context(), pending[i].ID, zanjir.ApprovalAnswer{})))
	}
	equal(t, "pending", len(w.pending(w.Owner)), 1)
	must.Get(w.Owner.Answer(t.Context(), pending[3].ID, zanjir.ApprovalAnswer{}))
	w.want("approval_refused", <-results[3])
}

func TestRefusingOneRequestAnswersForNoOther(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer host.Close()
	w := newWorld(t, "approval_wait: 5m")
	root := must.Get(w.open(w.Owner, asks("web.*")))
	transport := must.Get(w.Owner.As(root.Token).Transport(t.Context()))
	defer transport.CloseIdleConnections()
	send := func(method, path string) func() error {
		return func() error {
			resp, err := (&http.Client{Transport: transport}).Do(must.Get(http.NewRequest(method, host.URL+path, nil)))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			return zanjir.ResponseError(resp)
		}
	}
	post, del := w.hold(1, send("POST", "/x")), w.hold(2, send("DELETE", "/x"))
	first, second := w.hold(3, send("GET", "/a")), w.hold(4, send("GET", "/b"))
	pending := w.pending(w.Owner)
	var shown []string
	for _, a := range pending {
		for _, r := range a.Waiting {
			shown = append(shown, fmt.Sprint(a.Method, ":", r.Method, r.Path, ":", r.Other))
		}
	}
	equal(t, "shown", fmt.Sprint(shown), "[POST:POST/x:false DELETE:DELETE/x:false GET:GET/a:false GET:GET/b:true]")

	must.Get(w.Owner.Answer(t.Context(), pending[1].ID, zanjir.ApprovalAnswer{}))
	w.want("approval_refused", <-del)
	must.Get(w.Owner.Answer(t.Context(), pending[0].ID, approve))
	w.want("", <-post)
	must.Get(w.Owner.Answer(t.Context(), pending[2].ID, zanjir.ApprovalAnswer{}))
	w.want("approval_refused", <-first)
	own := w.awaitPending()
	equal(t, "the other page's own question", own.Path, "/b")
	must.Get(w.Owner.Answer(t.Context(), own.ID, approve))
	w.want("", <-second)
}

func TestWritesPastTheLimitOfQuestionsWaitOnALikeOne(t *testing.T) {
	w := newWorld(t, "approval_wait: 0s")
	root := must.Get(w.open(w.Owner, asks("repo.write")))
	for i := range 101 {
		told := map[bool]string{true: "unchanged", false: "only with `zanjir approve --for-grant`"}[i < 100]
		w.want("approval_pending", w.send(root.Token, fmt.Sprintf(`POST /repo/api {"note":"hi","n":%d}`, i)), told)
	}
	pending := w.pending(w.Owner)
	answered := must.Get(w.Owner.Answer(t.Context(), pending[0].ID, zanjir.ApprovalAnswer{Approve: true, ForGrant: pending[0].Needed}))
	equal(t, "asked and released", fmt.Sprint(len(pending), len(answered.Released)), "100 99")
}

func TestTheApproverSeesTheQueryAndTheBodyOnlyWhileTheyWait(t *testing.T) {
	w := newWorld(t, "approval_wait: 5m")
	const secret = "planted-stored-secret"
	must.Get(w.Owner.SetSecret(t.Context(), "planted", secret))
	auditor := w.principal("user:auditor", "auditor")
	root := must.Get(w.open(w.Owner, asks("repo.write")))
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	fmt.Fprintf(z, `{"unrecorded":"%s %s","note":%q}`, secret, root.Token, strings.Repeat("long", 2000))
	must.Do(t, z.Close())
	long := w.hold(1, w.sending(root, "POST /repo/api?deleteExisting=true "+packed.String(), "Content-Encoding", "gzip"))
	unread := w.hold(2, w.sending(root, `POST /repo/api {"note":{"unrecorded":1}}`))

	pending := w.pending(w.Owner)
	seen := pending[0].Waiting[0]
	equal(t, "the query", seen.Query, "deleteExisting=true")
	equal(t, "the body", fmt.Sprint(seen.Body[:16], len(seen.Body), seen.BodyCut), `{"unrecorded":"*4096 true`)
	equal(t, "a secret is shown", strings.Contains(seen.Body, secret) || strings.Contains(seen.Body, root.Token), false)
	for i, warning := range []string{"note is too long", "note could not be read"} {
		equal(t, "what is offered", fmt.Sprint(pending[i].Needed, pending[i].Unlimited), "repo.write:repo=api[note]")
		equal(t, warning, strings.Contains(fmt.Sprint(pending[i].Warnings), warning), true)
	}
	equal(t, "an auditor sees it", w.pending(auditor)[0].Waiting != nil, false)

	must.Get(w.Owner.Answer(t.Context(), pending[0].ID, approve))
	must.Get(w.Owner.Answer(t.Context(), pending[1].ID, zanjir.ApprovalAnswer{}))
	w.want("", <-long)
	w.want("approval_refused", <-unread)
	var kept bytes.Buffer
	must.Do(t, json.NewEncoder(&kept).Encode(w.approvalsOf(root)))
	for raw, err := range w.Node.Ledger().Entries(t.Context(), task.ID(root.TaskID), 0) {
		must.Do(t, err)
		must.Get(io.WriteString(&kept, string(raw)))
	}
	if text := kept.String() + w.Log(); strings.Contains(text, "unrecorded") || strings.Contains(text, "deleteExisting") {
		t.Errorf("it is kept: %q", text)
	}
}

func TestAnAnswerSaysWhatWillComeOfIt(t *testing.T) {
	w := newWorld(t, "approval_wait: 0s")
	root := must.Get(w.open(w.Owner, asks("repo.read")))
	ask := func(repo string) string {
		return w.want("approval_pending", w.send(root.Token, "GET /repo/"+repo)).ApprovalID
	}
	says := func(i int, want string) {
		t.Helper()
		if got := w.approvalsOf(root)[i].Outcome; !strings.Contains(got, want) {
			t.Errorf("approval %d says %q, want %q", i, got, want)
		}
	}
	ids := []string{ask("sent"), ask("late"), ask("standing"), ask("open")}
	says(0, "stopped waiting")
	absent := "The agent"
	if w.Node.Ledger().Shared() {
		absent = "Unless it waits at another node, the agent"
	}
	for _, id := range ids[:2] {
		got := must.Get(w.Owner.Answer(t.Context(), id, approve)).Outcome
		equal(t, got, strings.HasPrefix(got, absent+" has stopped waiting: nothing is sent unless it tries again by"), true)
	}
	must.Get(w.Owner.Answer(t.Context(), ids[2], zanjir.ApprovalAnswer{Approve: true, ForGrant: "repo.read:repo=standing"}))
	w.want("", w.send(root.Token, "GET /repo/sent"))
	w.Advance(16 * time.Minute)
	says(1, "did not try again in time")
	must.Get(w.revoke(w.Owner, root.TaskID))
	w.want("revoked", errOf(w.Owner.Answer(t.Context(), ids[3], approve)))
	says(0, "It was sent.")
	says(2, "revoked, so nothing will be sent")
	says(3, "revoked, so nothing will be sent")
}
