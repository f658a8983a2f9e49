package api

import (
	"context"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

// ToolRoutes adds the route by which a tool server is imported.
func (a *API) ToolRoutes(list func(ctx context.Context, c identity.Caller, name, config string) (*zanjir.Tools, error)) {
	Handle(a, Route{"POST /v1/services/{name}/tools", "listTools", "Ask an MCP server for its tools, and write nothing", ByAdmin, 0},
		func(ctx context.Context, c identity.Caller, in *namedBody[zanjir.ServiceFile]) (*zanjir.Tools, error) {
			return list(ctx, c, in.Name, in.Body.Config)
		})
}
