package server

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/mcp/command"
)

// Environment implements api.Node.
func (s *Server) Environment() *zanjir.Environment {
	env := &zanjir.Environment{
		CA: string(s.ca.Load().PEM()), Placeholders: []string{}, Hidden: []string{},
		Hosts: []string{}, GitHosts: []string{}, Profiles: s.config.Load().Confinements(),
		HiddenFiles: append(s.options.Home.Private(), s.config.Load().Elsewhere...),
	}
	files := []string{s.options.TLSKey}
	if s.options.Database != "" {
		files = append(files, os.Getenv("PGPASSFILE"))
		if os.Getenv("PGPASSWORD") != "" {
			env.Hidden = append(env.Hidden, "PGPASSWORD")
		}
	}
	for _, file := range files {
		if path, err := filepath.Abs(file); file != "" && err == nil {
			env.HiddenFiles = append(env.HiddenFiles, path)
		}
	}
	for _, service := range s.config.Load().Services() {
		env.Hosts = append(env.Hosts, service.Hosts()...)
		if service.Preset.Git {
			env.GitHosts = append(env.GitHosts, service.URL.Host)
		}
		env.Placeholders = append(env.Placeholders, service.PlaceholderEnv...)
		if service.Credential != nil {
			env.AWSRegion = cmp.Or(env.AWSRegion, service.Credential.Region())
			variables, files := service.Credential.Sources()
			env.Hidden = append(env.Hidden, variables...)
			env.HiddenFiles = append(env.HiddenFiles, files...)
		}
		if service.MCP != nil {
			variables, files := service.MCP.Env.Sources()
			env.Hidden = append(env.Hidden, variables...)
			env.HiddenFiles = append(env.HiddenFiles, files...)
		}
	}
	for _, secret := range s.config.Load().WebhookSecrets() {
		variables, files := secret.Sources()
		env.Hidden = append(env.Hidden, variables...)
		env.HiddenFiles = append(env.HiddenFiles, files...)
	}
	for _, p := range s.config.Load().OIDC {
		if p.Console != nil && p.Console.Secret != nil {
			variables, files := p.Console.Secret.Sources()
			env.Hidden = append(env.Hidden, variables...)
			env.HiddenFiles = append(env.HiddenFiles, files...)
		}
	}
	// These are no secrets, and hardly any command runs without them.
	env.Hidden = slices.DeleteFunc(env.Hidden, func(name string) bool { return slices.Contains(command.Inherited, name) })
	for _, list := range []*[]string{&env.Placeholders, &env.Hidden, &env.HiddenFiles, &env.Hosts, &env.GitHosts} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return env
}
