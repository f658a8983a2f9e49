package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

func tasksCommand() *cobra.Command {
	var q zanjir.TaskQuery
	cmd := &cobra.Command{
		Use:     "tasks",
		Short:   "List tasks, newest first",
		Example: "  zanjir tasks --state open\n  zanjir tasks --principal svc:reporting-agent --label team=data --since 7d",
		Args: cobra.MatchAll(takes(), func(*cobra.Command, []string) error {
			_, err := parseLabels(q.Labels)
			return err
		}),
	}
	cmd.Flags().StringVar(&q.Principal, "principal", "", "only those of this `PRINCIPAL`")
	choiceFlag(cmd, &q.State, "state", "only those in this state", "open", "closed", "expired", "revoked")
	cmd.Flags().StringArrayVar(&q.Labels, "label", nil, "only those with this `KEY=VALUE` (repeatable)")
	w := windowFlags(cmd, "tasks")
	out := jsonFlag(cmd)
	every := cmd.Flags().Bool("all", false, "list every task, and not only the latest 100")
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
		if !*every && !out.json {
			w.latest = 100
		}
		all := zanjir.Tasks{Tasks: []zanjir.Task{}}
		n, err := w.pages(func(p zanjir.Page) (int, string, error) {
			q.Page = p
			page, err := c.Tasks(ctx, q)
			if err != nil {
				return 0, "", err
			}
			all.Tasks = append(all.Tasks, page.Tasks...)
			all.Next = page.Next
			return len(page.Tasks), page.Next, nil
		})
		if err != nil {
			return err
		}
		if n == 0 {
			noticeEmpty(ctx, c, "matching tasks"+w.String())
		}
		return out.print(all, func() error {
			t := table("TASK", "OPENED", "STATE", "PRINCIPAL", "GRANTS", "ALLOWED", "DENIED", "PURPOSE")
			for _, task := range all.Tasks {
				t.Row(task.ID, render.Time(task.OpenedAt), task.State, task.Principal,
					fmt.Sprint(task.Grants), fmt.Sprint(task.Allowed), fmt.Sprint(task.Denied), task.Purpose)
			}
			return t.Flush()
		})
	})
	return cmd
}
