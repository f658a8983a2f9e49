package cli

import (
	"bufio"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

func TestTheDemoLeavesTheConsoleOpen(t *testing.T) {
	testenv.Slow(t)
	if t.Parallel(); runtime.GOOS == "windows" {
		t.Skip("needs to send an interrupt")
	}
	w := &world{dir: t.TempDir()}
	w.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "TMPDIR=" + w.dir, "GORACE=atexit_sleep_ms=0"}
	demo := w.command(t, "demo")
	out, err := demo.StdoutPipe()
	must.Do(t, err)
	must.Do(t, demo.Start())
	lines := bufio.NewScanner(out)
	for !strings.Contains(lines.Text(), "/signin?") {
		if !lines.Scan() {
			t.Fatal("the demo printed no link:", demo.Wait())
		}
	}
	link, err := url.Parse(strings.TrimSpace(lines.Text()))
	must.Do(t, err)
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	read := func(resp *http.Response, err error) string {
		must.Do(t, err)
		defer resp.Body.Close()
		page, err := io.ReadAll(resp.Body)
		must.Do(t, err)
		return string(page)
	}
	if page := read(browser.PostForm(link.String(), nil)); !strings.Contains(page, "weekly report") {
		t.Errorf("the link does not open on the story:\n%s", page)
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(read(browser.Get("http://"+link.Host+"/approvals")), "docs.write:page=offsite"); {
		if time.Sleep(25 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the live task never asked for an approval")
		}
	}
	must.Do(t, demo.Process.Signal(os.Interrupt))
	must.Do(t, demo.Wait())
	if left, _ := os.ReadDir(w.dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
