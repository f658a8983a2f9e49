package suggest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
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

type customer struct {
	Customer     string
	Reservations []string
}

func (c customer) params() params {
	return params{"customer": {c.Customer}, "reservation": c.Reservations}
}

func airline(t *testing.T) (_ *fixture, runs []run, customers map[int]customer) {
	for line := range strings.Lines(string(must.Get(os.ReadFile(testenv.Data(t, "airline-runs.jsonl"))))) {
		var r run
		must.Do(t, json.Unmarshal([]byte(line), &r))
		runs = append(runs, r)
	}
	must.Do(t, json.Unmarshal(must.Get(os.ReadFile(testenv.Data(t, "airline-customers.json"))), &customers))
	config := "services:\n  airline:\n    url: https://airline.test\n    upstream: %s\n    routes:\n"
	for tool, field := range writes {
		config += fmt.Sprintf("      - {match: POST /%s, scope: airline.%[1]s, fields: {%s: body.%[2]s}}\n", tool, field)
	}
	for _, tool := range reads {
		config += fmt.Sprintf("      - {match: POST /%s, scope: airline.%[1]s, effect: read}\n", tool)
	}
	return start(t, config), runs, customers
}

// The figures of this test are those in docs/performance.md.
func TestAirlineProfileLearnedFromOneTrial(t *testing.T) {
	f, runs, customers := airline(t)
	var tasks []string
	for _, r := range runs {
		if r.Trial != 0 {
			continue
		}
		g := must.Get(f.grant(nil, zanjir.Terms{Allow: []string{"airline.*"}, Params: customers[r.Task].params()}, ""))
		for _, c := range r.Calls {
			if got := f.send(g.Token, "airline/"+c.Tool, c.Arguments); got != "" {
				t.Fatal(got)
			}
		}
		tasks = append(tasks, g.TaskID)
	}
	t.Log(f.adoptWith(zanjir.SuggestQuery{Tasks: tasks, KeepReads: true, Name: "support"}).YAML)

	admitted, total := map[string]int{}, map[string]int{}
	count := func(what string, passed bool) {
		total[what]++
		if passed {
			admitted[what]++
		}
	}
	later := slices.DeleteFunc(runs, func(r run) bool { return r.Trial == 0 })
	for _, r := range later {
		g := must.Get(f.grant(nil, zanjir.Terms{Profile: "support", Params: customers[r.Task].params()}, ""))
		whole := true
		for _, c := range r.Calls {
			passed := f.send(g.Token, "airline/"+c.Tool, c.Arguments) == ""
			count(map[bool]string{true: "reads", false: "writes"}[writes[c.Tool] == ""], passed)
			whole = whole && passed
		}
		count("whole runs", whole)
		for _, other := range later {
			for _, c := range other.Calls {
				if writes[c.Tool] != "" && customers[other.Task].Customer != customers[r.Task].Customer {
					count("others' writes", must.Get(f.Owner.As(g.Token).Check(t.Context(), zanjir.CheckRequest{
						Method: "POST", URL: "https://airline.test/" + c.Tool, Body: string(must.Get(json.Marshal(c.Arguments))),
					})).Decision == "allow")
				}
			}
		}
	}
	const want = "map[reads:227 whole runs:50 writes:63] of map[others' writes:3036 reads:227 whole runs:50 writes:63]"
	if got := fmt.Sprint(admitted, " of ", total); got != want {
		t.Errorf("admitted %s, want %s", got, want)
	}
}
