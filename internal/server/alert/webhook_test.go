package alert_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

const (
	secret = "whsec_c2l4dGVlbi1ieXRlLWtleS1vci1tb3Jl"
	config = `
services:
  mail: {url: "https://mail.example", routes: [{match: "GET /{to}", scope: mail.send}]}
approval_wait: 0s
approval_webhook: {url: "%s/private-path", secret: "env:HOOK_SECRET"}
`
)

// ask makes a request that needs an approval, and returns that approval's id.
func ask(t *testing.T, s *servertest.Server) string {
	t.Helper()
	root, err := s.Owner.OpenTask(t.Context(), zanjir.TaskRequest{Purpose: "mail", Terms: zanjir.Terms{Ask: []string{"mail.send"}}})
	if err != nil {
		t.Fatal(err)
	}
	var refused zanjir.Error
	for range 3 {
		req, _ := http.NewRequest("GET", s.URL+"/s/mail/ana", nil)
		req.Header.Set("Zanjir-Token", root.Token)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		err = json.NewDecoder(resp.Body).Decode(&refused)
		if _ = resp.Body.Close(); err != nil || refused.Code != "approval_pending" {
			t.Fatalf("got %+v, %v", refused, err)
		}
	}
	return refused.ApprovalID
}

func TestEachApprovalIsAnnouncedUntilItIsTaken(t *testing.T) {
	t.Setenv("HOOK_SECRET", secret)
	verifier, err := standard.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	var attempts atomic.Int32
	taken := make(chan zanjir.Approval, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var event struct{ Data zanjir.Approval }
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &event) != nil {
			t.Errorf("the library refuses %s: %v", body, err)
		}
		if attempts.Add(1) == 1 {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		} else if taken <- event.Data; r.URL.Path != "/private-path" {
			t.Errorf("a redirect was followed to %s", r.URL)
		}
	}))
	defer receiver.Close()
	s := servertest.New(t, fmt.Sprintf(config, receiver.URL))
	id := ask(t, s)
	select {
	case got := <-taken:
		if got.ID != id || fmt.Sprint(got.Fields) != "map[to:[ana]]" || len(got.Grants) != 1 {
			t.Errorf("announced %+v, want %s with its fields and chain", got, id)
		}
	case <-time.After(time.Minute):
		t.Fatal("nothing was announced")
	}
	if env := s.Node.Environment(); !slices.Contains(env.Hidden, "HOOK_SECRET") {
		t.Errorf("a run hides only %v", env.Hidden)
	}
	if s.Restart(); attempts.Load() != 2 {
		t.Errorf("%d attempts for three like requests, want one that failed and one more", attempts.Load())
	}
}

func TestAReceiverThatHangsHoldsNothingUp(t *testing.T) {
	t.Setenv("HOOK_SECRET", "plain text")
	reached := make(chan struct{}, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		reached <- struct{}{}
		<-r.Context().Done()
	}))
	defer receiver.Close()
	s := servertest.New(t, fmt.Sprintf(config, receiver.URL))
	id := ask(t, s)
	<-reached
	s.Restart()
	if log := s.Log(); !strings.Contains(log, `not announced" approval=`+id) || strings.Contains(log, "private-path") {
		t.Errorf("the log should name the approval and not the URL:\n%s", log)
	}
}
