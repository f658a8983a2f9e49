package console_test

import (
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const services = `
services:
  calendar:
    url: https://external.example.gov/v1
    upstream: %[1]s
    credential: {bearer: "secret:office-token"}
    routes:
      - {match: "GET /{calendar}/events", scope: calendar.read}
      - {match: "POST /{calendar}/events", scope: calendar.write, fields: {attendee: query.attendee}}
  docs:
    url: https://docs.example.com
    upstream: %[1]s
    routes:
      - {match: "GET /{page}", scope: docs.read}
      - {match: "PUT /{page}", scope: docs.write}
  mail:
    url: https://mail.example.com:8443
    upstream: %[1]s
    routes:
      - {match: "POST /send", scope: mail.send, fields: {to: query.to}}
approval_wait: 0s
`

const host = "external.example.gov"

// A world is the real server with one upstream.
type world struct {
	*servertest.Server
	t testing.TB
	// attribution is the last one that the upstream received.
	attribution atomic.Value
}

func newWorld(t testing.TB, adjust ...func(*server.Options)) *world {
	w := &world{t: t}
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		w.attribution.Store(r.Header.Get("Zanjir-Attribution"))
	}))
	t.Cleanup(upstream.Close)
	w.Server = servertest.New(t, fmt.Sprintf(services, upstream.URL), adjust...)
	must.Get(w.Owner.SetSecret(t.Context(), "office-token", "not-a-real-credential"))
	return w
}

// must panics, so that it can wrap a call. The stack names the line.

func (w *world) principal(name, role string) *zanjir.Client {
	return w.Owner.As(must.Get(w.Owner.AddPrincipal(w.t.Context(), zanjir.PrincipalRequest{Name: name, Role: role, Allow: []string{"calendar.*", "docs.*", "mail.*"}})).Key)
}

func (w *world) open(c *zanjir.Client, purpose string, allow ...string) *zanjir.Issued {
	return must.Get(c.OpenTask(w.t.Context(), zanjir.TaskRequest{Purpose: purpose, Terms: zanjir.Terms{Actor: "planner", Allow: allow}}))
}

// send makes the request "METHOD /SERVICE/PATH" in a step, and returns its refusal or an empty one.
func (w *world) send(g *zanjir.Issued, step, request string) zanjir.Error {
	method, path, _ := strings.Cut(request, " ")
	req := must.Get(http.NewRequest(method, w.URL+"/s"+path, nil))
	if req.Header.Set("Zanjir-Token", g.Token); step != "" {
		req.Header.Set("Zanjir-Step", step)
	}
	resp := must.Get(w.Owner.HTTP.Do(req))
	defer resp.Body.Close()
	if refused, ok := errors.AsType[*zanjir.Error](zanjir.ResponseError(resp)); ok {
		return *refused
	}
	return zanjir.Error{ActionID: resp.Header.Get("Zanjir-Action")}
}

// An incident is a task with one of everything, and another of the same principal.
type incident struct {
	agent                                    *zanjir.Client
	root, reader, writer, fetcher, bystander *zanjir.Issued
	action, approval, block                  string
}

func (w *world) incident() *incident {
	ctx := w.t.Context()
	in := &incident{agent: w.principal("svc:reporting-agent", "member")}
	in.bystander = w.open(in.agent, "keep the search index fresh", "docs.read")
	w.send(in.bystander, "", "GET /docs/index")
	in.root = must.Get(in.agent.OpenTask(ctx, zanjir.TaskRequest{Purpose: "weekly report", Labels: map[string]string{"team": "ops"}, Terms: zanjir.Terms{
		Actor: "planner", Allow: []string{"calendar.read", "docs.*"}, Ask: []string{"mail.send"},
	}}))
	planner := w.Owner.As(in.root.Token)
	_, _ = planner.Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "helper", Allow: []string{"calendar.write"}}})
	in.writer = w.Spawn(in.root, "writer", "docs.write:page=report", "docs.write:page=minutes")
	w.send(in.writer, "draft the report", "PUT /docs/report")
	for i := range 6 {
		in.fetcher = w.Spawn(in.root, fmt.Sprint("fetcher-", i+1), fmt.Sprint("docs.read:page=week-", i+1))
		w.send(in.fetcher, "", fmt.Sprint("GET /docs/week-", i+1))
	}
	retrier := must.Get(planner.Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "retrier"}, FullAuthority: "it repeats failed calls"}))
	in.approval = w.send(retrier, "", "POST /mail/send?to=board@acme.example").ApprovalID
	in.reader = w.Spawn(retrier, "reader", "calendar.read:calendar=team")
	w.send(in.reader, "collect events", "GET /calendar/team/events")
	in.action = w.send(in.reader, "collect events", "GET /calendar/team/events").ActionID
	w.send(in.reader, "book a follow-up", "POST /calendar/team/events")
	return in
}

// A visitor is a browser without script.
type visitor struct {
	t    testing.TB
	url  string
	http *http.Client
}

type page struct {
	*http.Response
	t testing.TB
	// Text is what the page says, without its markup.
	HTML, Text string
}

func (w *world) stranger() *visitor {
	transport := &http.Transport{}
	w.t.Cleanup(transport.CloseIdleConnections)
	return &visitor{w.t, w.Node.ConsoleURL(), &http.Client{Transport: transport, Jar: must.Get(cookiejar.New(nil))}}
}

func (w *world) link(c *zanjir.Client) string {
	return must.Get(c.ConsoleLink(w.t.Context(), zanjir.ConsoleLinkRequest{})).URL
}

func (v *visitor) use(link string) *page {
	return v.post("/signin", "code", must.Get(url.Parse(link)).Query().Get("code"))
}

func (w *world) signIn(c *zanjir.Client) *visitor {
	w.t.Helper()
	v := w.stranger()
	v.use(w.link(c)).want(200, "Overview")
	return v
}

func (v *visitor) request(method, path string, form ...string) *http.Request {
	values := url.Values{}
	for i := 0; i < len(form); i += 2 {
		values.Set(form[i], form[i+1])
	}
	req := must.Get(http.NewRequest(method, v.url+path, strings.NewReader(values.Encode())))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req
}

var tag = regexp.MustCompile(`<[^>]*>`)

func (v *visitor) do(req *http.Request) *page {
	resp := must.Get(v.http.Do(req))
	defer resp.Body.Close()
	body := string(must.Get(io.ReadAll(resp.Body)))
	return &page{resp, v.t, body, strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(body, " "))), " ")}
}

func (v *visitor) get(path string) *page { return v.do(v.request("GET", path)) }

func (v *visitor) post(path string, form ...string) *page {
	return v.do(v.request("POST", path, form...))
}

func (v *visitor) search(text string) *page { return v.get("/search?q=" + url.QueryEscape(text)) }

// want checks the status, and that the page says each thing or, after a "!", does not.
func (p *page) want(status int, says ...string) *page {
	p.t.Helper()
	if p.StatusCode != status {
		p.t.Fatalf("%s: status %d, want %d: %.1500s", p.Request.URL, p.StatusCode, status, p.Text)
	}
	for _, text := range says {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(p.Text, text) == absent {
			p.t.Errorf("%s: saying %q is %v: %.3000s", p.Request.URL, text, absent, p.Text)
		}
	}
	return p
}

// part returns the section with an id.
func (p *page) part(id string) *page {
	p.t.Helper()
	_, rest, ok := strings.Cut(p.HTML, `<section id="`+id+`"`)
	if !ok {
		p.t.Fatalf("%s has no section %s: %.1500s", p.Request.URL, id, p.Text)
	}
	body, _, _ := strings.Cut("<"+rest, "</section>")
	return &page{p.Response, p.t, body, strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(body, " "))), " ")}
}

// href returns the address of the first link that says something.
func (p *page) href(says string) string {
	p.t.Helper()
	for _, m := range regexp.MustCompile(`(?s)<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>`).FindAllStringSubmatch(p.HTML, -1) {
		if strings.Contains(tag.ReplaceAllString(m[2], " "), says) {
			return html.UnescapeString(m[1])
		}
	}
	p.t.Fatalf("%s has no link %q: %.1500s", p.Request.URL, says, p.Text)
	return ""
}
