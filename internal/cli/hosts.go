package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

func hostsCommand() *cobra.Command {
	var q zanjir.HostQuery
	cmd := &cobra.Command{
		Use:   "hosts",
		Short: "List the hosts that tasks reached or tried to reach",
		Long: `List each host that a task reached or tried to reach, the most recently first seen first.

With --new, list only those that have no record from before --since, which is
then 24 hours ago unless you give it.`,
		Example: "  zanjir hosts --new\n  zanjir hosts --since '2026-03-01 14:00' --until '2026-03-01 14:10'",
		Args:    takes(),
	}
	cmd.Flags().BoolVar(&q.New, "new", false, "only those never seen before --since")
	w := windowFlags(cmd, "hosts")
	out := jsonFlag(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
		if err := w.check(); err != nil {
			return err
		}
		q.Since = w.since
		q.Until = w.until
		all, err := c.Hosts(ctx, q)
		if err != nil {
			return err
		}
		w.since = all.Since
		if len(all.Hosts) == 0 {
			noticeEmpty(ctx, c, "matching hosts"+w.String())
		}
		if w.limit > 0 && uint(len(all.Hosts)) > w.limit {
			notice("stopped at --limit %d, of %d hosts", w.limit, len(all.Hosts))
			all.Hosts = all.Hosts[:w.limit]
		}
		noticeEach(all.Notes)
		return out.print(all, func() error {
			t := table("HOST", "FIRST", "LAST", "TASKS", "READS", "WRITES", "DENIED")
			for _, h := range all.Hosts {
				t.Row(h.Target, render.Time(h.First), render.Time(h.Last),
					fmt.Sprint(h.Tasks), fmt.Sprint(h.Reads), fmt.Sprint(h.Writes), fmt.Sprint(h.Denied))
			}
			return t.Flush()
		})
	})
	return cmd
}
