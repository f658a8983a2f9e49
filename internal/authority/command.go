package authority

import (
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A CommandGrant is the grant under which an MCP command makes its own requests.
type CommandGrant struct {
	*zanjir.Issued
	Allow []string
	// Narrowed is set if the caller lacks some of what the service may have.
	Narrowed bool
	// Close ends it. If that cannot be written, it still ends with its parent.
	Close func()
}

// IssueToCommand issues a child of the holder's grant to a service's command. It holds
// what both the holder and the service's list allow, and none of the service's own scopes.
func (a *Authority) IssueToCommand(
	ctx context.Context, h identity.Holder, service string, list []string, confined bool,
) (*CommandGrant, error) {
	wanted, err := permission.Expand(list, a.config())
	if err != nil {
		return nil, err
	}
	wanted = slices.DeleteFunc(wanted, func(p permission.Permission) bool { return strings.HasPrefix(p.Scope, service+".") })
	var g CommandGrant
	var ref task.Ref
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		from, why := soleSender(w.State, h, "", w.Now)
		if why == nil {
			why = a.config().Limits.AdmitGrant(w.State, from.grant)
		}
		if why != nil {
			return why
		}
		d := draft{ttl: a.config().Limits.Life}
		d.Actor = clip("mcp:"+service, maxName)
		d.Confined = confined
		d.Unconfined = !confined
		d.hold(wanted.Intersect(from.grant.Allow()), nil)
		g.Allow = d.Allow
		g.Narrowed = len(wanted.Outside(from.grant.Allow())) > 0
		g.Issued, why = issueChild(w, d, &task.Granted{Parent: from.grant.Ref, Step: from.step})
		ref = w.State.Head.Seq
		return why.OrNil()
	})
	if err != nil {
		return nil, err
	}
	g.Close = func() {
		_ = a.ledger.Append(context.Background(), h.Task, func(w *ledger.Writer) error {
			if child := w.State.Grant(ref); child == nil || child.Status(w.Now) != task.StatusLive {
				return nil
			}
			return a.addEnding(w, &task.Closed{Ending: task.Ending{Grant: ref, By: byGateway, Reason: "its process ended"}})
		})
	}
	return &g, nil
}
