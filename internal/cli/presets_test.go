package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestAFetchOnlyGrantClonesAndCannotPush(t *testing.T) {
	w := start(t)
	backend := &cgi.Handler{
		Path: testenv.Program(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Join(w.dir, "repos"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=robot"},
	}
	var pushes atomic.Int64
	mock := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "x-access-token" || password != upstreamSecret {
			http.Error(rw, "git takes Basic", http.StatusUnauthorized)
			return
		} else if strings.Contains(r.RequestURI, "receive-pack") {
			pushes.Add(1)
		}
		backend.ServeHTTP(rw, r)
	}))
	defer mock.Close()
	w.write(t, "home/services/git.yaml", fmt.Sprintf(`services: {github-git: {preset: github-git, upstream: %q, credential: {bearer: "env:API_SECRET"}}}`, mock.URL))
	git := func(args string) string {
		cmd := exec.Command("git", strings.Fields("-c user.name=t -c user.email=t@example.com "+args)...)
		cmd.Dir, cmd.Env = w.dir, w.env
		return succeed(t, cmd)
	}
	under := func(allow, args string) (string, error) {
		out, err := w.command(t, strings.Fields("run --purpose git --allow "+allow+" -- git "+args)...).CombinedOutput()
		return string(out), err
	}
	git("init seed")
	git("-C seed commit --allow-empty -m first")
	git("clone --bare seed repos/acme/api.git")
	git("clone --bare seed repos/acme/other.git")

	const fetch = "github-git.fetch:owner=acme,repo=api"
	if out, err := under(fetch, "clone https://github.com/acme/api.git work"); err != nil {
		t.Fatal(err, out)
	}
	if out, err := under(fetch, "clone https://github.com/acme/other.git other"); err == nil {
		t.Errorf("cloned another repository: %s", out)
	}
	git("-C work commit --allow-empty -m second")
	if out, err := under(fetch, "-C work push"); err == nil || pushes.Load() > 0 || !strings.Contains(out, "github-git.push:owner=acme,repo=api") {
		t.Errorf("%d requests of a push went upstream: %v, %s", pushes.Load(), err, out)
	}
	denied := decode[zanjir.Actions](t, w.zanjir(t, "log", "--scope", "github-git.push", "--json")).Actions
	if len(denied) != 1 || denied[0].Decision != "deny" || denied[0].Path != "/acme/api.git/info/refs" {
		t.Errorf("the push was not denied at discovery: %+v", denied)
	}
	if out, err := under("github-git.push:owner=acme,repo=api", "-C work push"); err != nil || !strings.Contains(git("-C repos/acme/api.git log"), "second") {
		t.Errorf("a granted push: %v, %s", err, out)
	}
}

func TestReadOnlyGitHubTakesQueriesAndNoMutation(t *testing.T) {
	t.Parallel()
	var received atomic.Int64
	mock := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, _ *http.Request) { received.Add(1) }))
	defer mock.Close()
	s := servertest.New(t, fmt.Sprintf("services: {github: {preset: github, upstream: %q}}", mock.URL))
	root, err := s.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "read", Terms: zanjir.Terms{Profile: "coding"}})
	must.Do(t, err)
	transport, err := s.Owner.As(root.Token).Transport(t.Context())
	must.Do(t, err)
	defer transport.CloseIdleConnections()
	const query, mutation = "query Q { viewer { login } }", `mutation M { addStar(input: {starrableId: "1"}) { clientMutationId } }`
	for _, row := range []struct{ document, selected, want string }{
		{query, "Q", ""}, {mutation, "M", "scope_not_granted"}, {query + mutation, "M", "scope_not_granted"}, {mutation + query, "Q", ""},
	} {
		body, _ := json.Marshal(map[string]string{"query": row.document, "operationName": row.selected})
		resp, err := (&http.Client{Transport: transport}).Post("https://api.github.com/graphql", "application/json", strings.NewReader(string(body)))
		must.Do(t, err)
		must.Do(t, resp.Body.Close())
		if resp.Header.Get("Zanjir-Error") != row.want || (received.Swap(0) == 1) != (row.want == "") {
			t.Errorf("%s: got %s", body, resp.Status)
		}
	}
}
