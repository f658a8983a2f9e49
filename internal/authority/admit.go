package authority

import (
	"cmp"
	"context"
	"slices"

	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// Admit decides what a client says to a service without acting, such as MCP's
// handshake, and records nothing. That needs a live grant with some permission
// in the service. It returns those permissions, from both of the grant's lists.
func (a *Authority) Admit(ctx context.Context, h identity.Holder, service string) (held permission.Set, _ error) {
	all := service + ".*"
	var verdict error
	err := a.ledger.ReadCurrent(ctx, h.Task, func(s *task.State) {
		var g *task.Grant
		g, _, verdict = acting(s, h, "", max(a.ledger.Now(), s.Time))
		if verdict == nil {
			held = slices.Concat(g.Allow().InScopes(all), g.Ask().InScopes(all))
		}
	})
	if err = cmp.Or(err, verdict); err == nil && len(held) == 0 {
		why := refusal.New(refusal.ScopeNotGranted, "the grant holds nothing of the service %s: `zanjir scopes %[1]s` lists what to allow", service)
		why.Needed, err = all, why
	}
	return held, err
}
