package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/catalog/importer"
	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A newService is the flags that `service add` and `service import` share.
type newService struct {
	importer.Options
	replace bool
}

func newServiceFlags(cmd *cobra.Command) *newService {
	s := &newService{}
	cmd.Flags().StringVar(&s.Name, "name", "", "the service's `NAME`, which begins its scopes")
	cmd.Flags().StringVar(&s.URL, "url", "", "the API's `URL`, in place of the usual one")
	cmd.Flags().StringVar(&s.Secret, "secret", "", "the `NAME` of the stored secret that is its credential")
	cmd.Flags().BoolVar(&s.replace, "replace", false, "overwrite the service's file, with any changes made to it")
	return s
}

func (s *newService) check() error {
	if !catalog.ValidServiceName(s.Name) {
		return usagef("--name takes up to 64 letters, digits, _ and -, and not web")
	}
	return nil
}

// add has the server write the service's file and reload.
func (s *newService) add(ctx context.Context, c *zanjir.Client, config []byte) (*zanjir.AddedService, error) {
	return c.AddService(ctx, s.Name, zanjir.ServiceFile{Config: string(config), Replace: s.replace})
}

func printAdded(s *zanjir.AddedService, more ...string) error {
	rows := []string{"service", s.Name, "url", s.URL, "file", s.File, "credential", cmp.Or(s.Credential, "none"), "scopes", fmt.Sprint(s.Scopes)}
	if err := printFields(append(rows, more...)...); err != nil {
		return err
	}
	notice("`zanjir scopes %s` lists what --allow takes", s.Name)
	return nil
}

func hasSecret(ctx context.Context, c *zanjir.Client, name string) (bool, error) {
	list, err := c.Secrets(ctx)
	return err == nil && slices.ContainsFunc(list.Secrets, func(s zanjir.Secret) bool { return s.Name == name }), err
}

func serviceAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [PRESET]",
		Short: "Set up a well-known API, or list the presets",
		Long: `Set up a well-known API, or list the presets.

Unless its secret is stored already, it is asked for, or read from standard input.`,
		Example: `  zanjir service add
  zanjir service add anthropic
  zanjir service add openai --own-login
  gh auth token | zanjir service add github
  zanjir service add github --name ghe --url https://git.example.com/api/v3`,
		Args: takes("[PRESET]"),
	}
	s := newServiceFlags(cmd)
	ownLogin := cmd.Flags().Bool("own-login", false, "store no credential, and let the agent's own go through")
	cmd.Flags().StringVar(&s.Region, "region", "", "for aws, the `REGION`, such as eu-west-1")
	cmd.Flags().StringVar(&s.User, "access-key-id", "", "for aws, the `ID` that goes with the secret key")
	cmd.MarkFlagsMutuallyExclusive("own-login", "secret")
	out := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return listPresets(out)
		}
		p, ok := preset.Find(args[0])
		if !ok {
			return usagef("there is no such preset; the nearest is %s (the presets are %s). For another API, use `zanjir service import`",
				permission.Nearest(args[0], preset.Names()), strings.Join(preset.Names(), ", "))
		}
		s.Name = cmp.Or(s.Name, p.Name)
		if signs := p.Name == "aws"; signs != (s.Region != "") || signs != (s.User != "") || signs && *ownLogin {
			return usagef("--region and --access-key-id go with the preset aws, which needs both, and reads the secret key")
		}
		add := s.addOwnLogin
		if !*ownLogin {
			add = s.addPreset
			if err := s.chooseSecret(p); err != nil {
				return err
			}
		}
		if err := s.check(); err != nil {
			return err
		}
		return withClient(anyHome, func(ctx context.Context, c *zanjir.Client, _ []string) error {
			added, err := add(ctx, c, p)
			if err != nil {
				return err
			}
			return out.print(added, func() error { return printAdded(added) })
		})(cmd, args)
	}
	return cmd
}

// chooseSecret names the secret, if the user did not. A preset's usual secret never goes to another URL unasked.
func (s *newService) chooseSecret(p preset.Preset) error {
	if s.Secret != "" {
		return nil
	}
	s.Secret = s.Name + "-token"
	if s.URL == "" && s.Name == p.Name {
		s.Secret = p.Secret
	} else if s.URL != "" && s.Secret == p.Secret {
		return usagef("%s is the secret for %s: with --url, give --name or --secret too", p.Secret, p.URL)
	}
	return nil
}

// addOwnLogin adds a service without a credential.
func (s *newService) addOwnLogin(ctx context.Context, c *zanjir.Client, p preset.Preset) (*zanjir.AddedService, error) {
	return s.add(ctx, c, importer.Preset(p, s.Options))
}

func (s *newService) addPreset(ctx context.Context, c *zanjir.Client, p preset.Preset) (*zanjir.AddedService, error) {
	stored, err := hasSecret(ctx, c, s.Secret)
	if err != nil {
		return nil, err
	}
	var value string
	if !stored {
		if value, err = readSecret(s.Secret + ", " + p.Asks); err != nil {
			return nil, err
		}
	}
	if strings.ContainsFunc(strings.TrimSpace(value), unicode.IsControl) {
		return nil, errors.New("the value holds a line break or another control character: give the secret alone, on one line")
	}
	// The service comes first, so that a refusal leaves no secret behind.
	added, err := s.add(ctx, c, importer.Preset(p, s.Options))
	switch {
	case err != nil:
	case stored:
		notice("it uses the stored secret %s: `zanjir secret set %[1]s` changes that", s.Secret)
	default:
		if _, err = c.SetSecret(ctx, s.Secret, value); err != nil {
			err = fmt.Errorf("%s was written, but its secret was not stored: %w", added.File, err)
		}
	}
	return added, err
}

func listPresets(out *output) error {
	var list []map[string]string
	for _, p := range preset.All() {
		list = append(list, map[string]string{"name": p.Name, "url": p.URL, "summary": p.Summary})
	}
	return out.print(map[string]any{"presets": list}, func() error {
		t := table("PRESET", "URL", "WHAT")
		for _, p := range preset.All() {
			t.Row(p.Name, p.URL, p.Summary)
		}
		return t.Flush()
	})
}
