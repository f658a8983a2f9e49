package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog/importer"
)

func serviceImport() *cobra.Command {
	var live toolServerFlags
	cmd := &cobra.Command{
		Use:   "import [--name NAME] {FILE | --mcp URL | -- COMMAND…}",
		Short: "Make a service from the description of an API, or from a live MCP server",
		Long: `Make a service from OpenAPI 3.0 to 3.2, Swagger 2.0 or Google Discovery, in JSON or YAML.
FILE may be - for standard input. With --mcp or a command, make one from an MCP server's tools.

FILE may also be a host's list of MCP servers, such as .mcp.json or Codex's config.toml. Each server
becomes a service, or only the one that --name names, and its secrets move into the store. The entries
that send the host through zanjir are printed.

It writes services/NAME.yaml in the server's home, and lists each operation that it left out.`,
		Example: `  zanjir service import openapi.yaml --name billing
  zanjir service import slack.json --name slack --secret slack-token --field channel
  zanjir service import .mcp.json
  zanjir service import --name tracker --mcp https://tracker.example/mcp --secret tracker-token
  zanjir service import --name files --field path -- npx -y @modelcontextprotocol/server-filesystem /srv`,
		Args: live.check,
	}
	s := newServiceFlags(cmd)
	out := jsonFlag(cmd)
	cmd.Flags().StringSliceVar(&s.Fields, "field", nil, "make a field of each query parameter, body parameter or tool's argument with this `NAME` (repeatable)")
	cmd.Flags().StringVar(&s.User, "user", "", "send the secret as the Basic password of this `USER`, such as an account's id")
	live.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var file string
		var data []byte
		if !live.given(cmd) {
			if file, data, err = readDescription(args[0]); err != nil {
				return err
			}
		}
		if importer.IsHostList(file, data) {
			return live.importHostList(cmd, s, file, data, out)
		}
		if err := s.check(); err != nil {
			return err
		}
		if live.dir != "" && cmd.ArgsLenAtDash() < 0 {
			return usagef("--dir is for an MCP server's command")
		}
		if live.given(cmd) {
			return withClient(anyHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
				result, err := live.importTools(ctx, c, s, args)
				if err != nil {
					return err
				}
				return s.addImported(ctx, c, result, out)
			})(cmd, args)
		}
		result, err := importer.Import(file, data, s.Options)
		if err != nil {
			return err
		}
		return withClient(anyHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
			return s.addImported(ctx, c, result, out)
		})(cmd, args)
	}
	return cmd
}

func readDescription(path string) (name string, data []byte, err error) {
	f := os.Stdin
	if strings.HasPrefix(path, "https://") || strings.HasPrefix(path, "http://") {
		return "", nil, usagef("FILE is a file, not a URL: download the description first")
	} else if path != "-" {
		if f, err = os.Open(path); err != nil {
			return "", nil, err
		}
		defer f.Close()
	}
	data, err = io.ReadAll(io.LimitReader(f, importer.MaxSize+1))
	return f.Name(), data, err
}

func (s *newService) addImported(ctx context.Context, c *zanjir.Client, r *importer.Result, out *output) error {
	added, err := s.add(ctx, c, r.Config)
	if err != nil {
		return err
	}
	if added.Credential == "" && !strings.HasPrefix(added.URL, "mcp:") {
		notice("the service has no credential: to give it one, import it again with --secret NAME --replace")
	} else if stored, err := hasSecret(ctx, c, s.Secret); err == nil && !stored && s.Secret != "" {
		notice("store its credential with `zanjir secret set %s`", s.Secret)
	}
	answer := struct {
		*zanjir.AddedService
		Operations int                 `json:"operations"`
		LeftOut    []importer.Omission `json:"left_out"`
	}{added, r.Routed, append([]importer.Omission{}, r.LeftOut...)}
	return out.print(answer, func() error {
		rows := []string{"operations", fmt.Sprint(r.Routed)}
		for _, o := range r.LeftOut {
			rows = append(rows, "left out", o.Operation+": "+o.Why)
		}
		return printAdded(added, rows...)
	})
}
