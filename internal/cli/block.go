package cli

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	taskview "github.com/zanjir/zanjir/internal/task/view"
)

func blockCommand() *cobra.Command {
	var r zanjir.BlockRequest
	cmd := &cobra.Command{
		Use:   "block SUBJECT | --credential NAME  --reason TEXT",
		Short: "Hold back the requests to a host, with a credential, or of a task",
		Long: `Hold requests back until the block is lifted or expires. SUBJECT is a HOST on every
port, HOST:PORT, *.HOST for a domain with all under it, a task, a grant with all
below it, a principal, or * for everything.

Once this returns, no request that the block covers is allowed, and its open
streams are cut. Agents are told the reason. Unlike "zanjir revoke", it ends nothing.`,
		Example: `  zanjir block external.example.gov --reason "they asked us to stop"
  zanjir block '*.example.gov' --dry-run
  zanjir block tsk_… --writes --for 2h --reason "under review"
  zanjir block --credential office-token --reason "leaked"`,
		Args: cobra.MatchAll(takes("[SUBJECT]"), func(_ *cobra.Command, args []string) error {
			if (len(args) == 0) == (r.Credential == "") {
				return usagef("give either a SUBJECT or --credential NAME")
			}
			if strings.TrimSpace(r.Reason) == "" && !r.DryRun {
				return usagef("give a --reason for the record, or --dry-run to see what would be held back")
			}
			return nil
		}),
	}
	textFlag(cmd, &r.Credential, "credential", "block the credential of this `NAME`, wherever it is sent")
	cmd.Flags().StringVar(&r.Reason, "reason", "",
		"`TEXT` for the record and the agents (required, except with --dry-run)")
	spanFlag(cmd, &r.TTL, "for", "lift it after this long, such as 2h")
	cmd.Flags().BoolVar(&r.Writes, "writes", false, "let reads pass")
	cmd.Flags().BoolVar(&r.DryRun, "dry-run", false, "say what would be held back, and block nothing")
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Block, error) {
		r.Subject = strings.Join(args, "")
		return c.Block(ctx, r)
	}, func(b *zanjir.Block) error {
		if b.Preview != nil {
			return printPreview(b)
		}
		if _, err := netip.ParseAddr(r.Subject); err == nil {
			notice("this covers requests that name the address: block the hosts that `zanjir why %s` lists too", r.Subject)
		}
		return printf("blocked %s, until %s: `zanjir unblock %s` lifts it",
			taskview.Covered(*b), blockEnd(*b, "lifted"), b.ID)
	})
}

func blockEnd(b zanjir.Block, never string) string {
	if b.ExpiresAt.IsZero() {
		return never
	}
	return render.Time(b.ExpiresAt)
}

func printPreview(b *zanjir.Block) error {
	const most = 20
	p := b.Preview
	if err := printf("dry run: blocking %s would cut %s on this node, and concerns %s so far",
		taskview.Covered(*b), render.Count(p.Streams, "stream"), render.Count(len(p.Tasks), "open task")); err != nil {
		return err
	}
	t := table("TASK", "PRINCIPAL", "WOULD HAVE DENIED", "PURPOSE")
	for _, task := range p.Tasks[:min(len(p.Tasks), most)] {
		t.Row(task.ID, task.Principal, fmt.Sprint(task.Actions), task.Purpose)
	}
	if len(p.Tasks) > most {
		notice("these are the latest %d tasks: --json lists them all", most)
	}
	if p.Partial {
		notice("there may be more: not every open task or action was looked at")
	}
	return t.Flush()
}

func blocksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "blocks", Short: "List the blocks in force", Example: "  zanjir blocks", Args: takes()}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Blocks, error) {
		return c.Blocks(ctx)
	}, func(all *zanjir.Blocks) error {
		if len(all.Blocks) == 0 {
			notice("no block is in force")
		}
		t := table("BLOCK", "SINCE", "UNTIL", "BY", "HOLDS BACK", "REASON")
		for _, b := range all.Blocks {
			t.Row(b.ID, render.Time(b.CreatedAt), blockEnd(b, "-"), b.By, taskview.Covered(b), b.Reason)
		}
		return t.Flush()
	})
}

func unblockCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "unblock ID", Short: "Lift a block", Example: "  zanjir unblock blk_…", Args: takes("ID")}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Block, error) {
		lifted, err := c.Unblock(ctx, args[0])
		if err != nil {
			return nil, err
		}
		// The block is lifted, whether or not the others can be listed.
		if all, err := c.Blocks(ctx); err == nil {
			for _, b := range all.Blocks {
				if b.Subject == lifted.Subject && b.Credential == lifted.Credential {
					notice("%s still holds back %s", b.ID, taskview.Covered(b))
				}
			}
		}
		return lifted, nil
	}, func(b *zanjir.Block) error {
		return printf("lifted %s, which held back %s", b.ID, taskview.Covered(*b))
	})
}
