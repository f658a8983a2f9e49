package cli

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func checkCommand() *cobra.Command {
	var r zanjir.CheckRequest
	cmd := &cobra.Command{
		Use:   "check METHOD URL",
		Short: "Say whether a request would pass, and under which scope",
		Long: `Say whether a request would pass, and under which scope. Nothing is sent or recorded.

Inside a task it is judged by the grant, and outside by the principal's ceiling.
The exit status is 1 if it would be denied.`,
		Example: `  zanjir check GET https://example.com/docs
  zanjir check POST https://external.example.gov/v1/calendars/team/events --body '{"attendees":[]}'`,
		Args: takes("METHOD", "URL"),
	}
	cmd.Flags().StringVar(&r.Body, "body", "", "the request's body as `TEXT`, for a route that has fields there")
	cmd.Flags().StringVar(&r.ContentType, "content-type", "", "the body's media `TYPE` (default application/json)")
	out := jsonFlag(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) error {
		if _, err := applyEdits(ctx, c); err != nil {
			return err
		}
		r.Method = strings.ToUpper(args[0])
		r.URL = args[1]
		v, err := c.Check(ctx, r)
		if err != nil {
			return err
		}
		if err := out.print(v, func() error { return printVerdict(v) }); err != nil || v.Decision == "allow" {
			return err
		}
		return exitStatus(1)
	})
	return cmd
}

func printVerdict(v *zanjir.Verdict) error {
	fields := []string{"decision", v.Decision, "reason", v.Reason, "detail", v.Detail, "scope", v.Scope, "target", v.Target}
	fields = append(fields, fieldRows(v.Fields)...)
	if v.Needed != "" {
		fields = append(fields, "needs", "--allow "+plain.Shell(v.Needed))
	}
	return printFields(fields...)
}

// fieldRows writes a request's fields for printFields, as JSON so that no value can pass for two.
func fieldRows[V any](fields map[string][]V) (rows []string) {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		values, _ := json.Marshal(fields[name]) // It came from JSON.
		rows = append(rows, "field", name+" = "+string(values))
	}
	return rows
}
