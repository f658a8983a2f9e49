package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir/internal/cli/demo"
)

func demoCommand() *cobra.Command {
	var exit bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an incident from first request to revocation, offline",
		Long: `Watch an incident from first request to revocation.

Real processes send real TLS through the real gateway, to upstreams on loopback.
The console then stays open on the story until Ctrl-C. All of it runs in a
scratch home, which is removed at the end.`,
		Example: "  zanjir demo\n  zanjir demo --exit",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			// So that `zanjir demo | head` lives to clear up after itself.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			return demo.Run(ctx, os.Stdout, version(), !exit)
		},
	}
	cmd.Flags().BoolVar(&exit, "exit", false, "exit when the story ends, without opening the console")
	cmd.AddCommand(&cobra.Command{
		Use:    "agent ROLE",
		Hidden: true,
		Args:   takes("ROLE"),
		RunE:   func(_ *cobra.Command, args []string) error { return demo.Play(args[0]) },
	})
	return cmd
}
