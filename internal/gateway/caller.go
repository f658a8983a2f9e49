package gateway

import (
	"net/http"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/token"
)

// holder authenticates the caller at the base URL or the MCP door. service is nil if it is unknown.
func (g *Gateway) holder(r *http.Request, service *catalog.Service) (identity.Holder, error) {
	presented := r.Header.Get(tokenHeader)
	bearer := identity.Bearer(r.Header)
	if presented == "" && token.In(bearer) {
		presented = bearer
	}
	if presented == "" && service != nil && service.Credential != nil {
		presented = service.Credential.Presented(r)
	}
	h, err := g.Identity.Holder(r.Context(), presented)
	h.Present(r, presented)
	if bearer == presented {
		r.Header.Del("Authorization")
	}
	return h, err
}
