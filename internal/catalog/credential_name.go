package catalog

import (
	"slices"

	"github.com/zanjir/zanjir/internal/task"
)

// CredentialName is what a record calls the service's credential, or "" if it has none.
func (s *Service) CredentialName() string {
	switch {
	case s.MCP != nil && s.MCP.Command != nil:
		return s.MCP.Env.Name()
	case s.Credential != nil:
		return s.Credential.Name()
	default:
		return ""
	}
}

// CredentialNames lists those of all services, each apart.
func (c *Catalog) CredentialNames() (names []string) {
	for _, s := range c.Services() {
		names = slices.AppendSeq(names, task.CredentialNames(s.CredentialName()))
	}
	return names
}
