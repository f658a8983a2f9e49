package console

import (
	"fmt"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/query"
)

const (
	// listed is how many of each kind the overview lists.
	listed = 8
	// mostCounted bounds the counts of open tasks and of approvals.
	mostCounted = 1000
)

// A span is a choice of how far back the overview looks.
type span struct {
	Name, Words string
	length      time.Duration
}

var spans = []span{{"15m", "15 minutes", 15 * time.Minute}, {"1h", "hour", time.Hour},
	{"24h", "24 hours", 24 * time.Hour}, {"7d", "7 days", 7 * 24 * time.Hour}}

func (c *Console) overview(v *visit) (err error) {
	v.Title = "Overview"
	v.Section = "overview"
	v.Live = true
	p := struct {
		*visit
		Spans     []span
		Span      span
		Activity  *query.Activity
		Chart     chart
		New       []zanjir.Host
		Tasks     *zanjir.Tasks
		Approvals []zanjir.Approval
		Open      int
		Waiting   int
		Most      int
	}{visit: v, Spans: spans, Span: spans[1], Most: mostCounted}
	for _, s := range spans {
		if s.Name == v.Param("span") {
			p.Span = s
		}
	}
	ctx := v.r.Context()
	if err := c.noteAllBlocks(v); err != nil {
		return err
	}
	if p.Activity, err = c.Query.Activity(ctx, v.Caller, p.Span.length); err != nil {
		return err
	}
	if p.Tasks, err = c.Query.Tasks(ctx, v.Caller,
		zanjir.TaskQuery{State: "open", Page: zanjir.Page{Limit: listed}}); err != nil {
		return err
	}
	if p.Open, err = c.Query.CountOpen(ctx, v.Caller, mostCounted); err != nil {
		return err
	}
	waiting, err := c.Query.Approvals(ctx, v.Caller, zanjir.ApprovalQuery{Page: zanjir.Page{Limit: mostCounted}})
	if err != nil {
		return err
	}
	p.Waiting = len(waiting.Approvals)
	p.Approvals = first(waiting.Approvals, listed)
	v.Since = p.Activity.From
	p.Chart = newChart(p.Activity)
	p.New = first(p.Activity.New, listed)
	return v.show("overview", p)
}

func first[T any](all []T, n int) []T { return all[:min(len(all), n)] }

// A chart stacks denials on allowed actions. It is 100 units high, and a bar is 10 wide.
type chart struct {
	Bars  []bar
	Width int
	// Top is the count at the chart's full height.
	Top   uint64
	Ticks []string
}

type bar struct {
	query.Bar
	X                       int
	AllowedY, AllowedHeight float64
	DeniedY, DeniedHeight   float64
}

func newChart(a *query.Activity) chart {
	c := chart{Width: 10 * len(a.Bars), Top: 10}
	for _, b := range a.Bars {
		for c.Top < b.Allowed+b.Denied {
			c.Top = roundAbove(c.Top)
		}
	}
	// One denial among a million requests must still show.
	height := func(n uint64) float64 { return max(100*float64(n)/float64(c.Top), 2*float64(min(n, 1))) }
	whole := a.To.Sub(a.From)
	for i, b := range a.Bars {
		denied := height(b.Denied)
		allowed := min(height(b.Allowed), 100-denied)
		c.Bars = append(c.Bars, bar{b, 10 * i, 100 - allowed, allowed, 100 - allowed - denied, denied})
	}
	layout := "15:04"
	if whole > 24*time.Hour {
		layout = "2 Jan"
	} else if whole < 10*time.Minute {
		layout = time.TimeOnly
	}
	for i := range time.Duration(4) {
		c.Ticks = append(c.Ticks, a.From.Add(whole/3*i).Format(layout))
	}
	return c
}

// roundAbove returns what follows n in 10, 20, 50, 100, 200 and so on.
func roundAbove(n uint64) uint64 {
	if fmt.Sprint(n)[0] == '2' {
		return n / 2 * 5
	}
	return 2 * n
}
