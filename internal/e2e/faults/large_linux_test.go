package faults

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// A cost is what one question took. CPU time is the server's and the command's together.
type cost struct {
	cpu, wall           time.Duration
	serverMB, commandMB int
}

func (c cost) String() string {
	return fmt.Sprintf("%6.2f s CPU %6.2f s, server %3d MB, command %3d MB", c.cpu.Seconds(), c.wall.Seconds(), c.serverMB, c.commandMB)
}

func (p *process) cpu() time.Duration {
	_, stat, _ := strings.Cut(string(got(os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid)))), ") ")
	var user, system int
	got(fmt.Sscan(strings.Join(strings.Fields(stat)[11:13], " "), &user, &system))
	return time.Duration(user+system) * 10 * time.Millisecond
}

// A largeTask is one task of many steps or calls, with its server.
type largeTask struct {
	*process
	dir   home.Dir
	root  *zanjir.Issued
	costs map[string]cost
	// commands adds up what the commands of one question took.
	commands cost
}

func (l *largeTask) measure(name string, ask func()) {
	// This starts the count of each peak afresh. A command's begins at that of the test, which starts it.
	debug.FreeOSMemory()
	for _, pid := range []int{l.cmd.Process.Pid, os.Getpid()} {
		must.Do(l.t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
	}
	l.commands = cost{}
	cpu := l.cpu()
	began := time.Now()
	ask()
	l.costs[name] = cost{l.cpu() - cpu + l.commands.cpu, time.Since(began), l.peakMB(), l.commands.commandMB}
	l.t.Logf("%-16s %s", name, l.costs[name])
}

func (l *largeTask) run(args ...string) func() {
	return func() {
		cmd := exec.Command(got(os.Executable()), args...)
		cmd.Env = []string{"FAULTS_ROLE=command", "ZANJIR_HOME=" + string(l.dir)}
		var complaint strings.Builder
		cmd.Stderr = &complaint
		if err := cmd.Run(); err != nil {
			l.t.Fatalf("zanjir %v: %v: %s", args, err, &complaint)
		}
		l.commands.cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		l.commands.commandMB = int(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss / 1000)
	}
}

func (l *largeTask) fetch(path string) func() {
	return func() {
		r := got(http.NewRequest("GET", l.URL+path, nil))
		r.Header.Set("Authorization", "Bearer "+l.Credential)
		resp := got(l.HTTP.Do(r))
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
			l.t.Fatalf("%s: %s, %v", path, resp.Status, err)
		}
	}
}

// fill sends n requests to a service, each in a step of its own unless the service is a tool proxy.
func (l *largeTask) fill(service string, n int) {
	var sent atomic.Int64
	var clients sync.WaitGroup
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer client.CloseIdleConnections()
	for range 64 {
		clients.Go(func() {
			for i := sent.Add(1); i <= int64(n); i = sent.Add(1) {
				r := got(http.NewRequest("GET", l.URL+"/s/"+service+"/x", nil))
				r.Header.Set("Zanjir-Token", l.root.Token)
				if service != "proxy" {
					r.Header.Set("Zanjir-Step", fmt.Sprint("step ", i))
				}
				if resp := got(client.Do(r)); resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
					l.t.Errorf("request %d gets %s", i, resp.Status)
					return
				}
			}
		})
	}
	clients.Wait()
	// The server tidies up once a task is at rest, which is part of the task's cost and not of the next question's.
	for before := time.Duration(0); l.cpu()-before > 50*time.Millisecond; time.Sleep(3 * time.Second) {
		before = l.cpu()
	}
}

func (l *largeTask) allChains(target string, want int) {
	chains := 0
	for q := (zanjir.WhyQuery{Target: target, Page: zanjir.Page{Limit: 1000}}); chains == 0 || q.Cursor != ""; {
		page := got(l.Why(l.t.Context(), q))
		chains += len(page.Chains)
		q.Cursor = page.Next
	}
	if chains != want {
		l.t.Errorf("why gives %d chains, not %d", chains, want)
	}
}

func costsOf(t *testing.T, service string, n int) map[string]cost {
	l := &largeTask{dir: newHome(t, withTools(servertest.Upstream(t, nil))), costs: map[string]cost{}}
	l.process = start(t, l.dir, "zanjir")
	job := zanjir.TaskRequest{Purpose: "large", Resume: "job", Terms: zanjir.Terms{Allow: []string{"a.read", "proxy.call"}}}
	l.root = got(l.OpenTask(t.Context(), job))
	id := l.root.TaskID
	target := service + ".test"
	l.measure("the task itself", func() { l.fill(service, n) })
	l.measure("why", l.run("why", target))
	l.measure("why, every page", func() { l.allChains(target, map[string]int{"a": n, "proxy": 1}[service]) })
	l.measure("trace, by API", l.fetch("/v1/trace/"+id))
	l.measure("trace", l.run("trace", id))
	l.measure("console", l.page("/tasks/"+id))
	bundle := filepath.Join(t.TempDir(), "bundle.jsonl")
	l.measure("evidence", l.run("evidence", id, "-o", bundle))
	l.measure("verify", l.run("verify", bundle, "--pubkey", got(l.SigningKeys(t.Context())).Keys[0].Note))

	l.kill()
	l.process = start(t, l.dir, "zanjir")
	l.measure("tasks, cold", l.run("tasks"))
	l.measure("resume, cold", func() { got(l.OpenTask(t.Context(), job)) })
	got(l.CloseTask(t.Context(), id))
	l.measure("fsck", l.run("fsck"))
	l.measure("prune", l.run("prune", "--before", time.Now().Add(time.Second).Format(time.RFC3339), "--archive", t.TempDir()))
	if tasks := got(l.Tasks(t.Context(), zanjir.TaskQuery{})).Tasks; !tasks[0].Pruned {
		t.Errorf("it was not pruned: %+v", tasks)
	}
	return l.costs
}

// page fetches one of the console's pages.
func (l *largeTask) page(path string) func() {
	link := got(url.Parse(got(l.ConsoleLink(l.t.Context(), zanjir.ConsoleLinkRequest{})).URL))
	browser := &http.Client{Jar: got(cookiejar.New(nil))}
	home := got(browser.PostForm(link.Scheme+"://"+link.Host+link.Path, link.Query()))
	must.Do(l.t, home.Body.Close())
	return func() {
		resp := got(browser.Get(home.Request.URL.JoinPath(path).String()))
		defer resp.Body.Close()
		if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
			l.t.Fatalf("%s: %s, %v", resp.Request.URL, resp.Status, err)
		}
	}
}

func TestTenTimesAUsualTask(t *testing.T) {
	needFull(t)
	for name, service := range map[string]string{"steps": "a", "calls": "proxy"} {
		t.Run(name, func(t *testing.T) {
			usual := costsOf(t, service, 30_000)
			for question, large := range costsOf(t, service, 300_000) {
				// Below this, a time is mostly the start of a process and the clock's ticks.
				const least = 100 * time.Millisecond
				if large.cpu > 13*max(usual[question].cpu, least) || max(large.serverMB, large.commandMB) > 400 {
					t.Errorf("%s goes from %s to %s", question, usual[question], large)
				}
			}
		})
	}
}
