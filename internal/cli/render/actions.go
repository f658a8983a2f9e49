package render

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// ActionTable returns a function that writes page after page of one table.
func ActionTable(w io.Writer) func([]zanjir.Action) error {
	t := NewTable(w, "TIME", "ACTION", "TASK", "ACTOR", "DECISION", "RESULT", "SCOPE", "REQUEST")
	return func(page []zanjir.Action) error {
		for _, a := range page {
			t.Row(Time(a.Time), a.ID, a.TaskID, a.Actor, a.Decision, result(a), cmp.Or(a.Scope, "-"), Request(a.Method, a.Target, a.Path))
		}
		return t.Flush()
	}
}

// Request writes an HTTP request, or a tool call, whose path is the tool's name.
func Request(method, target, path string) string {
	if path != "" && path[0] != '/' {
		path = " " + path
	}
	return method + " " + target + path
}

// result is a denial's reason, or how an allowed request ended if that is known.
func result(a zanjir.Action) string {
	switch o := a.Outcome; {
	case o == nil:
		return cmp.Or(a.Reason, "-")
	case o.Status == 0:
		return cmp.Or(o.Error, "-")
	case o.Error != "":
		return fmt.Sprintf("%d,%s", o.Status, o.Error)
	default:
		return fmt.Sprint(o.Status)
	}
}

// ActionCSV returns a function that writes page after page of one CSV file.
func ActionCSV(w io.Writer) func([]zanjir.Action) error {
	out := csv.NewWriter(w)
	rows := [][]string{{
		"id", "time", "principal", "task_id", "grant_id", "actor", "parent_step", "scope", "decision", "reason", "needed",
		"method", "target", "path", "fields", "credential", "status", "sent", "received", "ms", "error",
	}}
	return func(page []zanjir.Action) error {
		for _, a := range page {
			var fields []byte
			if len(a.Fields) > 0 {
				fields, _ = json.Marshal(a.Fields) // It came from JSON.
			}
			outcome := make([]string, 5)
			if o := a.Outcome; o != nil {
				outcome = []string{fmt.Sprint(o.Status), fmt.Sprint(o.Sent), fmt.Sprint(o.Received), fmt.Sprint(o.MS), o.Error}
			}
			row := append([]string{
				a.ID, a.Time.UTC().Format(time.RFC3339Nano), a.Principal, a.TaskID, a.GrantID, a.Actor, a.ParentStep, a.Scope, a.Decision, a.Reason, a.Needed,
				a.Method, a.Target, a.Path, string(fields), a.Credential,
			}, outcome...)
			for i, cell := range row {
				row[i] = plain.Cell(cell)
			}
			rows = append(rows, row)
		}
		err := out.WriteAll(rows)
		rows = nil
		return err
	}
}
