package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/mcp/relay"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp SERVICE",
		Short: "Serve an MCP service on standard input and output, under this grant",
		Long: `Inside a task, serve an MCP service on standard input and output.

Give this to an MCP host as the server's command. Each call goes through the
gateway under the grant in ZANJIR_TOKEN. For a host that runs outside any task, or
that hides its environment, put zanjir run in front.`,
		Example: `  zanjir mcp files
  zanjir run --purpose "desktop chat" --allow 'files.read.*:path=/srv/notes/*' -- zanjir mcp files`,
		Args: takes("SERVICE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if getenv("ZANJIR_TOKEN") == "" {
				return fmt.Errorf("there is no grant to act under, as ZANJIR_TOKEN is not set: have the host pass on ZANJIR_TOKEN and ZANJIR_URL, "+
					"or give it a task of its own with `zanjir run --purpose TEXT --allow PERMISSION -- zanjir mcp %s`", plain.Shell(args[0]))
			}
			c, err := connectInTask(cmd)
			if err != nil {
				return err
			}
			// A host shows a server that fails to start more plainly than one that refuses everything.
			if _, err := c.Scopes(cmd.Context(), args[0]); err != nil {
				return err
			}
			r := &relay.Relay{URL: mcpDoor(c, args[0]), HTTP: doorClient(c), Notice: notice, Header: http.Header{"Authorization": {"Bearer " + c.Credential}}}
			if step := getenv("ZANJIR_STEP"); step != "" {
				r.Header.Set("Zanjir-Step", step)
			}
			// With SIGPIPE too, so that the session is ended even if the host has gone.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return r.Run(ctx, os.Stdin, os.Stdout)
		},
	}
}

func mcpDoor(c *zanjir.Client, service string) string {
	return c.URL + "/mcp/" + url.PathEscape(service)
}

// doorClient reaches the server as c does, and never through the proxy variables.
func doorClient(c *zanjir.Client) *http.Client {
	return cmp.Or(c.HTTP, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}})
}
