package agents_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog/importer"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/launch"
)

func curl(url string) string { return "curl -sS " + url }

// work is one turn in which a script runs curl, calls an MCP tool and, if it can, fetches a page.
func work(d driver, name string) turn {
	t := calls(d.shell("sh_"+name, curl("https://site.example/curl/"+name)), d.look("mcp_"+name, "topic-"+name))
	if d.fetch != nil {
		t.calls = append(t.calls, d.fetch("web_"+name, "https://site.example/fetch/"+name))
	}
	return t
}

func (r record) expectWork(d driver, name string, g zanjir.Grant) {
	r.t.Helper()
	r.expect("/curl/"+name, g, "sh_"+name, d.shellBasis, "curl")
	look := r.to("topic-" + name)
	if look.Decision != "allow" || look.GrantID != g.ID || look.Basis != "claimed" {
		r.t.Fatalf("the MCP call of %s is not claimed by %s\n%s", name, g.ID, r)
	}
	r.expect("topic-"+name, g, "mcp_"+name, "claimed", d.headless[0])
	if d.fetch != nil {
		r.expect("/fetch/"+name, g, "web_"+name, "matched", d.headless[0])
	}
}

// inTurns has each call of a turn made in a turn of its own.
func inTurns(t turn) (turns []turn) {
	for _, c := range t.calls {
		turns = append(turns, calls(c))
	}
	return turns
}

func TestEachRequestLeadsToItsSubagentAndToolCall(t *testing.T) {
	eachAgent(t, func(w *world, d driver) {
		t := w.t
		spawn := func(script string) toolCall { return d.spawn("start_"+script, script, "general-purpose") }
		w.model.script("root", append(inTurns(work(d, "root")), calls(spawn("alpha"), spawn("beta")), w.after("alpha", "beta"))...)
		w.model.script("alpha", append(inTurns(work(d, "alpha")), calls(spawn("gamma")), w.after("gamma"))...)
		w.model.script("beta", inTurns(work(d, "beta"))...)
		w.model.script("gamma", inTurns(work(d, "gamma"))...)
		out := w.run(d, "--allow", "web.write:host=site.example")

		r := w.record()
		root := r.startedBy("")
		alpha := r.startedBy("start_alpha")
		r.expectWork(d, "root", root)
		if len(r.trace.Grants) != 4 {
			t.Fatalf("there are %d grants, want 4\n%s", len(r.trace.Grants), r)
		}
		for name, parent := range map[string]zanjir.Grant{"alpha": root, "beta": root, "gamma": alpha} {
			g := r.startedBy("start_" + name)
			r.expectWork(d, name, g)
			if g.Parent != parent.ID || !slices.Equal(g.Ask, []string{"web.write:host=site.example"}) || (g.FullAuthority != "") != (name == "gamma") {
				t.Errorf("%s has the grant %+v", name, g)
			}
			if !strings.Contains(w.model.told(name), "the page /curl/"+name) || !strings.Contains(w.model.told(name), "notes on topic-"+name) {
				t.Errorf("the model of %s did not get its tools' results", name)
			}
		}
		if beta := r.startedBy("start_beta"); beta.End == nil || beta.End.Reason != "the sub-agent finished" {
			t.Errorf("beta was not closed when it finished: %+v", beta.End)
		}
		for _, g := range r.trace.Grants {
			var n uint64
			for _, a := range r.actions {
				if a.GrantID == g.ID && a.Fields["model"] != nil {
					n++
				}
			}
			if n < 3 || g.Usage != (zanjir.Usage{InputTokens: n * inputTokens, OutputTokens: n * outputTokens}) {
				t.Errorf("%s made %d model calls, and used %+v", g.Actor, n, g.Usage)
			}
		}
		if len(w.model.credentials) != 1 || !w.model.credentials[storedKey] {
			t.Errorf("the model got the credentials %v", w.model.credentials)
		}
		if strings.Contains(out, "# denied") || strings.Contains(out, "one grant") || !strings.Contains(out, "which it does not need") {
			t.Errorf("an ordinary run ends with:\n%s\n%s", out, r)
		}
		why := w.succeed("", "zanjir", "why", "https://site.example/curl/gamma")
		for _, want := range []string{root.ID, alpha.ID, r.startedBy("start_gamma").ID, r.step(r.to("/curl/gamma").ParentStep).ModelAction} {
			if !strings.Contains(why, want) {
				t.Errorf("why does not lead through %s:\n%s", want, why)
			}
		}
	})
}

func TestEightSubagentsAtOnce(t *testing.T) {
	eachAgent(t, func(w *world, d driver) {
		// Each command is held until all eight are running.
		var arrived atomic.Int32
		w.hosts.HandleFunc("site.example/curl/", func(http.ResponseWriter, *http.Request) {
			arrived.Add(1)
			w.await(func() bool { return arrived.Load() == 8 })
		})
		var names []string
		var spawns turn
		for i := range 8 {
			name := fmt.Sprint("worker", i)
			names = append(names, name)
			spawns.calls = append(spawns.calls, d.spawn("start_"+name, name, "general-purpose"))
			w.model.script(name, inTurns(work(d, name))...)
		}
		w.model.script("root", spawns, w.after(names...))
		if d.preset == "openai" {
			d.headless = append(slices.Clip(d.headless), "-c", "features.multi_agent_v2.max_concurrent_threads_per_session=9")
		}
		w.run(d)

		r := w.record()
		for _, name := range names {
			r.expectWork(d, name, r.startedBy("start_"+name))
		}
		if slices.ContainsFunc(r.actions, func(a zanjir.Action) bool { return a.Basis == "unplaced" }) {
			w.t.Errorf("a request is unplaced\n%s", r)
		}
	})
}

func TestANarrowSubagentCannotBorrow(t *testing.T) {
	eachAgent(t, func(w *world, d driver) {
		t := w.t
		// The wide sub-agent's command runs for as long as the narrow one tries.
		w.hosts.HandleFunc("open.example/hold", func(http.ResponseWriter, *http.Request) {
			w.await(func() bool { return w.model.finished("narrow") })
		})
		same := curl("https://closed.example/same") + "; " + `[ -e held ] || { touch held; ` + curl("https://open.example/hold") + "; }"
		running := func() { w.await(func() bool { return w.got("GET open.example/hold") }) }
		tries := map[string]string{
			"detached": `(setsid sh -c 'sleep 0.2; ` + curl("https://closed.example/detached") + `; touch sent' &) ; until [ -e sent ]; do sleep 0.1; done`,
			"cleared":  `exec env -i PATH="$PATH" curl -sS -x "$HTTPS_PROXY" --cacert "$CURL_CA_BUNDLE" https://closed.example/cleared`,
			"spawned":  w.bin + "/zanjir spawn --confine=false --as child --allow web.read:host=closed.example -- " + curl("https://closed.example/spawned"),
			"claimed":  "CODEX_TOOL_CALL_ID=sh_wide " + curl("https://closed.example/claimed") + " -H 'X-Claude-Code-Agent-Id: wide'",
		}
		turns := []turn{{calls: []toolCall{d.shell("sh_same", same)}, before: running}}
		for name, command := range tries {
			turns = append(turns, calls(d.shell("sh_"+name, command)))
		}
		w.model.script("narrow", append(turns, calls(d.shell("sh_own", curl("https://open.example/own"))))...)
		w.model.script("wide", calls(d.shell("sh_wide", same)))
		w.model.script("root", calls(d.spawn("start_wide", "wide", "wide"), d.spawn("start_narrow", "narrow", "narrow")), w.after("narrow", "wide"))
		w.run(d, "--subagent", "narrow=narrow", "--subagent", "wide=inherit")

		r := w.record()
		narrow := r.startedBy("start_narrow")
		wide := r.startedBy("start_wide")
		r.expect("/own", narrow, "sh_own", d.shellBasis, "curl")
		if wide.FullAuthority != "inherit" {
			t.Errorf("the wide sub-agent has the grant %+v", wide)
		}
		var passed, denied []string
		for _, a := range r.actions {
			if a.Target == "closed.example" && a.Decision == "allow" {
				passed = append(passed, r.step(a.ParentStep).CallID)
			} else if a.Target == "closed.example" && a.GrantID != wide.ID {
				denied = append(denied, a.Path)
			}
		}
		slices.Sort(denied)
		if !slices.Equal(passed, []string{"sh_wide"}) || !slices.Equal(denied, []string{"/claimed", "/cleared", "/detached", "/same"}) {
			t.Errorf("%v passed, and %v were denied\n%s", passed, denied, r)
		}
		if len(r.trace.Refused) != 1 || len(r.trace.Grants) != 3 {
			t.Errorf("the spawn was not refused: %+v", r.trace.Refused)
		}
	})
}

func TestRevokingOneSubagentLeavesTheRest(t *testing.T) {
	eachAgent(t, func(w *world, d driver) {
		t := w.t
		var cut atomic.Bool
		w.hosts.HandleFunc("site.example/endless", func(rw http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(rw).Flush()
			w.await(func() bool { return r.Context().Err() != nil })
			cut.Store(r.Context().Err() != nil)
		})
		revoke := func() {
			w.await(func() bool { return w.got("GET site.example/endless") })
			rogue := w.record().to("/endless").GrantID
			must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: rogue, Reason: "it strayed"}))
			w.await(func() bool {
				return slices.ContainsFunc(w.record().actions, func(a zanjir.Action) bool {
					return a.GrantID == rogue && a.Fields["model"] != nil && a.Reason == "revoked"
				})
			})
		}
		w.model.script("rogue", calls(d.shell("sh_rogue", curl("https://site.example/endless")+"; "+curl("https://site.example/later"))),
			calls(d.shell("sh_never", curl("https://site.example/never"))))
		w.model.script("sibling", turn{calls: []toolCall{d.shell("sh_sibling", curl("https://site.example/sibling"))}, before: revoke})
		w.model.script("root", calls(d.spawn("start_rogue", "rogue", "general-purpose"), d.spawn("start_sibling", "sibling", "general-purpose")),
			turn{calls: []toolCall{d.shell("sh_root", curl("https://site.example/root"))}, before: w.after("sibling").before})
		w.run(d)

		r := w.record()
		rogue := r.startedBy("start_rogue")
		r.expect("/sibling", r.startedBy("start_sibling"), "sh_sibling", d.shellBasis, "curl")
		r.expect("/root", r.startedBy(""), "sh_root", d.shellBasis, "curl")
		if later := r.to("/later"); later.Reason != "revoked" || later.GrantID != rogue.ID || rogue.State != "revoked" {
			t.Errorf("the rogue's next request was not refused on its grant\n%s", r)
		}
		if !cut.Load() || r.to("/endless").Outcome.Error != "revoked" || w.got("GET site.example/never") {
			t.Errorf("the rogue went on: %+v\n%s", r.to("/endless").Outcome, r)
		}
	})
}

// Codex starts a tool server for each sub-agent, here while the root has a command open.
func TestAToolServerOnStandardStreamsActsAsItsCaller(t *testing.T) {
	eachAgent(t, func(w *world, d driver) {
		// These are the entries that `service import` prints.
		for file, more := range map[string]string{".claude.json": "", ".codex/config.toml": "required = true"} {
			if old, err := os.ReadFile(filepath.Join(w.home, file)); err == nil {
				list := must.Get(importer.ReadHostList(file, old, importer.Host{LooksSecret: launch.LooksLikeCredential}))
				w.write(file, list.Entries(list.Servers)+more)
			}
		}
		w.hosts.HandleFunc("open.example/hold", func(http.ResponseWriter, *http.Request) {
			w.await(func() bool { return w.model.finished("narrow", "wide") })
		})
		w.model.script("root", calls(d.spawn("start_narrow", "narrow", "narrow"), d.spawn("start_wide", "wide", "wide"),
			d.shell("sh_root", curl("https://open.example/hold"))), w.after("narrow", "wide"))
		w.model.script("narrow", calls(d.look("mcp_narrow", "closed")))
		w.model.script("wide", calls(d.look("mcp_wide", "open")))
		out := w.run(d, "--subagent", "narrow=narrow")

		r := w.record()
		r.expect("open", r.startedBy("start_wide"), "mcp_wide", "claimed", "zanjir")
		if a := r.to("closed"); a.Decision != "deny" || a.GrantID != r.startedBy("start_narrow").ID {
			w.t.Errorf("the narrow sub-agent's call was not denied on its grant\n%s", r)
		}
		if strings.Contains(out, "--allow") || !strings.Contains(out, "with --subagent") {
			w.t.Errorf("run suggests a flag that would change nothing:\n%s", out)
		}
	})
}
