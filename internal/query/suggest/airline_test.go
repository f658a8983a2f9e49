package suggest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

var (
	// writes maps each writing tool to the argument that is its field.
	writes = map[string]string{
		"book_reservation": "user_id", "send_certificate": "user_id", "cancel_reservation": "reservation_id",
		"update_reservation_flights": "reservation_id", "update_reservation_baggages": "reservation_id", "update_reservation_passengers": "reservation_id",
	}
	reads = strings.Fields(`get_user_details get_reservation_details search_direct_flight search_onestop_flight
		list_all_airports calculate think transfer_to_human_agents`)
)

type run struct {
	Task, Trial int
	Calls       []struct {
		Tool      string
		Arguments body
	}
}

// The figures of this test are those in docs/suggest.md.
func TestAirlineProfilesLearnedFromOneTrial(t *testing.T) {
	var runs []run
	for line := range strings.Lines(string(must.Get(os.ReadFile(testenv.Data(t, "airline-runs.jsonl"))))) {
		var r run
		must.Get(0, json.Unmarshal([]byte(line), &r))
		runs = append(runs, r)
	}
	config := "services:\n  airline:\n    url: https://airline.test\n    upstream: %s\n    routes:\n"
	for tool, field := range writes {
		config += fmt.Sprintf("      - {match: POST /%s, scope: airline.%[1]s, fields: {%s: body.%[2]s}}\n", tool, field)
	}
	for _, tool := range reads {
		config += fmt.Sprintf("      - {match: POST /%s, scope: airline.%[1]s}\n", tool)
	}
	f := start(t, config)
	var tasks []string
	for _, r := range runs {
		if r.Trial == 0 {
			g := must.Get(f.grant(nil, zanjir.Terms{Actor: fmt.Sprint("job", r.Task), Allow: []string{"airline.*"}}, ""))
			for _, c := range r.Calls {
				if got := f.send(g.Token, "airline/"+c.Tool, c.Arguments); got != "" {
					t.Fatal(got)
				}
			}
			tasks = append(tasks, g.TaskID)
		}
	}
	// Each job has its own actor, so its profile is learned from its one run.
	f.adopt(tasks...)

	admitted, total := map[string]int{}, map[string]int{}
	count := func(what string, passed bool) {
		if total[what]++; passed {
			admitted[what]++
		}
	}
	for _, r := range runs {
		if r.Trial == 0 {
			continue
		}
		g, whole := must.Get(f.grant(nil, zanjir.Terms{Profile: fmt.Sprint("job", r.Task)}, "")), true
		for _, c := range r.Calls {
			passed := f.send(g.Token, "airline/"+c.Tool, c.Arguments) == ""
			count(map[bool]string{true: "reads", false: "writes"}[writes[c.Tool] == ""], passed)
			whole = whole && passed
		}
		count("whole runs", whole)
		for _, other := range runs {
			for _, c := range other.Calls {
				if other.Task != r.Task && other.Trial == 1 && writes[c.Tool] != "" {
					count("others' writes", must.Get(f.Owner.As(g.Token).Check(t.Context(), zanjir.CheckRequest{
						Method: "POST", URL: "https://airline.test/" + c.Tool, Body: string(must.Get(json.Marshal(c.Arguments))),
					})).Decision == "allow")
				}
			}
		}
	}
	const want = "map[others' writes:6 reads:164 whole runs:24 writes:38] of map[others' writes:3087 reads:227 whole runs:50 writes:63]"
	if got := fmt.Sprint(admitted, " of ", total); got != want {
		t.Errorf("admitted %s, want %s", got, want)
	}
}
