package place_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/answer"
	"github.com/zanjir/zanjir/internal/agent/known"
	"github.com/zanjir/zanjir/internal/agent/place"
)

// busyTracker returns one that holds all the calls that it can, of which the last is open.
func busyTracker() (*place.Tracker, *place.Request) {
	t := place.NewTracker(time.Now)
	r := &place.Request{Grant: 1, Watched: true, Arrived: time.Now()}
	r.Report = &agent.Report{Rooted: true, Lineage: []agent.Process{{PID: 1}}}
	for i := range 2048 {
		turn := t.Turn(r, as(""), nil)
		turn.Allowed(1, nil, 1, uint64(i+2))
		var a answer.Answer
		a.Add(fmt.Sprint("call", i), "Bash", fmt.Appendf(nil, `{"command": "make %d"}`, i))
		turn.Read(&a)
		turn.End(&a)
	}
	return t, r
}

// BenchmarkPlace is the gateway's part of placing a command's request. The launcher's is in launch/lineage.
func BenchmarkPlace(b *testing.B) {
	t, r := busyTracker()
	mark := known.ProcessMark([]string{"bash", "-c", "true && eval 'make 2047' && pwd -P >| x"}, nil)
	r.Report.Lineage = append(r.Report.Lineage, agent.Process{PID: 2, Start: time.Since(r.Arrived), Mark: mark})
	header := r.Report.Encode()
	for b.Loop() {
		r.Report, _ = agent.ParseReport(header)
		if t.Place(r).Call == nil {
			b.Fatal("it was not placed")
		}
	}
}

// BenchmarkFirstByte is all that reading a model call adds before the first byte of its answer, with a prompt of 280 KB.
func BenchmarkFirstByte(b *testing.B) {
	t, r := busyTracker()
	header := as("")
	body := []byte(`{"messages": [` + strings.Repeat(`{"role": "user", "content": "a line of a \"long\" conversation"},`, 4300) + `{}]}`)
	first := []byte("event: message_start\ndata: " + `{"type":"message_start","message":{"usage":{"input_tokens":1}}}` + "\n\n")
	for b.Loop() {
		turn := t.Turn(r, header, body)
		turn.Allowed(1, nil, 1, 2)
		reader := answer.NewReader(known.Dialect("messages"), true)
		reader.Feed(first)
		turn.Read(&reader.Answer)
		turn.End(nil)
	}
}
