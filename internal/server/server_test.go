package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestTheMainJob(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.URL.Path+" "+r.Header.Get("Authorization"))
	}))
	defer upstream.Close()
	s := servertest.New(t, fmt.Sprintf(`
services:
  calendar:
    url: https://external.example.gov/v1
    upstream: %s/v1
    credential: {bearer: "secret:calendar-token"}
    routes:
      - {match: "GET /calendars/{calendar}/events", scope: calendar.read}
      - {match: "POST /calendars/{calendar}/events", scope: calendar.write}
`, upstream.URL))
	ctx := t.Context()
	if _, err := s.Owner.SetSecret(ctx, "calendar-token", "real-credential"); err != nil {
		t.Fatal(err)
	}
	root := s.Open("calendar.*")
	reader := s.Spawn(root, "reader", "calendar.read:calendar=team")
	transport, err := s.Owner.As(reader.Token).Transport(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer transport.CloseIdleConnections()
	call := func(method, want string) {
		t.Helper()
		req, _ := http.NewRequest(method, "https://external.example.gov/v1/calendars/team/events", nil)
		resp, err := transport.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		if code := resp.Header.Get("Zanjir-Error"); code != want && string(body) != want {
			t.Fatalf("%s: got %s %q, want %q", method, code, body, want)
		}
	}
	call("GET", "/v1/calendars/team/events Bearer ***************")
	call("POST", "scope_not_granted")
	if ended, err := s.Owner.Revoke(ctx, zanjir.RevokeRequest{Subject: root.TaskID, Reason: "test"}); err != nil || ended.Grants != 2 {
		t.Fatalf("revoke: %+v, %v", ended, err)
	}
	transport.CloseIdleConnections()
	call("GET", "revoked")

	s.Restart()
	why, err := s.Owner.Why(ctx, zanjir.WhyQuery{Target: "external.example.gov"})
	if err != nil || len(why.Chains) != 1 {
		t.Fatalf("why: %+v, %v", why, err)
	}
	if c := why.Chains[0]; c.Allowed != 1 || c.Denied != 2 || c.Grants[0].ID != root.GrantID || c.Grants[1].ID != reader.GrantID || c.Grants[1].State != "revoked" {
		t.Errorf("chain: %+v", c)
	}
	actions := s.Actions(zanjir.ActionQuery{})
	if a := actions[0]; len(actions) != 3 || a.Actor != "reader" || a.Credential != "calendar-token" || a.Outcome == nil || !a.Outcome.Masked {
		t.Errorf("actions: %+v", actions)
	}
}
