package gateway

import (
	"net/http"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// attribute says on the wire who acts, and signs it. The request's method, host
// and path must not change afterwards. service is nil for a web host.
func (g *Gateway) attribute(out *http.Request, service *catalog.Service, scope string, p *authority.Permit) {
	principal := p.Holder.Pseudonym
	if service != nil && service.Attribution == "none" {
		return
	} else if service != nil && service.Attribution != "opaque" {
		principal = p.Holder.Principal
	}
	g.Signer().Attach(out, &attest.Claim{Principal: principal, Task: p.Holder.Task, Step: p.Step, Scope: scope, Head: p.Head}, p.Time)
}
