package cli

import (
	"context"
	"maps"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

const (
	followInterval = 500 * time.Millisecond
	// lateness is how long after its own time an action may become visible, as
	// when another node commits it.
	lateness = 2 * time.Second
)

func logCommand() *cobra.Command {
	var q zanjir.ActionQuery
	var following bool
	format := "table"
	cmd := &cobra.Command{
		Use:   "log",
		Short: "List actions, oldest first",
		Example: `  zanjir log --task tsk_… --decision deny
  zanjir log --since 1m --follow
  zanjir log --credential calendar-token --since 2026-03-01 --format csv > uses.csv`,
		Args: takes(),
	}
	f := cmd.Flags()
	f.StringVar(&q.Task, "task", "", "only those of this `TASK`")
	f.StringVar(&q.Grant, "grant", "", "only those of this `GRANT`")
	f.StringVar(&q.Principal, "principal", "", "only those of this `PRINCIPAL`")
	f.StringVar(&q.Target, "target", "", "only those to this `HOST`, or under this URL")
	f.StringVar(&q.Scope, "scope", "", "only those in this `SCOPE`, which may end in *")
	f.StringVar(&q.Credential, "credential", "", "only those that used the credential of this `NAME`")
	choiceFlag(cmd, &q.Decision, "decision", "only those with this decision", "allow", "deny")
	choiceFlag(cmd, &q.Effect, "effect", "only those with this effect", "read", "write")
	choiceFlag(cmd, &format, "format", "how to write each action", "table", "jsonl", "csv")
	f.BoolVarP(&following, "follow", "f", false, "keep printing actions as they happen")
	w := windowFlags(cmd, "actions")
	out := jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	cmd.MarkFlagsMutuallyExclusive("follow", "limit")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
		all := zanjir.Actions{Actions: []zanjir.Action{}}
		var write func([]zanjir.Action) error
		switch {
		case out.json && !following:
			write = func(page []zanjir.Action) error {
				all.Actions = append(all.Actions, page...)
				return nil
			}
		case out.json || format == "jsonl":
			write = printLines
		case format == "csv":
			write = render.ActionCSV(os.Stdout)
		default:
			write = render.ActionTable(os.Stdout)
		}
		seen := recent{times: map[string]time.Time{}}
		fetch := func(p zanjir.Page) (int, string, error) {
			q.Page = p
			page, err := c.Actions(ctx, q)
			if err != nil {
				return 0, "", err
			}
			all.Next = page.Next
			if all.Notes == nil {
				all.Notes = page.Notes
				noticeEach(page.Notes)
			}
			return len(page.Actions), page.Next, write(seen.fresh(page.Actions))
		}
		n, err := w.pages(fetch)
		if err == nil && n == 0 {
			noticeEmpty(ctx, c, "matching actions"+w.String())
		}
		for err == nil && following {
			time.Sleep(followInterval)
			w.since = seen.rewind(w.since)
			_, err = w.pages(fetch)
		}
		if err != nil {
			return err
		}
		return out.print(all, func() error { return nil })
	})
	return cmd
}

func printLines(actions []zanjir.Action) error {
	for _, a := range actions {
		if err := printJSON(os.Stdout, a, ""); err != nil {
			return err
		}
	}
	return nil
}

// recent remembers the printed actions that a follower's next question will return again.
type recent struct {
	times  map[string]time.Time
	newest time.Time
}

// fresh returns the actions of a page that were not printed before.
func (r *recent) fresh(page []zanjir.Action) []zanjir.Action {
	var out []zanjir.Action
	for _, a := range page {
		if _, printed := r.times[a.ID]; !printed {
			r.times[a.ID] = a.Time
			out = append(out, a)
		}
		if a.Time.After(r.newest) {
			r.newest = a.Time
		}
	}
	// Pages come oldest first, so what lies before this one and before the next
	// question cannot come again. A second's margin allows for rounding.
	if len(page) > 0 {
		horizon := page[len(page)-1].Time.Add(-lateness - time.Second)
		maps.DeleteFunc(r.times, func(_ string, t time.Time) bool { return t.Before(horizon) })
	}
	return out
}

// rewind returns the time to ask from next, which is never before since.
func (r *recent) rewind(since time.Time) time.Time {
	if from := r.newest.Add(-lateness); from.After(since) {
		return from
	}
	return since
}
