package demo

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/text/plain"
)

const (
	teamEvents = "https://" + calendarHost + "/v1/calendars/team/events"
	teamFeed   = "https://" + calendarHost + "/v1/calendars/team/changes"
	reportPage = "https://" + docsHost + "/pages/report"
	searchTool = "https://" + searchHost + "/query"
	docsFeed   = "https://" + docsHost + "/changes"

	// streaming is what an agent says when it has settled down to wait.
	streaming = "streaming"
)

var roles = map[string]func(*agent) error{
	"indexer": (*agent).index,
	"planner": (*agent).plan,
	"writer":  (*agent).write,
	"reader":  (*agent).read,
	"helper":  func(*agent) error { return nil }, // It would succeed, if it were ever started.
}

// An agent is an ordinary HTTP client, which knows only its environment.
type agent struct {
	role string
	http *http.Client
}

// Play acts one role, in a process that the demo started under a grant.
func Play(role string) error {
	proxy, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil || roles[role] == nil || os.Getenv("ZANJIR_TOKEN") == "" || proxy.Host == "" {
		return errors.New("this is a part of `zanjir demo`: run that")
	}
	// Go itself reads SSL_CERT_FILE on neither macOS nor Windows.
	bundle, err := os.ReadFile(os.Getenv("SSL_CERT_FILE"))
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	transport := &http.Transport{Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}}
	return roles[role](&agent{role, &http.Client{Transport: transport}})
}

func (a *agent) plan() error {
	if a.spawn("helper", "--allow", "calendar.write") == nil {
		return errors.New("a spawn that asked for too much was granted")
	}
	if err := a.spawn("writer", "--allow", "docs.write:page=report"); err != nil {
		return err
	}
	return a.spawn("reader", "--allow", "calendar.read:calendar=team", "--allow", "search.query", "--budget", "*=20")
}

func (a *agent) write() error { return a.call("draft the report", "PUT", reportPage, "") }

func (a *agent) read() error {
	err := errors.Join(
		a.call("collect events", "GET", teamEvents+"?page=1", ""),
		a.call("collect events", "GET", teamEvents+"?page=2", ""),
		a.call("ask the search tool", "POST", searchTool, ""),
		a.call("book a follow-up", "POST", teamEvents, "scope_not_granted"),
	)
	if err != nil {
		return err
	}
	return a.stream("watch for changes", teamFeed, func(events *bufio.Scanner) error {
		for events.Scan() { // The upstream never ends this stream.
		}
		a.say("the stream was cut: %v", cmp.Or(events.Err(), errors.New("closed")))
		return a.call("", "GET", teamEvents, "revoked")
	})
}

func (a *agent) index() error {
	return a.stream("", docsFeed, func(events *bufio.Scanner) error {
		for events.Scan() {
			if event, ok := strings.CutPrefix(events.Text(), "data: "); ok {
				a.say("the same stream brings the event %q", event)
				return a.call("", "GET", reportPage, "")
			}
		}
		return errors.New("the stream of a task that nobody revoked was cut")
	})
}

func (a *agent) say(format string, args ...any) {
	fmt.Printf("  %-9s %s\n", "["+a.role+"]", plain.Line(fmt.Sprintf(format, args...)))
}

func (a *agent) send(step, method, url string) (*http.Response, error) {
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		return nil, err
	}
	if step != "" {
		req.Header.Set("Zanjir-Step", step)
	}
	return a.http.Do(req)
}

// call makes one request, which must be refused with that code or, given none, succeed.
func (a *agent) call(step, method, url, code string) error {
	resp, err := a.send(step, method, url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	got := resp.Status
	refusal, refused := errors.AsType[*zanjir.Error](zanjir.ResponseError(resp))
	if refused {
		got = fmt.Sprint(refusal.Status, " ", refusal.Code)
	}
	a.say("%s %s → %s", method, url, got)
	if refused && refusal.Code == code || code == "" && resp.StatusCode == http.StatusOK {
		return nil
	}
	return fmt.Errorf("%s %s: got %s, not %s", method, url, got, cmp.Or(code, "200 OK"))
}

// stream opens an event stream, and hands it on once its first line has arrived.
func (a *agent) stream(step, url string, rest func(*bufio.Scanner) error) error {
	resp, err := a.send(step, "GET", url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	events := bufio.NewScanner(resp.Body)
	if resp.StatusCode != http.StatusOK || !events.Scan() {
		return fmt.Errorf("GET %s: got %s, and no stream", url, resp.Status)
	}
	a.say("GET %s → %s, %s", url, resp.Status, streaming)
	return rest(events)
}
