package config

import (
	"slices"

	"github.com/zanjir/zanjir/internal/task/permission"
)

// CodingProfile is made from the presets in use, unless the user defines it.
const CodingProfile = "coding"

// addCodingProfile lets an agent call models and read code, and write nothing.
func (c *Config) addCodingProfile() {
	allow := c.codingPermissions("")
	if _, defined := c.profiles[CodingProfile]; !defined && allow != nil {
		c.profiles[CodingProfile] = Profile{Allow: allow, Params: []string{"owner", "repo"}}
		c.builtInCoding = true
	}
}

// repositoryLimit returns the template that holds the coding profile to what its optional parameters name, or "".
func repositoryLimit(params permission.Params) string {
	if _, named := params["repo"]; named {
		return ":owner={owner},repo={repo}"
	}
	if _, named := params["owner"]; named {
		return ":owner={owner}"
	}
	return ""
}

func (c *Config) codingPermissions(limit string) (allow []string) {
	for _, s := range c.Services() {
		scopes := s.Preset.Coding
		if limit == "" {
			scopes = slices.Concat(scopes, s.Preset.AnyRepository)
		}
		for _, scope := range slices.Concat(scopes, s.Preset.ByRepository) {
			name := s.Name + "." + scope
			switch {
			case !slices.Contains(c.ScopeNames(), name):
				// A service has the routes of a login only if it has no credential.
			case slices.Contains(s.Preset.ByRepository, scope):
				allow = append(allow, name+limit)
			default:
				allow = append(allow, name)
			}
		}
	}
	return allow
}
