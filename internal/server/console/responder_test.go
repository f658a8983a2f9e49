package console_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
)

func TestARequestLeadsToItsToolCallAndItsModelCall(t *testing.T) {
	w := newWorld(t)
	run := w.AppendCodingRun(200, 300)
	v := w.signIn(w.Owner)
	p := v.get("/actions/"+run.Push).want(200, "Program git", "general-purpose sub-agent", "publisher sub-agent",
		"tokens at least 2,500 in, an unknown number out", "asked for by the model call "+run.Asked)
	v.get(p.href(run.Asked)).want(200, "POST model.example", "Tokens at least 2,500 in")
	v.get("/actions/"+run.Unplaced).want(200, "Unplaced.", "It may have been "+run.Pusher)

	p = v.get("/tasks/" + run.Task)
	p.part("graph").want(200, "Bash and 299 like it", "Explore and 199 like it", "tokens 200,000 in, 2,000 out",
		"wrote 1 time, to git.example", "unplaced 1 request")
	if rows := strings.Count(p.HTML, `class="node`); rows > 40 {
		t.Errorf("%d rows are drawn", rows)
	}
	for _, name := range []string{"publisher", "pusher", "Publisher."} {
		v.search(name).part("grant").want(200, run.Pusher, "Revoke grant")
	}
	v.search("Explore").want(200, "Actors and tool calls")
}

func TestAWriterIsNeverShownAsAReader(t *testing.T) {
	w := newWorld(t)
	root := w.open(w.Owner, "edit", "docs.*", "calendar.read")
	for i := range 6 {
		worker := w.Spawn(root, fmt.Sprint("worker-", i+1), "docs.*")
		w.send(worker, "", "GET /docs/a")
		if i == 1 {
			w.send(worker, "", "PUT /docs/a")
		}
	}
	v := w.signIn(w.Owner)
	for _, p := range []*page{v.search("docs.example.com"), v.get("/revoke/" + root.TaskID).part("stops")} {
		if !regexp.MustCompile(`worker-2 .*write.* worker-1 and 4 like it`).MatchString(p.Text) {
			t.Errorf("the writer does not come first, and apart: %s", p.Text)
		}
	}
}

func TestEachStepNamesItsOwnCredential(t *testing.T) {
	w := newWorld(t)
	root := w.open(w.Owner, "two keys", "docs.read")
	must.Do(t, w.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(to *ledger.Writer) error {
		for i, credential := range []string{"low", "low", "high", "low", "low"} {
			must.Do(t, to.Add(&task.StepDeclared{Grant: task.Root, Parent: task.Root, Name: fmt.Sprint("step-", i)}))
			must.Do(t, to.Add(&task.Action{
				Grant: task.Root, Step: to.State.Head.Seq, Target: "docs.example.com", Scope: "docs.read", Method: "GET", Credential: credential,
			}))
		}
		return nil
	}))
	v := w.signIn(w.Owner)
	v.search("docs.example.com").want(200, "step-2 docs.read 1 allowed credential high", "and 3 like it docs.read 4 allowed credential low")
	v.get("/tasks/"+root.TaskID).part("graph").want(200, "step-2 1 allowed credential high")
	v.search("secret:high").want(200, "used the credential high", "step-2", "!step-0")
}

func TestAPrincipalWithASlashIsRevoked(t *testing.T) {
	w := newWorld(t)
	root := w.open(w.principal("k8s:agents/crawler", "member"), "crawl", "docs.read")
	v := w.signIn(w.Owner)
	ask := v.get(v.search("k8s:agents/crawler").href("Revoke principal")).want(200, "1 live grant")
	action := regexp.MustCompile(`action="(/revoke/[^"]*)"`).FindStringSubmatch(ask.HTML)[1]
	v.post(action, "reason", "crawls too much").want(200, "This principal is revoked")
	if got := w.send(root, "", "GET /docs/a").Code; got != "revoked" {
		t.Errorf("its task got %q", got)
	}
}

func TestWhatPeoplePasteIsFound(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	events := "https://" + host + "/v1/team/events"
	for _, text := range []string{
		in.root.TaskID + ".", in.action + ".", events + ".", "GET " + events, "GET " + events + " HTTP/1.1", "Host: " + host,
		w.Node.ConsoleURL() + "/tasks/" + in.root.TaskID + "?at=" + in.reader.GrantID, "retrier", "office-token",
	} {
		v.search(text).want(200, "weekly report", "!No record")
	}
	v.search(events+"?x=1").want(200, "query was not compared")
}

func TestTheOverviewLeadsToListsThatAgreeWithIt(t *testing.T) {
	w := newWorld(t)
	root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "long", Terms: zanjir.Terms{Allow: []string{"docs.read"}, TTL: "2d"}}))
	w.send(root, "", "GET /docs/before")
	w.Advance(5 * time.Minute)
	// This lies within the span's first bar.
	w.send(root, "", "GET /docs/early")
	w.Advance(24*time.Hour - 2*time.Minute)
	for range 60 {
		w.send(root, "", "GET /docs/late")
	}
	w.send(root, "", "PUT /docs/late")
	v := w.signIn(w.Owner)
	p := v.get("/?span=24h").want(200, "Allowed 61 Denied 1")
	if got := v.listed(v.get(p.href("Allowed")), "act_", "Older"); len(got) != 61 {
		t.Errorf("%d allowed actions are listed", len(got))
	}
	v.get(p.href("Denied")).want(200, "PUT docs.example.com /late", "!GET")
	v.get(p.href("1 allowed, 0 denied")).want(200, "/early", "!/late", "!/before")
	v.get("/hosts").want(200, "docs.example.com", "61 reads 1 denied")
	v.get("/hosts?new=1").want(200, "No host in that span")
}

func TestMistakesAreAnsweredInPlace(t *testing.T) {
	w := newWorld(t)
	v := w.signIn(w.Owner)
	v.get("/tasks").want(200, "No task yet", "zanjir run")
	v.get("/tasks?state=opne").want(400, "open or revoked", "Show all tasks")
	in := w.incident()
	v.get("/tasks/"+in.root.TaskID+"?target="+url.QueryEscape("not a host")).want(400, "is not a host", "Delegation", "Timeline")
	v.get("/actions?since=soon").want(400, "is not a time", "Filter")
	v.get("/actions?since=2999-01-01").want(400, "in the future")
	v.get("/actions?scope=calender.read").want(200, "the nearest is calendar.read")
	link := w.link(in.agent)
	w.stranger().use(link)
	v.use(link).want(200, "That link was not used", "still signed in as user:")
}

func TestLaterAttemptsAgreeWithTheTimeline(t *testing.T) {
	w := newWorld(t)
	root := w.open(w.Owner, "stubborn", "docs.read")
	must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: root.TaskID, Reason: "stop"}))
	must.Do(t, w.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(to *ledger.Writer) error {
		must.Do(t, to.Add(&task.Action{Grant: task.Root, Step: task.Root, Target: "docs.example.com", Method: "GET", Reason: "no_route"}))
		return to.Add(&task.Unlisted{Grant: task.Root, Count: 40})
	}))
	w.send(root, "", "GET /docs/a")
	p := w.signIn(w.Owner).get("/tasks/"+root.TaskID).want(200, "42 later attempts denied")
	p.part("timeline").want(200, "denied: revoked", "denied: no_route", "40 more denied, too fast to list")
}

func TestInTheBrowserOneOf200IsLitAndInView(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	run := w.AppendCodingRun(200, 300)
	b := w.chromium()
	b.visit("/search?q=" + url.QueryEscape("https://wiki.example/page/137"))
	b.picture("subagents-search")
	b.click("a", "Show the path")
	b.sees(".lit > .node", "a137")
	if lit := b.text(`[...document.querySelectorAll(".tree .lit > .node b")].slice(1).map(e => e.textContent).join()`); lit != "planner,Agent,Explore,WebFetch" {
		t.Errorf("the lit path is %s", lit)
	}
	b.until(`(r => r.top >= 0 && r.bottom <= innerHeight + 1)(document.querySelector(".tree .lit:not(:has(.lit)) > .node").getBoundingClientRect())`)
	b.laidOut()
	b.picture("subagents")

	b.visit("/tasks/" + run.Task + "?effect=write")
	b.sees(".lit > .node", "publisher")
	b.screen(390, 800, "light")
	b.laidOut()
	b.picture("subagents-phone")
	if cut := b.text(`[...document.querySelectorAll("h1, .tree .line, .tree .head")].find(e => e.scrollHeight > e.clientHeight + 2)?.textContent ?? ""`); cut != "" {
		t.Errorf("this is cut off: %s", cut)
	}
}

func TestInTheBrowserAPageSaysWhenItIsNotLive(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in, b := w.incident(), w.chromium()
	b.visit("/tasks/" + in.root.TaskID)

	// The filter is a few keys from the top of the page, and a mistake in it is answered there.
	b.types(kb.Tab + kb.Tab + kb.Tab + kb.Enter)
	b.until(`document.activeElement.id == "target"`)
	// Keys that are sent in the instant after such a jump can be lost, so the form is filled in one step.
	b.text(`(field => { field.value = "not a host"; field.form.requestSubmit() })(document.getElementById("target")), ""`)
	b.sees("#timeline [role=alert]", "is not a host")
	b.text(`history.back(), ""`)
	b.until(`!document.querySelector("#timeline [role=alert]")`)

	b.click(".node", "writer")
	b.sees("#grant", in.writer.GrantID)
	b.types(kb.Tab + kb.Enter)
	b.until(`document.activeElement.id == "grant"`)
	b.types(kb.Tab)
	b.sees(":focus", "Revoke grant")

	b.text(`getSelection().selectAllChildren(document.querySelector("h1")), ""`)
	b.sees("#live", "Paused while text is selected")
	must.Do(t, w.Node.Close())
	b.sees("#live", "Out of date")
	b.sees("#frozen:not([hidden])", "The server does not answer")
}

func TestFromAHostToBlockedAndOneSubagentRevokedInSixClicks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in, b := w.incident(), w.chromium()
	b.until(`document.activeElement.id == "q"`)
	b.types(host + kb.Enter)
	b.click("a", "Block host")
	b.sees("#holds", "would have denied 2 actions")
	b.laidOut()
	b.picture("block")
	b.until(`document.activeElement.id == "reason"`)
	b.types("they asked")
	b.click("button", "Block now")
	b.sees(".notice", "requests to "+host+" on every port")
	b.click("a", "Revoke this grant")
	b.sees("#stops", "reader")
	b.until(`document.activeElement.id == "reason"`)
	b.types("it went there")
	b.click("button", "Revoke now")
	b.sees("#revoked", "reader is stopped")
	b.sees(".notice", "they asked")
	if b.clicks > 6 || w.send(in.root, "", "GET /calendar/team/events").Code != "blocked" || w.send(in.writer, "", "PUT /docs/report").Code != "" {
		t.Errorf("after %d clicks, the host is not blocked, or another is", b.clicks)
	}
}

func TestABlockShowsOnThePagesThatItConcerns(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	v.get("/block?subject=https://"+host+"/v1").want(400, "write "+host)
	v.post("/block", "subject", "*.gov", "reason", "they asked", "for", "soon").want(400, "length of time", "Block now")
	p := v.post("/block", "subject", "*.example.gov", "reason", "they asked").want(200, "until lifted")
	for _, path := range []string{"/", "/tasks", "/hosts", "/actions", "/tasks/" + in.root.TaskID, "/actions/" + in.action, "/search?q=" + host} {
		v.get(path).want(200, "Blocked: requests to example.gov and all hosts under it")
	}
	for _, path := range []string{"/tasks/" + in.bystander.TaskID, "/search?q=docs.example.com"} {
		v.get(path).want(200, "!Blocked:")
	}
	lift := regexp.MustCompile(`action="(/blocks/[^"]*)"`).FindStringSubmatch(p.HTML)[1]
	w.signIn(in.agent).post(lift).want(403)
	v.post(lift).want(200, "No block is in force")
}
