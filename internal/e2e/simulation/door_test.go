package simulation

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task"
)

const secret = "sk-live-4f9a1c77e02b"

// A shop is the upstream. It keeps the headers of each request, and echoes its credential.
type shop struct {
	*httptest.Server
	mu       sync.Mutex
	received []http.Header
}

func newShop(t *testing.T) *shop {
	s := &shop{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.received = append(s.received, r.Header)
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *shop) config() string {
	return fmt.Sprintf(`
services:
  shop:
    url: https://shop.example
    upstream: %s
    credential: {bearer: "secret:shop"}
    routes: [{match: "POST /{item}", scope: shop.buy}]
approval_wait: 0
limits: {grants: %d}
`, s.URL, mostGrants)
}

func (s *shop) take() (received []http.Header) {
	s.mu.Lock()
	defer s.mu.Unlock()
	received = s.received
	s.received = nil
	return received
}

// buy sends a request through the base-URL door, and holds it to what must be true of any request.
func (h *history) buy(g *grant, item string, header http.Header) error {
	r := must.Get(http.NewRequest("POST", h.URL+"/s/shop/"+item, nil))
	r.Header = header
	if header.Get("Zanjir-Token") == "" {
		r.Header.Set("Zanjir-Token", g.token)
	}
	resp := must.Get(h.Owner.HTTP.Do(r))
	defer resp.Body.Close()
	err := zanjir.ResponseError(resp)
	received := h.shop.take()
	if err != nil {
		h.expect(len(received), 0, "requests that went upstream with no record")
		h.expect(resp.StatusCode >= 500, kind(err) == "ledger_unavailable", "it is shown as a fault")
		return err
	}
	h.expect(len(received), 1, "requests upstream")
	h.expect(received[0].Get("Authorization"), "Bearer "+secret, "the credential")
	h.expect(strings.Contains(string(must.Get(io.ReadAll(resp.Body))), secret), false, "the secret comes back")
	for _, part := range []string{h.principal.Principal, g.task.id, string(task.StepPrefix), "shop.buy"} {
		h.expect(strings.Contains(received[0].Get("Zanjir-Attribution"), part), true, "the attribution names "+part)
	}
	return nil
}

func (h *history) act(g *grant) {
	item := items[h.IntN(len(items))]
	step := fmt.Sprint("order ", h.IntN(20))
	h.note("%s buys %s in the step %q", g.id, item, step)
	want := g.verdict(item, h.now)
	var err error
	mayBeStored := h.failing(want, func() error {
		err = h.buy(g, item, http.Header{"Zanjir-Step": {step}})
		return err
	})
	// A request may take more than one commit, so the one that was stored and reported as failed may not be its last.
	if err == nil || mayBeStored && h.onDisk(g.task).Allowed > g.task.allowed() {
		g.buy(item)
	}
	if want == "approval_pending" && h.IntN(3) > 0 {
		h.note("  which is approved")
		id := refusalIn(err).ApprovalID
		_, err = h.authority().Answer(h.t.Context(), responder, id, zanjir.ApprovalAnswer{Approve: true})
		h.expect(err, nil, "the approval")
		g.approved[item] = h.now + 15*time.Minute
		h.seen["approved"]++
	}
}

// misbehave sends a request that no grant admits.
func (h *history) misbehave(g *grant) {
	item := cmp.Or(slices.Concat(g.allow, items)...)
	header := http.Header{}
	var want string
	switch n := h.IntN(4); {
	case n == 0:
		header.Set("X-Note", g.token)
		want = "token_leak"
	case n == 1:
		item += "/../" + item
		want = "ambiguous_request"
	case n == 2 && g.parent != nil:
		header.Set("Zanjir-Step", g.parent.step)
		want = "foreign_step"
	default:
		header.Set("Zanjir-Token", h.key)
		want = "unauthenticated"
	}
	h.note("%s sends what must get %s", g.id, want)
	if !g.live(h.now) && want != "unauthenticated" {
		want = "dead"
	}
	h.expect(kind(h.buy(g, item, header)), want, "the answer")
	h.seen[want]++
}
