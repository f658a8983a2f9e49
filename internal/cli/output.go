package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/text/plain"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

// printf writes one line of data.
func printf(format string, args ...any) error {
	_, err := fmt.Println(plain.Line(fmt.Sprintf(format, args...)))
	return err
}

// notice writes one line that is not data.
func notice(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "zanjir:", plain.Line(fmt.Sprintf(format, args...)))
}

// table returns a table on standard output.
func table(header ...string) *render.Table { return render.NewTable(os.Stdout, header...) }

// printFields writes names and values, given in turn, leaving out the empty values.
func printFields(pairs ...string) error { return writeFields(os.Stdout, pairs...) }

func writeFields(w io.Writer, pairs ...string) error {
	t := render.NewTable(w)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			t.Row(pairs[i], pairs[i+1])
		}
	}
	return t.Flush()
}

// dash fills an empty cell, so that a table's columns can be counted.
func dash(s string) string { return cmp.Or(s, "-") }

// printJSON writes v as one document or, with no indent, as one line.
func printJSON(w io.Writer, v any, indent string) error {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	e.SetIndent("", indent)
	if err := e.Encode(v); err != nil {
		return err
	}
	_, err := io.WriteString(w, plain.JSON(b.String()))
	return err
}

// An output is a command's --json flag.
type output struct{ json bool }

func jsonFlag(cmd *cobra.Command) *output {
	o := &output{}
	cmd.Flags().BoolVar(&o.json, "json", false, "print the API's answer as JSON")
	return o
}

// print writes an answer as JSON if that was asked for, and otherwise calls text.
func (o *output) print(answer any, text func() error) error {
	if o.json {
		return printJSON(os.Stdout, answer, "  ")
	}
	return text()
}

// answers gives cmd the flag --json, and makes it one call whose answer is printed.
func answers[T any](cmd *cobra.Command, n need, call func(context.Context, *zanjir.Client, []string) (*T, error), text func(*T) error) *cobra.Command {
	out := jsonFlag(cmd)
	cmd.RunE = withClient(n, func(ctx context.Context, c *zanjir.Client, args []string) error {
		answer, err := call(ctx, c, args)
		if err != nil {
			return err
		}
		return out.print(answer, func() error { return text(answer) })
	})
	return cmd
}

// noticeEmpty says where nothing was found, so that an answer from the wrong
// server, or about a time before its history, is not taken for an all-clear.
func noticeEmpty(ctx context.Context, c *zanjir.Client, what string) {
	where := c.URL
	if dir, ok := local(c); ok {
		where += " (" + string(dir) + ")"
	}
	if status, err := c.Status(ctx); err == nil {
		where += ", whose history runs from " + render.Time(status.HistoryFrom) + " to now"
	}
	notice("no %s at %s", what, where)
}

// readInput returns standard input as text, whether or not an editor marked its encoding.
func readInput() (string, error) {
	const limit = 1 << 20
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(os.Stdin), limit+1))
	if len(data) > limit {
		return "", fmt.Errorf("standard input is longer than the limit of %d MiB", limit>>20)
	}
	return string(data), err
}
