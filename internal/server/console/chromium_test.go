package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this `folder`")

// A tab is one of real Chromium. Its test fails if a script throws, or if the
// content security policy has to stop anything.
type tab struct {
	t      testing.TB
	ctx    context.Context
	url    string
	base   string
	clicks int
}

func (w *world) chromium() *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(w.t, "chromium")),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1440, 900), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	var mu sync.Mutex
	var complaints []string
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			complaints = append(complaints, fmt.Sprintf("%+v", e.ExceptionDetails.Exception))
		case *cdppage.EventJavascriptDialogOpening:
			complaints = append(complaints, "a dialog: "+e.Message)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				complaints = append(complaints, e.Entry.Text)
			}
		}
	}))
	w.t.Cleanup(func() {
		// Closing it in good order lets it remove its files.
		_ = chromedp.Cancel(ctx)
		closeTab()
		closeBrowser()
		stop()
		mu.Lock()
		defer mu.Unlock()
		for _, c := range complaints {
			w.t.Error("the browser complained:", c)
		}
	})
	b := &tab{t: w.t, ctx: ctx, url: w.Node.ConsoleURL()}
	b.do(chromedp.Navigate(w.link(w.Owner)))
	b.sees("h1", "Overview")
	b.base = b.text("document.body.dataset.base")
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url + b.base + path))
}

// until waits, across any navigation, for an expression to be true.
func (b *tab) until(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(25 * time.Millisecond) {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && !!(`+expression+`)`))
		if ok {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s (%v) at %s", expression, err, b.text(`location.href + "\n" + document.body.innerText`))
		}
	}
}

func (b *tab) text(expression string) string {
	return must.Get(chromedp.Run(b.ctx, chromedp.Evaluate[string](expression)))
}

func saying(selector, text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s))`, strconv.Quote(selector), strconv.Quote(text))
}

func (b *tab) sees(selector, text string) {
	b.t.Helper()
	b.until(saying(selector, text))
}

// click presses the mouse on the first such element, wherever it is on the screen.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.sees(selector, text)
	at := must.Get(chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](`{
		const e = `+saying(selector, text)+`
		e.scrollIntoView({block: "center"})
		const r = e.getBoundingClientRect();
		[r.x + r.width/2, r.y + r.height/2]
	}`)))
	b.clicks++
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// types goes to whatever has the focus.
func (b *tab) types(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *tab) screen(width, height int64, scheme string) {
	b.do(chromedp.EmulateViewport(width, height))
	must.Get(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))
}

func (b *tab) picture(name string) {
	if *screenshots != "" {
		if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), must.Get(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
}

// laidOut checks that nothing sticks out of the screen, and that the wires,
// which the server placed, begin at the rows that acted and end at targets.
func (b *tab) laidOut() {
	b.t.Helper()
	if fault := b.text(`(() => {
		if (document.documentElement.scrollWidth > innerWidth) return "the page is wider than the screen"
		const svg = document.querySelector(".wires")
		if (!svg?.checkVisibility()) return ""
		const middle = (e) => { const r = e.getBoundingClientRect(); return r.y + r.height/2 - svg.getBoundingClientRect().y }
		const rows = [...document.querySelectorAll(".tree .node:has(.reached) .head")].map(middle)
		const targets = [...document.querySelectorAll(".target")].map(middle)
		for (const wire of svg.children) {
			const from = wire.getPointAtLength(0).y, to = wire.getPointAtLength(wire.getTotalLength()).y
			if (!rows.some(y => Math.abs(y - from) < 4) || !targets.some(y => Math.abs(y - to) < 4)) return "a loose wire: " + wire.outerHTML
		}
		return targets.length && !svg.children.length ? "no wires" : ""
	})()`); fault != "" {
		b.t.Errorf("%s: %s", b.text(`location.href + " at " + innerWidth`), fault)
	}
}
