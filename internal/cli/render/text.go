// Package render writes the API's answers for people: tables, trees and diagrams.
//
// Callers pass text as the server gave it. Each writer here makes it safe for
// its own format, so nothing that an agent wrote is more than text in the output.
package render

import (
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/text/plain"
)

// Time writes t to the second, in a form that --since and --until read back.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// span writes the times of the first and the last of some events.
func span(first, last time.Time) string {
	from := Time(first)
	to := Time(last)
	if from == to {
		return from
	}
	if day, clock, _ := strings.Cut(to, "T"); strings.HasPrefix(from, day) {
		to = clock
	}
	return from + " to " + to
}

// Count writes a number of things, such as "1 task" or "3 live grants".
func Count[N int | uint64](n N, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return strconv.FormatUint(uint64(n), 10) + " " + thing
}

// A Table aligns rows in columns. It may be flushed many times, as rows arrive;
// its columns then widen but never narrow.
type Table struct {
	w      io.Writer
	header []string
	rows   [][]string
	widths []int
}

// widestColumn keeps one long value from pushing every other row off the screen.
const widestColumn = 60

// NewTable returns a table whose header, if any, is written with its first row.
func NewTable(w io.Writer, header ...string) *Table { return &Table{w: w, header: header} }

// Row adds a row.
func (t *Table) Row(cells ...string) {
	if header := t.header; header != nil {
		t.header = nil
		t.Row(header...)
	}
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = plain.Line(cell)
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(row[i]), widestColumn))
	}
	t.rows = append(t.rows, row)
}

// Flush writes the rows added since the last call.
func (t *Table) Flush() error {
	var out strings.Builder
	for _, row := range t.rows {
		line := ""
		for i, cell := range row {
			line += cell + strings.Repeat(" ", 2+max(0, t.widths[i]-utf8.RuneCountInString(cell)))
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	t.rows = nil
	_, err := io.WriteString(t.w, out.String())
	return err
}
