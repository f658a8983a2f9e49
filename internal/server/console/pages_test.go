package console_test

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
)

func TestOneBoxTakesEverything(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	header, task := w.attribution.Load().(string), "/tasks/"+in.root.TaskID
	pseudonym := must.Get(w.Owner.Principals(t.Context())).Principals[0].Pseudonym
	for text, want := range map[string]string{
		"\ufeff " + in.root.TaskID + "\r\n": task, in.reader.GrantID: task + "?at=" + in.reader.GrantID, in.reader.StepID: task + "?at=" + in.reader.StepID,
		in.approval: "/approvals/" + in.approval, "svc:reporting-agent": "/principals/svc:reporting-agent", pseudonym: "/principals/svc:reporting-agent",
		header: "/actions/" + in.action, "GET / HTTP/1.1 Zanjir-Attribution: " + header + " Accept: */*": "/actions/" + in.action,
		fmt.Sprintf(`{"zanjir_attribution": %q}`, header): "/actions/" + in.action,
	} {
		if got := v.search(text).want(200).Request.URL.RequestURI(); got != want {
			t.Errorf("%q leads to %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{
		host, "EXTERNAL.example.gov.", host + ":443", "https://" + host + "/v1/team?page=2", "hxxps://external[.]example[.]gov/v1",
		"HXXPS[://]external[dot]example[dot]gov", "“" + host + "”", "(" + host + "),", host + ";", "‘https://" + host + "/v1’",
	} {
		p := v.search(text).want(200, "weekly report", "2 allowed 1 denied", "office-token", "retrier full authority", "!search index")
		v.get(p.href("Show the path")).want(200, "path to the target")
	}
	v.get(v.search("https://"+host+"/v1/board").want(200, "No record").href("Search the whole host")).want(200, "weekly report")
	v.search("reporting-agent").want(200, "No record", "read as a host", "!Search the whole host")
	v.search("mail.example.com").want(200, "weekly report", "mail.example.com:8443 mail.send 1 denied")
	v.search("*.example.com").want(200, "weekly report", "search index", "mail.example.com:8443", "!"+host)
	v.search("mail.example.com:25").want(200, "No record", "Only that port", "Similar hosts, seen lately mail.example.com:8443")
	v.search("https://elsewhere.example/"+in.bystander.TaskID).want(200, "No record")
	v.search("GET /"+in.bystander.GrantID+" HTTP/1.1 Zanjir-Attribution: "+header).want(400, "several tasks")
	v.search("user:nobody").want(404, "no principal")
	v.search("tsk_abc").want(404, "not a whole id")
	v.search("weekly report").want(400, "is not a host")
	if p := v.search(in.root.Token).want(400, "a key or a token"); strings.Contains(p.HTML, in.root.Token) {
		t.Error("the page repeats a token")
	}
}

// listed returns the ids of one kind on a page, and on those that its link to the next leads to.
func (v *visitor) listed(p *page, prefix, next string) (ids []string) {
	for ; ; p = v.get(p.href(next)) {
		for _, m := range regexp.MustCompile(` id="(`+prefix+`\w+)"`).FindAllStringSubmatch(p.HTML, -1) {
			ids = append(ids, m[1])
		}
		if !strings.Contains(p.Text, next) {
			return ids
		}
	}
}

func TestSearchListsTasksLatestFirstAcrossPages(t *testing.T) {
	w := newWorld(t)
	var want []string
	long := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "long", Terms: zanjir.Terms{Allow: []string{"docs.read"}, TTL: "100h"}}))
	for i := range 23 {
		root := w.open(w.Owner, fmt.Sprint("job ", i), "docs.read")
		w.send(root, "", "GET /docs/a")
		w.send(long, "", "GET /docs/a")
		w.Advance(time.Duration(i%3*i) * 5 * time.Minute)
		want = append(want, root.TaskID)
	}
	want = append(want, long.TaskID)
	slices.Reverse(want)
	v := w.signIn(w.Owner)
	if got := v.listed(v.search("docs.example.com"), "tsk_", "Earlier tasks"); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestTheTaskPage(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	task := "/tasks/" + in.root.TaskID
	p := v.get(task).want(200, "retrier is waiting for an approval")
	p.part("graph").want(200, "helper spawn refused", "retrier full authority", "because it repeats failed calls",
		"gave up calendar.read, docs.read, mail.send, part of docs.write", "fetcher-1 and 5 like it 6 allowed", "!fetcher-2", "book a follow-up 1 denied")
	p.part("grant").want(200, "docs.read 6 actions", "mail.send must ask never used", "calendar.write not granted 1 denied")
	v.get(p.href("and 5 like it")).part("graph").want(200, "fetcher-2", "fetcher-6", "!writer", "Show the whole task")
	v.get(p.href("writer")).part("grant").want(200, "docs.write:page=report 1 action docs.write:page=minutes never used")

	for filter, says := range map[string][]string{
		"":                         {"Opened for planner", "tried to spawn helper", "PUT docs.example.com /report writer docs.write 200"},
		"decision=deny":            {"denied: scope_not_granted", "tried to spawn", "!PUT", "!Opened"},
		"decision=allow":           {"PUT", "!denied:"},
		"scope=docs.*":             {"PUT", "week-6", "!POST"},
		"target=" + host:           {"POST", "!PUT"},
		"at=" + in.writer.GrantID:  {"PUT", "!GET"},
		"target=elsewhere.example": {"Nothing matches"},
		"target=" + url.QueryEscape("https://docs.example.com/week-2"): {"week-2", "!week-3"},
	} {
		v.get(task+"?"+filter).part("timeline").want(200, says...)
	}
	v.get(task + "?at=" + in.bystander.GrantID).want(404)
	v.get(task + "?decision=maybe").want(400)
	v.get(task + "?page=-1&hosts=2147483647&before=x&open=" + in.root.StepID).want(200)
}

func TestTheTimelinePagesThroughEveryAction(t *testing.T) {
	w := newWorld(t)
	root := w.open(w.Owner, "many", "docs.read")
	var want []string
	for i := range 120 {
		want = append(want, w.send(root, "", fmt.Sprint("GET /docs/", i)).ActionID)
	}
	slices.Reverse(want)
	v := w.signIn(w.Owner)
	if got := v.listed(v.get("/tasks/"+root.TaskID), "act_", "Older"); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestRevokeSaysWhatItWillDoAndWhetherItDid(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	path := "/revoke/" + in.writer.GrantID
	p := v.get(path)
	p.part("stops").want(200, "1 live grant", "writer", "!planner")
	p.part("leaves").want(200, "planner", "fetcher-1 and 5 like it", "keep the search index fresh", "!writer", "!weekly report")
	v.post(path, "reason", " ").want(400, "Reason is required", "Revoke now")
	for _, fault := range []ledgertest.Fault{ledgertest.Lost, ledgertest.Down} {
		w.Faults.Set(fault)
		v.post(path, "reason", "overwrote").want(503, "NOT recorded", "!is stopped")
	}
	w.Faults.Set(ledgertest.None)
	w.untouched(in)
	v.post(path, "reason", "overwrote").want(200, "writer is stopped", "Revoke task")
	v.get(path).want(200, "ended already", "!Revoke now")
}

func TestAnAnswerThatFailsSaysWhy(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	path := "/approvals/" + in.approval
	v.post(path).want(400, "no answer")
	v.post(path, "answer", "grant").want(400, "Name the permission")
	v.post(path, "answer", "grant", "permission", "calendar.write").want(403, "Approve once")
	w.untouched(in)
	v.post(path, "answer", "refuse").want(200, "Refused by")
	v.post(path, "answer", "once").want(409, "Refused by", "!Approve once")
}

func TestTheOverview(t *testing.T) {
	w := newWorld(t)
	v := w.signIn(w.Owner)
	v.get("/").want(200, "No task is running", "No new host")
	w.send(w.open(w.Owner, "expired by now", "docs.read"), "", "GET /docs/a")
	w.Advance(2 * time.Hour)
	w.incident()
	p := v.get("/").want(200, "Live tasks 2 Allowed 10 Denied 3 Waiting approvals 1", "denials include 1 that", "retrier asks for mail.send", "!expired by now")
	p.part("new").want(200, host+" first seen just now last just now 1 task 2 reads 1 denied", "!docs.example.com")
	v.get("/?span=24h").want(200, "Allowed 11").part("new").want(200, "docs.example.com first seen 2 hours ago")
}

func TestAnAddressIsTakenAsWrittenBeforeItIsTakenAsDefanged(t *testing.T) {
	w := newWorld(t)
	w.send(w.open(w.Owner, "odd pages", "docs.read"), "", "GET /docs/hxxps(.)x")
	v := w.signIn(w.Owner)
	for _, text := range []string{"https://docs.example.com/hxxps(.)x", "docs[.]example[.]com"} {
		v.search(text).want(200, "odd pages")
		if chains := must.Get(w.Owner.Why(t.Context(), zanjir.WhyQuery{Target: text})).Chains; len(chains) != 1 {
			t.Errorf("why %s finds %d chains", text, len(chains))
		}
	}
}

func TestLaterAttemptsAreThoseAfterThisRevocation(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	v.post("/revoke/"+in.writer.GrantID, "reason", "first")
	w.send(in.writer, "", "PUT /docs/report")
	w.send(in.writer, "", "PUT /docs/report")
	task := "/tasks/" + in.root.TaskID
	v.post("/revoke/"+in.root.TaskID, "reason", "second").want(200, "No attempt since")
	w.send(in.reader, "", "GET /calendar/team/events")
	v.get(task).want(200, "“ second ” 1 later attempt denied")
	w.send(in.writer, "", "PUT /docs/report")
	v.get(task).want(200, "“ second ” 2 later attempts denied")
	v.get(task+"?at="+in.writer.GrantID).want(200, "“ first ” 3 later attempts denied")
}

func TestTheTaskPageShowsWhatWaitsAndWhatWasApproved(t *testing.T) {
	w := newWorld(t)
	root := must.Get(w.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "invite", Terms: zanjir.Terms{Actor: "mailer", Ask: []string{"mail.send"}}}))
	var last string
	for i := range 6 {
		last = w.send(root, "", fmt.Sprint("POST /mail/send?to=", i)).ApprovalID
	}
	v := w.signIn(w.Owner)
	v.post("/approvals/"+last, "answer", "once")
	w.send(root, "", "POST /mail/send?to=5")
	v.get("/tasks/"+root.TaskID).want(200, "2 more approvals waiting").part("timeline").want(200, "mail.send approved 200")
	v.get("/revoke/"+root.TaskID).part("stops").want(200, "mailer must ask mail.send")
}
