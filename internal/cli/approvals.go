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
	var task string
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List the requests that wait for an approval",
		Long: `List the requests that wait for an approval, oldest first, each with its fields
and the chain of delegation behind it. Under a token, list its descendants'.

With --watch, show each as it comes, and answer it with one key: a approves it
once, g approves the permission shown for the grant, r refuses and s skips.`,
		Example: "  zanjir approvals\n  zanjir approvals --watch\n  zanjir approvals --task tsk_…",
		Args:    takes(),
	}
	cmd.Flags().StringVar(&task, "task", "", "list all of this `TASK`'s approvals, answered or not")
	watch := cmd.Flags().Bool("watch", false, "wait for requests, and answer each with one key")
	out := jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("watch", "json")
	cmd.RunE = withClient(existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
		if *watch {
			return watchApprovals(ctx, c, task)
		}
		all, err := listApprovals(ctx, c, task)
		if err != nil {
			return err
		}
		if len(all.Approvals) == 0 {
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

// listApprovals returns those that are pending or, given a task, all of its own.
func listApprovals(ctx context.Context, c *zanjir.Client, task string) (zanjir.Approvals, error) {
	all := zanjir.Approvals{Approvals: []zanjir.Approval{}}
	w := &window{things: "approvals"}
	_, err := w.pages(func(p zanjir.Page) (int, string, error) {
		page, err := c.Approvals(ctx, zanjir.ApprovalQuery{Task: task, Page: p})
		if err != nil {
			return 0, "", err
		}
		all.Approvals = append(all.Approvals, page.Approvals...)
		return len(page.Approvals), page.Next, nil
	})
	return all, err
}

// requestRows are the names and values that an approver judges by.
func requestRows(a zanjir.Approval) []string {
	rows := append([]string{"request", request(a), "scope", a.Scope}, fieldRows(a.Fields)...)
	more := map[bool]string{true: " … and more"}
	for _, w := range a.Waiting {
		if w.Other {
			rows = append(rows, "also waits", render.Request(w.Method, a.Target, w.Path))
		}
		rows = append(rows, "query", w.Query+more[w.QueryCut], "body", w.Body+more[w.BodyCut])
	}
	if n := a.WaitingCount - len(a.Waiting); n > 0 && a.Waiting != nil {
		rows = append(rows, "also wait", fmt.Sprint(n, " more"))
	}
	for _, warning := range a.Warnings {
		rows = append(rows, "warning", warning)
	}
	return append(rows, "outcome", a.Outcome)
}

// offer words the permission that is offered for the grant.
func offer(a zanjir.Approval) string {
	if len(a.Unlimited) == 0 {
		return a.Needed
	}
	return a.Needed + ", with any " + strings.Join(a.Unlimited, ", ")
}

func printApproval(a zanjir.Approval) error {
	state := a.State
	if a.By != "" {
		state += ", answered by " + a.By
	}
	fields := append([]string{a.ID, state}, requestRows(a)...)
	fields = append(fields, "asked", render.Time(a.AskedAt), "for the grant", strings.Join(a.ForGrant, "  "))
	if a.State == "pending" {
		fields = append(fields, "lapses", render.Time(a.ExpiresAt))
		if !a.ForGrantOnly {
			fields = append(fields, "approve once", "zanjir approve "+a.ID)
		}
		fields = append(fields, "approve all like it", "zanjir approve "+a.ID+" --for-grant "+plain.Shell(a.Needed),
			"which admits any", strings.Join(a.Unlimited, ", "))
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
		for _, line := range answerLines(a) {
			if err := printf("%s", line); err != nil {
				return err
			}
		}
		return nil
	})
}

// answerLines say what an answer was, and what comes of it.
func answerLines(a *zanjir.Approval) []string {
	said := fmt.Sprintf("approved %s: %s, once, until %s", a.ID, request(*a), render.Time(a.ExpiresAt))
	if a.State == "refused" {
		said = fmt.Sprintf("refused %s: %s", a.ID, request(*a))
	} else if len(a.ForGrant) > 0 {
		said = fmt.Sprintf("approved %s: %s for %s, until %s",
			a.ID, strings.Join(a.ForGrant, " "), a.Actor, render.Time(a.ExpiresAt))
	}
	lines := []string{said, a.Outcome}
	if len(a.Released) > 0 {
		lines = append(lines, "It also answers "+strings.Join(a.Released, ", ")+".")
	}
	return lines
}
