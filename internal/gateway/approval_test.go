package gateway_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// asking gives the fixture's client a new task that holds these permissions in ask,
// and whose requests are held for wait.
func (f *fixture) asking(wait string, ask ...string) *zanjir.Issued {
	services := filepath.Join(string(f.Home), "services")
	must.Get(0, os.MkdirAll(services, 0o700))
	must.Get(0, os.WriteFile(filepath.Join(services, "wait.yaml"), []byte("approval_wait: "+wait), 0o600))
	must.Get(0, f.Node.Reload())
	grant := must.Get(f.Owner.OpenTask(f.t.Context(), zanjir.TaskRequest{Purpose: "test", Terms: zanjir.Terms{Ask: ask}}))
	f.client = f.clientOf(grant.Token)
	return grant
}

func (f *fixture) approvals(grant *zanjir.Issued) []zanjir.Approval {
	return must.Get(f.Owner.Approvals(f.t.Context(), zanjir.ApprovalQuery{Task: grant.TaskID})).Approvals
}

// approve answers the latest question of a task, once it has one.
func (f *fixture) approve(grant *zanjir.Issued, forGrant string) {
	f.eventually("a question", func() bool { return len(f.approvals(grant)) > 0 })
	all := f.approvals(grant)
	must.Get(f.Owner.Answer(f.t.Context(), all[len(all)-1].ID, zanjir.ApprovalAnswer{Approve: true, ForGrant: forGrant}))
}

// later sends a request in the background, and reports its status.
func (f *fixture) later(r *http.Request, statuses chan<- int) {
	go func() {
		status := 0
		if resp, err := f.client.Do(r); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			status, _ = resp.StatusCode, resp.Body.Close()
		}
		statuses <- status
	}()
}

func TestAnApprovalOpensNoPrivateAddress(t *testing.T) {
	t.Parallel()
	address, _ := onward(t, false)
	for _, network := range []string{"", "proxy: " + address.String()} {
		f := start(t, setup{door: proxyHTTP, network: network})
		grant := f.asking("0s", "web.read")
		f.denied(f.send("GET", f.mock.URL, ""), 403, "approval_pending")
		f.approve(grant, "")
		f.denied(f.send("GET", f.mock.URL, ""), 403, "private_address")

		grant = f.asking("5m", "web.read")
		statuses := make(chan int, 1)
		f.later(f.request("GET", f.mock.URL, nil), statuses)
		f.approve(grant, "web.read")
		equal(t, "the held request's status", <-statuses, 403)
		equal(t, "its record", f.latest(grant).Reason, "private_address")
		equal(t, "upstream connections", f.dialled.Load(), 0)
	}
}

func TestEveryDoorHoldsARequestUntilItIsApproved(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		grant := f.asking("5m", "api.write")
		statuses := make(chan int, 1)
		f.later(f.request("PUT", "/x", strings.NewReader("body")), statuses)
		f.approve(grant, "")
		equal(t, "status", <-statuses, 200)
		equal(t, "bytes sent", f.latest(grant).Outcome.Sent, 4)
	})
}

func TestAFieldThatWasNotReadIsNotApprovedAsAbsent(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	grant := f.asking("0s", "api.invite")
	send := func() answer { return f.send("POST", events, `{"room": "board"}`, "Content-Type", "text/plain") }
	f.denied(send(), 403, "approval_pending")
	_, err := f.Owner.Answer(t.Context(), f.approvals(grant)[0].ID, zanjir.ApprovalAnswer{Approve: true})
	equal(t, "approving it once is refused", err != nil && strings.Contains(err.Error(), "could not be read"), true)
	// A permission that leaves the field free admits it unread, as it does in allow.
	f.approve(grant, "api.invite")
	f.passes(send())
}

func TestAnApprovedGETIsNoWebSocket(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	grant := f.asking("0s", "api.read")
	f.denied(f.send("GET", "/socket", ""), 403, "approval_pending")
	f.approve(grant, "")
	f.denied(f.send("GET", "/socket", "", "Connection", "Upgrade", "Upgrade", "websocket"), 403, "approval_pending")
	f.passes(f.send("GET", "/socket", ""))
}

func TestABodyThatIsReadForAnApprovalIsCut(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		grant := f.asking("5m", "api.write")
		f.root = grant
		broken, head := f.raw()
		stalled, _ := f.raw()
		start := head("PUT", "/x") + "Content-Type: text/plain\nContent-Length: 100\nExpect: 100-continue\n\n"
		for _, w := range []*wire{broken, stalled} {
			w.say("%s", start)
			equal(t, "status", w.response("PUT").StatusCode, 100)
		}
		_ = broken.Close()
		equal(t, "the record of a body that broke off", f.latest(grant).Reason, "invalid_request")
		equal(t, "questions", len(f.approvals(grant)), 0)
		f.revoke(grant.TaskID)
		_ = ends(t, "the stalled connection", stalled)
		equal(t, "its record", f.latest(grant).Reason, "revoked")
	}, proxy1, proxyHTTP, baseURL)
}

func TestATaskHasOnlySoManyBytesHeld(t *testing.T) {
	t.Parallel()
	f := start(t, setup{door: baseURL, handler: func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }})
	body := strings.Repeat("a", 11<<20)
	grant := f.asking("5m", "api.write")
	statuses := make(chan int, 3)
	for range 3 {
		f.later(f.request("PUT", "/x", strings.NewReader(body)), statuses)
	}
	f.eventually("a request that is not held", func() bool { return len(statuses) > 0 })
	equal(t, "its status", <-statuses, 403)
	equal(t, "its record", f.latest(grant).Reason, "approval_pending")
	f.approve(grant, "api.write")
	equal(t, "the statuses of those that were held", [2]int{<-statuses, <-statuses}, [2]int{200, 200})
}
