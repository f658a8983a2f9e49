package console_test

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/console"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

// each visits every route that needs a session, aimed at the incident.
func (in *incident) each(visit func(method, path string)) {
	fill := strings.NewReplacer("{$}", "", "tasks/{id}", "tasks/"+in.root.TaskID, "actions/{id}", "actions/"+in.action,
		"approvals/{id}", "approvals/"+in.approval, "{name}", "svc:reporting-agent", "{subject}", in.root.TaskID,
		"blocks/{id}", "blocks/"+cmp.Or(in.block, "blk_none"), "/search", "/search?q="+host)
	for _, pattern := range console.Routes() {
		if method, path, ok := strings.Cut(fill.Replace(pattern), " "); ok && path != "/signout" {
			visit(method, path)
		}
	}
}

var aWrite = []string{"reason", "because", "answer", "once", "subject", host}

func (w *world) untouched(in *incident) {
	w.t.Helper()
	ctx := w.t.Context()
	if must.Get(w.Owner.Task(ctx, in.root.TaskID)).State != "open" || len(must.Get(w.Owner.Approvals(ctx, zanjir.ApprovalQuery{})).Approvals) != 1 {
		w.t.Error("the task was revoked, or its approval answered")
	}
}

func TestEveryRouteNeedsASession(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.stranger()
	in.each(func(method, path string) {
		req := v.request(method, path, aWrite...)
		req.Header.Set("Authorization", "Bearer "+w.Owner.Credential)
		p := v.do(req).want(401, "zanjir console", "!weekly report")
		if policy := p.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	})
	w.untouched(in)
	if _, err := w.Owner.As(in.root.Token).ConsoleLink(t.Context(), zanjir.ConsoleLinkRequest{}); err == nil {
		t.Error("an agent's token made a link")
	}
}

func TestAMemberSeesNothingOfAnothersTask(t *testing.T) {
	w := newWorld(t)
	in, bo := w.incident(), w.principal("user:bo", "member")
	w.send(w.open(bo, "a task of my own", "calendar.read"), "", "GET /calendar/mine/events")
	v := w.signIn(bo)
	in.each(func(method, path string) {
		p := v.do(v.request(method, path, aWrite...))
		if strings.Contains(path, in.root.TaskID[4:]) {
			p.want(404)
		} else if strings.Contains(p.HTML, in.root.TaskID[4:]) {
			t.Errorf("%s names the task", path)
		}
		p.want(p.StatusCode, "!weekly report", "!mail.send", "!docs.example.com")
	})
	for _, text := range []string{in.root.TaskID, in.reader.GrantID, in.reader.StepID, in.action, in.approval} {
		v.search(text).want(404)
	}
	v.search("svc:reporting-agent").want(403)
	v.search("docs.example.com").want(200, "No record in your own tasks", "!Similar")
	v.search(host).want(200, "a task of my own", "Revoke task")
	v.get("/").want(200, "Live tasks 1 Allowed 1 Denied 0 Waiting approvals 0")
	v.post("/revoke/user:bo", aWrite...).want(403, "responder")
	w.untouched(in)
}

func TestRolesAreThoseOfTheAPI(t *testing.T) {
	w := newWorld(t)
	in := w.incident()
	in.block = must.Get(w.Owner.Block(t.Context(), zanjir.BlockRequest{Subject: "elsewhere.example", Reason: "odd"})).ID
	auditor := w.signIn(w.principal("user:audit", "auditor"))
	in.each(func(method, path string) {
		if p := auditor.do(auditor.request(method, path, aWrite...)); method == "POST" || strings.HasPrefix(path, "/revoke") {
			p.want(403, "needs the role responder")
		} else {
			p.want(200, "!Revoke", "!Approve once")
		}
	})
	w.untouched(in)
	w.signIn(in.agent).post("/approvals/"+in.approval, aWrite...).want(200, "Approved by svc:reporting-agent")
	responder := w.signIn(w.principal("user:oncall", "responder"))
	responder.get("/revoke/svc:reporting-agent").want(200, "11 live grants in 2 tasks")
	responder.post("/revoke/svc:reporting-agent", aWrite...).want(200, "This principal is revoked")
	responder.get("/tasks/"+in.bystander.TaskID).want(200, "Revoked by user:oncall")
}

func TestWritesComeOnlyFromTheConsolesOwnPages(t *testing.T) {
	w := newWorld(t)
	in, v := w.incident(), w.signIn(w.Owner)
	for _, path := range []string{"/revoke/" + in.root.TaskID, "/approvals/" + in.approval, "/signout", "/signin"} {
		for _, header := range [][2]string{{"Origin", "http://127.0.0.1:1"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site"}} {
			req := v.request("POST", path, aWrite...)
			req.Header.Set(header[0], header[1])
			v.do(req).want(403, "another site")
		}
	}
	v.get("/revoke/" + in.root.TaskID + "?reason=because").want(200)
	v.get("/approvals/" + in.approval + "?answer=once").want(200)
	v.post("/revoke/"+in.root.TaskID, "reason", strings.Repeat("x", 1<<20)).want(400, "1 MiB")
	w.untouched(in)
}

func TestTheConsoleAnswersOnlyToItsOwnNames(t *testing.T) {
	w := newWorld(t, func(o *server.Options) { o.ConsoleURL = "https://zanjir.example/" })
	v, link := w.stranger(), w.link(w.Owner)
	v.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	code, ok := strings.CutPrefix(link, "https://zanjir.example/signin?code=")
	if !ok {
		t.Fatal("the link is", link)
	}
	for name, status := range map[string]int{"other.example": 403, "localhost.other.example": 403, "localhost:7401": 401, "[::1]:7401": 401, "Zanjir.example": 401} {
		req := v.request("POST", "/signin")
		req.Host = name
		v.do(req).want(status)
	}
	req := v.request("POST", "/signin", "code", code)
	req.Host = "zanjir.example"
	if cookie := v.do(req).want(303).Cookies()[0]; !cookie.Secure || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Error("the cookie is", cookie)
	}
}

func TestALinkWorksOnce(t *testing.T) {
	w := newWorld(t)
	link := w.link(w.Owner)
	// A preview spends nothing.
	w.stranger().get(must.Get(url.Parse(link)).RequestURI()).want(200, "works once")
	var signedIn atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		v := w.stranger()
		all.Go(func() {
			if v.use(link).StatusCode == 200 {
				signedIn.Add(1)
			}
		})
	}
	if all.Wait(); signedIn.Load() != 1 {
		t.Errorf("%d browsers signed in", signedIn.Load())
	}
	w.stranger().use(link).want(401, "has been used")

	link = w.link(w.Owner)
	w.Advance(11 * time.Minute)
	w.stranger().use(link).want(401, "10 minutes")
	w.link(w.Owner)
	if kept := must.Get(w.Node.Ledger().Records(t.Context(), "link")); len(kept) != 1 {
		t.Errorf("%d links are stored, want only the current one", len(kept))
	}

	link = must.Get(w.Owner.ConsoleLink(t.Context(), zanjir.ConsoleLinkRequest{Search: host})).URL
	q := must.Get(url.Parse(link)).Query()
	w.stranger().post("/signin", "code", q.Get("code"), "q", q.Get("q")).want(200, host, "No record")
}

func TestASessionEnds(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	revoke := func(name string) { must.Get(w.Owner.Revoke(ctx, zanjir.RevokeRequest{Subject: name, Reason: "left"})) }
	for name, end := range map[string]func(string){
		"user:rotated": func(name string) { must.Get(w.Owner.RotateKey(ctx, name, zanjir.KeyRotation{})) },
		"user:revoked": revoke,
		"user:enabled": func(name string) { revoke(name); must.Get(w.Owner.EnablePrincipal(ctx, name)) },
		"user:demoted": func(name string) { must.Get(w.Owner.SetPrincipal(ctx, name, zanjir.PrincipalChange{Role: "member"})) },
		"user:late":    func(string) { w.Advance(12*time.Hour + time.Second) },
	} {
		c := w.principal(name, "responder")
		v, unused := w.signIn(c), w.link(c)
		end(name)
		v.get("/").want(401)
		w.stranger().use(unused).want(401)
	}

	v := w.signIn(w.principal("user:overlap", "member"))
	must.Get(w.Owner.RotateKey(ctx, "user:overlap", zanjir.KeyRotation{Overlap: "1h"}))
	v.get("/").want(200)
	w.Advance(61 * time.Minute)
	v.get("/").want(401, "rotated")

	v = w.signIn(w.Owner)
	w.Restart()
	v.url = w.Node.ConsoleURL()
	v.get("/").want(200)
	address := must.Get(url.Parse(v.url))
	copied := v.http.Jar.Cookies(address)
	v.post("/signout").want(401)
	v.http.Jar.SetCookies(address, copied)
	v.get("/").want(401, "session has ended")
}

func TestLinksAndSessionsHoldOnEveryNode(t *testing.T) {
	w := newWorld(t, servertest.OnPostgres(t))
	other := &world{Server: w.Join(), t: t}
	in, v := w.incident(), other.stranger()
	link := w.link(in.agent)
	v.use(link).want(200, "weekly report")
	w.stranger().use(link).want(401, "has been used")
	v.search(host).want(200, "2 allowed 1 denied")
	v.get("/tasks/"+in.root.TaskID).want(200, "denied: scope_not_granted")
	v.url = w.Node.ConsoleURL()
	v.get("/").want(200, "Allowed 10 Denied 3")
	must.Get(other.Owner.RotateKey(t.Context(), "svc:reporting-agent", zanjir.KeyRotation{}))
	v.get("/").want(401, "rotated")
}
