package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A view is the flags that say how trace and why draw their graph.
type view struct {
	*output
	format string
	all    bool
}

func viewFlags(cmd *cobra.Command) *view {
	v := &view{output: jsonFlag(cmd), format: render.Formats[0]}
	choiceFlag(cmd, &v.format, "format", "how to draw the graph", render.Formats...)
	cmd.Flags().BoolVar(&v.all, "all", false, "list every task, grant, step and permission, without collapsing like ones")
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	return v
}

// latestDrawn is how many tasks a graph shows unless more are asked for.
const latestDrawn = 20

func traceCommand() *cobra.Command {
	var q zanjir.TraceQuery
	cmd := &cobra.Command{
		Use:   "trace PRINCIPAL|TASK|GRANT|STEP",
		Short: "Look forward: what did it do?",
		Long: `Show what a principal, task, grant or step did: who delegated to whom, what each
hop gave up, and the hosts that each step reached or was denied.

Any task or grant id in the tree can be given to "zanjir revoke".`,
		Example: `  zanjir trace tsk_…
  zanjir trace svc:reporting-agent --since 2h --reach
  zanjir trace tsk_… --format dot | dot -Tsvg > task.svg`,
		Args: takes("PRINCIPAL, TASK, GRANT or STEP"),
	}
	cmd.Flags().BoolVar(&q.Reach, "reach", false, "also show what each grant could have done: hosts and credentials")
	w := windowFlags(cmd, "tasks")
	v := viewFlags(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) error {
		q.Subject = args[0]
		if !v.all && !v.json {
			w.latest = latestDrawn
			q.Brief = true
		}
		var all *zanjir.Trace
		n, err := w.pages(func(p zanjir.Page) (int, string, error) {
			q.Page = p
			page, err := c.Trace(ctx, q)
			if err != nil {
				return 0, "", err
			}
			all = joinTraces(all, page)
			return len(page.Tasks), page.Next, nil
		})
		if n == 0 && (err == nil || refusedAs(err, refusal.NotFound)) {
			noticeEmpty(ctx, c, "tasks for "+q.Subject+w.String())
		}
		if err != nil {
			return err
		}
		return v.print(all, func() error { return render.FromTrace(all, v.all).Write(os.Stdout, v.format) })
	})
	return cmd
}

func joinTraces(all, page *zanjir.Trace) *zanjir.Trace {
	if all == nil {
		return page
	}
	all.Tasks = append(all.Tasks, page.Tasks...)
	all.Grants = append(all.Grants, page.Grants...)
	all.Steps = append(all.Steps, page.Steps...)
	all.Targets = append(all.Targets, page.Targets...)
	all.Refused = append(all.Refused, page.Refused...)
	all.Reach = append(all.Reach, page.Reach...)
	all.Next = page.Next
	return all
}
