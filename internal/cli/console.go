package cli

import (
	"context"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

func consoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console [HOST|URL|ID|PRINCIPAL]",
		Short: "Print a one-time link that signs a browser in to the console",
		Long: `Print a one-time link that signs a browser in to the console, as you and with your role.

With an argument, the console opens on that. The session ends after 12 hours, or
when your key is rotated.`,
		Example: "  zanjir console\n  zanjir console external.example.gov",
		Args:    takes("[HOST, URL, ID or PRINCIPAL]"),
	}
	var server string
	return answers(cmd, anyHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.ConsoleLink, error) {
		server = c.URL
		return c.ConsoleLink(ctx, zanjir.ConsoleLinkRequest{Search: strings.Join(args, "")})
	}, func(link *zanjir.ConsoleLink) error {
		notice("this link signs one browser in as you, until %s", render.Time(link.ExpiresAt))
		if onLoopback(link.URL) && !onLoopback(server) {
			notice("it names the server's own loopback: forward that port, or start the server with --console-listen and --console-url")
		}
		return printf("%s", link.URL)
	})
}

func onLoopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || u.Hostname() == "localhost"
}
