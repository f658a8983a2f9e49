package cli

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
)

// defaultListen is a variable so that tests stay off the real port.
var defaultListen = "127.0.0.1:7400"

func serveCommand() *cobra.Command {
	o := server.Options{Version: version()}
	var anyPort, plaintext bool
	var logFormat string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway in the foreground",
		Long: `Run the gateway for ZANJIR_HOME in the foreground, logging to standard error.

SIGHUP reloads the configuration and the certificate. SIGINT, SIGTERM and
"zanjir stop" let open requests finish and then exit; a second signal exits at once.`,
		Example: `  zanjir serve
  ZANJIR_HOME=/var/lib/zanjir zanjir serve --listen 127.0.0.1:7500 --drain 1m
  zanjir serve --database postgres://zanjir@db.internal/zanjir --listen :7400 --tls-cert gateway.pem --tls-key gateway.key`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Home, err = home.Default(); err != nil {
				return err
			}
			if o.Database == "" && cmd.Flags().Changed("database") {
				return usagef("--database is empty: give a postgres:// URL, or leave the flag out for the embedded database")
			}
			if o.Drain < 0 {
				return usagef("--drain is negative: give a time such as 30s, or 0 to stop at once")
			}
			for _, address := range []string{o.Listen, o.ConsoleListen} {
				if o.TLSCert == "" && !plaintext && beyondLoopback(address) {
					return usagef("%s reaches beyond this host, where keys and tokens would travel in the clear: "+
						"give --tls-cert and --tls-key, or --plaintext if something else protects that network", address)
				}
			}
			switch logFormat {
			case "text":
				o.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
			case "json":
				o.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
			default:
				return usagef("--log-format is text or json")
			}
			o.OnDemand = anyPort
			o.ConsoleAnyPort = !cmd.Flags().Changed("console-listen")
			if err = serve(cmd.Context(), o, anyPort); err != nil && logFormat == "json" {
				o.Log.Error("cannot serve", "cause", err)
				return exitStatus(1)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&o.Listen, "listen", defaultListen, "the `ADDRESS` of the doors and the API; port 0 picks a free one")
	cmd.Flags().StringVar(&o.ConsoleListen, "console-listen", "127.0.0.1:7401", "the `ADDRESS` of the console and /metrics; if the default is taken and there is no --console-url, a free port serves")
	cmd.Flags().StringVar(&o.Database, "database", "", "keep the ledger in PostgreSQL at this `URL`, which other nodes may share; PGPASSWORD or PGPASSFILE can hold its password")
	cmd.Flags().StringVar(&o.ConsoleURL, "console-url", "", "the `URL` at which browsers reach the console, if not at that address")
	cmd.Flags().StringVar(&o.TLSCert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`")
	cmd.Flags().StringVar(&o.TLSKey, "tls-key", "", "the PEM `FILE` of that certificate's key")
	cmd.Flags().BoolVar(&plaintext, "plaintext", false, "listen beyond loopback without TLS, as behind a proxy that adds it")
	cmd.Flags().StringVar(&logFormat, "log-format", "text", "the `FORMAT` of the log: text or json")
	cmd.Flags().DurationVar(&o.Drain, "drain", 10*time.Second, "how long open requests get to finish at a stop")
	cmd.Flags().BoolVar(&anyPort, "or-any-port", false, "if the address is taken, use a free port on loopback")
	cmd.Flags().Lookup("or-any-port").Hidden = true
	return cmd
}

// beyondLoopback is false of what is no address, which listening then reports.
func beyondLoopback(address string) bool {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	return address != "" && err == nil && !resolved.IP.IsLoopback()
}

func serve(ctx context.Context, o server.Options, anyPort bool) error {
	leastGarbage.Store(serversGarbage)
	stop := make(chan os.Signal, 1)
	reload := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(reload, syscall.SIGHUP)
	start := func() (*server.Server, error) {
		// A server on a port of chance leaves the console's well-known one alone too.
		if o.ConsoleAnyPort && o.ConsoleURL == "" && strings.HasSuffix(o.Listen, ":0") {
			o.ConsoleListen = ""
		}
		return server.Start(ctx, o)
	}
	s, err := start()
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "listen" && anyPort {
		o.Listen = "127.0.0.1:0"
		s, err = start()
	}
	if err != nil {
		return err
	}
	for {
		select {
		case <-reload:
			_ = s.Reload() // It logs its own failure.
			continue
		case <-stop:
		case <-s.Stopping():
		}
		signal.Stop(stop)
		return s.Close()
	}
}

func reloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reload",
		Short:   "Have the server read its configuration again",
		Long:    "Have the server read its configuration again, as SIGHUP does. A bad file leaves the old one in force.",
		Example: "  zanjir reload",
		Args:    takes(),
	}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Status, error) {
		status, err := c.Reload(ctx)
		if err != nil {
			return nil, err
		}
		stale, err := askStale(ctx, c)
		if err != nil {
			return nil, err
		}
		return status, checkVariables(stale)
	}, func(s *zanjir.Status) error {
		return printf("catalog %s is in force, with %s", s.Catalog, render.Count(s.Services, "service"))
	})
}
