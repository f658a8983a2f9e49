package gateway

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch"
	"github.com/zanjir/zanjir/internal/mcp/command"
	"github.com/zanjir/zanjir/internal/task"
)

// offline has package runners start from what the import fetched, and not ask a registry that is out of reach.
var offline = []string{"npm_config_prefer_offline=true", "UV_OFFLINE=1"}

// HostCommands tells the gateway what a launcher must know of its server. It comes before any request.
func (g *Gateway) HostCommands(dir home.Dir, environment func() *zanjir.Environment) {
	g.commands.Home = dir
	g.commands.Environment = environment
}

// prepareProcess says how to start a service's command for a grant, under a grant of the command's own.
func (t *toolRequest) prepareProcess(ctx context.Context) (command.Spec, error) {
	g := t.gateway
	host := t.holder.AsHost()
	spec, err := g.commandOf(ctx, t.service)
	if err != nil {
		return spec, err
	}
	spec.Log = spec.Log.With("task", host.Task, "grant", host.Task.Name(task.GrantPrefix, host.Grant))
	life, unwatch, err := g.Authority.Watch(context.WithoutCancel(ctx), host)
	if err != nil {
		return spec, err
	}
	m := t.service.MCP
	own, err := g.Authority.IssueToCommand(ctx, host, t.service.Name, m.Allow, !m.Confinement.Off)
	if err != nil {
		unwatch()
		return spec, err
	}
	spec.Life = life
	spec.Release = func() {
		own.Close()
		unwatch()
	}
	if err := g.confine(&spec, t.service, own.Issued, own.Allow); err != nil {
		spec.Release()
		return spec, err
	}
	if spec.Cell != nil {
		spec.Cell.Seed = spec.Cell.Layers + importedLayers
		if own.Narrowed {
			spec.Environ = slices.Concat(offline, spec.Environ)
		}
	}
	return spec, nil
}

// importedLayers ends the name of the folder that holds what a command wrote while it was imported.
const importedLayers = ".imported"

// commandOf says how to start a service's command, but not how long it may live.
func (g *Gateway) commandOf(ctx context.Context, s *catalog.Service) (spec command.Spec, err error) {
	spec.Command = s.MCP.Command
	// Not the server's working folder, where an agent may have left a package for npx to find.
	spec.Dir = cmp.Or(s.MCP.Dir, string(filepath.Separator))
	spec.NoRoots = s.MCP.NoRoots
	spec.Log = g.Log.With("service", s.Name)
	spec.Environ, spec.Masker, err = g.Credentials.Environ(ctx, command.Inherited, s.MCP.Env)
	started := slices.Sorted(slices.Values(spec.Environ))
	spec.Stale = func(ctx context.Context) bool {
		now, _, err := g.Credentials.Environ(ctx, command.Inherited, s.MCP.Env)
		slices.Sort(now)
		return err != nil || !slices.Equal(now, started)
	}
	if s.Hop != nil {
		// First, so that the configuration can name another.
		spec.Environ = append([]string{"ZANJIR_URL=" + g.URL}, spec.Environ...)
	}
	return spec, err
}

// confine puts a command in a cell whose way out is a grant, unless its service says not to.
func (g *Gateway) confine(spec *command.Spec, s *catalog.Service, grant *zanjir.Issued, holds []string) error {
	if s.MCP.Confinement.Off {
		return nil
	}
	client := &zanjir.Client{URL: g.URL, Credential: grant.Token}
	if strings.HasPrefix(g.URL, "https:") {
		config, err := g.commands.Home.Trust()
		if err != nil {
			return err
		}
		client.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	}
	spec.Cell = &command.Cell{Grant: client, Step: grant.StepID, Home: g.commands.Home, Confinement: launch.Confinement{
		Confinement: s.MCP.Confinement, Server: g.URL, Needs: g.commands.Environment(), Holds: append([]string{}, holds...),
		Layers: filepath.Join(g.commands.Home.Layers(), "mcp-"+s.Name),
	}}
	return nil
}
