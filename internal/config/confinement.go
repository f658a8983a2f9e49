package config

import (
	"errors"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Confinements returns what each profile says about confinement.
func (c *Config) Confinements() map[string]zanjir.Confinement {
	all := map[string]zanjir.Confinement{}
	for name, p := range c.profiles {
		all[name] = p.Confinement
	}
	return all
}

// confinement reads the keys that a profile and an MCP command share. env is a list of names.
func (d *decoder) confinement(n, env *node) zanjir.Confinement {
	return zanjir.Confinement{
		Off:    n.get("confine") != nil && !d.flag(n.get("confine")),
		Write:  d.checked(n.get("write"), checkPaths),
		Read:   d.checked(n.get("read"), checkPaths),
		Socket: d.checked(n.get("socket"), checkPaths),
		Env:    d.checked(env, checkPassed),
	}
}

// checkCommandsList checks an MCP command's mcp.allow.
func (d *decoder) checkCommandsList(c *Config, allow *node) {
	if d.err != nil {
		return
	}
	d.checked(allow, func(texts []string) error {
		_, err := permission.Expand(texts, c)
		return err
	})
}

func checkPaths(paths []string) error {
	for _, path := range paths {
		if path == "" {
			return errors.New(`expected a path: write the home as "~/"`)
		}
	}
	return nil
}

func checkPassed(names []string) error {
	for _, name := range names {
		if !credential.ValidVariable(name) {
			return errors.New("expected the name of an environment variable, such as API_TOKEN")
		} else if strings.HasPrefix(name, "ZANJIR_") {
			return errors.New("zanjir's own variables are never passed")
		}
	}
	return nil
}
