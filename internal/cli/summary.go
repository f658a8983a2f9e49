package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/agent/known"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// A summary is read at a glance, and must not hold up the exit of a run that looped.
const (
	summaryLines   = 20
	summaryDenials = 1000
)

// summarize says how a task went. It writes to standard error, since standard
// output is the command's.
func summarize(ctx context.Context, c *zanjir.Client, g *zanjir.Issued, out *output) error {
	task, err := c.Task(ctx, g.TaskID)
	if err != nil {
		return err
	}
	if out.json {
		return printJSON(os.Stderr, task, "")
	}
	state := task.State
	if task.State == "revoked" && task.End != nil {
		state = render.Ending(task.State, task.End)
	} else if task.State == "open" && task.Resume != "" {
		state = "stays open for --resume " + plain.Shell(task.Resume)
	}
	notice("task %s: %d allowed, %d denied; %s", task.ID, task.Allowed, task.Denied, state)
	root, err := rootGrant(ctx, c, task)
	if err != nil || task.Denied == 0 {
		return err
	}
	denied, err := c.Actions(ctx, zanjir.ActionQuery{Task: task.ID, Decision: "deny", Page: zanjir.Page{Limit: summaryDenials}})
	if err != nil {
		return err
	}
	needed, unneeded := splitOptional(denied.Actions, root.Agent != "")
	refusers, err := refusersOf(ctx, c, task.ID, needed)
	if err != nil {
		return err
	}
	lines := denialLines(needed, root, refusers)
	for _, line := range lines[:min(len(lines), summaryLines)] {
		fmt.Fprintln(os.Stderr, "  "+plain.Line(line))
	}
	if len(lines) > summaryLines || denied.Next != "" {
		notice("for the rest: zanjir log --task %s --decision deny", task.ID)
	}
	if len(unneeded) > 0 {
		notice("%d of the denied were the agent's own calls, which it does not need: %s", len(unneeded), hostsOf(unneeded))
	}
	return nil
}

// rootGrant returns the task's, and says so if an agent that is not known ran under it.
func rootGrant(ctx context.Context, c *zanjir.Client, task *zanjir.Task) (zanjir.Grant, error) {
	root := zanjir.Grant{ID: task.RootGrant}
	if task.Allowed == 0 && task.Grants == 1 {
		return root, nil
	}
	trace, err := c.Trace(ctx, zanjir.TraceQuery{Subject: task.ID, Page: zanjir.Page{Limit: 1}})
	if err != nil || len(trace.Grants) == 0 {
		return root, err
	}
	root = trace.Grants[0]
	if task.Grants == 1 && root.Agent == "" && (root.Usage != zanjir.Usage{} || len(root.Subagents) > 0) {
		notice("the agent ran on one grant: sub-agents are told apart only for %s, and their later versions", known.Versions)
	}
	return root, nil
}

// splitOptional sets apart the denials that an agent works without, such as of its telemetry.
// What a tool call or a sub-agent asked for is never among them.
func splitOptional(denied []zanjir.Action, agentRan bool) (needed, optional []zanjir.Action) {
	agentRan = agentRan || slices.ContainsFunc(denied, func(a zanjir.Action) bool { return known.IsAgent(a.Program) })
	for _, a := range denied {
		if agentRan && a.Basis == "token" && known.Optional(a.Method, a.Target, a.Path) {
			optional = append(optional, a)
		} else {
			needed = append(needed, a)
		}
	}
	return needed, optional
}

// refusersOf returns who refused each approval that was refused. A request
// may have been denied as pending before that, and then has no other record of it.
func refusersOf(ctx context.Context, c *zanjir.Client, task string, denied []zanjir.Action) (map[string]string, error) {
	if !slices.ContainsFunc(denied, func(a zanjir.Action) bool { return a.ApprovalID != "" }) {
		return nil, nil
	}
	all, err := listApprovals(ctx, c, task)
	refusers := map[string]string{}
	for _, a := range all.Approvals {
		if a.State == "refused" {
			refusers[a.ID] = a.By
		}
	}
	return refusers, err
}

func hostsOf(actions []zanjir.Action) string {
	var hosts []string
	for _, a := range actions {
		hosts = append(hosts, a.Target)
	}
	slices.Sort(hosts)
	return strings.Join(slices.Compact(hosts), ", ")
}

// denialLines writes each distinct denial as the flag that would have admitted
// it. The rest of a line is a shell comment, so a whole line is safe to paste.
func denialLines(denied []zanjir.Action, root zanjir.Grant, refusers map[string]string) []string {
	held, _ := permission.ParseSet(root.Allow)
	type denial struct{ flag, what string }
	var order []denial
	counts := map[denial]int{}
	for _, a := range denied {
		d := denial{what: fmt.Sprintf("as %s: %s %s", a.Reason, a.Method, a.Target)}
		needed, err := permission.Parse(a.Needed)
		switch {
		case refusers[a.ApprovalID] != "":
			d.what = fmt.Sprintf("- refused by %s: %s", refusers[a.ApprovalID], render.Request(a.Method, a.Target, a.Path))
		case a.Needed == "", a.Reason == string(refusal.ApprovalRefused):
		case root.Agent != "" && err == nil && held.Covers(needed):
			// No flag would help: the root holds it, and the sub-agent's rule does not.
			d.what += " - give its type a wider profile with --subagent"
		default:
			d = denial{flag: "--allow " + plain.Shell(a.Needed) + "  "}
		}
		if a.GrantID != root.ID {
			d.what = strings.TrimSpace("to " + a.Actor + " " + d.what)
		}
		counts[d]++
		if counts[d] == 1 {
			order = append(order, d)
		}
	}
	lines := make([]string, len(order))
	for i, d := range order {
		lines[i] = fmt.Sprintf("%s# denied ×%d", d.flag, counts[d])
		if d.what != "" {
			lines[i] += " " + shellActive.ReplaceAllString(d.what, "_")
		}
	}
	return lines
}

// shellActive finds what a shell without comments, such as zsh at its prompt, would act on.
var shellActive = regexp.MustCompile(`[^\pL\pN _.:/-]`)
