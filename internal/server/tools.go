package server

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
)

// toolsOf lists the tools of the service that a file would define.
func (s *Server) toolsOf(ctx context.Context, c identity.Caller, name, config string) (*zanjir.Tools, error) {
	service, _, err := s.tryService(ctx, c, name, config)
	if err == nil && service.MCP != nil && service.MCP.Command != nil && !service.MCP.Confinement.Off {
		return s.listCommandsTools(ctx, c, service)
	}
	return s.listTools(ctx, c, name, config)
}

// listCommandsTools runs a command in a task of the caller's, and learns from the record what it needs
// to start. It may read the web and the services that have no credential, as npx and uvx must.
func (s *Server) listCommandsTools(ctx context.Context, c identity.Caller, service *catalog.Service) (*zanjir.Tools, error) {
	now := s.config.Load()
	allow := append([]string{catalog.WebRead}, service.MCP.Allow...)
	for _, scope := range now.Scopes() {
		other, ok := now.Service(scope.Service)
		if ok && other.Name != service.Name && other.Credential == nil && other.MCP == nil && scope.Effect == catalog.Read {
			allow = append(allow, scope.Name)
		}
	}
	grant, err := s.authority.Open(ctx, c, zanjir.TaskRequest{
		Purpose: "list the tools of " + service.Name,
		Terms:   zanjir.Terms{Actor: "mcp:" + service.Name, Allow: allow, DefaultTTL: "5m", Confined: true},
	})
	if err != nil {
		return nil, err
	}
	tools, failure := s.gateway.ToolsUnder(ctx, service, grant)
	ctx = context.WithoutCancel(ctx)
	_, unclosed := s.authority.CloseSubject(ctx, c, task.TaskPrefix, grant.TaskID)
	made, err := s.query.Actions(ctx, c, zanjir.ActionQuery{Task: grant.TaskID, Page: zanjir.Page{Limit: 1000}})
	if err := errors.Join(unclosed, err); err != nil {
		return nil, err
	}
	var used, denied []string
	for _, a := range made.Actions {
		switch {
		case a.Needed != "":
			denied = append(denied, a.Needed)
		case a.Decision == "allow" && strings.HasPrefix(a.Scope, "web."):
			used = append(used, a.Scope+":host="+a.Target)
		case a.Decision == "allow":
			used = append(used, a.Scope)
		}
	}
	slices.Sort(used)
	slices.Sort(denied)
	if why, ok := errors.AsType[*refusal.Error](failure); ok && len(denied) > 0 {
		why.Detail += "; its own requests were denied, and would need --allow " + strings.Join(slices.Compact(denied), " --allow ")
	}
	return &zanjir.Tools{Tools: tools, Needed: slices.Compact(used)}, failure
}
