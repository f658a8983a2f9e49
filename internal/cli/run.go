package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func runCommand() *cobra.Command {
	var r zanjir.TaskRequest
	var labels []string
	cmd := &cobra.Command{
		Use:   "run [flags] [-- COMMAND…]",
		Short: "Open a task, and run a command under its root grant",
		Long: `Open a task, and run a command under its root grant.

The command is confined: it can write to the working folder, cannot read your
credentials, and reaches nothing but the gateway. That records each request, and
refuses what --allow does not cover. When the command exits, the task closes and
each denial is shown as a flag to paste. Without a command, the grant and its
token are printed.`,
		Example: `  zanjir run --allow web.read:host=example.com -- curl https://example.com
  zanjir run --purpose "weekly report" --as planner --allow 'calendar.*' --budget '*=500' -- python agent.py
  zanjir run --purpose "fix the build" --profile coding --write ../library --publish 3000 -- ./agent
  zanjir run --purpose "inbox triage" --resume triage --profile reader --ttl 7d --json`,
	}
	cmd.Flags().StringVar(&r.Purpose, "purpose", "", "`TEXT` that says what the task is for (default: the program and the folder)")
	cmd.Flags().StringVar(&r.Resume, "resume", "", "keep the task open under this `NAME`, and take it up again if it is")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "a `KEY=VALUE` to find the task by (repeatable)")
	h := grantFlags(cmd, &r.Terms)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if getenv("ZANJIR_TOKEN") != "" {
			return errors.New("this is already inside a task (ZANJIR_TOKEN is set): delegate with `zanjir spawn`")
		}
		if !cmd.Flags().Changed("purpose") {
			r.Purpose = defaultPurpose(args)
		}
		if r.Labels, err = parseLabels(labels); err != nil {
			return err
		}
		if err := h.prepare(args); err != nil {
			return err
		}
		c, err := connect(cmd.Context(), anyHome)
		if err != nil {
			return err
		}
		stale, err := applyEdits(cmd.Context(), c)
		if err != nil {
			return err
		}
		if err := checkVariables(stale); err != nil {
			return err
		}
		if err := h.confine(cmd.Context(), c); err != nil {
			return err
		}
		defer h.close()
		issued, err := c.OpenTask(cmd.Context(), r)
		if err != nil {
			return err
		}
		return h.receive(cmd.Context(), c, issued, func(ctx context.Context) {
			if err := summarize(ctx, c, issued, h.out); err != nil {
				notice("task %s: no summary: %s", issued.TaskID, explain(err))
			}
		})
	}
	return cmd
}

// defaultPurpose names the program, if there is one, and the working folder.
func defaultPurpose(args []string) string {
	folder, _ := os.Getwd() // Base makes "." of none.
	what := "work"
	if len(args) > 0 {
		what = filepath.Base(args[0])
	}
	return plain.Line(what + " in " + filepath.Base(folder))
}

func parseLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, usagef("--label %q: write it as KEY=VALUE", pair)
		}
		if _, twice := labels[key]; twice {
			return nil, usagef("--label %q is given twice", key)
		}
		labels[key] = value
	}
	return labels, nil
}

// connectInTask returns a client of the grant that this process runs under.
func connectInTask(cmd *cobra.Command) (*zanjir.Client, error) {
	if getenv("ZANJIR_TOKEN") == "" {
		return nil, fmt.Errorf("%s works inside a task: start one with `zanjir run`, or set ZANJIR_TOKEN", cmd.Name())
	}
	return connect(cmd.Context(), existingHome)
}

func spawnCommand() *cobra.Command {
	var r zanjir.GrantRequest
	cmd := &cobra.Command{
		Use:   "spawn --as ACTOR [flags] [-- COMMAND…]",
		Short: "Delegate part of this grant to a sub-agent",
		Long: `Inside a task, delegate part of this grant to a sub-agent.

The new grant must hold strictly less than this one, or say with --full-authority
why it needs the same. It ends when the command exits, and never outlives its
parent. Without a command, the grant and its token are printed.`,
		Example: `  zanjir spawn --as reader --allow calendar.read:calendar=team -- python reader.py
  zanjir spawn --as retry --full-authority "same job after a crash" -- python agent.py
  zanjir spawn --as worker --profile reader --ttl 5m --json`,
	}
	h := grantFlags(cmd, &r.Terms)
	cmd.Flags().StringVar(&r.FullAuthority, "full-authority", "", "the `REASON` why it needs all that this grant holds")
	cmd.MarkFlagRequired("as")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := h.prepare(args); err != nil {
			return err
		}
		c, err := connectInTask(cmd)
		if err != nil {
			return err
		}
		if err := h.confine(cmd.Context(), c); err != nil {
			return err
		}
		defer h.close()
		r.ParentStep = getenv("ZANJIR_STEP")
		issued, err := c.Spawn(cmd.Context(), r)
		if err != nil {
			return err
		}
		return h.receive(cmd.Context(), c, issued, func(context.Context) {})
	}
	return cmd
}

func stepCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "step NAME -- COMMAND…",
		Short: "Run a command as a named step of this grant",
		Long: `Inside a task, run a command as a named step of this grant.

Its requests and spawns are recorded under that step. Its authority is unchanged.`,
		Example: `  zanjir step "fetch events" -- curl https://external.example.gov/v1/calendars/team/events`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usagef("the form is `zanjir step NAME -- COMMAND…`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			command, err := launch.Find(args[1:])
			if err != nil {
				return err
			}
			c, err := connectInTask(cmd)
			if err != nil {
				return err
			}
			step, err := c.Step(cmd.Context(), zanjir.StepRequest{Name: args[0], ParentStep: getenv("ZANJIR_STEP")})
			if err != nil {
				return err
			}
			return runUnder(cmd.Context(), command, c, step.StepID)
		},
	}
}
