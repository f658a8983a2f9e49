package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

func simulateCommand() *cobra.Command {
	var r zanjir.SimulateRequest
	cmd := &cobra.Command{
		Use:   "simulate TASK… --profile NAME",
		Short: "Show what a profile would have denied in some recorded tasks",
		Long: `Replay recorded tasks under a profile, and list what would have been denied or
would have had to ask. Nothing is sent, and nothing is recorded.

Each task keeps its parameters. A spawned child asks for the lists that it had,
unless --spawn names a profile for its actor.`,
		Example: `  zanjir simulate tsk_… tsk_… --profile support
  zanjir simulate tsk_… --profile coding --subagent Explore=reader`,
		Args: takesTasks,
	}
	f := cmd.Flags()
	textFlag(cmd, &r.Profile, "profile", "the `NAME` of the profile to try")
	cmd.MarkFlagRequired("profile")
	f.Var((*subagentFlag)(&r.Subagents), "subagent",
		"`TYPE=PROFILE`: what the agent's own sub-agents of a type hold (repeatable)")
	f.Var((*subagentFlag)(&r.Spawns), "spawn", "`ACTOR=PROFILE`: the profile under which to spawn an actor (repeatable)")
	paramsFlag(cmd, &r.Params)
	simulate := func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Simulation, error) {
		r.Tasks = args
		return c.Simulate(ctx, r)
	}
	return answers(cmd, existingHome, simulate, printSimulation)
}

// A findingRow stands for the findings that are alike.
type findingRow struct{ decision, actor, what, why string }

func printSimulation(s *zanjir.Simulation) error {
	var rows []findingRow
	alike := map[findingRow][]string{}
	// What would change comes first.
	slices.SortStableFunc(s.Findings, func(a, b zanjir.Finding) int { return strings.Compare(a.Recorded, b.Recorded) })
	for _, f := range s.Findings {
		row := rowOf(f)
		if alike[row] == nil {
			rows = append(rows, row)
		}
		alike[row] = append(alike[row], f.ID)
	}
	if len(rows) > 0 {
		t := table("WOULD", "COUNT", "ACTOR", "WHAT", "WHY", "FIRST")
		for _, row := range rows {
			t.Row(row.decision, strconv.Itoa(len(alike[row])), row.actor, row.what, row.why, alike[row][0])
		}
		if err := t.Flush(); err != nil {
			return err
		}
	}
	noticeEach(s.Notes)
	return printf("%s", totalsOf(s))
}

func rowOf(f zanjir.Finding) findingRow {
	row := findingRow{f.Decision, f.Actor, cmp.Or(f.Needed, render.Request(f.Method, f.Target, f.Path)), f.Reason}
	switch {
	case f.Method == "":
		row.what = "its spawn"
		row.why += ": " + f.Detail
	case f.Decision == "allow":
		row.why = "it was denied"
	case f.Decision == "ask":
		row.why = "it needs an approval"
	case f.Recorded == "deny":
		row.why += "; it was denied too"
	}
	if f.Unsure {
		row.why += "; unsure, as a value was too long to record"
	}
	return row
}

func totalsOf(s *zanjir.Simulation) string {
	text := fmt.Sprintf("%d allowed, %d would ask, %d denied", s.Allowed, s.Asked, s.Denied)
	if s.StillDenied > 0 {
		text += fmt.Sprintf(" (%d as they were)", s.StillDenied)
	}
	if s.RefusedSpawns > 0 {
		text += "; " + render.Count(s.RefusedSpawns, "spawn") + " refused, for which --spawn ACTOR=PROFILE tries a profile"
	}
	return text
}
