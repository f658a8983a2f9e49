package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func suggestCommand() *cobra.Command {
	var r zanjir.SaveRequest
	cmd := &cobra.Command{
		Use:   "suggest TASK…",
		Short: "Print the narrowest profiles that would have sufficed for some tasks",
		Long: `Print the narrowest profiles that would have sufficed for some tasks: one for
each actor, and one for each type of sub-agent. A value that was one of its
task's parameters (run --set) becomes that parameter.

Comments list the permissions that went unused, and the requests that were denied.
Read the profiles before you use them: they admit whatever the tasks were allowed to do.`,
		Example: "  zanjir suggest tsk_…\n  zanjir suggest tsk_… tsk_… --keep-reads --name fixer --save",
		Args:    takesTasks,
	}
	f := cmd.Flags()
	f.BoolVar(&r.KeepReads, "keep-reads", false,
		"leave reads as they were held, but cut web.read to the hosts that were used")
	f.BoolVar(&r.AskRest, "ask-rest", false, "put the rest of what was held under ask")
	textFlag(cmd, &r.Name, "name", "the profile's `NAME`, which also begins those of its children")
	save := f.Bool("save", false, "install the profiles on the server, and reload")
	f.BoolVar(&r.Replace, "replace", false, "with --save, overwrite those that were saved under this name before")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if r.Replace && !*save {
			return usagef("--replace goes with --save")
		}
		return nil
	}
	suggest := func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Suggestion, error) {
		r.Tasks = args
		if *save {
			return c.SaveSuggestion(ctx, r)
		}
		return c.SuggestWith(ctx, r.SuggestQuery)
	}
	return answers(cmd, existingHome, suggest, printSuggestion)
}

func takesTasks(cmd *cobra.Command, args []string) error {
	return takes("TASK")(cmd, args[:min(len(args), 1)])
}

func printSuggestion(s *zanjir.Suggestion) error {
	for line := range strings.Lines(s.YAML) {
		if err := printf("%s", strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
	}
	if s.File != "" {
		first := s.Profiles[0]
		flags := "--profile " + plain.Shell(first.Name)
		for _, name := range first.Params {
			flags += " --set " + name + "=…"
		}
		notice("saved in %s, and in force: zanjir run %s", s.File, flags)
	}
	return nil
}
