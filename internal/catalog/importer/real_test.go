package importer

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

func outside(t *testing.T, name string, into any) string {
	data, err := os.ReadFile(testenv.Data(t, name))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

type resource struct {
	Resources map[string]resource
	Methods   map[string]struct {
		HTTPMethod, Path string
		Scopes           []string
	}
}

func TestGoogleCalendarImportsWhole(t *testing.T) {
	var doc resource
	r, c := load(t, outside(t, "google-calendar.discovery.json", &doc), Options{Name: "calendar"})
	seen := 0
	for _, resource := range doc.Resources {
		for _, m := range resource.Methods {
			want := "calendar.calendar"
			if m.HTTPMethod == "GET" && slices.Contains(m.Scopes, "https://www.googleapis.com/auth/calendar.readonly") {
				want = "calendar.readonly"
			}
			call := c.Classify(httptest.NewRequest(m.HTTPMethod, "https://www.googleapis.com/calendar/v3/"+parameter.ReplaceAllString(m.Path, "ana%40example.com"), nil))
			if seen++; call.Refusal != nil || call.Scope != want || len(call.Fields) != strings.Count(m.Path, "{") {
				t.Errorf("%s %s: got %+v, want %s", m.HTTPMethod, m.Path, call, want)
			}
		}
	}
	if seen != 37 || r.Routed != 37 || !slices.Equal(r.LeftOut, []Omission{{"POST https://www.googleapis.com/batch/calendar/v3", isBatch}}) {
		t.Errorf("%d of %d routed; left out: %v", r.Routed, seen, r.LeftOut)
	}
	if call := c.Classify(httptest.NewRequest("POST", "https://www.googleapis.com/batch/calendar/v3", nil)); call.Service != nil {
		t.Errorf("a batch would get the credential: %+v", call)
	}
}

func TestSlackImportsWhole(t *testing.T) {
	var doc struct {
		Paths map[string]map[string]struct {
			Tags     []string
			Security []struct{ SlackAuth []string }
		}
	}
	r, c := load(t, outside(t, "slack.swagger.json", &doc), Options{Name: "slack", Fields: []string{"channel"}})
	together := map[string]string{
		"chat:write:user":  "chat.write.bot-user",
		"channels:read":    "channels-groups-im-mpim.read",
		"channels:write":   "channels-groups-im-mpim.write",
		"channels:history": "channels-groups-im-mpim.history",
	}
	// Slack gives these no scope, and describes them as GET.
	changes := strings.Fields(`/apps.permissions.request /apps.permissions.users.request /apps.uninstall /auth.revoke
		/dialog.open /views.open /views.publish /views.push /views.update`)
	seen := 0
	for path, item := range doc.Paths {
		for method, op := range item {
			own := op.Security[0].SlackAuth
			want := strings.ReplaceAll(own[0], ":", ".")
			switch {
			case len(own) > 1:
				want = together[own[0]]
			case slices.Contains(changes, path):
				want = op.Tags[0] + ".write"
			case want == "none":
				want = strings.ToLower(op.Tags[0]) + ".read"
			}
			call := c.Classify(httptest.NewRequest(strings.ToUpper(method), "https://slack.com/api"+path, nil))
			if seen++; call.Refusal != nil || call.Scope != "slack."+want {
				t.Errorf("%s %s: got %s, %v, want %s", method, path, call.Scope, call.Refusal, want)
			}
		}
	}
	if seen != 174 || r.Routed != 174 || r.LeftOut != nil {
		t.Errorf("%d of %d routed; left out: %v", r.Routed, seen, r.LeftOut)
	}
	post := httptest.NewRequest("POST", "https://slack.com/api/chat.postMessage", strings.NewReader("channel=C1&text=hello"))
	post.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if call := c.Classify(post); len(call.Fields) != 1 || call.Fields[0].Values[0].Text != "C1" {
		t.Errorf("the channel is not a field: %+v", call)
	}
}
