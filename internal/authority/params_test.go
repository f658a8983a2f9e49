package authority_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const withParams = `  fixer:
    params: [repo, note]
    allow: [repo.read, "repo.write:repo={repo},note={note}"]
    ask: ["repo.write:repo=api,note=hi"]
  own: {params: [repo], allow: ["repo.read:repo={repo}"], full_authority: "it does all the work"}
  mailer: {params: [to], allow: ["mail.send:to={to}"]}
  home: {params: [user], allow: ["web.read:host=127.0.0.1,path=/users/{user}/*"]}
  braces: {allow: ["repo.read:repo={repo}"]}
`

type params = map[string][]string

func (w *world) holds(g *zanjir.Issued) string {
	grant := must.Get(w.Owner.As(g.Token).Self(w.t.Context())).Grant
	return fmt.Sprint(grant.Allow, grant.Ask)
}

func TestAProfileIsBoundToItsParameters(t *testing.T) {
	w := newWorld(t, withParams)
	open := func(profile string, p params) (*zanjir.Issued, error) {
		return w.open(w.Owner, zanjir.Terms{Profile: profile, Params: p})
	}
	root := must.Get(open("fixer", params{"repo": {"web", "api"}, "note": {"hi"}, "to": {"ana"}}))
	equal(t, "the grant", w.holds(root), "[repo.read repo.write:note=hi,repo=api repo.write:note=hi,repo=web] []")
	equal(t, "the record", fmt.Sprint(must.Get(w.Owner.Task(t.Context(), root.TaskID)).Params),
		"map[note:[hi] repo:[api web] to:[ana]]")
	w.want("", w.send(root.Token, `POST /repo/web {"note":"hi"}`))
	w.want("scope_not_granted", w.send(root.Token, `POST /repo/other {"note":"hi"}`))

	starred := must.Get(open("fixer", params{"repo": {"*", "a|b", "{note}"}, "note": {"x,repo=a"}}))
	w.want("scope_not_granted", w.send(starred.Token, `POST /repo/a {"note":"x,repo=a"}`))
	w.want("", w.send(starred.Token, `POST /repo/* {"note":"x,repo=a"}`))

	equal(t, "with an empty list", w.holds(must.Get(open("fixer", params{"repo": {}, "note": {"hi"}}))),
		"[repo.read] [repo.write:note=hi,repo=api]")
	equal(t, "with none declared", w.holds(must.Get(open("braces", params{"repo": {"api"}}))), "[repo.read:repo={repo}] []")

	w.want("invalid_request", errOf(open("fixer", params{"repo": {"api"}})), "needs a value for note")
	w.want("invalid_request", errOf(open("own", params{"rpeo": {"api"}})), "rpeo", "are repo")
	w.want("invalid_request", errOf(open("own", params{"repo": {""}})), "repo is empty")
	w.want("invalid_request", errOf(open("own", params{"repo": {root.Token}})), "token")
	w.want("invalid_request", errOf(open("", params{"a=b": {"c"}})), "a=b")
	w.want("too_large", errOf(open("own", params{"repo": {strings.Repeat("long", 10_000)}})), "32 KiB")
}

func TestAValueInAPathIsNotDecoded(t *testing.T) {
	w := newWorld(t, withParams)
	root := must.Get(w.open(w.Owner, zanjir.Terms{Profile: "home", Params: params{"user": {"%61na"}}}))
	for user, want := range map[string]string{"ana": "deny", "%2561na": "allow"} {
		r := zanjir.CheckRequest{Method: "GET", URL: "http://127.0.0.1/users/" + user + "/file"}
		equal(t, user, must.Get(w.Owner.As(root.Token).Check(t.Context(), r)).Decision, want)
	}
}

func TestChildrenInheritParametersAndGainNothingByThem(t *testing.T) {
	w := newWorld(t, withParams)
	root := must.Get(w.open(w.Owner, zanjir.Terms{
		Allow: []string{"repo.read:repo=a*", "mail.send"}, Params: params{"repo": {"api"}},
		Subagents: map[string]string{"helper": "own"},
	}))
	middle := w.Spawn(root, "middle", "repo.read:repo=a*")
	w.Restart()
	child := func(p params) (*zanjir.Issued, error) {
		return w.spawn(middle, zanjir.Terms{Profile: "own", Params: p})
	}
	equal(t, "inherited", w.holds(must.Get(child(nil))), "[repo.read:repo=api] []")
	equal(t, "its own", w.holds(must.Get(child(params{"repo": {"app"}}))), "[repo.read:repo=app] []")
	w.want("not_subset", errOf(child(params{"repo": {"web"}})))
	// With a reason and no lists, a profile stands for all that the parent holds. An empty list must not come to that.
	equal(t, "with an empty list", w.holds(must.Get(child(params{"repo": {}}))), "[] []")

	derived := zanjir.GrantRequest{Derive: true, Terms: zanjir.Terms{Actor: "helper"}}
	equal(t, "by a rule", w.holds(must.Get(w.Owner.As(root.Token).Spawn(t.Context(), derived))), "[repo.read:repo=api] []")
}

func TestATaskIsNotResumedForOtherParameters(t *testing.T) {
	w := newWorld(t)
	resume := func(repo string) error {
		terms := zanjir.Terms{Allow: []string{"repo.read"}, Params: params{"repo": {repo}}}
		return errOf(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "test", Resume: "nightly", Terms: terms}))
	}
	w.want("", resume("api"))
	w.want("", resume("api"))
	w.want("conflict", resume("web"), "other parameters")
}

func TestAProfileWithParametersIsCheckedAsItLoads(t *testing.T) {
	for permission, want := range map[string]string{
		"web.read:host={p},path={p}":        "",
		"web.read:host=*.{p},path=/a/{p}/*": "",
		`web.read:path=/\{other}`:           "",
		"web.read:host={other}":             "other is not among params",
		"web.read:hots={p}":                 "the nearest is host",
		"web.{p}":                           "write SCOPE",
		"web.read:{p}=x":                    "FIELD=PATTERN",
	} {
		home := t.TempDir()
		text := "profiles: {one: {params: [p], allow: ['" + permission + "']}}"
		must.Do(t, os.WriteFile(filepath.Join(home, "zanjir.yaml"), []byte(text), 0o600))
		if _, err := config.Load(home); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", permission, err, want)
		}
	}
}

func TestAMistypedParameterDoesNotLeaveCodingWide(t *testing.T) {
	w := &world{Server: servertest.New(t, "services: {github: {preset: github}}"), t: t}
	_, err := w.open(w.Owner, zanjir.Terms{Profile: "coding", Params: map[string][]string{"repository": {"api"}}})
	if err == nil || !strings.Contains(err.Error(), "no profile has the parameter repository") {
		t.Errorf("got %v", err)
	}
}
