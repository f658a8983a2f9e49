package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func approvalsCommand() *cobra.Command {
	var q zanjir.ApprovalQuery
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List the requests that wait for an approval",
		Long: `List the requests that wait for an approval, oldest first, each with its fields
and the chain of delegation behind it. Under a token, list its descendants'.`,
		Example: "  zanjir approvals\n  zanjir approvals --task tsk_…",
		Args:    takes(),
	}
	cmd.Flags().StringVar(&q.Task, "task", "", "list all of this `TASK`'s approvals, answered or not")
	w := &window{things: "approvals"}
	out := jsonFlag(cmd)
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
		all := zanjir.Approvals{Approvals: []zanjir.Approval{}}
		n, err := w.pages(func(p zanjir.Page) (int, string, error) {
			q.Page = p
			page, err := c.Approvals(ctx, q)
			if err != nil {
				return 0, "", err
			}
			all.Approvals = append(all.Approvals, page.Approvals...)
			return len(page.Approvals), page.Next, nil
		})
		if err != nil {
			return err
		}
		if n == 0 {
			noticeEmpty(ctx, c, "approvals")
		}
		return out.print(all, func() error {
			for i, a := range all.Approvals {
				if i > 0 {
					fmt.Println()
				}
				if err := printApproval(a); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return cmd
}

func printApproval(a zanjir.Approval) error {
	state := a.State
	if a.By != "" {
		state += ", answered by " + a.By
	}
	fields := append([]string{a.ID, state, "request", request(a), "scope", a.Scope}, fieldRows(a.Fields)...)
	fields = append(fields, "asked", render.Time(a.AskedAt), "for the grant", strings.Join(a.ForGrant, "  "))
	if a.State == "pending" {
		fields = append(fields, "lapses", render.Time(a.ExpiresAt), "approve once", "zanjir approve "+a.ID,
			"approve all like it", "zanjir approve "+a.ID+" --for-grant "+plain.Shell(a.Needed))
	}
	if err := printFields(fields...); err != nil {
		return err
	}
	chain := zanjir.Chain{Principal: a.Principal, TaskID: a.TaskID, Purpose: a.Purpose, Grants: a.Grants, Steps: a.Steps}
	return render.FromChains([]zanjir.Chain{chain}, false).Write(os.Stdout, "tree")
}

func request(a zanjir.Approval) string { return render.Request(a.Method, a.Target, a.Path) }

func approveCommand() *cobra.Command {
	answer := zanjir.ApprovalAnswer{Approve: true}
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Let a waiting request pass",
		Long: `Let the request that "zanjir approvals" shows pass, once. With --for-grant, let
every request that one permission matches pass for the rest of the grant's life.`,
		Example: "  zanjir approve apr_…\n  zanjir approve apr_… --for-grant web.read:host=example.com",
	}
	cmd.Flags().StringVar(&answer.ForGrant, "for-grant", "", "a `PERMISSION` within the grant's ask list")
	return answering(cmd, &answer)
}

func refuseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "refuse ID", Short: "Deny a waiting request", Example: "  zanjir refuse apr_…"}
	return answering(cmd, &zanjir.ApprovalAnswer{})
}

func answering(cmd *cobra.Command, answer *zanjir.ApprovalAnswer) *cobra.Command {
	cmd.Args = takes("ID")
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Approval, error) {
		return c.Answer(ctx, args[0], *answer)
	}, func(a *zanjir.Approval) error {
		switch {
		case !answer.Approve:
			return printf("refused %s: %s", a.ID, request(*a))
		case len(a.ForGrant) > 0:
			return printf("approved %s: %s for %s, until %s", a.ID, strings.Join(a.ForGrant, " "), a.Actor, render.Time(a.ExpiresAt))
		}
		return printf("approved %s: %s, once, until %s", a.ID, request(*a), render.Time(a.ExpiresAt))
	})
}
