package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestInTheBrowserAnotherPortGetsNoCookie(t *testing.T) {
	w := newWorld(t)
	in := w.incident()
	b := w.chromium()
	var cookies atomic.Int32
	agents := httptest.NewServer(http.HandlerFunc(func(page http.ResponseWriter, r *http.Request) {
		cookies.Add(int32(len(r.Cookies())))
		fmt.Fprintf(page, `<!doctype html><h1>An agent's page</h1><a href="%s/tasks/%s#timeline">the task</a>`, b.url, in.root.TaskID)
	}))
	defer agents.Close()
	for _, path := range []string{"/", "/b/", "/tasks"} {
		b.do(chromedp.Navigate(agents.URL + path))
		b.sees("h1", "An agent's page")
	}
	if cookies.Load() > 0 {
		t.Error("a server on another port received the console's cookie")
	}

	// A link from elsewhere, as in an alert, still opens its page, and so does another person's address.
	b.click("a", "the task")
	b.sees("h1", "weekly report")
	b.until(`location.hash == "#timeline"`)
	b.do(chromedp.Navigate(b.url + "/b/" + strings.Repeat("A", 26) + "/hosts"))
	b.sees("h1", "Hosts")

	// Signing in again keeps the base, so that no older session lingers beside the new one.
	b.do(chromedp.Navigate(w.link(w.Owner)))
	b.sees("h1", "Overview")
	if base := b.text("document.body.dataset.base"); base == "" || base != b.base {
		t.Errorf("the base was %q, and is %q", b.base, base)
	}
	b.click(".account form button", "")
	b.sees("h1", "Sign in")
	b.visit("/tasks")
	b.sees("h1", "Sign in")
}

func TestALinkCannotChooseTheBase(t *testing.T) {
	w := newWorld(t)
	v := w.stranger()
	chosen := "/b/" + strings.Repeat("A", 26)
	_, code, _ := strings.Cut(w.link(w.Owner), "code=")
	signIn := v.request("POST", chosen+"/signin", "code", code)
	signIn.Header.Set("Accept", "text/html")
	at := v.do(signIn).want(200, "Overview").Request.URL.Path
	if !strings.HasPrefix(at, "/b/") || strings.HasPrefix(at, chosen) {
		t.Errorf("the session is at %s", at)
	}
	v.get("/tasks").want(401)
	// Without script, a link from one of the console's pages finds its way by the referrer.
	followed := v.request("GET", "/tasks")
	followed.Header.Set("Referer", v.url+at)
	v.do(followed).want(200, "Tasks")
}
