package console_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestFromAHostToStoppedAndProvedInFiveClicks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in, b, downloads := w.incident(), w.chromium(), t.TempDir()
	must.Get(chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: downloads}))

	b.until(`document.activeElement.id == "q"`)
	must.Get(chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: host}))
	b.types(kb.Enter)
	b.click(".path a", "planner")
	b.sees(".node[aria-current]", "root grant")
	b.sees("#grant", in.root.GrantID)
	want := "svc:reporting-agent,planner,retrier,reader,collect events,book a follow-up," + host
	if lit := b.text(`[...document.querySelectorAll(".lit > .node b")].map(e => e.textContent).join()`); lit != want {
		t.Errorf("the lit path is %s, want %s", lit, want)
	}

	b.click("a", "Revoke task")
	b.sees("#stops", "10 live grants")
	b.sees("#leaves", "keep the search index fresh")
	b.until(`document.activeElement.id == "reason"`)
	b.types("it wrote to the calendar")
	b.click("button", "Revoke now")
	b.sees("#revoked", "No attempt since")
	if got := w.send(in.reader, "", "GET /calendar/team/events").Code; got != "revoked" {
		t.Errorf("after the revocation the reader got %q", got)
	}
	if got := w.send(in.bystander, "", "GET /docs/index").Code; got != "" {
		t.Errorf("the other task got %q", got)
	}
	b.sees("#revoked", "1 later attempt denied")
	b.sees("#moments .deny", "denied: revoked")
	b.picture("revoked")

	b.click("a", "Evidence bundle")
	file := filepath.Join(downloads, in.root.TaskID+".jsonl")
	bundle, err := os.ReadFile(file)
	for deadline := time.Now().Add(time.Minute); err != nil || len(bundle) == 0; bundle, err = os.ReadFile(file) {
		if time.Sleep(25 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("nothing was downloaded:", err)
		}
	}
	w.verify(bundle)
	if !strings.Contains(string(bundle), "it wrote to the calendar") {
		t.Error("the bundle lacks the revocation")
	}
	if t.Logf("%d clicks", b.clicks); b.clicks > 5 {
		t.Error("that is more than five")
	}
}

func TestByKeyboardAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in, b := w.incident(), w.chromium()
	tabTo := func(text string) {
		t.Helper()
		for range 60 {
			if b.types(kb.Tab); strings.Contains(b.text(`document.activeElement.textContent`), text) {
				return
			}
		}
		t.Fatalf("Tab never reaches %q", text)
	}
	b.visit("/tasks")
	b.types("/" + in.root.TaskID + kb.Enter)
	b.sees("h1", "weekly report")
	tabTo("calendar.read:calendar=team")
	b.types(kb.Enter)
	b.sees("#grant", in.reader.GrantID)

	// An update takes away neither the focus nor half-typed text.
	b.text(`document.getElementById("target").value = "half a ho"`)
	w.send(in.reader, "one more step", "GET /calendar/team/events")
	b.sees(".node", "one more step")
	b.until(`document.activeElement.matches(".node[aria-current]") && document.getElementById("target").value == "half a ho"`)
	b.text(`history.back(), ""`)
	b.sees("#grant", in.root.GrantID)
	b.text(`history.forward(), ""`)
	b.sees("#grant", in.reader.GrantID)

	tabTo("Revoke grant")
	b.types(kb.Enter)
	b.until(`document.activeElement.id == "reason"`)
	b.types("wrong calendar" + kb.Enter)
	b.sees("#revoked", "reader is stopped")
	if reader, writer := w.send(in.reader, "", "GET /calendar/team/events"), w.send(in.writer, "", "PUT /docs/report"); reader.Code != "revoked" || writer.Code != "" {
		t.Errorf("the reader got %q and its cousin %q", reader.Code, writer.Code)
	}

	// A page that can no longer be kept up to date says so.
	must.Get(0, w.Node.Close())
	b.sees("#live", "Out of date")
}

func TestApprovalsInTheBrowser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	b := w.chromium()
	root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "invite", Terms: zanjir.Terms{Actor: "mailer", Ask: []string{"mail.send:to=*@acme.example"}}}))
	mail := func(to, want string) {
		t.Helper()
		if got := w.send(root, "", "POST /mail/send?to="+to).Code; got != want {
			t.Errorf("mail to %s: got %q, want %q", to, got, want)
		}
	}
	review := func(to, button string) {
		t.Helper()
		mail(to, "approval_pending")
		b.visit("/approvals")
		b.click("a", to)
		b.sees(".record", to)
		b.sees(".chain", "mail.send:to=*@acme.example")
		b.click("button", button)
		b.sees("#answered", " by user:")
	}
	review("ana@acme.example", "Approve once")
	mail("ana@acme.example", "")
	review("bo@acme.example", "Refuse")
	mail("bo@acme.example", "approval_refused")
	review("ana@acme.example", "Approve for the grant")
	mail("ana@acme.example", "")
	mail("ana@acme.example", "")
	mail("cy@acme.example", "approval_pending")
}

func (w *world) verify(bundle []byte) {
	w.t.Helper()
	keys := must.Get(evidence.ParseKeys(must.Get(w.Owner.SigningKeys(w.t.Context())).Keys[0].Note))
	if _, err := evidence.Verify(bytes.NewReader(bundle), evidence.Options{Keys: keys}); err != nil {
		w.t.Error("the bundle does not verify:", err)
	}
}
