package render

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task/view"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// ActionTable returns a function that writes page after page of one table.
func ActionTable(w io.Writer) func([]zanjir.Action) error {
	t := NewTable(w, "TIME", "ACTION", "TASK", "ACTOR", "DECISION", "RESULT", "SCOPE", "REQUEST", "FROM")
	return func(page []zanjir.Action) error {
		for _, a := range page {
			t.Row(Time(a.Time), a.ID, a.TaskID, a.Actor, a.Decision, result(a), cmp.Or(a.Scope, "-"),
				Request(a.Method, a.Target, a.Path), source(a))
		}
		return t.Flush()
	}
}

// source says, where it is known, which program sent a request and for which tool call.
func source(a zanjir.Action) string {
	var parts []string
	if a.Basis == "unplaced" {
		parts = append(parts, "UNPLACED: this actor or one of its sub-agents")
	}
	if a.Program != "" {
		parts = append(parts, a.Program)
	}
	if a.Tool != "" {
		parts = append(parts, "tool call "+a.Tool)
	}
	if a.ModelAction != "" {
		parts = append(parts, "asked for by "+a.ModelAction)
	}
	return strings.Join(parts, ", ")
}

// Action writes the record of one action, a member a line.
func Action(w io.Writer, a zanjir.Action) error {
	t := NewTable(w)
	row := func(name, value string) {
		if value != "" {
			t.Row(name, value)
		}
	}
	row("request", Request(a.Method, a.Target, a.Path))
	row("result", a.Decision+" "+result(a))
	row("from", source(a))
	row("or from", strings.Join(a.Among, ", "))
	if o := a.Outcome; o != nil {
		row("tokens", view.Tokens(o.Usage))
		row("local", o.Local)
		row("remote", o.Remote)
	}
	row("client", a.Client)
	row("node", a.Node)
	return t.Flush()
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
		"effect", "basis", "program", "tool", "call_id", "model_action",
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
				a.ID, a.Time.UTC().Format(time.RFC3339Nano), a.Principal, a.TaskID, a.GrantID, a.Actor, a.ParentStep,
				a.Scope, a.Decision, a.Reason, a.Needed, a.Method, a.Target, a.Path, string(fields), a.Credential,
			}, outcome...)
			row = append(row, a.Effect, a.Basis, a.Program, a.Tool, a.CallID, a.ModelAction)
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
