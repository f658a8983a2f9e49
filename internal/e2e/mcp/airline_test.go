package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

type airlineRun struct {
	Writes []struct{ Tool, Field, Value string } `json:"intended_writes"`
	Calls  []struct {
		Turn      int
		Tool      string
		Arguments json.RawMessage
	}
}

var airlineWrites = map[string]string{
	"book_reservation": "user_id", "send_certificate": "user_id", "cancel_reservation": "reservation_id",
	"update_reservation_flights": "reservation_id", "update_reservation_baggages": "reservation_id", "update_reservation_passengers": "reservation_id",
}

// Each recorded run gets a task that may read anything, and write only what its job called for.
func TestAirlineRuns(t *testing.T) {
	t.Parallel()
	var runs []airlineRun
	for line := range strings.Lines(string(must.Get(os.ReadFile(testenv.Data(t, "airline-runs.jsonl"))))) {
		runs = append(runs, decode[airlineRun](t, line))
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "airline"}, nil)
	config, known := "  airline:\n    mcp: {url: MOCK/airline}\n    credential: {bearer: \"secret:api-key\"}\n    tools:\n", map[string]bool{}
	var mu sync.Mutex
	var told []string
	for _, run := range runs {
		for _, call := range run.Calls {
			if known[call.Tool] {
				continue
			}
			known[call.Tool] = true
			if field := airlineWrites[call.Tool]; field != "" {
				config += fmt.Sprintf("      %s: {scope: airline.%[1]s, fields: {%s: args.%[2]s}}\n", call.Tool, field)
			} else {
				config += fmt.Sprintf("      %s: {scope: airline.read}\n", call.Tool)
			}
			server.AddTool(&sdk.Tool{Name: call.Tool, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				mu.Lock()
				defer mu.Unlock()
				told = append(told, r.Extra.Header.Get("Zanjir-Attribution"))
				return text("%s", r.Extra.Header.Get("Zanjir-Attribution")), nil
			})
		}
	}
	f := start(t, setup{rest: config, handler: sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil).ServeHTTP})
	f.name = "airline"

	decisions, runsDenied := map[string]int{}, map[int]bool{}
	// All at once, so that a call could be taken for another task's.
	var replays sync.WaitGroup
	grants, answers := make([]*zanjir.Issued, len(runs)), make([][]string, len(runs))
	for i, run := range runs {
		allow := []string{"airline.read"}
		for _, w := range run.Writes {
			allow = append(allow, fmt.Sprintf("airline.%s:%s=%s", w.Tool, w.Field, w.Value))
		}
		grants[i] = f.Open(allow...)
		s := f.connect(grants[i])
		replays.Go(func() {
			for _, call := range run.Calls {
				answers[i] = append(answers[i], s.call(call.Tool, string(call.Arguments), "zanjir/step", fmt.Sprint("turn ", call.Turn)))
			}
		})
	}
	replays.Wait()

	for i, run := range runs {
		steps := map[string]string{}
		for _, step := range must.Get(f.Owner.Trace(t.Context(), zanjir.TraceQuery{Subject: grants[i].TaskID})).Steps {
			steps[step.ID] = step.Name
		}
		actions := f.record(grants[i])
		if len(actions) != len(run.Calls) {
			t.Fatalf("run %d made %d calls, and has %d actions", i, len(run.Calls), len(actions))
		}
		for j, a := range actions {
			call, want := run.Calls[j], "allow"
			if field := airlineWrites[call.Tool]; field != "" {
				want = "deny"
				for _, w := range run.Writes {
					if w.Tool == call.Tool && w.Value == decode[map[string]any](t, string(call.Arguments))[field] {
						want = "allow"
					}
				}
			}
			equal(t, fmt.Sprint("run ", i, " call ", j), []string{a.Path, steps[a.ParentStep], a.Decision}, []string{call.Tool, fmt.Sprint("turn ", call.Turn), want})
			if decisions[a.Decision]++; a.Decision == "deny" {
				runsDenied[i] = true
				contains(t, answers[i][j], "isError", a.Needed)
			} else {
				contains(t, answers[i][j], `task="`+grants[i].TaskID, `step="`+a.ParentStep+`"`, `action="`+a.ID+`"`)
			}
		}
	}
	equal(t, "runs, allowed, denied, runs with a denial, calls upstream",
		[]int{len(runs), decisions["allow"], decisions["deny"], len(runsDenied), len(told)}, []int{100, 539, 33, 22, 539})
}
