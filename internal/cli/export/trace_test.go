package export_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/export"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/server/servertest"
	"github.com/zanjir/zanjir/internal/task"
)

func TestACodingRunIsOneTraceHoweverOftenItsReaderStops(t *testing.T) {
	s := servertest.New(t, "")
	run := s.AppendCodingRun(1, 1)
	must.Get(s.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: run.Pusher, Reason: "it pushed"}))
	spans := map[task.Ref]*export.Span{}
	take := func(tracer *export.Tracer) {
		for _, span := range tracer.Take() {
			if spans[span.Seq] != nil {
				t.Errorf("%s came twice", span.Name)
			}
			spans[span.Seq] = span
		}
	}
	tracer := &export.Tracer{}
	must.Eventually(t, "the revocation in the feed", func() bool {
		events := must.Get(s.Owner.Events(t.Context(), zanjir.EventQuery{Limit: 1000})).Events
		if len(events) == 0 || events[len(events)-1].Kind != "revoked" {
			return false
		}
		for _, e := range events {
			must.Do(t, tracer.Add(e))
			take(tracer)
			saved := must.Get(json.Marshal(tracer))
			tracer = &export.Tracer{}
			must.Do(t, json.Unmarshal(saved, tracer))
		}
		return true
	})
	_, pusher, _ := task.Parse(task.GrantPrefix, run.Pusher)
	if spans[task.Root] != nil || spans[pusher] == nil || spans[pusher].Texts["zanjir.state"] != "revoked" {
		t.Fatalf("the root's span is %+v, and the revoked one's %+v", spans[task.Root], spans[pusher])
	}
	tracer.Expire(time.Now().Add(48 * time.Hour))
	take(tracer)

	_, push, _ := task.Parse(task.ActionPrefix, run.Push)
	path := ""
	for span := spans[push]; span != nil; span = spans[span.Parent] {
		path += span.Name + " < "
	}
	const want = "POST < execute_tool Bash < invoke_agent publisher < execute_tool Agent < " +
		"invoke_agent general-purpose < execute_tool Agent < invoke_agent planner < "
	if path != want || len(tracer.Open) > 0 {
		t.Errorf("the path is %s, and %d tasks are open", path, len(tracer.Open))
	}
	_, asked, _ := task.Parse(task.ActionPrefix, run.Asked)
	model := spans[asked]
	_, counted := model.Numbers["gen_ai.usage.output_tokens"]
	if model.Texts["gen_ai.operation.name"] != "chat" || model.Numbers["gen_ai.usage.input_tokens"] != 2500 || counted {
		t.Errorf("the model call is %+v", model)
	}
}
