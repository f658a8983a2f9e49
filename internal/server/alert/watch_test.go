package alert_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/alert"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

type received struct {
	Type, Text string
	Data       alert.Fired
}

// An inbox is a receiver of webhooks, which answers 503 while it is down.
type inbox struct {
	url     string
	down    atomic.Bool
	refused atomic.Int32

	mu  sync.Mutex
	got []received
}

func newInbox(t *testing.T) *inbox {
	in := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var one received
		if in.down.Load() || json.NewDecoder(r.Body).Decode(&one) != nil {
			in.refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.got = append(in.got, one)
	}))
	t.Cleanup(server.Close)
	in.url = server.URL
	return in
}

// await returns all that has come, once that is at least n.
func (in *inbox) await(t *testing.T, n int) (all []received) {
	t.Helper()
	must.Settle(t, 2*time.Minute, func() string {
		in.mu.Lock()
		defer in.mu.Unlock()
		all = append([]received{}, in.got...)
		if len(all) < n {
			return fmt.Sprintf("%d alerts came, of %d", len(all), n)
		}
		return ""
	})
	return all
}

func TestANewHostIsAnnouncedOnceOnThreeNodes(t *testing.T) {
	t.Parallel()
	in := newInbox(t)
	first := servertest.New(t, servertest.Upstream(t, nil)+`alerts: [{when: new_host, url: "secret:hook"}]`, servertest.OnPostgres(t))
	must.Get(first.Owner.SetSecret(t.Context(), "hook", in.url+"\n"))
	nodes := []*servertest.Server{first, first.Join(), first.Join()}
	for _, node := range nodes {
		node.Get(node.Open("a.read").Token, "a/x")
	}
	in.await(t, 1)
	// Whatever else the first host set off would come before this one's.
	first.Get(first.Open("a.read").Token, "b/x")
	all := in.await(t, 2)
	if len(all) != 2 || all[0].Data.Target != "a.test" || all[1].Data.Target != "b.test" || all[1].Data.Reason != "scope_not_granted" {
		t.Errorf("got %+v", all)
	}
}

func TestABurstOfDenialsStopsItsTaskOnceEvenIfTheReceiverIsDown(t *testing.T) {
	for then, reason := range map[string]string{"block": "blocked", "revoke": "revoked"} {
		t.Run(then, func(t *testing.T) {
			t.Parallel()
			in := newInbox(t)
			in.down.Store(true)
			rule := fmt.Sprintf(`alerts: [{when: denials, count: 5, within: 10m, then: %s, url: "%s"}]`, then, in.url)
			s := servertest.New(t, servertest.Upstream(t, nil)+rule)
			open := func() *zanjir.Issued { return s.Spawn(s.Open("a.read", "b.read"), "crawler", "a.read") }
			deny := func(g *zanjir.Issued, n int) {
				for range n {
					s.Get(g.Token, "b/x")
				}
			}
			slow := open()
			deny(slow, 3)
			s.Advance(11 * time.Minute)
			deny(slow, 4)
			noisy := open()
			deny(noisy, 3)
			s.Restart()
			deny(noisy, 9)

			must.Eventually(t, "a failed delivery", func() bool { return in.refused.Load() > 0 })
			verdict := must.Get(s.Owner.As(noisy.Token).Check(t.Context(), zanjir.CheckRequest{Method: "GET", URL: "https://a.test/x"}))
			if verdict.Reason != reason || !strings.Contains(verdict.Detail, "alert:denials") || s.Get(slow.Token, "a/x") != 200 {
				t.Errorf("the noisy task gets %+v, or the slow one was stopped", verdict)
			}
			s.Restart()
			in.down.Store(false)
			s.Advance(3 * time.Minute)
			got := in.await(t, 1)[0]
			if got.Type != "alert.denials" || got.Data.GrantID != noisy.GrantID || !strings.Contains(got.Text, "`planner` → `crawler`") ||
				!strings.Contains(got.Text, "/tasks/"+noisy.TaskID) {
				t.Errorf("got %+v", got)
			}
			last := open()
			deny(last, 5)
			if all := in.await(t, 2); len(all) != 2 || all[1].Data.TaskID != last.TaskID {
				t.Errorf("got %+v", all)
			}
		})
	}
}

func TestAnAgentsTextStaysTextInSlack(t *testing.T) {
	t.Parallel()
	const hostile = "` <!channel> @here <https://evil.example|x> *bold* www.evil.example\n> &"
	in := newInbox(t)
	s := servertest.New(t, servertest.Upstream(t, nil)+fmt.Sprintf(`
alerts: [{when: new_host, url: "%s"}]
approval_wait: 0s
approval_webhook: {url: "secret:hook"}`, in.url))
	must.Get(s.Owner.SetSecret(t.Context(), "hook", in.url))
	terms := zanjir.Terms{Actor: strings.ReplaceAll(hostile, "\n", ""), Ask: []string{"a.read"}}
	s.Get(must.Get(s.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: terms.Actor, Terms: terms})).Token, "a/x")
	for _, got := range in.await(t, 2) {
		text := regexp.MustCompile(`<http://[\w.-]+:\d+/[^|]*\|[\w ]+>$`).ReplaceAllString(got.Text, "")
		outside := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(text, "")
		if text == got.Text || !strings.Contains(text, "bold") || strings.Contains(outside, "bold") ||
			regexp.MustCompile(`[<>]|[^\[]@|://[^\]]|evil\.example`).MatchString(text) {
			t.Errorf("%s reads: %s", got.Type, got.Text)
		}
	}
}

func TestAWrongAlertIsRefusedWithTheNearestForm(t *testing.T) {
	s := servertest.New(t, "")
	for rule, want := range map[string]string{
		`{when: newhost, url: "https://h.example"}`:                                        "nearest right value is new_host",
		`{when: new_host, url: "https://h.example", then: blok}`:                           "nearest right value is block",
		`{when: new_host, url: "https://h.example", count: 3}`:                             "only for `when: denials`",
		`{when: denials, url: "https://h.example", count: 3}`:                              "within is missing",
		`{when: denials, url: "https://h.example", count: 3, within: 1m, reason: noroute}`: "nearest right value is no_route",
		`{when: new_host, url: "h.example"}`:                                               "expected a URL",
	} {
		s.WriteConfig("alerts: [" + rule + "]")
		if err := s.Node.Reload(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
	s.WriteConfig("")
}
