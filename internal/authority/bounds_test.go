package authority_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

func numbered(format string, n int) (list []string) {
	for i := range n {
		list = append(list, fmt.Sprintf(format, i))
	}
	return list
}

func TestADecisionThatWouldTakeLongIsRefusedByName(t *testing.T) {
	w := newWorld(t)
	root := w.Open(numbered("mail.send:to=*@h%d.example", 1024)...)
	w.want("", w.send(root.Token, "GET /mail/send?"+strings.Join(numbered("to=a@h%d.example", 50), "&")))
	query := strings.Join(numbered("to=a@h%d.example", 1024), "&")
	w.want("too_large", w.send(root.Token, "GET /mail/send?"+query), "work of one decision")
	check := zanjir.CheckRequest{Method: "GET", URL: "https://mail.example/send?" + query}
	equal(t, "the check", must.Get(w.Owner.As(root.Token).Check(t.Context(), check)).Reason, "too_large")
}

func TestADeadTokensRefusalsTakeFewBytesAndAreAllCounted(t *testing.T) {
	const sent = 90
	w := newWorld(t)
	root := w.Open("mail.send:to=a")
	must.Get(w.revoke(w.Owner, root.TaskID))
	began := time.Now()
	for range sent {
		w.want("revoked", w.send(root.Token, "GET /mail/send?"+strings.Repeat("&to="+strings.Repeat("x", 1900), 30)))
	}
	must.Eventually(t, "every refusal to be counted", func() bool {
		trace := w.trace(root.TaskID)
		return len(w.Actions(zanjir.ActionQuery{Task: root.TaskID}))+int(trace.Grants[0].Unlisted) == sent
	})
	size := 0
	for raw, err := range w.Node.Ledger().Entries(t.Context(), task.ID(root.TaskID), 0) {
		size += len(must.Get(raw, err))
	}
	if limit := 130<<10 + int(time.Since(began).Seconds()*2048); size > limit {
		t.Errorf("they take %d bytes, and may take %d", size, limit)
	}
}

func TestStepsNestOnlySoDeep(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.read")
	agent, parent := w.Owner.As(root.Token), ""
	for range task.MaxStepDepth {
		parent = must.Get(agent.Step(t.Context(), zanjir.StepRequest{Name: "x", ParentStep: parent})).StepID
	}
	w.want("too_large", errOf(agent.Step(t.Context(), zanjir.StepRequest{Name: "x", ParentStep: parent})), "nested 256")
	w.want("", w.send(root.Token, "GET /repo/api", "Zanjir-Step", parent))
}

func TestATasksPermissionListsAreBoundedInBytes(t *testing.T) {
	w := newWorld(t)
	root := w.Open("repo.read")
	for i := range 200 {
		list := numbered(fmt.Sprint("repo.read:repo=", i, strings.Repeat("x", 900), "-%d"), 250)
		if _, err := w.spawn(root, allow(list...)); err != nil {
			w.want("too_large", err, "20 MB")
			equal(t, "more than 80 fit", i > 80, true)
			w.verifyAndPrune(root.TaskID)
			return
		}
	}
	t.Error("none was refused")
}

func (w *world) verifyAndPrune(id string) {
	ctx := w.t.Context()
	must.Get(w.Owner.CloseTask(ctx, id))
	keys := must.Get(evidence.ParseKeys(must.Get(w.Owner.SigningKeys(ctx)).Keys[0].Note))
	bundle := must.Get(w.Owner.Evidence(ctx, zanjir.EvidenceQuery{Task: id}))
	defer bundle.Close()
	verdict := must.Get(evidence.Verify(bundle, evidence.Options{Keys: keys}))
	archived := zanjir.PruneRequest{Tasks: []zanjir.Archived{{ID: id, Entries: verdict.Entries}}}
	equal(w.t, "tasks pruned", len(must.Get(w.Owner.Prune(ctx, archived)).Pruned), 1)
}

func TestTheRowOfAnUnansweredApprovalIsDeleted(t *testing.T) {
	w := newWorld(t, "approval_wait: 0")
	root := must.Get(w.open(w.Owner, zanjir.Terms{Ask: []string{"repo.read"}}))
	w.want("approval_pending", w.send(root.Token, "GET /repo/api"))
	for _, want := range []int{1, 0} {
		w.want("", w.Node.Authority().ForgetLapsed(t.Context()))
		rows := must.Get(w.Node.Ledger().RecordsBetween(t.Context(), view.PendingFrom(0), view.PendingFrom(task.Forever)))
		equal(t, "rows", len(rows), want)
		w.Advance(26 * time.Hour)
	}
}

func TestAToolProxyCallThatOutlastsItsGrantIsReleased(t *testing.T) {
	w := newWorld(t)
	w.WriteConfig(fmt.Sprintf(`
services:
  tool:
    url: https://tool.example
    upstream: %s
    routes: [{match: "GET /call", scope: tool.call}]
    hop: {actor: proxy, allow: [web.read], ttl: 1m}
limits: {grants: 3}
`, slowUpstream(t, func() { w.Advance(2 * time.Minute) })))
	w.want("", w.Node.Reload())
	root := w.Open("tool.call", "web.read")
	for range 6 {
		w.want("", w.send(root.Token, "GET /tool/call"))
		must.Eventually(t, "the call to end", func() bool { return w.Node.Authority().Streams() == 0 })
	}
}

func slowUpstream(t *testing.T, wait func()) string {
	s := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { wait() }))
	t.Cleanup(s.Close)
	return s.URL
}
