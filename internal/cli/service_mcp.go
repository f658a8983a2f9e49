package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog/importer"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// toolServerFlags are those of `service import` that name a live MCP server.
type toolServerFlags struct {
	url     string
	dir     string
	env     []string
	allow   []string
	confine bool
	opened  zanjir.Confinement
}

func (f *toolServerFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "mcp", "", "import the tools of the MCP server at this `URL`")
	cmd.Flags().StringArrayVar(&f.env, "env", nil, "give an MCP command the variable `NAME=SOURCE`, such as API_KEY=secret:api-key (repeatable)")
	cmd.Flags().StringVar(&f.dir, "dir", "", "start an MCP command in this `FOLDER`, which it may write")
	permissionsFlag(cmd, &f.allow, "allow", "a `PERMISSION` for an MCP command's own requests (repeatable)")
	cmd.Flags().BoolVar(&f.confine, "confine", confineByDefault, "confine an MCP command (Linux)")
	cmd.Flags().StringArrayVar(&f.opened.Write, "write", nil, "a `PATH` that an MCP command may really write (repeatable)")
	cmd.Flags().StringArrayVar(&f.opened.Read, "read", nil, "a hidden `PATH` that it may read (repeatable)")
	cmd.Flags().StringArrayVar(&f.opened.Socket, "socket", nil, "the `PATH` of a Unix socket that it may reach (repeatable)")
	cmd.MarkFlagsMutuallyExclusive("mcp", "url")
}

// given reports whether the command line names a tool server, and not a file.
func (f *toolServerFlags) given(cmd *cobra.Command) bool {
	return f.url != "" || cmd.ArgsLenAtDash() >= 0
}

func (f *toolServerFlags) check(cmd *cobra.Command, args []string) error {
	switch command := cmd.ArgsLenAtDash() == 0 && len(args) > 0; {
	case f.env != nil && !command:
		return usagef("--env is for an MCP server's command, which comes after --")
	case !f.given(cmd):
		return takes("FILE")(cmd, args)
	case command == (f.url != "") || !command && len(args) > 0 || cmd.Flags().Changed("url"):
		return usagef("give one of FILE, --mcp URL and -- COMMAND…")
	case command && cmd.Flags().Changed("secret"):
		return usagef("a command gets its secrets in variables: write --env NAME=secret:SECRET")
	}
	return nil
}

func (f *toolServerFlags) importTools(ctx context.Context, c *zanjir.Client, s *newService, command []string) (_ *importer.Result, err error) {
	server := importer.ToolServer{Options: s.Options, Env: map[string]string{}}
	server.URL = f.url
	if f.url == "" {
		server.Command = command
		if err := f.anchor(command); err != nil {
			return nil, err
		}
	}
	for _, pair := range f.env {
		name, source, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("write --env as NAME=SOURCE, such as API_KEY=secret:api-key")
		}
		server.Env[name] = source
	}
	return f.list(ctx, c, server)
}

// anchor makes a command's relative paths whole, since the server does not start it here. With --dir they stay.
func (f *toolServerFlags) anchor(command []string) error {
	if f.dir != "" {
		return nil
	}
	here, err := os.Getwd()
	for i, word := range command {
		if importer.IsRelative(word) {
			command[i] = filepath.Join(here, word)
		} else if _, err := os.Stat(word); err == nil && filepath.IsLocal(word) {
			// It may as well be the name of a package or a program.
			notice("the command does not start in this folder: if %s means the one here, write ./%[1]s, or give --dir",
				plain.Shell(word))
		}
	}
	return err
}

// list has the server list the tools, and adds to a command's settings what it needed for that.
func (f *toolServerFlags) list(ctx context.Context, c *zanjir.Client, server importer.ToolServer) (_ *importer.Result, err error) {
	if server.Command != nil {
		if err := f.place(&server); err != nil {
			return nil, err
		}
		server.Allow = f.allow
		server.Confinement = f.opened
		server.Confinement.Off = !f.confine
		for _, paths := range [][]string{f.opened.Write, f.opened.Read, f.opened.Socket} {
			for i, path := range paths {
				if paths[i], err = filepath.Abs(path); err != nil {
					return nil, err
				}
			}
		}
	}
	list, err := c.Tools(ctx, server.Name, zanjir.ServiceFile{Config: string(server.Draft())})
	refused, ok := errors.AsType[*zanjir.Error](err)
	if ok && server.Dir == "" && strings.Contains(refused.Detail, "process ended") {
		refused.Detail += "; it starts in /, so if it needs its own folder, give --dir"
	}
	if err != nil {
		return nil, err
	}
	server.Allow = slices.Compact(slices.Sorted(slices.Values(slices.Concat(server.Allow, list.Needed))))
	return server.Import(list.Tools)
}

// place settles a command's folder, and finds there a program that is named by a relative path.
func (f *toolServerFlags) place(server *importer.ToolServer) (err error) {
	server.Dir = cmp.Or(f.dir, server.Dir)
	if server.Dir == "" {
		return nil
	}
	if info, err := os.Stat(server.Dir); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no folder %s to start the command in: give one with --dir", server.Dir)
	}
	server.Dir, err = filepath.Abs(server.Dir)
	if program := server.Command[0]; !filepath.IsAbs(program) && program != filepath.Base(program) {
		server.Command[0] = filepath.Join(server.Dir, program)
	}
	return err
}
