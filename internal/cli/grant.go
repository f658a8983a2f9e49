package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A holder is who gets the grant that run or spawn asks for: a command, or else
// whoever reads the printed token.
type holder struct {
	terms       *zanjir.Terms
	out         *output
	command     *launch.Command
	confinement *confinementFlags
}

// grantFlags adds the flags that run and spawn share.
func grantFlags(cmd *cobra.Command, t *zanjir.Terms) *holder {
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&t.Actor, "as", "", "the `ACTOR` who holds the grant, such as planner")
	permissionsFlag(cmd, &t.Allow, "allow", "a `PERMISSION`, as SCOPE or SCOPE:FIELD=PATTERN,… (repeatable)")
	permissionsFlag(cmd, &t.Ask, "ask", "a `PERMISSION` that needs an approval for each call (repeatable)")
	permissionsFlag(cmd, &t.Budget, "budget", "a `BUDGET`: SCOPE=N in total, or SCOPE=N/1m as a rate (repeatable)")
	f.Var((*subagentFlag)(&t.Subagents), "subagent", "`TYPE=PROFILE`: what the agent's own sub-agents of a type hold; TYPE may be *, and PROFILE inherit (repeatable)")
	f.StringVar(&t.Profile, "profile", "", "start from the configured profile of this `NAME`")
	paramsFlag(cmd, &t.Params)
	spanFlag(cmd, &t.TTL, "ttl", "the grant's life (default 12h with a command, 1h without)")
	confinement := addConfinementFlags(cmd)
	// Whatever follows a stray word is not ours to parse, so the error can name that word.
	f.SetInterspersed(false)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); len(args) > 0 && dash != 0 {
			return usagef("unexpected %q: put -- before a command, repeat a flag for each value, and quote text that has spaces", args[0])
		} else if len(args) == 0 && dash == 0 {
			return usagef("missing COMMAND after --")
		}
		return confinement.check(len(args) > 0)
	}
	return &holder{terms: t, out: jsonFlag(cmd), confinement: confinement}
}

// prepare finds the command, if there is one. It comes before the grant is asked for.
func (h *holder) prepare(args []string) (err error) {
	if len(args) == 0 {
		return nil
	}
	h.terms.DefaultTTL = "12h"
	h.command, err = launch.Find(args)
	return err
}

// confine prepares the command's confinement. It comes before the grant, which records it.
func (h *holder) confine(ctx context.Context, c *zanjir.Client) (err error) {
	if h.command == nil {
		return nil
	}
	h.command.Notice = notice
	h.terms.Confined, err = h.confinement.apply(ctx, c, h.command, h.terms.Profile)
	h.terms.Unconfined = !h.terms.Confined
	h.terms.Launcher = h.command.Watch()
	return err
}

// close gives up a confinement whose command may never have started.
func (h *holder) close() {
	if h.command != nil {
		h.command.Close()
	}
}

// receive runs the command under a new grant, ends the grant and calls report.
// Without a command, it prints the grant.
func (h *holder) receive(ctx context.Context, c *zanjir.Client, g *zanjir.Issued, report func(context.Context)) error {
	if h.command == nil {
		return h.out.print(g, func() error {
			return printFields("task", g.TaskID, "grant", g.GrantID, "step", g.StepID, "token", g.Token, "expires", render.Time(g.ExpiresAt))
		})
	}
	own := c.As(g.Token)
	h.command.AtEnd = func() {
		ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		// With its own token, not the key: if another process has resumed the
		// task, this token is void and must not end that process's turn.
		_, err := h.command.AsLauncher(own).CloseGrant(ctx, g.GrantID)
		if err != nil && !refusedAs(err, refusal.Closed, refusal.Revoked, refusal.Expired, refusal.Unauthenticated) {
			notice("%s", explain(err))
			notice("the grant may live until %s; end it with `zanjir close %s`", render.Time(g.ExpiresAt), g.GrantID)
			return
		}
		report(ctx)
	}
	return runUnder(ctx, h.command, own, g.StepID)
}

// runUnder runs a command and passes on its exit status.
func runUnder(ctx context.Context, command *launch.Command, grant *zanjir.Client, step string) error {
	command.Notice = notice
	status, err := command.Run(ctx, grant, step)
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}

// paramsFlag adds --set. It drops the carriage return that comes with a line of a file saved on Windows.
func paramsFlag(cmd *cobra.Command, params *map[string][]string) {
	cmd.Flags().Var(&parsedFlag{"stringArray", "", func(text string) error {
		name, value, ok := strings.Cut(strings.TrimSuffix(text, "\r"), "=")
		if !ok || !utf8.ValidString(value) {
			return errors.New("write it as NAME=VALUE, in UTF-8, such as customer=ana")
		}
		if *params == nil {
			*params = map[string][]string{}
		}
		values := append([]string{}, (*params)[name]...)
		if value != "" {
			values = append(values, value)
		}
		(*params)[name] = values
		return nil
	}}, "set", "`NAME=VALUE`: a parameter of the profile; repeat it for several values, or give NAME= for none")
}

// A subagentFlag collects the rules of --subagent.
type subagentFlag map[string]string

func (f *subagentFlag) String() string { return "" }
func (f *subagentFlag) Type() string   { return "rule" }

func (f *subagentFlag) Set(rule string) error {
	agentType, profile, _ := strings.Cut(rule, "=")
	agentType = strings.TrimSpace(agentType)
	profile = strings.TrimSpace(profile)
	if agentType == "" || profile == "" {
		return errors.New("write it as TYPE=PROFILE, such as Explore=reader or '*=inherit'")
	}
	if _, twice := (*f)[agentType]; twice {
		return fmt.Errorf("the type %s has a rule already", agentType)
	}
	if *f == nil {
		*f = subagentFlag{}
	}
	(*f)[agentType] = profile
	return nil
}
