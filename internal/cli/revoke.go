package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/task"
)

func isTask(subject string) bool  { return strings.HasPrefix(subject, "tsk_") }
func isGrant(subject string) bool { return strings.HasPrefix(subject, "grt_") }

func closeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "close TASK|GRANT",
		Short: "End a task or a grant whose work is done",
		Long: `End a task or a grant whose work is done, with every grant below it.

Closing the root grant of a task that has a --resume name leaves the task to be
resumed. Closing the task ends it for good.`,
		Example: "  zanjir close tsk_…\n  zanjir close grt_…",
		Args: cobra.MatchAll(takes("TASK or GRANT"), func(_ *cobra.Command, args []string) error {
			if !isTask(args[0]) && !isGrant(args[0]) {
				return usagef("give the id of a task (tsk_…) or a grant (grt_…): `zanjir tasks` lists tasks")
			}
			return nil
		}),
	}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Ended, error) {
		if isTask(args[0]) {
			return c.CloseTask(ctx, args[0])
		}
		return c.CloseGrant(ctx, args[0])
	}, func(e *zanjir.Ended) error {
		return printf("closed %s: ended %s", e.Subject, render.Count(e.Grants, "live grant"))
	})
}

func revokeCommand() *cobra.Command {
	var r zanjir.RevokeRequest
	cmd := &cobra.Command{
		Use:   "revoke TASK|GRANT|PRINCIPAL --reason TEXT",
		Short: "Stop a task, a grant or a principal, now",
		Long: `Stop a task, a grant with all below it, or a principal with all of its tasks.

Once this returns, no action under the subject is allowed, and its open streams
are cut. Other work goes on. A revoked principal opens no tasks until
"zanjir principal enable". The last admin keeps its role, so that someone can
run that: if its key has leaked, replace it with "zanjir principal rotate".`,
		Example: `  zanjir revoke tsk_… --dry-run
  zanjir revoke grt_… --reason "reached a host that nobody expected"
  zanjir revoke svc:reporting-agent --reason "key leaked"`,
		Args: cobra.MatchAll(takes("TASK, GRANT or PRINCIPAL"), func(*cobra.Command, []string) error {
			if strings.TrimSpace(r.Reason) == "" && !r.DryRun {
				return usagef("give a --reason for the record, or --dry-run to see what would stop")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&r.Reason, "reason", "", "`TEXT` for the record (required, except with --dry-run)")
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "say what would stop, and stop nothing")
	out := jsonFlag(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, args []string) error {
		r.Subject = args[0]
		e, err := c.Revoke(ctx, r)
		if err != nil {
			return err
		}
		return out.print(e, func() error {
			what := render.Count(e.Grants, "live grant")
			if !isTask(e.Subject) && !isGrant(e.Subject) {
				what += " in " + render.Count(len(e.Tasks), "task") + ", and the principal's right to open more"
			}
			if id, _, ok := task.Parse(task.GrantPrefix, e.Subject); ok && e.Grants == 0 {
				defer notice("that grant had ended already: `zanjir revoke %s` stops the rest of its task", id)
			}
			if !r.DryRun {
				return printf("revoked %s: ended %s", e.Subject, what)
			}
			if err := printf("dry run: revoking %s would end %s", e.Subject, what); err != nil {
				return err
			}
			return printAffected(ctx, c, e)
		})
	})
	return cmd
}

// printAffected lists the first of the live grants that a dry run counted.
func printAffected(ctx context.Context, c *zanjir.Client, e *zanjir.Ended) error {
	const most = 20
	subjects := e.Tasks
	if isGrant(e.Subject) || isTask(e.Subject) {
		subjects = []string{e.Subject}
	}
	t := table("GRANT", "ACTOR", "TASK", "PURPOSE")
	listed := 0
	for i := 0; i < len(subjects) && listed < most; i++ {
		trace, err := c.Trace(ctx, zanjir.TraceQuery{Subject: subjects[i]})
		if err != nil || len(trace.Tasks) == 0 {
			break // A token may revoke, but not read.
		}
		below := map[string]bool{subjects[i]: true}
		for _, g := range trace.Grants {
			below[g.ID] = below[g.ID] || below[g.Parent] || below[g.TaskID]
			if below[g.ID] && (g.State == "live" || g.State == "suspended") && listed < most {
				t.Row(g.ID, g.Actor, g.TaskID, trace.Tasks[0].Purpose)
				listed++
			}
		}
	}
	if err := t.Flush(); err != nil || listed == 0 || listed >= e.Grants {
		return err
	}
	return printf("and %d more: `zanjir trace %s` shows them", e.Grants-listed, e.Subject)
}
