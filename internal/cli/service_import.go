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
		Use:   "import --name NAME {FILE | --mcp URL | -- COMMAND…}",
		Short: "Make a service from the description of an API, or from a live MCP server",
		Long: `Make a service from OpenAPI 3.0 to 3.2, Swagger 2.0 or Google Discovery, in JSON or YAML.
FILE may be - for standard input. With --mcp or a command, make one from an MCP server's tools.

It writes services/NAME.yaml in the server's home, and lists each operation that it left out.`,
		Example: `  zanjir service import openapi.yaml --name billing
  zanjir service import slack.json --name slack --secret slack-token --field channel
  zanjir service import --name tracker --mcp https://tracker.example/mcp --secret tracker-token
  zanjir service import --name files --field path -- npx -y @modelcontextprotocol/server-filesystem /srv`,
		Args: live.check,
	}
	s := newServiceFlags(cmd)
	out := jsonFlag(cmd)
	cmd.Flags().StringSliceVar(&s.Fields, "field", nil, "make a field of each query parameter, body parameter or tool's argument with this `NAME` (repeatable)")
	cmd.Flags().StringVar(&s.User, "user", "", "send the secret as the Basic password of this `USER`, such as an account's id")
	live.add(cmd)
	_ = cmd.MarkFlagRequired("name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := s.check(); err != nil {
			return err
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
		result, err := s.convert(args[0])
		if err != nil {
			return err
		}
		return withClient(anyHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
			return s.addImported(ctx, c, result, out)
		})(cmd, args)
	}
	return cmd
}

func (s *newService) convert(path string) (*importer.Result, error) {
	f := os.Stdin
	if strings.HasPrefix(path, "https://") || strings.HasPrefix(path, "http://") {
		return nil, usagef("FILE is a file, not a URL: download the description first")
	} else if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return nil, err
		}
		defer f.Close()
	}
	data, err := io.ReadAll(io.LimitReader(f, importer.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return importer.Import(f.Name(), data, s.Options)
}

func (s *newService) addImported(ctx context.Context, c *zanjir.Client, r *importer.Result, out *output) error {
	added, err := s.add(ctx, c, r.Config)
	if err != nil {
		return err
	}
	if s.Secret == "" && !strings.HasPrefix(added.URL, "mcp:") {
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
