package export_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/export"
	"github.com/zanjir/zanjir/internal/task"
)

// convert returns each attribute by its dotted path.
func convert(t *testing.T, e zanjir.Event, body task.Body) map[string]string {
	e.ID, e.Kind, e.Time = "ent_1", body.Kind().String(), time.UnixMilli(1772357400123)
	e.Body, _ = json.Marshal(body)
	out, err := export.From(e)
	if err != nil {
		t.Fatal(err)
	}
	flat := map[string]string{}
	var walk func(path string, v any)
	walk = func(path string, v any) {
		object, ok := v.(export.Object)
		if !ok {
			flat[path[1:]] = fmt.Sprint(v)
		}
		for name, inner := range object {
			walk(path+"."+name, inner)
		}
	}
	walk("", out)
	return flat
}

func TestEveryKindHasWhatTheClassRequires(t *testing.T) {
	for k := range 256 {
		body := task.Kind(k).New()
		if body == nil {
			continue
		}
		got := convert(t, zanjir.Event{}, body)
		for name := range strings.FieldsSeq("activity_id category_uid class_uid severity_id time type_uid metadata.version metadata.product.name actor.app_name api.operation src_endpoint.name") {
			if got[name] == "" {
				t.Errorf("%s has no %s", body.Kind(), name)
			}
		}
		if want := fmt.Sprintf("6003%02s", got["activity_id"]); got["type_uid"] != want {
			t.Errorf("%s has the type %s, want %s", body.Kind(), got["type_uid"], want)
		}
	}
}

func TestEntriesAreMapped(t *testing.T) {
	of := func(decision string) zanjir.Event {
		return zanjir.Event{Principal: "svc:bot", TaskID: "tsk_1", GrantID: "grt_1", Actor: "reader", ParentStep: "stp_1", ActionID: "act_1", Decision: decision}
	}
	for _, test := range []struct {
		event zanjir.Event
		body  task.Body
		want  string
	}{
		{of("allow"), &task.Action{Target: "a.test:8443", Scope: "a.read", Method: "GET", Path: "/x", Credential: "a-token", TraceID: "abc"},
			`time=1772357400123 type_uid=600302 action_id=1 status_id=1 metadata.uid=ent_1 actor.user.name=svc:bot actor.session.uid=tsk_1 actor.app_uid=grt_1
			actor.session.credential_uid=a-token api.operation=a.read api.request.uid=act_1 dst_endpoint.hostname=a.test dst_endpoint.port=8443
			http_request.http_method=GET http_request.url.path=/x trace.uid=abc unmapped.parent_step=stp_1`},
		{of("deny"), &task.Action{Target: "[::1]", Method: "PATCH", Path: "/x", Reason: "no_route"},
			`type_uid=600303 action_id=2 disposition_id=2 status_id=2 status_code=no_route dst_endpoint.ip=::1 http_request.http_method= http_request.url.path=/x`},
		{of("allow"), &task.Action{Target: "mcp:airline", Scope: "airline.cancel", Method: "tools/call", Path: "cancel"},
			`type_uid=600399 activity_name=tools/call dst_endpoint.svc_name=airline http_request.url.path=`},
		{of(""), &task.Outcome{Status: 502, Received: 7, MS: 41}, `status_id=2 http_response.code=502 http_response.length=7 duration=41 action_id=`},
		{of(""), &task.Revoked{Ending: task.Ending{By: "user:ana", Reason: "leak"}},
			`type_uid=600304 disposition_id=24 status_detail=leak actor.user.name=user:ana unmapped.principal=svc:bot`},
	} {
		got := convert(t, test.event, test.body)
		for pair := range strings.FieldsSeq(test.want) {
			if name, want, _ := strings.Cut(pair, "="); got[name] != want {
				t.Errorf("%+v: %s is %q, want %q", test.body, name, got[name], want)
			}
		}
	}
}
