package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/doctor"
	"github.com/zanjir/zanjir/internal/home"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the home, keys, CA, confinement and installed clients",
		Long: `Check the home, its keys, the server and its CA, and whether commands can be confined here.

Then run each installed HTTP client under a scratch gateway, against an upstream on
loopback, to see whether it really goes through. The exit status is 1 if a check fails,
and 0 if there are only warnings.`,
		Example: "  zanjir doctor\n  zanjir doctor --json",
		Args:    takes(),
	}
	out := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		checks, err := checkInstallation(ctx)
		if err != nil {
			return err
		}
		clients, err := doctor.Clients(ctx)
		if err != nil {
			return err
		}
		checks = append(checks, clients...)
		err = out.print(map[string]any{"checks": checks}, func() error {
			t := table()
			for _, c := range checks {
				t.Row(string(c.State), c.Name, c.Detail)
			}
			err := t.Flush()
			for _, c := range checks {
				if c.Remedy != "" {
					fmt.Printf("\nTo mend %s, run:\n\n%s", c.Name, c.Remedy)
				}
			}
			return err
		})
		if err == nil && slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.State == doctor.Fail }) {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func checkInstallation(ctx context.Context) (checks []doctor.Check, _ error) {
	hasServer := getenv("ZANJIR_URL") != ""
	// Given a server and a credential, no command looks at the home.
	if !hasServer || getenv("ZANJIR_KEY")+getenv("ZANJIR_TOKEN") == "" {
		dir, err := home.Default()
		if err != nil {
			return nil, err
		}
		checks = doctor.Home(dir)
		hasServer = hasServer || dir.Used()
	}
	needs := &zanjir.Environment{}
	if hasServer {
		// A server starts only if the master key matches its database.
		c, err := connect(ctx, existingHome)
		if err == nil {
			var more []doctor.Check
			var told *zanjir.Environment
			more, told, err = doctor.Server(ctx, c)
			checks = append(checks, more...)
			needs = cmp.Or(told, needs)
		}
		if err != nil {
			checks = append(checks, doctor.Check{Name: "server", State: doctor.Fail, Detail: explain(err)})
		}
	}
	return append(checks, doctor.Confinement(needs)), nil
}
