package agents_test

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// serveRepositories puts empty repositories of acme on the mock's github.com, and returns their folder.
func (w *world) serveRepositories(names ...string) string {
	root := filepath.Join(filepath.Dir(w.home), "github")
	for _, name := range names {
		w.succeed("", "git", "init", "-q", "--bare", filepath.Join(root, "acme", name+".git"))
	}
	w.hosts.Handle("github.com/", &cgi.Handler{
		Path: filepath.Join(w.bin, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=robot"},
	})
	return filepath.Join(root, "acme")
}

// servePackages has the mock's registry.example hold a package of every name.
func (w *world) servePackages() {
	w.hosts.HandleFunc("GET registry.example/{name}", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, `{"name":%q,"dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":%[1]q,"version":"1.0.0",`+
			`"dist":{"tarball":"https://registry.example/%[1]s/-/1.0.0.tgz"}}}}`, r.PathValue("name"))
	})
	w.hosts.HandleFunc("GET registry.example/{name}/-/{file}", func(rw http.ResponseWriter, r *http.Request) {
		manifest := fmt.Sprintf(`{"name":%q,"version":"1.0.0"}`, r.PathValue("name"))
		packed := gzip.NewWriter(rw)
		defer packed.Close()
		archive := tar.NewWriter(packed)
		defer archive.Close()
		_ = archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))})
		fmt.Fprint(archive, manifest)
	})
}

// job scripts a piece of work: a sub-agent reads a page, and the agent adds a package and a file, and pushes them.
func (w *world) job(d driver, repo, pkg string, then ...turn) {
	commands := []string{
		"git clone -q https://github.com/acme/" + repo + ".git", "cd " + repo, "echo {} > package.json",
		"npm install --no-audit --registry https://registry.example " + pkg, "echo work > " + pkg + ".txt", "git add .",
		"git -c user.name=agent -c user.email=agent@example.com commit -qm " + pkg, "git push -q origin HEAD:refs/heads/fix",
	}
	reader := "read_" + repo
	w.model.script(reader, calls(d.shell("read_"+repo, curl("https://docs.example/about/"+pkg))))
	w.model.script("root", append([]turn{
		calls(d.spawn("start_"+repo, reader, "general-purpose")),
		{
			before: func() { w.await(func() bool { return w.model.finished(reader) }) },
			calls:  []toolCall{d.shell("work_"+repo, strings.Join(commands, " && "))},
		},
	}, then...)...)
}

func TestAProfileFromAWideRunFitsALikeJob(t *testing.T) {
	npm := testenv.Program(t, "npm")
	if !isolated(t) {
		return
	}
	d := claude
	w := newWorld(t)
	must.Do(t, os.Symlink(npm, filepath.Join(w.bin, "npm")))
	repositories := w.serveRepositories("api", "web")
	w.servePackages()
	w.succeed(storedKey, "zanjir", "service", "add", "anthropic")
	w.succeed("planted-github-token", "zanjir", "service", "add", "github-git")
	run := func(model string, flags ...string) string {
		agent := slices.Concat(d.headless[:1], []string{"--model", model}, d.headless[1:], []string{prompt("root")})
		return w.succeed("", "zanjir", slices.Concat([]string{"run"}, flags, []string{"--"}, agent)...)
	}
	pushed := func(repo string) string {
		return w.succeed("", "git", "-C", filepath.Join(repositories, repo+".git"), "log", "--all", "--format=%s")
	}

	w.job(d, "api", "left-pad")
	run("sonnet", "--profile", "coding", "--allow", "web.read", "--allow", "github-git.push", "--set", "owner=acme", "--set", "repo=api")
	wide := w.lastTask()
	learned := w.succeed("", "zanjir", "suggest", wide, "--keep-reads", "--save")
	t.Log(learned)
	for _, want := range []string{
		`"github-git.push:owner={owner},repo={repo}"`, `"web.read:host=docs.example|registry.example"`,
		`"general-purpose": "coding-learned/general-purpose"`,
	} {
		if !strings.Contains(learned, want) {
			t.Errorf("the suggestion lacks %s", want)
		}
	}
	simulate := func(subagents map[string]string) *zanjir.Simulation {
		r := zanjir.SimulateRequest{Tasks: []string{wide}, Profile: "coding-learned", Subagents: subagents}
		return must.Get(w.Owner.Simulate(t.Context(), r))
	}
	if s := simulate(nil); s.Allowed == 0 || s.Asked > 0 || s.Denied > s.StillDenied {
		t.Errorf("the wide run would have met %+v", s)
	}
	if s := simulate(map[string]string{"general-purpose": "coding"}); s.Denied != s.StillDenied+1 {
		t.Errorf("a sub-agent without web.read would have met %+v", s)
	}

	w.job(d, "web", "is-odd", calls(d.shell("stray", "git push https://github.com/acme/api.git HEAD:refs/heads/stray")))
	out := run("opus", "--profile", "coding-learned", "--set", "owner=acme", "--set", "repo=web")
	t.Log(out)
	r := w.record()
	if strings.Count(out, "# denied") != 1 || !strings.Contains(out, "--allow github-git.push:owner=acme,repo=api") {
		t.Errorf("want only the stray push denied:\n%s\n%s", out, r)
	}
	if got := pushed("api") + pushed("web"); got != "left-pad\nis-odd\n" {
		t.Errorf("the repositories hold %q", got)
	}
	reader := r.startedBy("start_web")
	r.expect("/about/is-odd", reader, "read_web", d.shellBasis, "curl")
	if len(reader.Ask) > 0 || slices.Contains(reader.Allow, "web.read:host=registry.example") {
		t.Errorf("the sub-agent holds %v, and may ask for %v", reader.Allow, reader.Ask)
	}
}

func TestAFetchIsHeldForLessThanItsOwnTimeout(t *testing.T) {
	if !isolated(t) {
		return
	}
	w := start(t, claude)
	w.model.script("root", calls(claude.fetch("fetch", "https://asked.example/page")))
	waits := make(chan time.Duration, 1)
	go func() {
		defer close(waits)
		w.await(func() bool {
			page, err := w.Owner.Approvals(t.Context(), zanjir.ApprovalQuery{})
			if err != nil || len(page.Approvals) == 0 {
				return false
			}
			a := page.Approvals[0]
			waits <- a.Waiting[0].Until.Sub(a.AskedAt)
			must.Get(w.Owner.Answer(t.Context(), a.ID, zanjir.ApprovalAnswer{Approve: true}))
			return true
		})
	}()
	args := []string{"run", "--profile", "coding", "--ask", "web.read", "--"}
	w.succeed("", "zanjir", slices.Concat(args, claude.headless, []string{prompt("root")})...)
	if wait := <-waits; wait <= 0 || wait >= 30*time.Second || !w.got("GET asked.example/page") {
		t.Errorf("it could wait for %s\n%s", wait, w.record())
	}
}
