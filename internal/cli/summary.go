package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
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
	if task.Denied == 0 {
		return nil
	}
	denied, err := c.Actions(ctx, zanjir.ActionQuery{Task: task.ID, Decision: "deny", Page: zanjir.Page{Limit: summaryDenials}})
	if err != nil {
		return err
	}
	lines := denialLines(denied.Actions, g.GrantID)
	for _, line := range lines[:min(len(lines), summaryLines)] {
		fmt.Fprintln(os.Stderr, "  "+plain.Line(line))
	}
	if len(lines) > summaryLines || denied.Next != "" {
		notice("for the rest: zanjir log --task %s --decision deny", task.ID)
	}
	return nil
}

// denialLines writes each distinct denial as the flag that would have admitted
// it. The rest of a line is a shell comment, so a whole line is safe to paste.
func denialLines(denied []zanjir.Action, rootGrant string) []string {
	type denial struct{ flag, what string }
	var order []denial
	counts := map[denial]int{}
	for _, a := range denied {
		d := denial{what: fmt.Sprintf("as %s: %s %s", a.Reason, a.Method, a.Target)}
		if a.Needed != "" {
			d = denial{flag: "--allow " + plain.Shell(a.Needed) + "  "}
		}
		if a.GrantID != rootGrant {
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
