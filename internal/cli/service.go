package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
)

func serviceCommand() *cobra.Command {
	return parent("service", "Manage the services in the catalog",
		serviceAdd(),
		serviceImport(),
		serviceLogin(),
		serviceList(),
		serviceRemove(),
	)
}

func serviceList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the configured services", Example: "  zanjir service list", Args: takes()}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Services, error) {
		if _, err := applyEdits(ctx, c); err != nil {
			return nil, err
		}
		list, err := c.Services(ctx)
		if err == nil && len(list.Services) == 0 {
			noticeEmpty(ctx, c, "services")
		}
		return list, err
	}, func(list *zanjir.Services) error {
		t := table("SERVICE", "SCOPES", "CREDENTIAL", "URL")
		for _, s := range list.Services {
			t.Row(s.Name, strconv.Itoa(s.Scopes), dash(s.Credential), dash(s.URL))
		}
		return t.Flush()
	})
}

func serviceRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm NAME",
		Short:   "Remove a service that was added while several nodes served",
		Example: "  zanjir service rm billing",
		Args:    takes("NAME"),
	}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Service, error) {
		return c.RemoveService(ctx, args[0])
	}, func(s *zanjir.Service) error { return printf("removed %s", s.Name) })
}

func scopesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scopes [SERVICE]",
		Short:   "List the scopes that --allow takes, with their fields and routes",
		Example: "  zanjir scopes\n  zanjir scopes calendar",
		Args:    takes("[SERVICE]"),
	}
	return answers(cmd, existingHome, func(ctx context.Context, c *zanjir.Client, args []string) (*zanjir.Scopes, error) {
		if _, err := applyEdits(ctx, c); err != nil {
			return nil, err
		}
		return c.Scopes(ctx, strings.Join(args, ""))
	}, func(list *zanjir.Scopes) error {
		t := table("SCOPE", "FIELDS", "ROUTES", "EFFECT")
		for _, s := range list.Scopes {
			name := s.Name
			effect := s.Effect
			fields := dash(strings.Join(s.Fields, ","))
			if len(s.Routes) == 0 {
				t.Row(name, fields, "-", effect)
			}
			for _, route := range s.Routes {
				t.Row(name, fields, route, effect)
				effect = ""
				name = ""
				fields = ""
			}
		}
		return t.Flush()
	})
}
