package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog/importer"
	"github.com/zanjir/zanjir/internal/cli/render"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/token"
)

// A listImport is what came of importing a host's list of servers.
type listImport struct {
	Services []*zanjir.AddedService `json:"services"`
	LeftOut  []importer.Omission    `json:"left_out"`
	Entries  string                 `json:"entries"`
}

func (f *toolServerFlags) importHostList(
	cmd *cobra.Command, s *newService, file string, data []byte, out *output,
) error {
	list, err := readHostList(file, data, s.Name)
	if err != nil {
		return err
	}
	for _, flag := range []string{"url", "secret", "user"} {
		if cmd.Flags().Changed(flag) {
			return usagef("--%s does not go with a list of servers, which gives each one's own", flag)
		}
	}
	ctx := cmd.Context()
	c, err := connect(ctx, anyHome)
	if err != nil {
		return err
	}
	result := listImport{LeftOut: []importer.Omission{}}
	var imported []*importer.HostServer
	for _, server := range list.Servers {
		server.Fields = s.Fields
		server.AnyFields = len(list.Servers) > 1
		added, err := f.importListed(ctx, c, server, s.replace)
		if err != nil {
			notice("left out %s: %s", server.Key, explain(err))
			result.LeftOut = append(result.LeftOut, importer.Omission{Operation: server.Key, Why: explain(err)})
			continue
		}
		notice("imported %s, with %s, to %s", added.Name, render.Count(added.Scopes, "scope"), added.File)
		result.Services = append(result.Services, added)
		imported = append(imported, server)
	}
	if imported == nil {
		return fmt.Errorf("no server of %s was imported, and nothing was written", file)
	}
	result.Entries = list.Entries(imported)
	notice("%s is as it was, with any secrets in it: put these entries in place of the old ones", file)
	if list.SharesTask() {
		var flags string
		for _, server := range imported {
			flags += fmt.Sprintf("--allow '%s.*' ", server.Name)
		}
		notice("then start the host with `zanjir run %s-- HOST`", flags)
	}
	return out.print(result, func() error {
		for line := range strings.Lines(result.Entries) {
			if err := printf("%s", strings.TrimSuffix(line, "\n")); err != nil {
				return err
			}
		}
		return nil
	})
}

// readHostList returns a list's servers or, given a name, only that one.
func readHostList(file string, data []byte, name string) (*importer.HostList, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir() // Without one, no folder is taken for it.
	list, err := importer.ReadHostList(file, data, importer.Host{
		Folder: folder, Home: home, LooksSecret: launch.LooksLikeCredential,
		LookupEnv: func(name string) (string, bool) {
			value, set := os.LookupEnv(name)
			if token.In(value) {
				return "", false
			}
			return value, set
		},
	})
	if err != nil || name == "" {
		return list, err
	}
	list.Servers = slices.DeleteFunc(list.Servers, func(s *importer.HostServer) bool {
		return s.Name != name && s.Key != name
	})
	if len(list.Servers) == 0 {
		return nil, usagef("%s has no server %s: leave out --name to import them all", file, name)
	}
	return list, nil
}

// importListed adds one server, or leaves neither a file nor a secret behind.
func (f *toolServerFlags) importListed(
	ctx context.Context, c *zanjir.Client, s *importer.HostServer, replace bool,
) (_ *zanjir.AddedService, err error) {
	if s.Why != "" {
		return nil, errors.New(s.Why)
	}
	existing, err := findService(ctx, c, s.Name)
	if err != nil {
		return nil, err
	}
	if existing != nil && !replace {
		return nil, fmt.Errorf("the service %s exists: --replace overwrites it", s.Name)
	}
	if err := confirmVariables(s); err != nil {
		return nil, err
	}
	stored, err := storeSecrets(ctx, c, s)
	defer func() {
		for _, name := range stored {
			if err != nil {
				_, failure := c.RemoveSecret(context.WithoutCancel(ctx), name)
				err = errors.Join(err, failure)
			}
		}
	}()
	if err != nil {
		return nil, err
	}
	result, err := f.list(ctx, c, s.ToolServer)
	if err != nil {
		return nil, err
	}
	for _, omission := range result.LeftOut {
		notice("%s: left out the tool %s: %s", s.Name, omission.Operation, omission.Why)
	}
	return c.AddService(ctx, s.Name, zanjir.ServiceFile{Config: string(result.Config), Replace: replace})
}

// confirmVariables says where a list sends the user's secret variables, since a project's list is someone else's text.
// At a terminal, it asks first.
func confirmVariables(s *importer.HostServer) error {
	if len(s.Variables) == 0 {
		return nil
	}
	notice("%s gets the value of %s, at %s", s.Key, strings.Join(s.Variables, " and "),
		cmp.Or(s.URL, strings.Join(s.Command, " ")))
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	fmt.Fprint(os.Stderr, "Give it that? [y/N] ")
	var answer string
	_, _ = fmt.Scanln(&answer) // An empty line is a no.
	if !strings.HasPrefix(strings.ToLower(answer), "y") {
		return errors.New("you did not give it your variables")
	}
	return nil
}

// findService returns a service, or nil if there is none.
func findService(ctx context.Context, c *zanjir.Client, name string) (*zanjir.Service, error) {
	list, err := c.Services(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(list.Services, func(s zanjir.Service) bool { return s.Name == name }); i >= 0 {
		return &list.Services[i], nil
	}
	return nil, nil
}

// storeSecrets returns the names that it has added, even with an error.
// It overwrites none, since the import may yet fail.
func storeSecrets(ctx context.Context, c *zanjir.Client, s *importer.HostServer) (added []string, _ error) {
	list, err := c.Secrets(ctx)
	if err != nil {
		return nil, err
	}
	taken := func(name string) bool {
		return slices.ContainsFunc(list.Secrets, func(s zanjir.Secret) bool { return s.Name == name })
	}
	for _, wanted := range slices.Sorted(maps.Keys(s.Secrets)) {
		if s.Secrets[wanted] == "" {
			if !taken(wanted) {
				return added, fmt.Errorf("a variable or an input that it needs has no value here: "+
					"set it, or store the whole value with `zanjir secret set %s`, and import again", wanted)
			}
			continue
		}
		name := wanted
		for n := 2; taken(name); n++ {
			name = fmt.Sprint(wanted, ".", n)
		}
		if _, err := c.SetSecret(ctx, name, s.Secrets[wanted]); err != nil {
			return added, err
		}
		added = append(added, name)
		s.RenameSecret(wanted, name)
	}
	return added, nil
}
