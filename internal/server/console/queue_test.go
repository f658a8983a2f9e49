package console_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// A crowd is three tasks whose requests wait for an answer.
type crowd struct {
	*world
	tasks   []*zanjir.Issued
	sending sync.WaitGroup
	// results has the code of each request's refusal, or "", by its number.
	results sync.Map
}

func newCrowd(t *testing.T) *crowd {
	c := &crowd{world: newWorld(t)}
	config := string(must.Get(os.ReadFile(filepath.Join(string(c.Home), "zanjir.yaml"))))
	c.WriteConfig(strings.Replace(config, "approval_wait: 0s", "approval_wait: 5m", 1))
	must.Do(t, c.Node.Reload())
	for i := range 3 {
		terms := zanjir.Terms{Actor: "writer", Ask: []string{"docs.write"}}
		c.tasks = append(c.tasks, must.Get(c.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: fmt.Sprint("job ", i), Terms: terms})))
	}
	t.Cleanup(c.end)
	return c
}

// ask sends a request for the page with a number, and returns its approval once that is pending.
func (c *crowd) ask(n, page int) zanjir.Approval {
	mark := fmt.Sprintf("n=%d", n)
	c.sending.Go(func() {
		r := must.Get(http.NewRequest("PUT", fmt.Sprintf("%s/s/docs/page-%d?%s", c.URL, page, mark), strings.NewReader("<b>text</b>")))
		r.Header.Set("Zanjir-Token", c.tasks[page%3].Token)
		resp := must.Get(c.Owner.HTTP.Do(r))
		defer resp.Body.Close()
		refused, _ := errors.AsType[*zanjir.Error](zanjir.ResponseError(resp))
		c.results.Store(n, cmp.Or(refused, &zanjir.Error{}).Code)
	})
	for range 6000 {
		for _, a := range must.Get(c.Owner.Approvals(c.t.Context(), zanjir.ApprovalQuery{})).Approvals {
			if len(a.Waiting) > 0 && a.Waiting[0].Query == mark {
				return a
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	panic("a request never waited")
}

// end revokes the tasks, and waits for their requests.
func (c *crowd) end() {
	for _, g := range c.tasks {
		must.Get(c.Owner.Revoke(context.Background(), zanjir.RevokeRequest{Subject: g.TaskID, Reason: "test"}))
	}
	c.sending.Wait()
}

const (
	rowCount  = `document.querySelectorAll("#queue > li").length`
	rowPlaces = `[...document.querySelectorAll("#queue > li")].slice(0, 21).map(e => e.id + e.offsetTop + "+" + e.offsetHeight).join()`
)

func TestTwentyRequestsAreAnsweredByKeyboardWhileOthersArrive(t *testing.T) {
	t.Parallel()
	c := newCrowd(t)
	b := c.chromium()
	var asked []zanjir.Approval
	for n := range 21 {
		asked = append(asked, c.ask(n, n))
	}
	b.visit("/approvals")
	b.until(`document.title.startsWith("(21) ") && document.querySelector("nav #pending").textContent == "21"`)
	for _, text := range []string{"PUT docs.example.com/page-0", "job 0", "page=page-0", "n=0", "<b>text</b>"} {
		b.sees("#"+asked[0].ID, text)
	}
	b.picture("approvals")
	places := b.text(rowPlaces)

	want := map[int]string{}
	for n, a := range asked {
		c.ask(100+n, 100+n)
		want[100+n] = "revoked"
		if n%7 == 0 {
			b.until(fmt.Sprint(rowCount, " == ", 22+n)) // The page has taken in the newcomers.
		}
		if focused := b.text(`document.activeElement.id`); focused != a.ID {
			t.Fatalf("request %d: the focus is on %s, not on %s", n, focused, a.ID)
		}
		switch {
		case n == 5:
			// Somebody else answers the row that has the focus. A key for it must not go on to the next.
			must.Get(c.Owner.Answer(t.Context(), a.ID, zanjir.ApprovalAnswer{}))
			b.sees("#"+a.ID, "Refused by")
			b.types("aj")
			want[n] = "approval_refused"
		case n%3 == 1:
			b.types("r")
			want[n] = "approval_refused"
		default:
			b.types(map[bool]string{true: "a", false: "g"}[n%3 == 0])
			want[n] = ""
		}
	}
	// A key that is held down does not run on into the newcomers.
	must.Get(chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "a", AutoRepeat: new(true)}))
	b.until(rowCount + ` == 42 && document.title.startsWith("(21) ") && !document.querySelector('[data-state="busy"]')`)
	if after := b.text(rowPlaces); after != places {
		t.Errorf("the rows moved:\n%s\n%s", places, after)
	}
	b.screen(390, 800, "dark")
	b.laidOut()
	b.picture("approvals-narrow")
	c.end()
	for n, code := range want {
		if got, _ := c.results.Load(n); got != code {
			t.Errorf("request %d: got %q, want %q", n, got, code)
		}
	}
}

func TestOneClickAnswersAndShowsThoseThatItReleased(t *testing.T) {
	t.Parallel()
	c := newCrowd(t)
	b := c.chromium()
	first, second, other := c.ask(1, 0), c.ask(2, 0), c.ask(3, 3)
	b.visit("/approvals")
	b.click("#"+first.ID+" button", "For the grant")
	b.sees("#"+first.ID+`[data-state="approved"]`, "Approved by")
	b.sees("#"+second.ID+`[data-state="approved"]`, "Approved by")
	b.until(`document.querySelector("#` + other.ID + `").dataset.state == "pending" && document.title.startsWith("(1) ")`)
	b.visit("/approvals/" + second.ID)
	b.sees("#answered.good", "It was sent.")
	b.visit("/tasks/" + first.TaskID)
	b.sees("#timeline", "writer asked for an approval")
	b.sees("#timeline", "for the grant: docs.write:page=page-0")
}

func TestALateAnswerIsNotShownAsASuccess(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	page := "/approvals/" + in.approval
	if p := v.post(page, "answer", "once").want(200, "stopped waiting: nothing is sent unless"); strings.Contains(p.HTML, "notice good") {
		t.Error("it is green")
	}
	must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: in.root.TaskID, Reason: "test"}))
	v.get(page).want(200, "revoked, so nothing will be sent")
	v.get("/tasks/"+in.root.TaskID).part("timeline").want(200, "retrier asked for an approval", "approved by user:")
}
